//! The flags in `agent.args` that would be ignored, or would silently undo one of the job's keys.

use super::draft::Draft;
use super::error::{JobError, KeyError};
use super::kind::Kind;
use super::sections::agent::Agent;

impl Draft {
    /// Refuses such flags in a job that is to start. [`Self::resolve`] does not, since it must still read a job that
    /// an earlier release has stored with one.
    pub fn check_flags(&self, agent: &Agent) -> Result<(), JobError> {
        check(agent).map_err(|error| self.locate(error))
    }
}

fn check(agent: &Agent) -> Result<(), KeyError> {
    for (key, args) in [("agent.command", &agent.command), ("agent.args", &agent.args)] {
        // A wrapper has short flags of its own, as in `python -m`.
        let is_the_agents =
            key == "agent.args" || args.first().is_some_and(|program| is_program_of(agent.kind, program));
        for arg in args.iter().filter(|arg| is_the_agents || arg.starts_with("--")) {
            if let Some(problem) = problem_with(agent, name_in(arg)) {
                return Err(KeyError::new(key, problem));
            }
        }
    }
    Ok(())
}

fn is_program_of(kind: Kind, program: &str) -> bool {
    program.rsplit('/').next() == Some(kind.to_string().as_str())
}

/// The flag in `arg`, or the setting that it gives to Codex's `-c`.
fn name_in(arg: &str) -> &str {
    let arg = ["--config=", "-c=", "-c"].iter().find_map(|flag| arg.strip_prefix(flag)).unwrap_or(arg);
    arg.split_once('=').map_or(arg, |(name, _)| name.trim())
}

fn problem_with(agent: &Agent, flag: &str) -> Option<String> {
    use Kind::*;
    let (key, is_set) = match (agent.kind, flag) {
        (Claude | ClaudeAcp | Qwen, "--fallback-model") => {
            return Some(format!(
                "{flag} is turned off, since a run must know its model; choose with agent.model and [[fallback]]"
            ));
        }
        (Claude | ClaudeAcp | Pi | Gemini | Copilot | Qwen, "--model")
        | (Gemini | Qwen, "-m")
        | (Codex, "model") => ("agent.model", agent.model.is_some()),
        (Claude | ClaudeAcp, "--effort")
        | (Pi, "--thinking")
        | (Copilot, "--reasoning-effort")
        | (Codex, "model_reasoning_effort") => ("agent.effort", agent.effort.is_some()),
        _ => return None,
    };
    if agent.kind == ClaudeAcp {
        return Some(format!("a `{ClaudeAcp}` agent ignores {flag}; remove it, and use {key}"));
    }
    let flag = if agent.kind == Codex { &format!("-c {flag}") } else { flag };
    is_set.then(|| format!("{flag} and {key} are both set, and one would be ignored; remove the flag"))
}
