use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, CallResult, Failure, Turn};
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use super::*;

const ANTHROPIC_STREAM: &str = concat!(
    r#"data: {"message":{"usage":{"input_tokens":80,"cache_read_input_tokens":20,"output_tokens":1}}}"#,
    "\n\n",
    r#"data: {"usage":{"output_tokens":10}}"#,
    "\n\n",
);
const RESPONSES_STREAM: &str = concat!(
    r#"data: {"response":{"usage":null}}"#,
    "\r\n",
    r#"data: {"response":{"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":20},"#,
    r#""output_tokens":10}}}"#,
    "\r\n",
);
const CHAT_DOCUMENT: &str = r#"{
        "usage":{"prompt_tokens":100,
        "prompt_tokens_details":{"cached_tokens":20},"completion_tokens":10}}"#;
const GOOGLE_STREAM: &str = concat!(
    r#"data: {"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":20,"#,
    r#""candidatesTokenCount":4,"thoughtsTokenCount":6}}"#,
    "\n",
);

const GOOGLE_ARRAY: &str = r#"[{
  "candidates": [{ "content": { "parts": [{ "text": "a \"}\" and a \\" }] } }]
}
,
{
  "candidates": [{ "finishReason": "STOP" }],
  "usageMetadata": { "promptTokenCount": 100, "cachedContentTokenCount": 20, "candidatesTokenCount": 10 }
}
]"#;

fn events_of(status: u16, retry_after: Option<i64>, body: &str, chunk_size: usize) -> Vec<ApiEvent> {
    let mut events = Vec::new();
    let emit = &mut |event| events.push(event);
    let now = Timestamp::UNIX_EPOCH;
    let retry_at = retry_after.map(|seconds| now + SignedDuration::from_secs(seconds));
    let mut reader = AnswerReader::start(Billing::InTheAnswer, status, now, retry_at, emit);
    for chunk in body.as_bytes().chunks(chunk_size) {
        reader.read(chunk, emit);
    }
    reader.finish(emit);
    events
}

fn stream(event: Value) -> String {
    format!("event: any\ndata: {event}\n\n")
}

/// A reconciler, and all that it has emitted.
struct Run {
    reconciler: Reconciler,
    events: Vec<AgentEvent>,
}

impl Run {
    fn of(kind: &str) -> Self {
        let agent = serde_json::from_value(json!({ "kind": kind })).unwrap();
        Self { reconciler: Reconciler::for_agent(&agent, false), events: Vec::new() }
    }

    fn answer(&mut self, status: u16, retry_after: Option<i64>, body: &str) {
        for event in events_of(status, retry_after, body, 7) {
            self.reconciler.on_api_event(event, &mut |event| self.events.push(event));
        }
    }

    fn agent(&mut self, event: AgentEvent) {
        self.reconciler.on_agent_event(event, &mut |event| self.events.push(event));
    }

    fn end_turn(&mut self, failure: Option<Failure>) -> Option<Failure> {
        self.agent(AgentEvent::TurnEnded(Turn { failure, ..Turn::default() }));
        let Some(AgentEvent::TurnEnded(turn)) = self.events.last() else { panic!("{:?}", self.events) };
        turn.failure.clone()
    }

    fn usage(&self) -> Usage {
        self.events.iter().fold(Usage::default(), |total, event| match event {
            AgentEvent::Usage(usage) => total.plus(*usage),
            _ => total,
        })
    }

    fn has_warned(&self) -> bool {
        self.events.iter().any(|event| matches!(event, AgentEvent::Warning(_)))
    }
}

const ONE_ANSWER: Usage = Usage {
    input_tokens: 80,
    output_tokens: 10,
    cache_read_tokens: 20,
    cache_write_tokens: 0,
    cost_usd: None,
};

#[test]
fn each_api_gives_the_same_tokens_however_its_answer_is_cut() {
    let padded = format!("\n  \n  {CHAT_DOCUMENT}");
    for body in [ANTHROPIC_STREAM, RESPONSES_STREAM, CHAT_DOCUMENT, &padded, GOOGLE_STREAM, GOOGLE_ARRAY] {
        for chunk_size in [1, 7, 1000] {
            assert_eq!(
                events_of(200, None, body, chunk_size).pop(),
                Some(ApiEvent::Closed(ONE_ANSWER)),
                "{body}"
            );
        }
    }
}

