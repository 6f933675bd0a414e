//! Carrying on: `resume`, recoveries and the wait for a usage limit.

mod follow_ups;
mod shell;

use crate::{DIRECT, in_repository, run, script};

#[test]
fn a_run_that_timed_out_goes_on_in_its_session_with_more_time() {
    let first = format!("{}, {{ hang = true }}", run("echo 1 > first; touch $SHOTCLOCK_OUTPUT_DIR/stale"));
    let second = run("echo 2 > second; ls $SHOTCLOCK_OUTPUT_DIR");
    let scratch =
        in_repository(script("limits = { total = '2s', idle = 'off', wrap_up = 'off' }", &[&first, &second]));
    let before = scratch.run().ended("timed_out/total");
    scratch.shotclock(&["resume", "last"]).refused(&["--extend"]);

    let ran = scratch.resume(&["--extend", "1m", "-p", "skip the slow test"]).ended("succeeded");
    assert_eq!(ran.text("session_id"), before.text("session_id"));
    assert!(ran.tool_outputs()[1].is_empty());
    assert!(ran.events("message_sent")[1]["text"].as_str().unwrap().ends_with("skip the slow test"));
    let patch = ran.file("changes.patch");
    assert!(patch.contains("b/first"), "{patch}");
    assert!(patch.contains("b/second"), "{patch}");
    scratch.shotclock(&["resume", "last"]).refused(&["nothing left to do"]);
}

#[test]
fn attempts_are_counted_anew() {
    let scratch = script(
        "validate = { command = 'test -e fixed', max_iterations = 2 }",
        &["", "", "", &run("touch fixed")],
    );
    scratch.run().ended("invalid/attempts");
    assert_eq!(scratch.resume(&[]).ended("succeeded").record["iterations"], 4);
}

#[test]
fn of_two_resumes_at_once_one_is_refused() {
    let second = run("echo x >> resumed; sleep 1");
    let scratch = script("", &["{ fail = { message = 'no' } }", &second, &second]);
    scratch.run().ended("agent_error/failed");
    let racers = [(); 2].map(|()| scratch.spawn(scratch.command(&["resume", "last"])));
    let mut codes = racers.map(|racer| racer.output().code);
    codes.sort();
    assert_eq!(codes, [Some(0), Some(2)]);
    assert_eq!(scratch.read("work/resumed"), "x\n");
}

#[test]
fn a_tampered_run_is_not_resumed_and_neither_is_a_changed_journal() {
    let scratch =
        script("sandbox.mode = 'none'\nhooks.on_success = 'done.sh'", &[&run("echo >> ../done.sh")])
            .program("done.sh", "true");
    scratch.run().ended("invalid/tampered");
    scratch.shotclock(&["resume", "last"]).refused(&["tampered"]);

    let scratch = script("", &["{ say = 'truth' }, { fail = { message = 'no' } }"]);
    let ran = scratch.run().ended("agent_error/failed");
    std::fs::write(ran.dir().join("events.jsonl"), ran.file("events.jsonl").replace("truth", "false"))
        .unwrap();
    let refused = scratch.shotclock(&["resume", "last"]);
    assert!(refused.code != Some(0), "{refused:?}");
    assert!(ran.events("run_resumed").is_empty(), "{refused:?}");
}

#[test]
fn a_hang_is_recovered_from_as_often_as_the_job_allows() {
    let settings = "limits = { idle = '500ms', tool = '500ms', recoveries = 2 }";
    let silent = "{ say = 'hm' }, { hang = true }";
    let stuck = run("sleep 600");
    let ran = script(settings, &[silent, &stuck, "{ say = 'through' }"]).run().ended("succeeded");
    assert_eq!(ran.messages(), ["prompt", "recovery", "recovery"]);
    assert_eq!(ran.record["iterations"], 1);
    assert!(ran.warned("recovered"));
    script(settings, &[silent, silent, &stuck]).run().ended("timed_out/tool");
}

#[test]
fn a_usage_limit_is_waited_out_only_if_it_resets_soon_enough() {
    let limited = |resets| format!("{{ fail = {{ message = 'limit', reason = 'quota'{resets} }} }}");
    let settings = "limits = { total = '2s', wrap_up = 'off', wait_for_quota = '1m' }\nvalidate.max_iterations = 1\n[report]";
    let ran =
        script(settings, &[&limited(", resets_in = '2s'"), "{ report = 'done' }"]).run().ended("succeeded");
    assert!(ran.record["seconds"]["paused"].as_f64() >= Some(2.0));
    assert_eq!(ran.record["iterations"], 1);
    for resets in ["", ", resets_in = '1h'"] {
        let ran = script(settings, &[&limited(resets)]).run().ended("agent_error/quota");
        assert!(ran.events("quota_wait").is_empty());
    }
}

#[test]
fn a_hook_that_was_edited_refuses_a_direct_runs_resume_and_leaves_the_run_as_it_was() {
    let scratch = script(&format!("{DIRECT}\nhooks.on_success = 'done.sh'"), &[""])
        .program("done.sh", "false")
        .program("mended.sh", "true");
    scratch.run().ended("runner_error/hook");
    let original = scratch.read("done.sh");
    scratch.write("done.sh", scratch.read("mended.sh"));
    scratch.shotclock(&["resume", "last"]).refused(&["done.sh", "put them back"]);
    scratch.write("done.sh", original);
    scratch.resume(&["--set", "hooks.on_success=mended.sh"]).ended("succeeded");
}

#[test]
fn under_no_spelling_does_a_resume_change_the_sandbox_or_the_workspace() {
    let scratch = script("", &["{ fail = { message = 'no' } }"]);
    scratch.run().ended("agent_error/failed");
    for change in [
        "sandbox.mode=none",
        " sandbox.mode=none",
        "sandbox={mode='none'}",
        " workspace=home",
        " prompt=other",
        " name=other",
    ] {
        scratch.shotclock(&["resume", "last", "--set", change]).refused(&["cannot change"]);
    }
}

#[test]
fn more_time_also_lengthens_the_limits_that_were_derived_from_the_total() {
    let scratch = script("limits.total = '1s'", &["{ hang = true }", "{ sleep = '2s' }"]);
    scratch.run().ended("timed_out/total");
    scratch.resume(&["--extend", "10m"]).ended("succeeded");
}

#[test]
fn a_run_that_has_reached_a_cap_resumes_only_with_a_higher_one() {
    let usage = "{ usage = { input_tokens = 10, cost_usd = 1.0 } }";
    for (cap, outcome) in [("limits.cost_usd", "over_budget/cost"), ("limits.tokens", "over_budget/tokens")] {
        let scratch = script(&format!("{cap} = 1"), &[usage, "{ say = 'done' }"]);
        scratch.run().ended(outcome);
        scratch.shotclock(&["resume", "last"]).refused(&[cap]);
        scratch.resume(&["--set", &format!("{cap}=99")]).ended("succeeded");
    }
}
