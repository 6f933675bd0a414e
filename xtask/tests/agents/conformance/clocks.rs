use std::time::Duration;

use shotclock_testkit::model::Step;

use crate::{job_for, sleep, write_report};

/// Seconds enough to start and make a call or two on a loaded machine.
pub fn budget(kind: &str) -> u64 {
    if ["opencode", "gemini"].contains(&kind) { 25 } else { 12 }
}

pub fn a_timeout_is_not_retried_and_a_valid_report_wins(kind: &str) {
    let settings =
        format!("limits = {{ total = '{}s', wrap_up = 'off', grace = '1s' }}\n[report]", budget(kind));
    let hang = || Step::bash("(setsid sh -c 'trap \"\" TERM; sleep 600' >/dev/null 2>&1 &); sleep 600");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (scratch, _model) = job_for(kind, &settings, [write_report(), hang()]);
            let ran = scratch.run().ended("succeeded");
            assert_eq!(ran.text("stopped_by"), "total");
            assert!(ran.warned("limits.total"));
        });
        let (scratch, _model) = job_for(kind, &settings, [hang()]);
        let ran = scratch.run().ended("timed_out/total");
        assert!(ran.text("message").ends_with(&format!("without completing (timeout: {}s)", budget(kind))));
        assert_eq!(ran.record["iterations"], 1);
        assert_eq!(ran.messages(), ["prompt"]);
        assert!(ran.record["usage"]["input_tokens"].as_u64() >= Some(100), "usage up to the kill is kept");
    });
}

pub fn each_clock_fires_under_its_own_name(kind: &str) {
    for (limit, step) in [
        ("iteration", Step::thinking(Duration::from_secs(600))),
        ("first_byte", Step::hang()),
        ("idle", Step::stall()),
        ("tool", sleep(600)),
        ("provider", Step::status(500).times(100)),
    ] {
        // These two also run while the agent starts.
        let seconds = if ["iteration", "first_byte"].contains(&limit) { budget(kind) / 2 } else { 2 };
        let (scratch, _model) = job_for(kind, &format!("limits.{limit} = '{seconds}s'\n[report]"), [step]);
        assert_eq!(scratch.run().ended(&format!("timed_out/{limit}")).record["iterations"], 1);
    }
}

pub fn a_silent_tool_and_long_thinking_outlive_idle(kind: &str) {
    let (scratch, _model) =
        job_for(kind, "limits.idle = '3s'", [sleep(5), Step::thinking(Duration::from_secs(5))]);
    let seconds = scratch.run().ended("succeeded").record["seconds"].clone();
    assert!(["tools", "model"].iter().all(|share| seconds[share].as_f64().unwrap() > 4.0), "{seconds}");
}

pub fn the_wrap_up_reaches_the_model(kind: &str) {
    let until_told = Step::bash("until [ $(shotclock left) -lt 594 ]; do sleep 0.1; done");
    let mut steps = vec![until_told];
    if ["opencode", "copilot", "qwen"].contains(&kind) {
        // An ACP agent takes a message only once its turn has ended.
        steps.push(Step::text("pause"));
    }
    let told = steps.len();
    steps.push(write_report());
    let (scratch, model) = job_for(kind, "limits = { total = '10m', wrap_up = '9m55s' }\n[report]", steps);
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.text("stopped_by"), "total");
    assert_eq!(ran.record["iterations"], 1);
    assert!(model.requests()[told].contains("Time is nearly up"));
}

pub fn a_later_shell_sees_the_new_deadline_and_can_give_up(kind: &str) {
    let tell = "echo $SHOTCLOCK_ITERATION $SHOTCLOCK_DEADLINE $UNTIL >> told; shotclock check; sleep 1";
    let settings = "limits.iteration = '10m'\nenv.agent.UNTIL = 'at-${SHOTCLOCK_DEADLINE}'\n[report]";
    let steps =
        [Step::bash(tell), Step::text("one"), Step::bash(format!("{tell}; shotclock give-up 'no access'"))];
    let (scratch, _model) = job_for(kind, settings, steps);
    let ran = scratch.run().ended("agent_error/gave_up");
    assert!(ran.tool_outputs()[0].contains("report is missing"));
    assert!(ran.text("message").ends_with("no access"));
    let announced = ran.events("deadline");
    assert_ne!(announced[0]["deadline"], announced[1]["deadline"]);
    let told = [0, 1].map(|index| format!("{} {1} at-{1}\n", index + 1, announced[index]["deadline"]));
    assert_eq!(scratch.read(&scratch.agent_file("told")), told.concat());
}

pub fn spending_limits_stop_a_turn(kind: &str) {
    let prices =
        if ["claude", "pi"].contains(&kind) { "" } else { "agent.prices = { input = 15, output = 15 }" };
    for (limit, outcome) in
        [("cost_usd = 0.2", "cost"), ("tokens = 50_000", "tokens"), ("repeats = 3", "repeats")]
    {
        let steps =
            [Step::bash("sleep 0.5").input_tokens(if outcome == "cost" { 10_000 } else { 20_000 }).times(30)];
        let (scratch, model) = job_for(kind, &format!("limits.{limit}\n{prices}"), steps);
        scratch.run().ended(&format!("over_budget/{outcome}"));
        let max_requests = if outcome == "cost" { 12 } else { 4 };
        assert!(
            (2..=max_requests).contains(&model.requests().len()),
            "{limit}: {} requests",
            model.requests().len()
        );
    }
}
