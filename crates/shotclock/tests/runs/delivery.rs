//! `diff`, `apply`, `undo` and `rm` on whole runs.

mod kills;

use shotclock_testkit::{Ran, Scratch, eventually};

use crate::{command, run, script};

const NEVER: &str = "deliver.apply = 'never'";

/// Edits, adds and deletes files, and puts a folder and a file in each other's places.
const EDITS: &str = "sed -i s/1/agent/ text; echo two > kept; rm -r gone folder file; mkdir made file; \
                     echo new | tee made/file folder file/file; ln -s text link";
const COMMITS: &str = "sed -i s/1/agent/ text; rm -r gone; mkdir made; echo new > made/file; git add -A; \
                       git commit -qm fix; git tag v1";

/// A job in a repository, whose agent is shell text.
fn job(settings: &str, agent: &str) -> Scratch {
    let scratch = command(settings, agent);
    scratch.sh("git config --global user.name t; git config --global user.email t@example.com
        cd work; git init -qb main --template=; mkdir gone folder; seq 9 > text; echo one > kept
        echo old | tee gone/file folder/file file; git add .; git commit -qm first");
    scratch
}

/// Has the run `r`, whose change is not applied.
fn kept(agent: &str) -> Scratch {
    let scratch = job(NEVER, agent);
    start(&scratch).ended("succeeded");
    scratch
}

fn start(scratch: &Scratch) -> Ran {
    scratch.spawn(scratch.command(&["run", "job.toml", "--json", "--name", "r"])).finish()
}

/// The files, the refs, the index, and any lock or draft in the git folder.
fn folder_state(scratch: &Scratch) -> String {
    scratch.sh("cd work; find . -name .git -prune -o -printf '%p %M %l\\n' -type f -exec cksum {} + | sort
        git for-each-ref; git ls-files --stage; find .git -name '*.lock' -o -name 'shotclock-*'")
}

#[track_caller]
fn is_applied(scratch: &Scratch) -> bool {
    let ran = scratch.shotclock(&["show", "r", "--json"]);
    let has_trouble = ran.stderr.lines().any(|line| !line.contains("was interrupted, and is taken back"));
    assert!(ran.code == Some(0) && !has_trouble, "{ran:?}");
    ran.record["delivery"]["applied"] == true
}

#[test]
fn a_kept_change_is_applied_and_taken_back_and_the_record_follows() {
    let scratch = kept(COMMITS);
    let before = folder_state(&scratch);
    let ran = scratch.shotclock(&["apply", "r"]);
    assert!(ran.code == Some(0) && ran.stderr.contains("3 files, +2 -2; main is at"), "{ran:?}");
    assert_eq!(scratch.sh("cd work; git status --porcelain; git describe --tags"), "v1\n");
    let delivery = &scratch.shotclock(&["show", "r", "--json"]).record["delivery"];
    assert_eq!(delivery["commit"], scratch.sh("git -C work rev-parse HEAD").trim());
    scratch.must(&["verify", "r"]);

    scratch.must(&["apply", "r"]);
    scratch.must(&["undo", "r"]);
    assert_eq!(folder_state(&scratch), before);
    assert!(!is_applied(&scratch));
    scratch.must(&["verify", "r"]);
    scratch.shotclock(&["undo", "r"]).refused(&["not applied"]);
    scratch.shotclock(&["wait", "r", "--json"]).ended("succeeded");
}

#[test]
fn what_a_run_applied_by_itself_is_taken_back() {
    let scratch = job("hooks.on_end = './hook'", EDITS).program("hook", "exit 1");
    let before = folder_state(&scratch);
    start(&scratch).ended("succeeded");
    assert!(is_applied(&scratch));
    scratch.must(&["undo", "r"]);
    assert_eq!(folder_state(&scratch), before);
    assert!(scratch.shotclock(&["show", "r", "--json"]).warned("hooks.on_end"));
    scratch.must(&["verify", "r"]);
}

#[test]
fn a_conflict_is_exit_1_and_changes_nothing() {
    let scratch = kept(EDITS);
    for (verb, back) in [("apply", "one"), ("undo", "two")] {
        scratch.write("work/kept", "mine\n");
        let before = folder_state(&scratch);
        let ran = scratch.shotclock(&[verb, "r"]);
        assert!(ran.code == Some(1) && ran.stderr.contains(" in kept; "), "{ran:?}");
        assert_eq!(folder_state(&scratch), before);
        scratch.write("work/kept", format!("{back}\n"));
        scratch.must(&[verb, "r"]);
    }
}

#[test]
fn work_that_did_not_pass_is_applied_with_a_warning_and_a_resume_brings_the_rest() {
    let settings = "validate = { command = 'test $(wc -l < kept) = 3', max_iterations = 1 }";
    let scratch = job(settings, "echo more >> kept");
    start(&scratch).ended("invalid/attempts");
    assert!(scratch.shotclock(&["apply", "r"]).stderr.contains("had not passed"));
    assert_eq!(scratch.read("work/kept"), "one\nmore\n");
    scratch.resume(&[]).ended("succeeded");
    assert_eq!(scratch.read("work/kept"), "one\nmore\nmore\n");
    scratch.must(&["undo", "r"]);
    assert_eq!(scratch.read("work/kept"), "one\n");
}

#[test]
fn runs_with_nothing_to_deliver_are_refused() {
    kept("true").shotclock(&["apply", "r"]).refused(&["changed nothing"]);

    let direct = job("sandbox.workspace = 'direct'", "echo two > kept");
    start(&direct).ended("succeeded");
    direct.shotclock(&["undo", "r"]).refused(&["directly", "shotclock diff r"]);
    assert!(direct.shotclock(&["diff", "r"]).stdout.contains("\n+two\n"));

    let tampered = job("validate.script = 'work/check'", "echo >> check").program("work/check", "true");
    start(&tampered).ended("invalid/tampered");
    tampered.shotclock(&["apply", "r"]).refused(&["never delivered"]);
}

#[test]
fn a_run_that_has_not_ended_is_not_removed() {
    let live = job("", "echo two > kept; exec sleep 600");
    let running = live.start();
    eventually("the agent has started", || {
        live.shotclock(&["logs", "last", "--json"]).stdout.contains("agent_started")
    });
    live.shotclock(&["apply", "last"]).refused(&["still going", "shotclock wait"]);
    live.shotclock(&["rm", "last"]).refused(&["has not ended", "shotclock cancel"]);
    live.must(&["cancel", "last"]);
    running.finish().ended("cancelled");

    let parked = script("approvals = { ask = ['shell'], park_after = '0s' }", &[&run("true")]);
    start(&parked).parked();
    parked.shotclock(&["rm", "r"]).refused(&["shotclock cancel r"]);
    parked.must(&["cancel", "r"]);
    parked.must(&["rm", "r"]);
    assert!(!parked.has("state/runs/r") && !parked.has("state/private/r"));
}

#[test]
fn diff_prints_the_exact_change_here_and_the_redacted_one_elsewhere() {
    let agent = format!("{EDITS}; echo $KEY > key; printf '\\033[2J\\377\\n' > odd; printf '\\0' > binary");
    let scratch = job(&format!("{NEVER}\nenv = {{ pass = ['KEY'], secrets = ['KEY'] }}"), &agent)
        .env("KEY", "correct-horse-battery");
    start(&scratch).ended("succeeded");
    scratch
        .sh("cp -a work patched; $0 diff r | git -C patched apply; $0 apply r; diff -r -x .git work patched");
    assert_eq!(scratch.read("patched/key"), "correct-horse-battery\n");
    let stat = scratch.shotclock(&["diff", "r", "--stat"]).stdout;
    assert!(stat.contains("     +1      -1  text\n"), "{stat}");

    scratch.sh("cp -a state/runs/r artifact; $0 diff ./artifact | cmp - artifact/changes.patch");
    scratch.shotclock(&["apply", "./artifact"]).refused(&["did not run here"]);
    scratch.shotclock(&["rm", "./artifact"]).refused(&["give its id"]);
}

#[test]
fn a_running_server_follows_an_apply_by_hand() {
    let scratch = kept("echo two > kept");
    let server = scratch.serve(&[]);
    assert_eq!(server.cli(&["diff", "r"]).stdout, scratch.read("state/runs/r/changes.patch"));
    server.cli(&["apply", "r"]).refused(&["SHOTCLOCK_URL"]);
    scratch.must(&["apply", "r"]);
    assert_eq!(server.cli(&["show", "r", "--json"]).record["delivery"]["applied"], true);
    assert_eq!(server.cli(&["ls", "--json"]).record[0]["delivery"]["applied"], true);

    // A stream ends although the journal's last line is not the run's ending.
    let events: Vec<_> = server.stream("/v1/runs/r/events").collect();
    assert_eq!(events.last().unwrap()["type"], "delivery");
    assert_eq!(server.stream(&format!("/v1/runs/r/events?after={}", events.len())).count(), 0);
    assert_eq!(server.cli(&["rm", "r"]).stdout, "removed run r\n");
}

#[test]
fn a_checkouts_change_goes_to_the_work_tree_that_it_was_cloned_from() {
    let scratch = job("checkout.url = 'work'", COMMITS);
    start(&scratch).ended("succeeded");
    scratch.must(&["apply", "r"]);
    assert_eq!(scratch.sh("cd work; git status --porcelain; git log -1 --format=%s"), "fix\n");

    scratch.sh("$0 undo r; $0 rm r; git clone -q --bare work bare; sed -i \"s/'work'/'bare'/\" job.toml");
    start(&scratch).ended("succeeded");
    scratch.shotclock(&["apply", "r"]).refused(&["no work tree", "shotclock diff r"]);
}

#[test]
fn prune_frees_the_spare_copies_of_workspaces_that_were_last_used_long_ago() {
    let scratch = job("", "true");
    scratch.sh("cd work; touch $(seq 300)");
    start(&scratch).ended("succeeded");
    let spares = "find state/private/.workspaces -name spare | wc -l";
    scratch.must(&["prune", "--older-than", "1h"]);
    assert_eq!(scratch.sh(spares), "1\n");
    scratch.must(&["prune", "--older-than", "0s"]);
    assert_eq!(scratch.sh(spares), "0\n");
}
