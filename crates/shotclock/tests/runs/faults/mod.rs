//! Runs on a machine that misbehaves: calls fail, the clock jumps, the runner is stopped, files go missing.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::Signal;
use shotclock_testkit::{Ran, Running, Scratch, eventually};

use crate::{BINARY, DIRECT, SIGNALS, command, compiled, run, script};

const PARKS: &str = "approvals.ask = ['shell(touch *)']\napprovals.park_after = '0s'";
const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.02; done";

/// The library that `shim.rs` describes.
static SHIM: LazyLock<PathBuf> = LazyLock::new(|| compiled("faults/shim.rs", "cdylib"));

/// Runs one command of the binary under `fault`.
fn under(fault: &str, scratch: &Scratch, args: &[&str]) -> Ran {
    start_under(fault, scratch, args).output()
}

fn start_under<'a>(fault: &str, scratch: &'a Scratch, args: &[&str]) -> Running<'a> {
    let mut command = scratch.command(args);
    command.env("LD_PRELOAD", &*SHIM).env("FAULT", fault);
    scratch.spawn(command)
}

fn run_under(fault: &str, scratch: &Scratch) -> Ran {
    under(fault, scratch, &["run", "job.toml", "--json"])
}

fn shown(scratch: &Scratch) -> Ran {
    scratch.shotclock(&["show", "last", "--json"])
}

#[test]
fn an_ending_or_a_park_that_cannot_be_written_or_synced_is_a_storage_error() {
    for call in ["write", "sync"] {
        for (event, settings) in [("run_ended", ""), ("run_parked", PARKS)] {
            let scratch = script(settings, &[&run("touch made")]);
            run_under(&format!("{call}:{event}"), &scratch).ended("runner_error/storage");
            assert_eq!(shown(&scratch).text("outcome"), "runner_error", "{call} of {event}");
            scratch.must(&["verify", "last"]);
        }
    }
}

#[test]
fn a_skip_that_cannot_be_stored_is_not_exit_0() {
    let scratch = command("hooks.before = './skip'", "true").program("skip", "exit 78");
    run_under("sync:run_ended", &scratch).ended("runner_error/storage");
}

#[test]
fn an_ending_that_is_in_the_journal_stands_without_its_result_file() {
    let scratch = command("", "true");
    let ran = run_under("rename:result.json", &scratch).ended("succeeded");
    assert!(ran.warned("result.json"), "{ran:?}");
    assert_eq!(shown(&scratch).text("outcome"), "succeeded");
    scratch.must(&["verify", "last"]);
}

#[test]
fn a_failure_to_store_an_ending_does_not_hide_its_cause() {
    let ran = run_under("sync:run_ended", &command("validate.max_iterations = 1", "exit 9"))
        .ended("agent_error/failed");
    assert!(ran.warned("could not sync"), "{ran:?}");
}

#[test]
fn a_cancel_takes_back_a_success_or_a_park_that_waits_for_the_disk() {
    for settings in ["", PARKS] {
        let scratch = script(settings, &[&run("touch made")]);
        let running = start_under("stall:agent.log", &scratch, &["run", "job.toml", "--json"]);
        scratch.await_file("agent.log.stalled");
        running.signal(Signal::TERM);
        running.finish().ended("cancelled");
    }
}

#[test]
fn a_timeout_does_not_wait_for_a_disk_that_has_stalled() {
    run_under("stall:agent.log", &command("limits.total = '300ms'", "sleep 600")).ended("timed_out/total");
}

#[test]
fn a_change_holds_once_its_event_is_written() {
    let scratch = command("validate.max_iterations = 1", "echo $MARK >> marks; exit 9");
    scratch.run().ended("agent_error/failed");
    let resume = ["resume", "last", "--json", "--set", "env.agent.MARK=set"];
    under("rename:job.toml", &scratch, &resume).ended("agent_error/failed");
    scratch.resume(&[]).ended("agent_error/failed");
    assert_eq!(scratch.read(&scratch.agent_file("marks")), "\nset\nset\n");
}

#[test]
fn a_workspace_that_cannot_be_locked_is_not_worked_in() {
    let scratch = command(DIRECT, "touch made");
    let ran = run_under("lock:work", &scratch);
    assert_eq!(ran.code, Some(125), "{ran:?}");
    assert!(ran.stderr.contains(&format!("could not lock {}", scratch.path("work").display())), "{ran:?}");
    assert!(!scratch.has("work/made"));
}

