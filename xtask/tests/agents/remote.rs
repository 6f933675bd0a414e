//! `agent.url`, against a real `sandbox-agent` server with claude-agent-acp behind it.

use std::net::{TcpListener, TcpStream};

use shotclock_testkit::model::{Model, Step};
use shotclock_testkit::{Ran, Scratch, eventually};

use crate::{KEY, scratch};

fn run_remotely(settings: &str, token: &str, steps: impl IntoIterator<Item = Step>) -> (Ran, Model) {
    run_remotely_while(settings, token, steps, |_| {})
}

/// The server has a machine of its own, which ends its processes when it is dropped.
fn run_remotely_while(
    settings: &str,
    token: &str,
    steps: impl IntoIterator<Item = Step>,
    meanwhile: impl FnOnce(&Scratch),
) -> (Ran, Model) {
    let model = Model::start(steps);
    // It knows a fixed list of agents.
    let remote: Scratch = scratch()
        .program("home/.local/share/sandbox-agent/bin/agent_processes/pi-acp", "exec claude-agent-acp")
        .env("SANDBOX_AGENT_REQUIRE_PREINSTALL", "1")
        .env("SANDBOX_AGENT_ACP_REQUEST_TIMEOUT_MS", "8000")
        .env("ANTHROPIC_BASE_URL", model.url())
        .env("ANTHROPIC_API_KEY", KEY);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let _server = remote.spawn(remote.shell(&format!(
        "exec sandbox-agent server --no-telemetry --token made-up-token -p {}",
        address.port()
    )));
    eventually("the server listens", || TcpStream::connect(address).is_ok());

    let agent = format!(
        "agent.kind = 'acp'\nagent.url = 'http://{address}/v1/acp/a?agent=pi'\nagent.api_key_env = 'TOKEN'"
    );
    let local = scratch().env("TOKEN", token).job(&format!("{agent}\n{settings}"));
    let running = local.start();
    meanwhile(&local);
    // The remote agent works in the same folder, and so counts as a process of this machine's.
    (running.output(), model)
}

#[test]
fn a_run_succeeds_with_a_live_retry() {
    let (ran, model) = run_remotely(
        "validate.command = 'test -e fixed'",
        "made-up-token",
        [Step::text("first answer"), Step::bash("touch fixed")],
    );
    let ran = ran.ended("succeeded");
    assert_eq!(ran.record["iterations"], 2);
    assert_eq!(ran.events("session").len(), 1);
    assert_eq!(ran.text("summary"), "done");
    assert!(model.requests().last().unwrap().contains("first answer"));
}

#[test]
fn a_hung_tool_ends_on_time_and_the_record_says_what_may_be_left() {
    let ran = run_remotely("limits.tool = '2s'", "made-up-token", [Step::bash("tail -f /dev/null")])
        .0
        .ended("timed_out/tool");
    assert!(ran.warned("the remote agent was not confirmed stopped"), "{ran:?}");
    assert!(!ran.warned("after SIGTERM"), "{ran:?}");
}

#[test]
fn a_wrong_token_is_named() {
    run_remotely("", "wrong-token", []).0.ended("agent_error/auth");
}

#[test]
fn a_wait_for_a_person_outlasts_the_http_requests() {
    let settings =
        "approvals.ask = ['shell(touch *)']\nlimits.tool = '3s'\nvalidate.command = 'test -e deployed'";
    let (ran, _model) =
        run_remotely_while(settings, "made-up-token", [Step::bash("touch deployed")], |local| {
            local.await_request("a1");
            std::thread::sleep(std::time::Duration::from_secs(10));
            local.must(&["approve", "last"]);
        });
    assert_eq!(ran.ended("succeeded").record["iterations"], 1);
}