#[test]
fn openais_cache_writes_are_not_input() {
    let usage = json!({ "input_tokens": 100, "input_tokens_details": { "cached_tokens": 20, "cache_write_tokens": 30 } });
    let expected =
        Usage { input_tokens: 50, cache_read_tokens: 20, cache_write_tokens: 30, ..Usage::default() };
    let body = stream(json!({ "response": { "usage": usage } }));
    assert_eq!(events_of(200, None, &body, 1000).pop(), Some(ApiEvent::Closed(expected)));
}

#[test]
fn content_is_progress_and_a_ping_is_not() {
    let has_content = |body: &str| events_of(200, None, body, 1000).contains(&ApiEvent::Content);
    assert!(has_content(&stream(json!({ "type": "response.function_call_arguments.delta", "delta": "{" }))));
    assert!(has_content(&stream(json!({ "candidates": [{ "content": { "parts": [{ "text": "a" }] } }] }))));
    assert!(!has_content(&(stream(json!({ "type": "ping" })) + ": \"delta\"\n")));
}

#[test]
fn each_failure_has_one_reason_whatever_the_agent_calls_it() {
    let error = |kind: &str, message: &str| json!({ "error": { "type": kind, "message": message } });
    let invalid = |message| error("invalid_request_error", message).to_string();
    let google = |detail: Value| json!({ "error": { "message": "no", "details": [detail] } }).to_string();
    let failed =
        |code: &str| stream(json!({ "type": "response.failed", "response": { "error": { "code": code } } }));
    let limited = error("rate_limit_error", "slow down").to_string();
    let cut_off = json!({ "type": "response.incomplete", "response": { "incomplete_details": { "reason": "max_output_tokens" } } });
    for (status, retry_after, body, reason) in [
        (400, None, invalid("You have reached your specified API usage limits."), Reason::Quota),
        (400, None, invalid("tool_use ids were found without tool_result blocks"), Reason::Failed),
        (400, None, google(json!({ "reason": "API_KEY_INVALID" })), Reason::Auth),
        (402, None, String::new(), Reason::Quota),
        (
            429,
            None,
            google(json!({ "violations": [{ "quotaId": "GenerateRequestsPerDayPerProject" }] })),
            Reason::Quota,
        ),
        (429, None, limited.clone(), Reason::Provider),
        (429, Some(2), limited.clone(), Reason::Provider),
        (429, Some(3600), limited, Reason::Quota),
        (502, None, "<html>billing_error</html>".into(), Reason::Provider),
        (200, None, stream(error("overloaded_error", "Overloaded")), Reason::Provider),
        (
            200,
            None,
            stream(json!({ "type": "error", "code": "insufficient_quota", "message": "no" })),
            Reason::Quota,
        ),
        (200, None, failed("insufficient_quota"), Reason::Quota),
        (200, None, failed("context_length_exceeded"), Reason::Failed),
        (200, None, stream(cut_off), Reason::Failed),
        (200, None, stream(json!({ "delta": { "stop_reason": "refusal" } })), Reason::Failed),
        (
            200,
            None,
            stream(json!({ "choices": [{ "delta": {}, "finish_reason": "length" }] })),
            Reason::Failed,
        ),
        (200, None, stream(json!({ "promptFeedback": { "blockReason": "SAFETY" } })), Reason::Failed),
    ] {
        for said in [Reason::Failed, Reason::Provider, Reason::Quota] {
            let mut run = Run::of("pi");
            run.answer(status, retry_after, &body);
            assert_eq!(run.end_turn(Some(Failure::new(said, ""))).unwrap().reason, reason, "{status} {body}");
        }
    }
}

#[test]
fn a_turn_whose_last_stream_was_cut_off_has_failed_but_a_chore_fails_none() {
    let stopping = |reason: &str| json!({ "delta": { "stop_reason": reason } });
    let mut run = Run::of("opencode");
    run.answer(200, None, &stream(stopping("max_tokens")));
    assert!(run.end_turn(None).unwrap().message.contains("cut off"));

    run.answer(200, None, &stream(stopping("max_tokens")));
    run.answer(200, None, &stream(stopping("end_turn")));
    run.answer(200, None, &stopping("max_tokens").to_string());
    run.answer(404, None, "");
    assert_eq!(run.end_turn(None), None);
}