#[test]
fn a_resume_that_fails_leaves_the_job_as_it_was() {
    let scratch = command("validate.max_iterations = 1", "exit 9");
    let private = format!("state/private/{}", scratch.run().ended("agent_error/failed").text("run"));
    let job = scratch.read(&format!("{private}/job.toml"));
    let resume = ["resume", "last", "--set", "limits.idle=7m"];

    assert_eq!(under("write:run_resumed", &scratch, &resume).code, Some(125));
    assert_eq!(scratch.read(&format!("{private}/job.toml")), job, "with no event");

    scratch.sh(&format!("rm -f {private}/control.sock && mkdir {private}/control.sock"));
    assert_eq!(scratch.shotclock(&resume).code, Some(125));
    assert_eq!(scratch.read(&format!("{private}/job.toml")), job, "with no socket");
    assert_eq!(shown(&scratch).text("reason"), "failed");
    scratch.must(&["verify", "last"]);

    scratch.sh(&format!("rmdir {private}/control.sock"));
    scratch.resume(&[]).ended("agent_error/failed");
    assert!(!scratch.read(&format!("{private}/job.toml")).contains("7m"), "after a later resume");
}

#[test]
fn an_unreadable_note_of_the_guarded_paths_stops_a_resume() {
    let scratch = command(&format!("{DIRECT}\nhooks.on_end = './hook'"), "exit 9").program("hook", "true");
    let note = format!("state/private/{}/guarded.json", scratch.run().text("run"));
    scratch.sh(&format!("rm {note} && mkdir {note}"));
    let ran = scratch.shotclock(&["resume", "last"]);
    assert!(ran.code == Some(125) && ran.stderr.contains("guarded.json"), "{ran:?}");
    assert_eq!(shown(&scratch).text("reason"), "failed");
}

#[test]
fn the_log_of_an_earlier_runner_counts_against_the_output_limit() {
    let settings = "limits.output = '100KiB'\nvalidate.max_iterations = 1";
    let scratch = command(settings, "head -c 70000 /dev/zero | tr '\\0' x >&2; sleep 0.2; exit 9");
    scratch.run().ended("agent_error/failed");
    let ran = scratch.resume(&[]).ended("over_budget/output");
    assert!(ran.file("agent.log").len() <= 100 << 10);
    scratch.shotclock(&["resume", "last"]).refused(&["--set limits.output"]);
}

#[test]
fn the_time_left_does_not_follow_the_time_of_day() {
    let left = format!("LD_PRELOAD='{}' FAULT=clock:/ shotclock left", SHIM.display());
    let ran = script("sandbox.mode = 'none'", &[&run(&left)]).run().ended("succeeded");
    let seconds: u64 = ran.tool_outputs()[0].parse().unwrap();
    assert!((30 * 60..=45 * 60).contains(&seconds), "{seconds}");
}

#[test]
fn the_deadline_is_announced_anew_when_the_time_of_day_jumps() {
    let print = run("echo $SHOTCLOCK_DEADLINE");
    let scratch =
        script(SIGNALS, &[&[&*print, &run("touch ../signals/woke"), &print].join(",")]).folder("signals");
    let ran =
        run_under(&format!("clock:{}", scratch.path("signals/woke").display()), &scratch).ended("succeeded");
    let deadlines: Vec<i64> = ran.tool_outputs().iter().flat_map(|output| output.parse()).collect();
    assert!((deadlines[1] - deadlines[0] - 2 * 3600).abs() <= 1, "{deadlines:?}");
}

#[test]
fn the_keeper_holds_the_deadline_for_a_runner_that_is_stopped() {
    for mode in ["full", "files", "none"] {
        let settings = format!("limits.total = '3s'\nsandbox.mode = '{mode}'");
        let scratch = command(&settings, "touch started; exec sleep 617");
        stop_the_runner_until_the_sleeper_is_gone(&scratch).ended("timed_out/total");
    }
}

#[test]
fn the_keeper_holds_a_hooks_timeout_for_a_runner_that_is_stopped() {
    let scratch = command("hooks.before = './hook'\nhooks.timeout = '3s'", "true")
        .program("hook", "touch $SHOTCLOCK_WORKSPACE/started; exec sleep 617");
    let ran = stop_the_runner_until_the_sleeper_is_gone(&scratch).ended("runner_error/hook");
    assert!(ran.text("message").contains("hooks.timeout"), "{ran:?}");
}

