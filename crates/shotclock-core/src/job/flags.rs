//! The flags in `agent.args` that would be ignored, or would silently undo one of the job's keys.

use super::error::KeyError;
use super::kind::Kind;
use super::sections::agent::Agent;

pub(super) fn check(agent: &Agent) -> Result<(), KeyError> {
    for (key, args) in [("agent.command", &agent.command), ("agent.args", &agent.args)] {
        for arg in args {
            let flag = arg.split_once('=').map_or(arg.as_str(), |(flag, _)| flag);
            if let Some(problem) = problem_with(agent, flag) {
                return Err(KeyError::new(key, problem));
            }
        }
    }
    Ok(())
}

fn problem_with(agent: &Agent, flag: &str) -> Option<String> {
    use Kind::*;
    let (key, is_set) = match (agent.kind, flag) {
        (Claude | ClaudeAcp | Qwen, "--fallback-model") => {
            return Some(format!(
                "a run stays on one model, so {flag} is turned off; remove it, and choose with agent.model"
            ));
        }
        (Claude | ClaudeAcp | Pi | Gemini | Copilot | Qwen, "--model") => {
            ("agent.model", agent.model.is_some())
        }
        (Claude | ClaudeAcp, "--effort") | (Pi, "--thinking") | (Copilot, "--reasoning-effort") => {
            ("agent.effort", agent.effort.is_some())
        }
        _ => return None,
    };
    if agent.kind == ClaudeAcp {
        return Some(format!("a `{ClaudeAcp}` agent ignores {flag}; remove it, and use {key}"));
    }
    is_set.then(|| format!("{flag} and {key} are both set, and one would be ignored; remove the flag"))
}