#[test]
fn a_broken_stream_is_made_up_for_by_an_answer_that_is_not_streamed() {
    let mut run = Run::of("claude");
    run.answer(200, None, &stream(json!({ "type": "error", "error": { "type": "overloaded_error" } })));
    run.answer(200, None, CHAT_DOCUMENT);
    assert_eq!(run.end_turn(None), None);
}

#[test]
fn what_the_model_writes_is_never_a_failure() {
    let text = r#"{"error": {"type": "insufficient_quota"}, "stop_reason": "refusal"}"#;
    let mut run = Run::of("codex");
    run.answer(200, None, &stream(json!({ "type": "response.output_text.delta", "delta": text })));
    run.answer(200, None, &stream(json!({ "type": "response.created", "response": { "error": null } })));
    assert_eq!(run.end_turn(None), None);
    let is_trouble = |event: &_| matches!(event, AgentEvent::Refused(_) | AgentEvent::ProviderWait { .. });
    assert!(!run.events.iter().any(is_trouble), "{:?}", run.events);
}

#[test]
fn an_answer_counts_once_and_at_the_agents_price() {
    let mut run = Run::of("claude");
    for _ in 0..3 {
        run.answer(200, None, ANTHROPIC_STREAM);
        run.agent(AgentEvent::Usage(Usage { cost_usd: Some(0.25), ..ONE_ANSWER }));
    }
    run.end_turn(None);
    assert_eq!((run.usage().input_tokens, run.usage().cost_usd, run.has_warned()), (240, Some(0.75), false));
}

#[test]
fn requests_that_the_agent_does_not_report_are_counted_and_priced_while_they_go_on() {
    let mut run = Run::of("claude");
    run.answer(200, None, ANTHROPIC_STREAM);
    run.agent(AgentEvent::Usage(Usage { cost_usd: Some(0.25), ..ONE_ANSWER }));
    for _ in 0..3 {
        run.answer(200, None, CHAT_DOCUMENT);
    }
    assert_eq!((run.usage().input_tokens, run.usage().cost_usd), (320, Some(0.75)));
    run.end_turn(None);
    assert_eq!((run.usage().cost_usd, run.has_warned()), (Some(1.0), true));
}

#[test]
fn without_the_gateway_the_agents_count_stands() {
    let mut run = Run::of("codex");
    run.agent(AgentEvent::Usage(ONE_ANSWER));
    assert_eq!(run.usage(), ONE_ANSWER);
}

#[test]
fn counts_that_a_server_states_twice_or_late_count_once() {
    let google = |cached: u64, reason: Value| {
        let usage =
            json!({ "promptTokenCount": 100, "cachedContentTokenCount": cached, "candidatesTokenCount": 10 });
        stream(json!({ "candidates": [{ "finishReason": reason }], "usageMetadata": usage }))
    };
    let of_a_proxy = json!({
        "prompt_tokens": 100, "completion_tokens": 10, "cache_read_input_tokens": 20, "input_tokens": 0, "output_tokens": 0,
    });
    for body in [google(0, Value::Null) + &google(20, "STOP".into()), stream(json!({ "usage": of_a_proxy }))]
    {
        let mut run = Run::of("gemini");
        run.answer(200, None, &body);
        assert_eq!(run.usage(), ONE_ANSWER, "{body}");
    }
}

#[test]
fn the_count_is_never_below_the_agents_and_an_answer_without_usage_is_told_of() {
    let mut run = Run::of("pi");
    run.answer(200, None, CHAT_DOCUMENT);
    run.answer(200, None, &stream(json!({ "choices": [{ "finish_reason": "stop" }] })));
    run.agent(AgentEvent::Usage(ONE_ANSWER.plus(ONE_ANSWER)));
    assert_eq!((run.usage().input_tokens, run.has_warned()), (160, true));
}

#[test]
fn a_stream_that_is_cut_off_after_the_turns_answer_fails_nothing() {
    let stopping = |reason| stream(json!({ "choices": [{ "finish_reason": reason, "stop_reason": null }] }));
    let result = CallResult { id: "call".into(), failed: false, output: String::new(), digest: 0 };
    for is_after_a_call in [false, true] {
        let mut run = Run::of("opencode");
        run.answer(200, None, &stopping("stop"));
        if is_after_a_call {
            run.agent(AgentEvent::ToolEnded(result.clone()));
        }
        run.answer(200, None, &stopping("length"));
        assert_eq!(run.end_turn(None).is_some(), is_after_a_call);
    }
}

