//! The real agents, driven by the real binary, against a scripted model on loopback.
//!
//! `cargo xtask test-agents` installs the agents and runs this in a network namespace.

mod boundaries;
mod claude;
mod codex;
mod conformance;
mod remote;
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
    let (variable, version, name) = match kind {
        "codex" => ("OPENAI_API_KEY", "/v1", Some("made-up")),
        "gemini" => ("GEMINI_API_KEY", "", Some("gemini-2.5-flash")),
        "pi" | "opencode" => ("ANTHROPIC_API_KEY", "", Some("anthropic/claude-sonnet-4-5")),
        _ => ("ANTHROPIC_API_KEY", "", None),
    };
    let name =
        name.filter(|_| !settings.contains("agent.model")).map(|name| format!("agent.model = '{name}'"));
    let model = Model::start(steps);
    let job = format!(
        "agent.kind = '{kind}'\nagent.base_url = '{}{version}'\n{}\n{settings}",
        model.url(),
        name.unwrap_or_default()
    );
    (scratch().env(variable, KEY).job(&job), model)
}

fn claude(settings: &str, steps: impl IntoIterator<Item = Step>) -> (Scratch, Model) {
    job_for("claude", settings, steps)
}

fn write_report() -> Step {
    Step::bash("echo all done > $SHOTCLOCK_REPORT")
}
