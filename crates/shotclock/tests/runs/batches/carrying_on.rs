//! The same command again: after failures, a cancel or a kill.

use rustix::process::Signal;
use shotclock_testkit::{Running, Scratch, eventually};

use super::{BATCH, batch, costing, endings, numbered};
use crate::run;

/// Rows 1 and 2 pass at once. The others wait for the file `go`.
fn half_way() -> Scratch {
    let wait = run(
        "cd ../signals; touch at-$SHOTCLOCK_ITEM_N; until [ $SHOTCLOCK_ITEM_N -le 2 -o -e go ]; do sleep 0.02; done; \
         echo $SHOTCLOCK_ITEM_N >> passed",
    );
    numbered("", &format!("{}, {wait}", costing(0.1)), 5)
}

fn start(scratch: &Scratch) -> Running<'_> {
    let running = scratch.spawn(scratch.command(&[&BATCH[..], &["-j", "2", "--budget", "5"]].concat()));
    scratch.await_file("signals/at-3");
    scratch.await_file("signals/at-4");
    running
}

#[track_caller]
fn carries_on(scratch: &Scratch) {
    eventually("nothing of the batch is left", || scratch.processes().is_empty());
    scratch.write("signals/go", "");
    let ran = batch(scratch, &["--budget", "5"]);
    let ids = ["b-1", "b-2", "b-3.2", "b-4.2", "b-5"];
    assert_eq!(endings(&ran.record), ids.map(|id| format!("{id} succeeded")), "{ran:?}");
    assert_eq!(ran.record["usage"]["cost_usd"], 0.7);
    assert_eq!(scratch.sh("sort signals/passed | xargs"), "1 2 3 4 5\n");
}

#[test]
fn a_killed_batch_ends_its_runs_and_carries_on() {
    let scratch = half_way();
    let running = start(&scratch);
    scratch.shotclock(&BATCH).refused(&["still running", "wait --batch b"]);
    running.signal(Signal::KILL);
    running.output();
    let waited = scratch.shotclock(&["wait", "--batch", "b"]);
    assert!(waited.code == Some(1) && waited.stderr.contains("was killed"), "{waited:?}");
    carries_on(&scratch);
}

#[test]
fn a_batch_carries_on_after_a_kill_of_every_process() {
    let scratch = half_way();
    let running = start(&scratch);
    for signal in [Signal::STOP, Signal::KILL] {
        for (pid, _) in scratch.processes() {
            _ = rustix::process::kill_process(pid, signal);
        }
    }
    running.output();
    carries_on(&scratch);
}

#[test]
fn an_interrupt_or_a_cancel_ends_the_live_runs_and_starts_no_more() {
    for is_an_interrupt in [true, false] {
        let scratch = half_way();
        let running = start(&scratch);
        if is_an_interrupt {
            running.signal_group(Signal::INT);
        } else {
            scratch.must(&["cancel", "--batch", "b"]);
        }
        let ran = running.finish();
        assert_eq!(
            endings(&ran.record),
            ["b-1 succeeded", "b-2 succeeded", "b-3 cancelled", "b-4 cancelled"]
        );
        assert_eq!(ran.code, Some(1));
        carries_on(&scratch);
    }
}

#[test]
fn a_detached_batch_can_be_waited_for() {
    let scratch = half_way();
    let left = scratch.shotclock(&["batch", "job.toml", "--each", "rows.csv", "--detach"]);
    scratch.write("signals/go", "");
    let waited = scratch.shotclock(&["wait", "--batch", left.stdout.trim(), "--json"]);
    assert_eq!((waited.code, endings(&waited.record).len()), (Some(0), 5), "{waited:?}");
}

#[test]
fn rows_may_be_moved_and_added_but_one_that_has_passed_is_not_edited_into_a_second_run() {
    let scratch =
        numbered("validate = { command = 'test $SHOTCLOCK_ITEM_N != 2', max_iterations = 1 }", "", 2);
    assert_eq!(batch(&scratch, &[]).code, Some(1));
    scratch.write("rows.csv", "n\n3\n01\n");
    batch(&scratch, &[]).refused(&["b-1", "would run it twice"]);
    scratch.write("rows.csv", "N\n3\n1\n");
    assert_eq!(endings(&batch(&scratch, &[]).record), ["b-3 succeeded", "b-1 succeeded"]);
}

#[test]
fn a_parked_run_frees_its_place_and_is_not_run_again() {
    let step = run("true");
    let scratch = numbered("approvals = { ask = ['shell'], park_after = '1s' }", &step, 2);
    for _ in 0..2 {
        let ran = batch(&scratch, &["-j", "1"]);
        assert_eq!((ran.code, endings(&ran.record)), (Some(1), vec!["b-1 ".into(), "b-2 ".into()]));
        assert!(ran.stderr.contains("2 parked"), "{ran:?}");
    }
    scratch.must(&["cancel", "--batch", "b"]);
    assert_eq!(scratch.shotclock(&["show", "b-2", "--json"]).record["outcome"], "cancelled");
}

#[test]
fn prune_takes_a_batch_with_its_last_run() {
    let scratch = numbered("", "", 1);
    batch(&scratch, &[]);
    scratch.must(&["prune", "--older-than", "0s", "--private-only"]);
    scratch.must(&["wait", "--batch", "b"]);
    scratch.must(&["prune", "--older-than", "0s"]);
    scratch.shotclock(&["wait", "--batch", "b"]).refused(&["no batch named b"]);
}

#[test]
fn work_that_is_applied_is_not_done_again() {
    let scratch =
        numbered("deliver.apply = 'success'\nhooks.on_success = 'fails'", &run("echo once >> log"), 1)
            .program("fails", "exit 1");
    for _ in 0..2 {
        assert_eq!(batch(&scratch, &[]).code, Some(1));
    }
    assert_eq!(scratch.read("work/log"), "once\n");
}

#[test]
fn a_run_is_not_resumed_once_another_has_done_its_item() {
    let scratch = numbered("validate = { command = 'test -e ../signals/go', max_iterations = 1 }", "", 1);
    batch(&scratch, &[]);
    scratch.write("signals/go", "");
    assert_eq!(endings(&batch(&scratch, &[]).record), ["b-1.2 succeeded"]);
    scratch.shotclock(&["resume", "b-1"]).refused(&["b-1.2"]);
}