#[test]
fn a_mistaken_setting_leaves_the_session_usable() {
    for (message, is_rejected) in
        [("This model does not support the effort parameter", false), ("bad block", true)]
    {
        let mut run = Run::of("pi");
        run.answer(400, None, &json!({ "error": { "message": message } }).to_string());
        assert_eq!(run.end_turn(Some(Failure::new(Reason::Failed, ""))).unwrap().is_rejected, is_rejected);
    }
}

/// Forty events of each API, each with a piece of the answer that comes to two tokens.
fn streams_without_usage() -> [String; 6] {
    let piece = "two more";
    [
        json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": piece } }),
        json!({ "type": "content_block_delta", "delta": { "type": "input_json_delta", "partial_json": piece } }),
        json!({ "type": "response.output_text.delta", "item_id": "msg_0123456789", "delta": piece }),
        json!({ "choices": [{ "finish_reason": null, "delta": { "role": "assistant", "content": piece } }] }),
        json!({ "choices": [{ "delta": { "tool_calls": [{ "id": "call", "function": { "arguments": piece } }] } }] }),
        json!({ "candidates": [{ "content": { "role": "model", "parts": [{ "text": piece }] } }] }),
    ]
    .map(|event| stream(event).repeat(40))
}

impl Run {
    /// Passes the start of an answer, which stays open.
    fn begin_answer(&mut self, body: &str) {
        let emit = &mut |event| self.reconciler.on_api_event(event, &mut |event| self.events.push(event));
        AnswerReader::start(Billing::InTheAnswer, 200, Timestamp::UNIX_EPOCH, None, emit)
            .read(body.as_bytes(), emit);
    }

    fn unstated(&self) -> Usage {
        let latest = self.events.iter().rev().find_map(|event| match event {
            AgentEvent::UnstatedUsage(usage) => Some(*usage),
            _ => None,
        });
        latest.unwrap_or_default()
    }
}

#[test]
fn the_output_of_open_answers_is_estimated_and_is_counted_if_they_never_end() {
    for body in streams_without_usage() {
        let mut run = Run::of("codex");
        run.begin_answer(&body);
        run.begin_answer(&body);
        assert_eq!((run.unstated(), run.usage()), (Usage::of_output(160), Usage::default()), "{body}");
        run.reconciler.finish(&mut |event| run.events.push(event));
        assert_eq!((run.unstated(), run.usage()), (Usage::default(), Usage::of_output(160)));
        assert!(run.has_warned());
    }
}

#[test]
fn stated_usage_replaces_the_estimate_which_otherwise_stands() {
    let of_llama_cpp = stream(json!({
        "choices": [{ "finish_reason": "stop", "delta": {} }],
        "timings": { "cache_n": 20, "prompt_n": 80, "prompt_ms": 12.3, "predicted_n": 10 },
    }));
    for body in streams_without_usage() {
        for (end, expected) in
            [(RESPONSES_STREAM, ONE_ANSWER), (&of_llama_cpp, ONE_ANSWER), ("", Usage::of_output(80))]
        {
            let mut run = Run::of("codex");
            run.answer(200, None, &format!("{body}{end}"));
            assert_eq!((run.unstated(), run.usage()), (Usage::default(), expected), "{end}");
            assert_eq!(run.has_warned(), end.is_empty());
        }
    }
}

#[test]
fn an_open_answer_has_a_cost_once_the_agent_has_priced_one() {
    let mut run = Run::of("claude");
    run.agent(AgentEvent::Usage(Usage { cost_usd: Some(2.5), ..Usage::of_output(20) }));
    run.begin_answer(&streams_without_usage()[0]);
    assert_eq!(run.unstated().cost_usd, Some(10.0));
}

#[test]
fn an_agent_that_keeps_sending_a_blocked_prompt_is_stopped() {
    let mut run = Run::of("opencode");
    for attempt in 1..=5 {
        run.answer(200, None, &stream(json!({ "promptFeedback": { "blockReason": "SAFETY" } })));
        let is_final =
            |event: &_| matches!(event, AgentEvent::Refused(failure) if failure.reason == Reason::Failed);
        assert_eq!(run.events.iter().any(is_final), attempt == 5);
    }
}
