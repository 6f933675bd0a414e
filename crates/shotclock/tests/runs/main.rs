//! Whole runs: the real binary and real processes, with the script agent or a shell that stands in for
//! Claude Code. One test binary, because linking is slow.

mod agents;
mod audit;
mod background;
mod bad_input;
mod batches;
mod branches;
mod clocks;
mod commands;
mod containment;
mod cost;
mod delivery;
mod docs;
mod doctor;
mod export;
mod fallback;
mod faults;
mod field_faults;
mod formats;
mod gateway;
mod git_guard;
mod github;
mod home;
mod hooks;
mod init;
mod job_keys;
mod judging;
mod limits;
mod link;
mod lives;
mod login;
mod model;
mod notify;
mod people;
mod private;
mod private_git;
mod prune;
mod redaction;
mod resuming;
mod review;
mod runner_log;
mod server;
mod services;
mod setup;
mod survivors;
mod system_calls;
mod terminal;
mod traces;
mod workspace;

use std::path::{Path, PathBuf};
use std::process::Command;

use shotclock_testkit::{Running, Scratch};

const BINARY: &str = env!("CARGO_BIN_EXE_shotclock");

/// Shell text that leaves a double-forked process in a session of its own, deaf to SIGTERM, and returns
/// once that is so.
const DAEMON: &str = "(setsid sh -c 'trap \"\" TERM; touch daemon; exec sleep 600' >/dev/null 2>&1 &); until [ -e daemon ]; do sleep 0.01; done";

/// Shares the folder `signals`, which is `../signals` to the agent and its check. What they write there is seen at once.
const SIGNALS: &str = "sandbox.write = ['signals']";
const DIRECT: &str = "sandbox.workspace = 'direct'";

fn scratch() -> Scratch {
    Scratch::new(BINARY)
}

/// A job for the script agent. Each of `turns` is the inside of a list of steps.
fn script(settings: &str, turns: &[&str]) -> Scratch {
    let turns: String = turns.iter().map(|steps| format!("[[turn]]\nsteps = [{steps}]\n")).collect();
    scratch()
        .file("agent.toml", turns)
        .job(&format!("agent.kind = 'script'\nagent.script = 'agent.toml'\n{settings}"))
}

/// The step that runs shell text.
fn run(text: &str) -> String {
    format!("{{ run = {text:?} }}")
}

/// A job whose `command` agent is shell text.
fn command(settings: &str, text: &str) -> Scratch {
    scratch().job(&format!("agent.kind = 'command'\nagent.command = ['sh', '-c', {text:?}]\n{settings}"))
}

/// A job whose Claude Code is shell text, with the functions of `stand_in.sh` to print its lines.
fn stand_in(settings: &str, text: &str) -> Scratch {
    let program = format!("{}\n{text}\n", include_str!("stand_in.sh"));
    scratch()
        // With a key, the runner asks Anthropic for the organisation's settings. Nothing listens here.
        .env("HTTPS_PROXY", "http://127.0.0.1:1")
        .file("work/claude.sh", program)
        .job(&format!("agent.kind = 'claude'\nagent.command = ['sh', 'claude.sh']\n{settings}"))
}

const COMMIT: &str = "git add -A && git -c user.name=t -c user.email=t@example.com commit -qm change";

fn in_repository(scratch: Scratch) -> Scratch {
    scratch.sh(&format!("cd work && git init -q -b main && echo one > kept && echo old > gone && echo '*.log' > .gitignore && {COMMIT}"));
    scratch
}

/// Starts the job as root in a mount namespace of its own, after `preparation`.
fn start_as_root_after<'a>(scratch: &'a Scratch, preparation: &str) -> Running<'a> {
    let as_root = if rustix::process::geteuid().is_root() { "" } else { "--map-root-user" };
    let text =
        format!("exec unshare {as_root} --mount sh -c '{preparation} && exec $0 run job.toml --json' $0");
    scratch.spawn(scratch.shell(&text))
}

/// Compiles a file beside this one on its own, as a `bin` or a `cdylib`.
fn compiled(source: &str, crate_type: &str) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/runs").join(source);
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join(source.file_stem().unwrap());
    // Test processes may run side by side, so each builds its own and then moves it into place.
    let own = built.with_extension(format!("{}.new", std::process::id()));
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type", crate_type, "-o"]).arg(&own).arg(&source);
    assert!(rustc.status().expect("rustc is needed to build a test's tool").success());
    std::fs::rename(own, &built).unwrap();
    built
}
