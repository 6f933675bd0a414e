//! Follow-ups of runs that have succeeded, and fresh sessions.

use rustix::process::Signal;
use serde_json::json;
use shotclock_testkit::{Api, Ran, Scratch};

use crate::{COMMIT, DIRECT, command, in_repository, run, script};

const NEVER: &str = "deliver.apply = 'never'";
const ONCE: &str = "validate = { command = 'test ! -e bad', max_iterations = 1 }";
const FIRST: &str = "echo 1 > first; echo two >> kept";

/// A job in a repository. Each of `turns` is shell text.
pub fn job(settings: &str, turns: &[&str]) -> Scratch {
    let turns: Vec<_> = turns.iter().map(|text| run(text)).collect();
    in_repository(script(settings, &Vec::from_iter(turns.iter().map(String::as_str))))
}

#[track_caller]
fn follow_up(scratch: &Scratch) -> Ran {
    scratch.resume(&["-p", "do some more"])
}

fn files(scratch: &Scratch) -> String {
    scratch.sh("cd work; echo *").trim().into()
}

fn last_message(ran: &Ran) -> String {
    ran.events("message_sent").pop().unwrap()["text"].as_str().unwrap().into()
}

#[test]
fn after_an_apply_it_starts_from_the_folder_and_each_part_is_undone_by_itself() {
    let scratch = job(ONCE, &[FIRST, "cat first mine > second; echo three >> kept"]);
    let before = scratch.run().ended("succeeded");
    scratch.shotclock(&["resume", "last"]).refused(&["-p TEXT"]);
    scratch.write("work/mine", "mine\n");

    let ran = follow_up(&scratch).ended("succeeded");
    assert_eq!(ran.text("session_id"), before.text("session_id"));
    assert_eq!(ran.events("validation").len(), 2);
    assert_eq!(scratch.read("work/second"), "1\nmine\n");
    assert_eq!(ran.record["changes"]["paths"], json!(["kept", "second"]));
    assert_eq!(ran.record["earlier"][0]["changes"], before.record["changes"]);
    assert_eq!(ran.record["warnings"], json!([]));
    assert!(!ran.file("changes.patch").contains("b/first"));
    assert!(scratch.shotclock(&["diff", "last", "--part", "1"]).stdout.contains("b/first"));
    scratch.shotclock(&["diff", "last", "--part", "3"]).refused(&["part 3"]);
    scratch.shotclock(&["apply", "last", "--part", "3"]).refused(&["part 3"]);

    for (left, kept) in [("first gone kept mine", "one\ntwo\n"), ("gone kept mine", "one\n")] {
        scratch.must(&["undo", "last"]);
        assert_eq!([files(&scratch), scratch.read("work/kept")], [left, kept]);
        scratch.must(&["verify", "last"]);
    }
    scratch.shotclock(&["undo", "last"]).refused(&["not applied"]);
    scratch.must(&["apply", "last"]);
    assert_eq!(
        [files(&scratch), scratch.read("work/kept")],
        ["first gone kept mine second", "one\ntwo\nthree\n"]
    );
    scratch.must(&["verify", "last"]);
}

#[test]
fn without_an_apply_it_starts_from_the_base_plus_the_change_and_its_commits() {
    let look = "git log --format=%s > second; git status --short >> second; cat kept >> second";
    let scratch = job(NEVER, &[&format!("{FIRST}; {COMMIT}"), look, "echo 3 > third"]);
    scratch.run().ended("succeeded");
    scratch.write("work/kept", "mine\n");
    follow_up(&scratch).ended("succeeded");
    let ran = follow_up(&scratch).ended("succeeded");
    assert_eq!(ran.record["changes"]["paths"], json!(["first", "kept", "second", "third"]));
    assert_eq!(files(&scratch), "gone kept");

    scratch.write("work/kept", "one\n");
    scratch.must(&["apply", "last"]);
    assert_eq!(scratch.read("work/second"), "change\nchange\n?? second\none\ntwo\n");
    assert_eq!(scratch.sh("git -C work rev-list --count HEAD"), "2\n");
    scratch.must(&["undo", "last"]);
    assert_eq!(files(&scratch), "gone kept");
}