#[test]
fn the_keeper_spares_an_agent_whose_clocks_stand_still() {
    let quota = "{ fail = { reason = 'quota', message = 'later', resets_in = '1s' } }";
    let settings = "limits = { total = '3s', wait_for_quota = '1m' }\nvalidate.max_iterations = 1";
    let scratch = script(settings, &[quota, "{ say = 'back' }"]);
    let running = scratch.start();
    eventually("the run waits for its quota", || shown(&scratch).record["activity"] == "quota");
    running.signal(Signal::STOP);
    // There is no event to wait for. This is past the reset, the whole budget and the keeper's delay.
    std::thread::sleep(Duration::from_secs(8));
    running.signal(Signal::CONT);
    assert_eq!(running.finish().ended("succeeded").events("agent_started").len(), 1);
}

fn stop_the_runner_until_the_sleeper_is_gone(scratch: &Scratch) -> Ran {
    let running = scratch.start();
    scratch.await_agent_file("started");
    // An answer shows that the runner has been round its loop since it started the program.
    shown(scratch);
    running.signal(Signal::STOP);
    eventually("the sleeper is gone", || {
        scratch.processes().iter().all(|(_, line)| !line.contains("sleep 617"))
    });
    running.signal(Signal::CONT);
    running.finish()
}

#[test]
fn a_command_to_a_stopped_runner_fails_and_is_not_acted_on_later() {
    let scratch = script("", &[&run(&format!("touch started; {AWAIT_GO}"))]);
    let running = scratch.start();
    scratch.await_agent_file("started");
    running.signal(Signal::STOP);
    let sent = scratch.shotclock(&["send", "last", "too late"]);
    assert!(sent.code != Some(0) && sent.stderr.contains("stopped"), "{sent:?}");
    running.signal(Signal::CONT);
    shown(&scratch);
    scratch.write(&scratch.agent_file("go"), "");
    assert_eq!(running.finish().ended("succeeded").messages(), ["prompt"]);
}

#[test]
fn a_message_is_taken_while_a_hook_holds_up_the_start() {
    let scratch = script("hooks.before = './hook'", &["{ listen = true }"])
        .program("hook", &format!("cd $SHOTCLOCK_WORKSPACE; touch started; {AWAIT_GO}"));
    let running = scratch.start();
    scratch.await_file("work/started");
    scratch.must(&["send", "last", "one more thing"]);
    scratch.write("work/go", "");
    assert_eq!(running.finish().ended("succeeded").messages(), ["prompt", "steer"]);
}

#[test]
fn a_workspace_that_is_removed_is_named_and_no_namespace_is_blamed() {
    for (mode, workspace) in
        [("full", "private"), ("full", "direct"), ("files", "direct"), ("none", "direct")]
    {
        let settings =
            format!("sandbox.mode = '{mode}'\nsandbox.workspace = '{workspace}'\nvalidate.command = 'true'");
        let scratch = command(&settings, "touch made started; until [ ! -e started ]; do sleep 0.02; done");
        let running = scratch.start();
        scratch.await_agent_file("started");
        scratch.sh(&format!("rm -r work; rm -f {}", scratch.agent_file("started")));
        let ran = running.finish();
        let message = ran.text("message");
        assert_eq!(ran.code, Some(if workspace == "private" { 6 } else { 125 }), "{ran:?}");
        assert!(message.contains(&*scratch.path("work").to_string_lossy()), "{mode}: {message}");
        assert!(!message.contains("namespace") && !message.contains("sandbox.mode"), "{mode}: {message}");
    }
}

#[test]
fn a_binary_that_is_removed_is_named_and_no_namespace_is_blamed() {
    let scratch = command("validate.command = 'true'", &format!("touch started; {AWAIT_GO}"));
    scratch.sh(&format!("mkdir bin && cp '{BINARY}' bin/shotclock"));
    let running = scratch.spawn(scratch.shell("exec bin/shotclock run job.toml --json"));
    scratch.await_agent_file("started");
    scratch.sh(&format!("rm bin/shotclock && touch {}", scratch.agent_file("go")));
    let ran = running.finish().ended("runner_error/validator");
    let message = ran.text("message");
    assert!(message.contains("bin/shotclock") && !message.contains("namespace"), "{message}");
}
