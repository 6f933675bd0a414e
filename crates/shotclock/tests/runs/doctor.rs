//! `shotclock doctor JOB.toml`.

use rustix::process::Signal;
use shotclock_testkit::{Ran, Scratch};

use crate::{command, in_repository, scratch};

/// Asserts the exit code, each of `parts` on stdout, and that no process and no run is left.
#[track_caller]
fn doctor(scratch: &Scratch, code: i32, parts: &[&str]) -> Ran {
    let ran = scratch.shotclock(&["doctor", "job.toml"]);
    assert_eq!(ran.code, Some(code), "{ran:?}");
    for part in parts {
        assert!(ran.stdout.contains(part), "no {part:?} in {ran:?}");
    }
    assert_eq!(scratch.processes(), []);
    assert_eq!(scratch.sh("ls state/runs; ls state/private"), "");
    ran
}

#[test]
fn it_changes_nothing_and_runs_neither_the_agent_nor_a_later_hook() {
    let places = ["", "sandbox.workspace = 'direct'", "sandbox.write = ['work']", "sandbox.mode = 'none'"];
    for place in places {
        let job = format!(
            "{place}\nsetup.command = 'touch generated installed.log'\n\
             validate.command = 'ls served generated installed.log && touch checked'\nvalidate.script = 'hooks/late'\n\
             deliver.apply = 'always'\n\
             hooks = {{ before = 'hooks/before', on_success = 'hooks/late', on_end = 'hooks/late' }}\n\
             services.db = {{ command = 'touch served; sleep 600', ready = 'test -e served' }}"
        );
        let scratch = in_repository(command(&job, "touch $SHOTCLOCK_WORKSPACE/../ran-late"))
            .program("hooks/before", "touch $HOME/../ran-before")
            .program("hooks/late", "touch $HOME/../ran-late");
        let before = scratch.fingerprint("work");
        doctor(&scratch, 0, &["setup.command passes", "`db` gets ready", "validate.command passes"]);
        assert_eq!(scratch.fingerprint("work"), before, "{place}");
        assert!(scratch.has("ran-before") && !scratch.has("ran-late"), "{place}");
    }
}

#[test]
fn a_check_that_fails_its_tests_is_shown_redacted_and_is_no_fault() {
    let job = "env.pass = ['DB_PASSWORD']\nvalidate.command = 'seq 100; echo $DB_PASSWORD; exit 1'\n\
               validate.hidden = { files = 'held', command = 'test -e secret' }";
    let scratch = command(job, "true").env("DB_PASSWORD", "Hunter2-prod").file("held/secret", "");
    let ran = doctor(&scratch, 0, &["fails for now", "100\n", "[redacted]", "validate.hidden passes"]);
    assert!(ran.stdout.lines().count() < 20, "{ran:?}");

    let skipped = command("validate.command = 'true'\nvalidate.baseline = 'must_fail'", "true");
    doctor(&skipped, 0, &["a run would end `skipped`"]);
}

#[test]
fn a_refusal_is_a_fault_and_its_key_mends_it() {
    let scratch =
        command("validate.command = 'cat $DATA'\nenv.pass = ['DATA']", "true").file("data/seed", "x");
    let seed = scratch.path("data/seed");
    let scratch = scratch.env("DATA", &seed);
    let key = format!("sandbox.read = [{seed:?}]");
    doctor(&scratch, 1, &[&format!("allow it with {key}")]);
    scratch.must(&["doctor", "job.toml", "--set", &key]);
}