#[test]
fn one_that_fails_takes_nothing_from_the_work_that_had_passed() {
    let scratch = job(&format!("{NEVER}\n{ONCE}"), &[FIRST, "rm first; touch bad"]);
    scratch.run().ended("succeeded");
    follow_up(&scratch).ended("invalid/attempts");
    assert!(scratch.shotclock(&["show", "last"]).stdout.contains("--part 1"));
    scratch.must(&["prune", "--older-than", "0s"]);
    scratch.must(&["apply", "last", "--part", "1"]);
    assert_eq!(files(&scratch), "first gone kept");
    scratch.must(&["verify", "last"]);
}

#[test]
fn one_that_is_killed_is_resumed_and_each_ending_is_announced_once() {
    let second = "echo 2 > second; sleep 600";
    let scratch = job("hooks.on_end = './hook'", &[FIRST, second, "echo 3 > third"]);
    let hook = format!("jq -r .outcome >> {}", scratch.path("endings").display());
    let scratch = scratch.program("hook", &hook);
    scratch.run().ended("succeeded");
    let running = scratch.spawn(scratch.command(&["resume", "last", "-p", "do some more"]));
    scratch.await_agent_file("second");
    running.signal(Signal::KILL);
    running.output();
    scratch.wait().ended("runner_error/lost");
    let patch = scratch.shotclock(&["diff", "last"]).stdout;
    assert!(patch.contains("b/second") && !patch.contains("b/first"), "{patch}");
    assert_eq!(files(&scratch), "first gone kept");

    let ran = scratch.resume(&[]).ended("succeeded");
    assert!(last_message(&ran).contains("do some more"));
    assert_eq!(files(&scratch), "first gone kept second third");
    assert_eq!(scratch.read("endings"), "succeeded\nrunner_error\nsucceeded\n");
    scratch.must(&["undo", "last"]);
    assert_eq!(files(&scratch), "first gone kept");
}

#[test]
fn one_that_conflicts_is_undelivered_until_a_resume_can_apply_it() {
    let second = "echo agent > first; touch began; until [ -e sent ]; do sleep 0.02; done; rm began sent";
    let scratch = job("", &[FIRST, second]);
    scratch.run().ended("succeeded");
    let running = scratch.spawn(scratch.command(&["resume", "last", "-p", "more", "--json"]));
    scratch.await_agent_file("began");
    scratch.write("work/first", "mine\n");
    scratch.write(&scratch.agent_file("sent"), "");
    running.finish().ended("undelivered/conflict");
    assert_eq!(scratch.read("work/first"), "mine\n");

    scratch.write("work/first", "1\n");
    assert_eq!(scratch.resume(&[]).ended("succeeded").events("agent_started").len(), 2);
    assert_eq!(scratch.read("work/first"), "agent\n");
}

#[test]
fn after_an_undo_it_brings_the_change_back_unless_its_files_have_been_edited() {
    let scratch = job("", &[FIRST, "cp first second"]);
    scratch.run().ended("succeeded");
    scratch.must(&["undo", "last"]);
    scratch.write("work/kept", "mine\n");
    scratch.shotclock(&["resume", "last", "-p", "more"]).refused(&["kept", "apply it first"]);
    scratch.write("work/kept", "one\n");
    follow_up(&scratch).ended("succeeded");
    assert_eq!(files(&scratch), "first gone kept second");
}

#[test]
fn it_may_take_back_the_runs_own_work_which_is_not_the_users() {
    let scratch = job("", &[FIRST, "rm first; git checkout kept"]);
    scratch.run().ended("succeeded");
    follow_up(&scratch).ended("succeeded");
    assert_eq!([files(&scratch), scratch.read("work/kept")], ["gone kept", "one\n"]);
}

#[test]
fn require_change_asks_for_a_change_by_the_follow_up_itself() {
    for settings in ["", NEVER, DIRECT] {
        let rule = "validate = { require_change = true, max_iterations = 1 }";
        let scratch = job(&format!("{settings}\n{rule}"), &[FIRST, "true"]);
        scratch.run().ended("succeeded");
        follow_up(&scratch).ended("invalid/attempts");
    }
}

