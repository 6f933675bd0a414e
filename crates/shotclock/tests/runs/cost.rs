//! A cost that nobody has reported is never summed as zero.

use serde_json::json;
use shotclock_testkit::{Api, Scratch};

use crate::{scratch, script};

const PRICED: &str = "{ usage = { input_tokens = 1000, cost_usd = 0.25 } }";
const UNPRICED: &str = "{ usage = { input_tokens = 1000 } }";
const FAIL: &str = "{ fail = { message = 'no' } }";
const TWO_ITERATIONS: &str = "validate.command = 'test $SHOTCLOCK_ITERATION = 2'";

fn run_with_steps(scratch: &Scratch, steps: &str) {
    scratch.write("agent.toml", format!("[[turn]]\nsteps = [{steps}]"));
    scratch.run().ended("succeeded");
}

#[test]
fn a_sum_over_runs_says_how_many_it_leaves_out() {
    let scratch = script("", &[]);
    for steps in [PRICED, UNPRICED, PRICED, ""] {
        run_with_steps(&scratch, steps);
    }
    let stats = &scratch.shotclock(&["stats", "--json"]).record[0];
    let figures =
        ["cost_usd", "known_cost_usd", "runs_of_unknown_cost", "mean_cost_usd"].map(|key| &stats[key]);
    assert_eq!(json!(figures), json!([null, 0.5, 2, 0.25]));

    for view in [scratch.shotclock(&["stats"]).stdout, scratch.serve(&[]).get("/").text] {
        assert!(view.contains("at least $0.50 (unknown for 2 runs)"), "{view}");
    }
}

#[test]
fn a_run_whose_agent_never_began_leaves_a_sum_whole() {
    let scratch = script("", &[PRICED]).program("no.sh", "exit 1");
    scratch.run().ended("succeeded");
    assert_eq!(
        scratch.shotclock(&["run", "job.toml", "--json", "--set", "hooks.before=no.sh"]).record["iterations"],
        0
    );
    let stats = &scratch.shotclock(&["stats", "--json"]).record[0];
    assert_eq!((&stats["runs"], &stats["cost_usd"]), (&json!(2), &json!(0.25)));
}

#[test]
fn an_iteration_without_a_cost_makes_the_runs_cost_partial_in_every_view() {
    let scratch = script(TWO_ITERATIONS, &[UNPRICED, PRICED]);
    let summary = scratch.shotclock(&["run", "job.toml"]).stderr;
    let server = scratch.serve(&[]);
    for view in [summary, scratch.shotclock(&["ls"]).stdout, server.get("/").text, server.last_page().text] {
        assert!(view.contains("≥$0.25"), "{view}");
    }
    assert_eq!(server.get("/v1/runs/last").json["cost_is_partial"], true);
    let stats = &scratch.shotclock(&["stats", "--json"]).record[0];
    assert_eq!(
        json!([stats["cost_usd"], stats["known_cost_usd"], stats["mean_cost_usd"]]),
        json!([null, 0.25, null])
    );
}

#[test]
fn a_cost_is_whole_in_any_order_unless_the_agent_dies_before_it_gives_it() {
    for (steps, is_partial) in [
        (format!("{UNPRICED}, {PRICED}"), false),
        (format!("{PRICED}, {UNPRICED}"), false),
        (format!("{UNPRICED}, {PRICED}, {{ exit = 1 }}"), false),
        (format!("{PRICED}, {UNPRICED}, {{ exit = 1 }}"), true),
    ] {
        let ran = script("limits.recoveries = 0", &[&steps]).run();
        assert_eq!(ran.record["cost_is_partial"], is_partial, "{steps}: {ran:?}");
    }
}

#[test]
fn a_resume_that_brings_prices_and_a_cap_says_that_the_earlier_cost_is_missing() {
    let scratch = script("", &[&format!("{UNPRICED}, {FAIL}"), UNPRICED]);
    scratch.run().ended("agent_error/failed");
    let flags = ["--set", "agent.prices={ input = 250, output = 0 }", "--set", "limits.cost_usd=5"];
    let ran = scratch.resume(&flags).ended("succeeded");
    assert_eq!(json!([ran.record["usage"]["cost_usd"], ran.record["cost_is_partial"]]), json!([0.25, true]));
    assert!(ran.warned("does not count toward limits.cost_usd"), "{ran:?}");
}

#[test]
fn the_metrics_count_unknown_costs_and_a_resumed_runs_usage_once() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    server.ended(&server.submit(&Api::job(&[UNPRICED])), "succeeded");
    let path = server.submit(&Api::job(&[&format!("{PRICED}, {FAIL}"), PRICED]));
    server.ended(&path, "agent_error/failed");
    assert!(server.get("/metrics").text.contains("shotclock_cost_usd_total 0.25\n"));
    server.post(&format!("{path}/resume"), json!({})).is(200);
    server.ended(&path, "succeeded");

    let metrics = server.get("/metrics").text;
    for line in [
        "shotclock_cost_usd_total 0.5\n",
        "shotclock_tokens_total{kind=\"input\"} 3000\n",
        "shotclock_runs_of_unknown_cost_total 1\n",
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
}
