//! The real agents, driven by the real binary, against a scripted model on loopback.
//!
//! `cargo xtask test-agents` installs the agents and runs this in a network namespace. `cargo xtask
//! test-toolchains` does so for the module `projects`.

mod batches;
mod boundaries;
mod claude;
mod clouds;
mod codex;
mod conformance;
mod copilot;
mod logins;
mod projects;
mod qwen;
mod remote;
mod services;
mod toolchains;

use shotclock_testkit::Scratch;
use shotclock_testkit::model::{Model, Step};

const KEY: &str = "sk-ant-made-up-0123456789";

fn scratch() -> Scratch {
    let binary = std::env::var_os("SHOTCLOCK_BIN").expect("run these tests with `cargo xtask test-agents`");
    assert!(procfs::net::route().unwrap().is_empty(), "real agents run only where there is no network");
    Scratch::new(binary)
}

/// A job for an agent of this kind, and the model that it will find.
fn job_for(kind: &str, settings: &str, steps: impl IntoIterator<Item = Step>) -> (Scratch, Model) {
    let model = Model::start(steps);
    // OpenAI's base URL has the version in it.
    let version = if kind == "codex" { "/v1" } else { "" };
    let mut job = format!("agent.kind = '{kind}'\nagent.base_url = '{}{version}'\n", model.url());
    if let Some(name) = usual_model(kind)
        && !settings.contains("agent.model")
    {
        job += &format!("agent.model = '{name}'\n");
    }
    job += settings;
    (scratch().env(key_variable(kind), KEY).job(&job), model)
}

fn key_variable(kind: &str) -> &'static str {
    match kind {
        "codex" => "OPENAI_API_KEY",
        "gemini" => "GEMINI_API_KEY",
        _ => "ANTHROPIC_API_KEY",
    }
}

fn usual_model(kind: &str) -> Option<&'static str> {
    match kind {
        "codex" => Some("made-up"),
        "gemini" => Some("gemini-2.5-flash"),
        "pi" | "opencode" | "copilot" | "qwen" => Some("anthropic/claude-sonnet-4-5"),
        _ => None,
    }
}

fn claude(settings: &str, steps: impl IntoIterator<Item = Step>) -> (Scratch, Model) {
    job_for("claude", settings, steps)
}

/// Qwen Code runs a long sleep only if a comment gives the reason.
fn sleep(seconds: u64) -> Step {
    Step::bash(format!("sleep {seconds} # intentional-sleep: a test of the clocks"))
}

fn write_report() -> Step {
    Step::bash("echo all done > $SHOTCLOCK_REPORT")
}
