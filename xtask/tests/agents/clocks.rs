use std::time::Duration;

use shotclock_testkit::model::Step;

use crate::{claude, write_report};

/// Time enough for Claude Code to start and make a call or two on a loaded machine.
const BUDGET: &str = "8s";

#[test]
fn a_timeout_is_not_retried_and_names_the_budget() {
    let daemon = Step::bash("(setsid sh -c 'trap \"\" TERM; sleep 600' >/dev/null 2>&1 &); sleep 600");
    let (scratch, model) =
        claude(&format!("limits = {{ total = '{BUDGET}', idle = 'off', grace = '1s' }}\n[report]"), [daemon]);
    let ran = scratch.run().ended("timed_out/total");
    assert!(ran.text("message").ends_with(&format!("without completing (timeout: {BUDGET})")));
    assert_eq!((&ran.record["iterations"], model.requests().len()), (&1.into(), 1));
    assert!(ran.record["usage"]["cost_usd"].as_f64().unwrap() > 0.0, "usage up to the kill is kept");
    assert!(ran.file("iterations/1/transcript.jsonl").contains("sleep 600"));
}

#[test]
fn a_valid_report_wins_after_the_kill() {
    let (scratch, _model) = claude(
        &format!("limits.iteration = '{BUDGET}'\n[report]"),
        [write_report(), Step::bash("sleep 600")],
    );
    let ran = scratch.run().ended("succeeded");
    assert!(ran.text("stopped_by") == "iteration" && ran.warned("limits.iteration"));
    assert_eq!(std::fs::read_to_string(ran.text("report")).unwrap(), "all done\n");
}

#[test]
fn each_clock_fires_under_its_own_name() {
    for (limit, steps) in [
        ("iteration", vec![Step::thinking(Duration::from_secs(600))]),
        ("first_byte", vec![Step::hang()]),
        ("idle", vec![Step::stall()]),
        ("tool", vec![Step::bash("sleep 600")]),
        ("provider", vec![Step::status(500).times(20)]),
        ("background", vec![Step::background("sleep 600", "server")]),
    ] {
        let (scratch, _model) = claude(&format!("limits.{limit} = '2s'\n[report]"), steps);
        assert_eq!(scratch.run().ended(&format!("timed_out/{limit}")).record["iterations"], 1);
    }
}

#[test]
fn a_silent_tool_and_long_thinking_outlive_idle() {
    let (scratch, _model) =
        claude("limits.idle = '2s'", [Step::bash("sleep 5"), Step::thinking(Duration::from_secs(5))]);
    let seconds = scratch.run().ended("succeeded").record["seconds"].clone();
    assert!(["tools", "model"].iter().all(|share| seconds[share].as_f64().unwrap() > 4.0), "{seconds}");
}

#[test]
fn the_wrap_up_reaches_the_model_in_mid_turn() {
    let (scratch, model) = claude(
        "limits = { total = '10m', wrap_up = '9m56s' }\n[report]",
        [Step::bash("sleep 6"), write_report()],
    );
    assert_eq!(scratch.run().ended("succeeded").text("stopped_by"), "total");
    assert!(model.requests()[1].contains("Time is nearly up"));
}

#[test]
fn spending_limits_stop_a_turn() {
    for (limit, outcome) in
        [("cost_usd = 1.0", "cost"), ("tokens = 250_000", "tokens"), ("repeats = 3", "repeats")]
    {
        let (scratch, model) =
            claude(&format!("limits.{limit}"), [Step::bash("sleep 0.5").input_tokens(100_000).times(20)]);
        scratch.run().ended(&format!("over_budget/{outcome}"));
        assert!((2..=4).contains(&model.requests().len()), "{limit}: {} requests", model.requests().len());
    }
}

#[test]
fn a_background_shell_that_floods_its_log_is_stopped() {
    let flood = Step::background("while :; do head -c 200000 /dev/zero; sleep 0.02; done", "restart loop");
    let (scratch, _model) = claude("limits.output = '2MiB'", [flood]);
    scratch.run().ended("over_budget/output");
}
