use shotclock_testkit::model::Step;

use crate::claude;

#[test]
fn having_no_login_is_named() {
    let (scratch, model) = claude("", []);
    let ran = scratch.env("ANTHROPIC_API_KEY", "").run().ended("agent_error/auth");
    assert_eq!(ran.text("login"), "none");
    assert!(model.requests().is_empty());
}

#[test]
fn a_long_rate_limit_and_an_empty_account_are_quota() {
    let refusals = [
        Step::status(429).error("rate_limit_error", "slow down").header("retry-after", "3600"),
        Step::status(400)
            .error("invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
    ];
    for refusal in refusals {
        let (scratch, _model) = claude("[report]", [refusal.times(20)]);
        assert_eq!(scratch.run().ended("agent_error/quota").record["iterations"], 1);
    }
}

#[test]
fn a_server_error_is_waited_out_and_a_last_one_is_named() {
    let (scratch, _model) = claude("", [Step::status(500), Step::text("recovered")]);
    assert_eq!(scratch.run().ended("succeeded").events("provider_wait").len(), 1);

    let (scratch, _model) = claude("env.agent.CLAUDE_CODE_MAX_RETRIES = '1'", [Step::status(500).times(20)]);
    scratch.run().ended("agent_error/provider");
}

#[test]
fn the_api_is_asked_to_stream_a_calls_arguments() {
    let asks = |settings| {
        let (scratch, model) = claude(settings, []);
        scratch.run().ended("succeeded");
        model.requests()[0].body["tools"][0]["eager_input_streaming"] == true
    };
    assert!(asks(""));
    assert!(!asks("env.agent.CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING = ''"));
}