#[test]
fn it_works_in_a_direct_run_outside_git_and_in_a_clone() {
    let direct = job(&format!("{DIRECT}\nvalidate.protect = ['gone']"), &[FIRST, "cp first second"]);
    let plain = script("", &[&run(FIRST), &run("cp first second")]);
    for scratch in [direct, plain] {
        scratch.run().ended("succeeded");
        scratch.write("work/gone", "mine\n");
        let ran = follow_up(&scratch).ended("succeeded");
        assert_eq!(ran.record["changes"]["paths"], json!(["second"]));
        assert_eq!(scratch.read("work/second"), "1\n");
    }

    let scratch = job("", &[FIRST, "mv first second"]);
    let url = scratch.path("work");
    let settings = "prompt = 'x'\nagent = { kind = 'script', script = 'agent.toml' }";
    scratch.write("job.toml", format!("{settings}\ncheckout.url = {url:?}"));
    scratch.run().ended("succeeded");
    let ran = follow_up(&scratch).ended("succeeded");
    assert_eq!(ran.record["changes"]["paths"], json!(["kept", "second"]));
    assert_eq!(scratch.sh(&format!("cd {}; echo *", ran.text("workspace"))), "gone kept second\n");
    scratch.must(&["apply", "last"]);
    assert_eq!(files(&scratch), "gone kept second");
}

#[test]
fn the_setup_runs_again_and_the_session_outlives_it() {
    let setup = "setup.command = 'echo built > made.log; mkdir -p ~/tool; ln -s /bin/true ~/tool/run'";
    for settings in ["", NEVER, "sandbox = { mode = 'files', workspace = 'private' }"] {
        let scratch = job(&format!("{setup}\n{settings}"), &[FIRST, "~/tool/run && cat made.log first"]);
        let before = scratch.run().ended("succeeded");
        let ran = follow_up(&scratch).ended("succeeded");
        assert_eq!(ran.tool_outputs().last().unwrap(), "built\n1", "{settings}");
        assert_eq!(ran.text("session_id"), before.text("session_id"));
    }
}

#[test]
fn one_whose_setup_fails_can_be_asked_for_again() {
    let scratch = job("setup.command = 'test ! -e broken'", &[FIRST, "cp first second"]);
    scratch.run().ended("succeeded");
    scratch.write("work/broken", "");
    follow_up(&scratch).ended("runner_error/setup");
    scratch.sh("rm work/broken");
    scratch.shotclock(&["resume", "last"]).refused(&["-p TEXT"]);
    follow_up(&scratch).ended("succeeded");
    assert_eq!(files(&scratch), "first gone kept second");
}

#[test]
fn a_fresh_session_is_handed_the_work_so_far() {
    let scratch = in_repository(command(ONCE, "if [ -e bad ]; then rm bad; else touch bad first; fi"));
    scratch.run().ended("invalid/attempts");
    let told = last_message(&scratch.resume(&["--fresh"]).ended("succeeded"));
    assert!(
        ["you take over", "bad\nfirst", "The last check failed"].iter().all(|text| told.contains(text)),
        "{told}"
    );
}

#[test]
fn a_server_follows_up_and_counts_each_token_once() {
    let scratch = crate::scratch();
    let server = scratch.serve(&[]);
    let usage = "{ usage = { output_tokens = 50 } }";
    let path = server.submit(&Api::job(&[&format!("{usage}, {}", run("echo 1 >> count")), usage]));
    let before = server.ended(&path, "succeeded");
    assert!(server.last_page().text.contains(">Follow up</button>"));
    let resume = format!("{path}/resume");
    server.post(&resume, "").is_problem(409, "`prompt`");

    server.post(&resume, json!({ "prompt": "more" })).is(200);
    assert_eq!(server.ended(&path, "succeeded")["session_id"], before["session_id"]);
    shotclock_testkit::eventually("the metrics have both endings", || {
        server.get("/metrics").text.lines().any(|line| line.contains("\"output\"") && line.ends_with(" 100"))
    });

    assert_eq!(server.cli(&["resume", "last", "--fresh", "-p", "again"]).code, Some(0));
    let record = server.ended(&path, "succeeded");
    assert_ne!(record["session_id"], before["session_id"]);
    assert_eq!(record["earlier"].as_array().unwrap().len(), 2);
}
