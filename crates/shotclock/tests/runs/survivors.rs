//! No process outlives its run, however the run ends.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use shotclock_testkit::{Scratch, eventually};

use crate::{DAEMON, SIGNALS, command, run, script};

const GRACE: &str = "limits.grace = '200ms'";
/// Only in `full` does the kernel end the tree for us.
const MODES: [&str; 3] = ["sandbox.mode = 'full'", "sandbox.mode = 'files'", "sandbox.mode = 'none'"];

fn hanging(settings: &str) -> Scratch {
    script(settings, &[&format!("{}, {{ run = 'sleep 600' }}", run(DAEMON))])
}

fn await_empty(scratch: &Scratch) {
    eventually("no process is left", || scratch.processes().is_empty());
}

/// Sends SIGSTOP to every keeper of the run. In `full` there are two, one on each side of the namespaces.
fn stop_keepers(scratch: &Scratch, mode: &str) {
    let keepers = keepers(scratch);
    assert_eq!(keepers.len(), if mode.contains("full") { 2 } else { 1 });
    for keeper in keepers {
        kill_process(keeper, Signal::STOP).unwrap();
    }
}

/// The run's keepers, outermost first.
fn keepers(scratch: &Scratch) -> Vec<Pid> {
    let mut keepers = Vec::new();
    for (pid, command) in scratch.processes() {
        if !command.starts_with("run-keeper") {
            continue;
        }
        keepers.push(pid);
        // The keeper inside the namespaces has left the scratch folder, so only its parent leads to it.
        let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
        for child in children.split_whitespace() {
            if std::fs::read(format!("/proc/{child}/cmdline"))
                .is_ok_and(|line| line.starts_with(b"run-keeper"))
            {
                keepers.push(Pid::from_raw(child.parse().unwrap()).unwrap());
            }
        }
    }
    keepers
}

#[test]
fn nothing_survives_a_success_or_a_timeout() {
    for mode in MODES {
        let ran = script(&format!("{mode}\n{GRACE}"), &[&run(DAEMON)]).run().ended("succeeded");
        assert!(ran.warned("were killed"));

        let scratch = hanging(&format!("{mode}\n{GRACE}\nlimits.total = '3s'"));
        scratch.run().ended("timed_out/total");
        assert!(scratch.has(&scratch.agent_file("daemon")));
    }
}

#[test]
fn nothing_survives_a_check() {
    for mode in MODES {
        script(&format!("{mode}\nvalidate.command = {DAEMON:?}"), &[""]).run().ended("succeeded");
    }
}

#[test]
fn nothing_survives_a_signal_and_the_run_is_not_judged() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let scratch = hanging(&format!("{GRACE}\n{SIGNALS}\nvalidate.command = 'touch ../signals/judged'"))
            .folder("signals");
        // Whatever runs the tests may be ignoring SIGHUP, which the runner would respect.
        let running = scratch.spawn(scratch.shell("exec env --default-signal $0 run job.toml --json"));
        scratch.await_agent_file("daemon");
        running.signal_group(signal);
        running.finish().ended("cancelled");
        assert!(!scratch.has("signals/judged"));
    }
}

#[test]
fn a_second_signal_skips_the_grace() {
    let scratch = hanging("limits.grace = '1h'");
    let running = scratch.start();
    scratch.await_agent_file("daemon");
    running.signal(Signal::INT);
    running.signal(Signal::TERM);
    running.finish().ended("cancelled");
}

#[test]
fn a_cancel_stops_a_check() {
    let scratch =
        script(&format!("{SIGNALS}\nvalidate.command = 'touch ../signals/checking; sleep 600'"), &[""])
            .folder("signals");
    let running = scratch.start();
    scratch.await_file("signals/checking");
    assert_eq!(scratch.shotclock(&["cancel", "last"]).code, Some(0));
    running.finish().ended("cancelled");
}

#[test]
fn under_nohup_a_hangup_is_ignored() {
    let scratch = command("", "touch started; until [ -e go ]; do sleep 0.01; done");
    let running = scratch.spawn(scratch.shell("exec nohup $0 run job.toml --json"));
    scratch.await_agent_file("started");
    running.signal(Signal::HUP);
    scratch.write(&scratch.agent_file("go"), "");
    running.finish().ended("succeeded");
}