#[test]
fn whatever_would_stop_the_job_is_a_fault() {
    let cases = [
        ("services.db.command = 'echo no config; exit 3'", ["`db` exited with code 3", "no config"]),
        ("setup.command = 'echo no registry; exit 4'", ["setup.command exited with code 4", "no registry"]),
        ("validate.command = 'no-such-tool test'", ["no-such-tool", "not on the sandbox's PATH"]),
        ("validate.command = 'cd . && no-such-tool'", ["lacks a program", "no-such-tool"]),
        ("hooks.before = 'hooks/before'", ["hooks.before", "exited with code 9"]),
    ];
    for (job, parts) in cases {
        doctor(&command(job, "true").program("hooks/before", "exit 9"), 1, &parts);
    }
    let no_agent = scratch().job("agent.kind = 'claude'\nagent.command = ['no-such-agent']");
    doctor(&no_agent, 1, &["has no `no-such-agent`", "export ANTHROPIC_API_KEY"]);

    let no_prompt =
        scratch().file("job.toml", "workspace = 'work'\nagent = { kind = 'claude', command = ['sh'] }");
    doctor(&no_prompt.env("ANTHROPIC_API_KEY", "made-up-key"), 0, &["a key", "`full` works"]);
    command("limits.idel = '1m'", "true").shotclock(&["doctor", "job.toml"]).refused(&["limits.idle"]);
}

#[test]
fn a_cancelled_trial_leaves_nothing() {
    let job = "sandbox.write = ['signals']\nvalidate.command = 'touch ../signals/begun; sleep 600'";
    let scratch = command(job, "true").folder("signals");
    let running = scratch.spawn(scratch.command(&["doctor", "job.toml"]));
    scratch.await_file("signals/begun");
    running.signal(Signal::INT);
    assert_eq!(running.finish().code, Some(130));
    assert_eq!(scratch.sh("ls state/runs"), "");
}

#[test]
fn a_killed_trial_is_no_run_and_is_pruned() {
    let job = "sandbox.write = ['signals']\nvalidate.command = 'touch ../signals/begun; sleep 600'";
    let scratch = command(job, "true").folder("signals");
    let running = scratch.spawn(scratch.command(&["doctor", "job.toml"]));
    scratch.await_file("signals/begun");
    running.signal(Signal::KILL);
    running.output();
    assert_eq!(scratch.shotclock(&["stats", "--json"]).stdout, "[]\n");
    for run in ["last", scratch.sh("ls state/runs").trim()] {
        scratch.shotclock(&["resume", run]).refused(&["no run matches"]);
    }
    shotclock_testkit::eventually("the check has gone", || scratch.processes().is_empty());
    scratch.must(&["prune", "--older-than", "0s"]);
    assert_eq!(scratch.sh("ls state/runs; ls state/private"), "");
}

#[test]
fn a_missing_tool_is_a_fault_whatever_the_exit_code() {
    for line in ["make: *** [Makefile:2: test] Error 127", ".venv/bin/python: No module named pytest"] {
        let scratch = command("validate.command = 'cat said; seq 50; exit 2'", "true")
            .file("work/said", format!("{line}\n"));
        doctor(&scratch, 1, &["lacks a program or a dependency", line]);
    }
}

#[test]
fn an_agent_is_looked_for_in_what_the_setup_has_left() {
    let setup = "setup.command = 'mkdir -p deps; cp /bin/true made; cp /bin/true deps/installed'";
    for (program, code) in [("work/made", 0), ("work/deps/installed", 0), ("work/nosuch", 1)] {
        let job = format!("{setup}\nagent = {{ kind = 'command', command = ['{program}'] }}");
        let scratch = scratch().job(&job).file("work/.gitignore", "deps\n");
        let ran = doctor(&in_repository(scratch), code, &["setup.command passes"]);
        assert_eq!(ran.stdout.contains("nosuch`; check agent.command"), code == 1, "{ran:?}");
    }
}

#[test]
fn a_job_with_no_check_is_told_so_and_one_with_a_blank_setup_is_refused() {
    doctor(&command("", "true"), 0, &["any change would pass; set validate.command"]);
    let blank = command("setup.command = ' '", "true");
    blank.shotclock(&["doctor", "job.toml"]).refused(&["setup.command", "it is empty"]);
}
