//! One cap on all runs.

use serde_json::json;

use super::{BATCH, batch, costing, endings, numbered};
use crate::{command, run};

#[test]
fn the_cap_stops_agents_that_are_running_and_starts_no_more() {
    let scratch = numbered("", &format!("{}, {{ hang = true }}", costing(0.5)), 5);
    let ran = batch(&scratch, &["-j", "2", "--budget", "1"]);
    assert_eq!(endings(&ran.record), ["b-1 over_budget/cost", "b-2 over_budget/cost"]);
    assert_eq!((ran.code, &ran.record["not_started"]), (Some(4), &json!(3)), "{ran:?}");
    assert_eq!(ran.record["usage"]["cost_usd"], 1.0);
    assert!(
        ran.record["runs"][0]["message"].as_str().unwrap().contains("its batch has spent $1.00"),
        "{ran:?}"
    );
    assert!(ran.stderr.contains("a larger --budget"), "{ran:?}");

    let resumed = scratch.spawn(scratch.command(&["resume", "b-1", "--json"])).finish();
    assert_eq!(resumed.ended("over_budget/cost").record["usage"]["cost_usd"], 0.5);
}

#[test]
fn an_expensive_run_has_what_the_cheap_ones_have_left() {
    let scratch = numbered("", &costing(0.01), 0)
        .file("dear.toml", format!("[[turn]]\nsteps = [{}]", costing(0.9)))
        .file("rows.csv", "n,agent.script\n1,\n2,dear.toml\n3,\n4,\n");
    let ran = batch(&scratch, &["--budget", "1"]);
    assert_eq!((ran.code, &ran.record["usage"]["cost_usd"]), (Some(0), &json!(0.93)), "{ran:?}");
}

#[test]
fn a_reviewers_spending_counts_while_it_works() {
    let steps = format!("{}, {}", run("touch made"), costing(0.1));
    let scratch = numbered("review.agent = { kind = 'script', script = 'reviewer.toml' }", &steps, 3)
        .file("reviewer.toml", format!("[[turn]]\nsteps = [{}, {{ hang = true }}]", costing(0.4)));
    let ran = batch(&scratch, &["-j", "2", "--budget", "1"]);
    assert_eq!(endings(&ran.record), ["b-1 over_budget/cost", "b-2 over_budget/cost"]);
    assert_eq!(ran.record["usage"]["cost_usd"], 1.0);
}

#[test]
fn earlier_spending_counts_even_once_its_runs_are_removed() {
    let third_hangs = run("test $SHOTCLOCK_RUN != b-3 || sleep 600");
    let scratch = numbered("", &format!("{}, {third_hangs}", costing(0.4)), 5);
    let ran = batch(&scratch, &["-j", "1", "--budget", "1"]);
    assert_eq!(endings(&ran.record), ["b-1 succeeded", "b-2 succeeded", "b-3 over_budget/cost"]);
    scratch.must(&["rm", "b-1"]);
    batch(&scratch, &[]).refused(&["has had a budget of $1.00"]);
    assert_eq!(batch(&scratch, &["--budget", "1.2"]).record["not_started"], 2);

    let ran = batch(&scratch, &["--budget", "3"]);
    assert_eq!(endings(&ran.record), ["b-2 succeeded", "b-3.2 succeeded", "b-4 succeeded", "b-5 succeeded"]);
    assert_eq!((ran.code, &ran.record["usage"]["cost_usd"]), (Some(0), &json!(2.4)), "{ran:?}");
}

#[test]
fn a_job_whose_cost_cannot_be_known_is_refused() {
    let scratch = command("", "true").file("rows.csv", "name\na\n");
    batch(&scratch, &["--budget", "1"]).refused(&["--budget", "`command`"]);
}

#[test]
fn a_run_that_has_only_its_checks_left_passes_after_the_cap() {
    let check = "validate.command = 'cd ../signals; touch checking; until [ -e go ]; do sleep 0.02; done'";
    let wait = run("until [ -e ../signals/checking ]; do sleep 0.02; done");
    let scratch = numbered(check, &costing(0.1), 0)
        .file("dear.toml", format!("[[turn]]\nsteps = [{wait}, {}, {{ hang = true }}]", costing(0.9)))
        .file("idle.toml", "[[turn]]\nsteps = [{ say = 'hello' }, { hang = true }]")
        .file("rows.csv", "n,agent.script,validate.command\n1,,\n2,dear.toml,true\n3,idle.toml,true\n");
    let running = scratch.spawn(scratch.command(&[&BATCH[..], &["--budget", "1"]].concat()));
    scratch.await_file("state/runs/b-2/result.json");
    scratch.await_file("state/runs/b-3/result.json");
    scratch.write("signals/go", "");
    assert_eq!(
        endings(&running.finish().record),
        ["b-1 succeeded", "b-2 over_budget/cost", "b-3 over_budget/cost"]
    );

    let stats = &scratch.shotclock(&["stats", "--by", "batch", "--json"]).record[0];
    assert_eq!((&stats["pass_rate"], &stats["cost_per_success_usd"]), (&json!(1.0), &json!(1.0)), "{stats}");
}

#[test]
fn a_budget_holds_for_the_runs_from_before_it_was_set() {
    let scratch = numbered("validate = { command = 'false', max_iterations = 1 }", &costing(1.0), 1);
    batch(&scratch, &[]);
    assert_eq!(batch(&scratch, &["--budget", "1"]).code, Some(4));
    scratch.resume(&[]).ended("over_budget/cost");
}