#[test]
fn nothing_survives_sigkill_of_the_runner_and_the_run_reads_lost() {
    for mode in MODES {
        let scratch = hanging(&format!("{mode}\nlimits.grace = '1h'"));
        let running = scratch.start();
        scratch.await_agent_file("daemon");
        running.signal(Signal::KILL);
        await_empty(&scratch);
        let ran = scratch.shotclock(&["wait", "last", "--json"]).ended("runner_error/lost");
        assert_eq!(ran.journal().last().unwrap()["type"], "run_ended");
    }
}

/// The delays sweep the start-up, from before the folder exists until the agent has forked.
#[test]
fn nothing_survives_sigkill_at_any_moment() {
    for step in 0..80 {
        let scratch = command("hooks.before = 'before.sh'", "setsid sleep 600 & exec sleep 600")
            .program("before.sh", "setsid sleep 600 &");
        let running = scratch.start();
        std::thread::sleep(Duration::from_micros(step * step * 15));
        if step % 2 == 0 {
            running.signal(Signal::KILL)
        } else {
            running.signal_group(Signal::KILL)
        }
        running.output();
        await_empty(&scratch);
        let listed = scratch.shotclock(&["ls", "--json"]);
        assert!(listed.stderr.is_empty(), "{listed:?}");
        for run in listed.record.as_array().unwrap() {
            assert_eq!(run["reason"], "lost", "{listed:?}");
        }
    }
}

#[test]
fn nothing_survives_sigkill_of_the_keeper() {
    for mode in MODES {
        let scratch = hanging(mode);
        let running = scratch.start();
        scratch.await_agent_file("daemon");
        kill_process(keepers(&scratch)[0], Signal::KILL).unwrap();
        running.finish().ended("agent_error/crashed");
    }
}

#[test]
fn a_stopped_keeper_obeys_a_cancel() {
    for mode in MODES {
        let scratch = hanging(&format!("{mode}\n{GRACE}"));
        let running = scratch.start();
        scratch.await_agent_file("daemon");
        stop_keepers(&scratch, mode);
        running.signal(Signal::TERM);
        running.finish().ended("cancelled");
    }
}

#[test]
fn a_stopped_keeper_reports_that_the_agent_has_finished() {
    for mode in MODES {
        let settings = format!("{mode}\nlimits.total = '40s'");
        let scratch = command(&settings, "touch started; until [ -e go ]; do sleep 0.01; done");
        let running = scratch.start();
        scratch.await_agent_file("started");
        stop_keepers(&scratch, mode);
        scratch.write(&scratch.agent_file("go"), "");
        running.finish().ended("succeeded");
    }
}

#[test]
fn a_stopped_keeper_ends_the_tree_when_the_runner_dies() {
    for mode in MODES {
        let scratch = hanging(mode);
        let running = scratch.start();
        scratch.await_agent_file("daemon");
        stop_keepers(&scratch, mode);
        running.signal(Signal::KILL);
        await_empty(&scratch);
    }
}

#[test]
fn an_orphan_that_holds_the_pipes_does_not_hold_the_run() {
    assert_eq!(command("", "echo bye; setsid sleep 600 &").run().ended("succeeded").text("summary"), "bye\n");
}

#[test]
fn a_chain_that_keeps_moving_is_caught() {
    for mode in MODES {
        let hop = "trap '' TERM; touch moving; [ $1 -gt 0 ] && setsid sh hop.sh $(($1 - 1)) &";
        command(
            &format!("{mode}\nlimits.grace = '50ms'"),
            "sh hop.sh 5000; until [ -e moving ]; do sleep 0.01; done",
        )
        .file("work/hop.sh", hop)
        .run()
        .ended("succeeded");
    }
}

#[test]
fn a_closed_stdout_ends_the_tree_and_leaves_a_readable_journal() {
    let scratch = hanging(GRACE);
    let mut runner =
        scratch.command(&["run", "job.toml"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    scratch.await_agent_file("daemon");
    drop(runner.stdout.take());
    assert_eq!(runner.wait().unwrap().code(), Some(130));
    assert_eq!(scratch.processes(), []);
    let ran = scratch.shotclock(&["wait", "last", "--json"]).ended("cancelled");
    assert!(ran.journal().last().unwrap()["message"].as_str().unwrap().contains("stdout was closed"));
}
