//! The real agents, driven by the real binary, against a scripted model on loopback.
//!
//! `cargo xtask test-agents` installs the agents and runs this in a network namespace.

mod clocks;
mod login;
mod provider;
mod retries;
mod setup;
mod tasks;
mod toolchains;

use shotclock_testkit::Scratch;
use shotclock_testkit::model::{Model, Step};

const KEY: &str = "sk-ant-made-up-0123456789";

/// A job for Claude Code, and the model that it will find.
fn claude(settings: &str, steps: impl IntoIterator<Item = Step>) -> (Scratch, Model) {
    let binary = std::env::var_os("SHOTCLOCK_BIN").expect("run these tests with `cargo xtask test-agents`");
    assert!(procfs::net::route().unwrap().is_empty(), "real agents run only where there is no network");
    let model = Model::start(steps);
    let job = format!("agent.kind = 'claude'\nagent.base_url = '{}'\n{settings}", model.url());
    (Scratch::new(binary).env("ANTHROPIC_API_KEY", KEY).job(&job), model)
}

fn write_report() -> Step {
    Step::bash("echo all done > $SHOTCLOCK_REPORT")
}
