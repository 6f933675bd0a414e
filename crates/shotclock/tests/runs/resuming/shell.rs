//! `shotclock shell`.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;
use shotclock_testkit::{Ran, Scratch, eventually};

use super::follow_ups::job;
use crate::{DAEMON, DIRECT, run, script};

const ONCE: &str = "validate = { command = 'test ! -e bad', max_iterations = 1 }";

fn shell(scratch: &Scratch, text: &str) -> Ran {
    let ran = scratch.spawn(scratch.command(&["shell", "last", "--", "sh", "-c", text])).finish();
    scratch.must(&["verify", "last"]);
    ran
}

#[test]
fn a_command_runs_in_the_agents_copy_and_sandbox_and_is_journalled() {
    let scratch = job(ONCE, &["echo agent > bad"]).file("outside", "secret");
    let before = scratch.run().ended("invalid/attempts");
    let text = format!("cat bad ../outside; {DAEMON}; rm daemon; exit 7");
    let ran = shell(&scratch, &text);
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(7), "agent\n"), "{ran:?}");
    assert!(ran.stderr.contains("outside") && !ran.stderr.contains("your edits"), "{ran:?}");

    let after = scratch.wait().ended("invalid/attempts");
    assert_eq!(after.events("shell_started")[0]["command"], json!(["sh", "-c", text]));
    assert_eq!(after.events("shell_ended")[0]["exit"], json!({ "code": 7 }));
    assert_eq!(after.record["seconds"], before.record["seconds"]);
    scratch.write("input", "piped\n");
    assert_eq!(scratch.spawn(scratch.shell("exec $0 shell last -- cat < input")).finish().stdout, "piped\n");
    scratch.shotclock(&["shell", "last", "--", "no-such-program"]).refused(&["could not start"]);
}

#[test]
fn edits_are_delivered_only_once_a_resume_has_checked_them() {
    let scratch = job(ONCE, &["touch bad first", "true"]);
    scratch.run().ended("invalid/attempts");
    assert!(shell(&scratch, "rm bad; echo mine > second").stderr.contains("shotclock resume"));
    assert!(!scratch.shotclock(&["diff", "last"]).stdout.contains("second"));
    let ran = scratch.resume(&[]).ended("succeeded");
    assert!(ran.events("message_sent")[1]["text"].as_str().unwrap().contains("A person has edited"));
    assert_eq!(scratch.read("work/second"), "mine\n");
}

#[test]
fn edits_to_undelivered_work_are_not_delivered_as_if_they_had_passed() {
    let check = "validate = { script = './check', max_iterations = 1 }";
    let scratch = job(check, &["rm mine; touch first", "true"])
        .program("check", "test ! -e $SHOTCLOCK_WORKSPACE/bad")
        .file("work/mine", "mine");
    scratch.run().ended("undelivered/uncommitted");
    shell(&scratch, "touch bad");
    scratch.resume(&[]).ended("invalid/attempts");
    assert!(!scratch.has("work/bad"));
    scratch.must(&["apply", "last", "--part", "1"]);
    assert!(scratch.has("work/first") && !scratch.has("work/bad"));
}

#[test]
fn a_run_that_succeeded_lends_a_copy_that_is_dropped() {
    for deliver in ["success", "never"] {
        let settings = format!("deliver.apply = '{deliver}'\nsetup.command = 'echo built > made.log'");
        let scratch = job(&settings, &["echo 1 > first", "ls"]);
        let mut before = scratch.run().ended("succeeded").record;
        let ran = shell(&scratch, "cat first made.log; touch bad");
        assert!(ran.stdout == "1\nbuilt\n" && ran.stderr.contains("is dropped"), "{ran:?}");
        let after = scratch.wait().record;
        before["chain_head"] = after["chain_head"].clone();
        assert_eq!(after, before);

        let ran = scratch.resume(&["-p", "look"]).ended("succeeded");
        assert_eq!(ran.tool_outputs().last().unwrap(), "first\ngone\nkept\nmade.log");
    }
}

#[test]
fn it_opens_in_a_direct_run_and_after_a_setup_that_failed() {
    let direct = job(DIRECT, &["echo 1 > first"]);
    direct.run().ended("succeeded");
    shell(&direct, "cp first second");
    assert_eq!(direct.read("work/second"), "1\n");

    let broken = job("setup.command = 'exit 3'", &["true"]);
    broken.run().ended("runner_error/setup");
    let ran = shell(&broken, "cat kept");
    assert!(ran.stdout == "one\n" && ran.stderr.contains("code 3"), "{ran:?}");
}

#[test]
fn an_open_shell_holds_a_parked_run_and_a_signal_frees_it() {
    let scratch = script("approvals = { ask = ['shell'], park_after = '0s' }", &[&run("true"), &run("true")]);
    let id = scratch.run().parked().text("run").to_owned();
    for (signal, code) in [(Signal::TERM, Some(130)), (Signal::KILL, None)] {
        let text = "echo open >&2; sleep 600";
        let open = scratch.spawn(scratch.command(&["shell", "last", "--", "sh", "-c", text]));
        eventually("the shell is open", || open.stderr_so_far().contains("open"));
        scratch.shotclock(&["resume", "last"]).refused(&["has a shell open"]);
        scratch.shotclock(&["shell", "last", "--", "true"]).refused(&["has a shell open"]);
        open.signal(signal);
        assert_eq!(open.output().code, code);
        eventually("nothing of it is left", || scratch.processes().is_empty());
        scratch.must(&["verify", &id]);
    }
    scratch.must(&["approve", "last"]);
    scratch.wait().ended("succeeded");
}

#[test]
fn a_live_run_is_refused_and_a_run_with_a_shell_is_not_removed() {
    let scratch = job("", &["touch began; sleep 600"]);
    let running = scratch.start();
    scratch.await_agent_file("began");
    scratch.shotclock(&["shell", "last"]).refused(&["still going"]);
    running.signal(Signal::KILL);
    running.output();
    scratch.wait().ended("runner_error/lost");

    let open = scratch.spawn(scratch.command(&["shell", "last", "--", "sh", "-c", "touch mine; sleep 600"]));
    scratch.await_agent_file("mine");
    assert_ne!(scratch.shotclock(&["rm", "last"]).code, Some(0));
    scratch.shotclock(&["prune", "--older-than", "0s", "--force"]);
    open.signal(Signal::TERM);
    open.finish();
    let patch = scratch.shotclock(&["diff", "last"]).stdout;
    assert!(patch.contains("began") && !patch.contains("mine"), "{patch}");
}

#[test]
fn on_a_terminal_ctrl_c_stops_a_command_and_not_the_shell() {
    let scratch = job(ONCE, &["touch bad"]);
    scratch.run().ended("invalid/attempts");
    let (keys, mut keyboard) = std::io::pipe().unwrap();
    let mut command =
        scratch.shell(r#"exec script --quiet --flush --return --command "$0 shell last" screen"#);
    command.stdin(Stdio::from(keys));
    let open = scratch.spawn(command);
    keyboard.write_all(b"sh -c 'test -t 0 && touch began; exec sleep 600'\n").unwrap();
    scratch.await_agent_file("began");
    keyboard.write_all(b"\x03").unwrap();
    eventually("the command is stopped", || {
        !scratch.processes().iter().any(|(_, args)| args.contains("sleep 600"))
    });
    keyboard.write_all(b"exit 5\n").unwrap();
    assert_eq!(open.finish().code, Some(5), "{}", scratch.read("screen"));
}
