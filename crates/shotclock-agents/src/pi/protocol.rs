//! pi's events. Only `agent_settled` ends a turn, and how it went is in the last message before that.

use serde_json::json;
use serde_json::value::RawValue;
use shotclock_core::agent::{AgentEvent, Call, Failure, Reply, Request, Turn};
use shotclock_core::approval::RuleScope;
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use super::wire::{Line, Message, State, Tokens};
use crate::json::call_input;
use crate::lines::{Input, Protocol};
use crate::model::JobModel;
use crate::text::{clipped, pieces};
use crate::translate::{
    call_result, compaction, failure, reason_of, retrying, say, subject, tell, uninterpreted,
};
use crate::{Emit, Setup};

/// What pi gives as the provider when it is signed in to none. The prompt then fails, and says why.
const NO_PROVIDER: &str = "unknown";

#[derive(Debug)]
pub(super) struct Pi {
    is_resumed: bool,
    needs_prices: bool,
    model: Option<JobModel>,
    /// Messages that wait until the session is known to be the right one.
    waiting: Option<Vec<String>>,
    /// Prompts that it has not acknowledged. Each will have a turn of its own if this one ends first.
    unacknowledged: u32,
    failure: Option<Failure>,
    was_retried: bool,
}

impl Pi {
    pub fn new(setup: &Setup<'_>, input: &mut Input) -> Self {
        input.push(&json!({ "id": "state", "type": "get_state" }));
        Self {
            is_resumed: setup.resume.is_some(),
            needs_prices: setup.job.limits.cost_usd.is_some() && setup.job.agent.prices.is_none(),
            model: JobModel::of(setup),
            waiting: Some(Vec::new()),
            unacknowledged: 0,
            failure: None,
            was_retried: false,
        }
    }

    fn on_state(&mut self, state: State, input: &mut Input, emit: Emit<'_>) {
        // Asked for a session that it cannot find, it starts an empty one under that id.
        if self.is_resumed && state.message_count == 0 {
            return tell(emit, AgentEvent::SessionMissing);
        }
        // pi matches a model's name loosely, so only the provider is compared.
        if let (Some(wanted), Some(actual)) = (&self.model, &state.model)
            && actual.provider.0 != NO_PROVIDER
            && !actual.provider.0.eq_ignore_ascii_case(&wanted.provider)
        {
            let actual = format!("{}/{}", actual.provider.0, actual.id.0);
            return tell(emit, AgentEvent::Refused(wanted.mismatch(&actual)));
        }
        if self.needs_prices && state.model.is_some_and(|model| model.cost.output == 0.0) {
            let words =
                "pi has no prices for this model, so limits.cost_usd could not be kept; set agent.prices";
            return tell(emit, AgentEvent::Refused(failure(Reason::Failed, words)));
        }
        tell(emit, AgentEvent::Session { id: state.session_id.0 });
        self.waiting.take().into_iter().flatten().for_each(|text| self.send("", &text, input));
    }

    fn on_acknowledgement(&mut self, line: Line<'_>, emit: Emit<'_>) {
        self.unacknowledged = self.unacknowledged.saturating_sub(1);
        if !line.success {
            let words = line.error_message.map(clipped).unwrap_or_default();
            self.failure =
                Some(failure(if words.contains("API key") { Reason::Auth } else { Reason::Failed }, &words));
        }
        // No run has started, so nothing will settle.
        if !line.success || line.data.is_some_and(|data| data.disposition.0 == "handled") {
            self.end_turn(emit);
        }
    }

    fn on_message(&mut self, message: Message<'_>, emit: Emit<'_>) {
        if message.role.0 == "assistant" {
            report(&message.usage, emit);
            self.failure = match message.stop_reason.0.as_str() {
                "error" | "aborted" => Some(api_failure(message.error_message, self.was_retried)),
                "length" => Some(failure(Reason::Failed, "the model reached its limit of output tokens")),
                _ => None,
            };
            self.was_retried &= self.failure.is_some();
        }
    }

    fn end_turn(&mut self, emit: Emit<'_>) {
        self.was_retried = false;
        let turn =
            Turn { text: None, failure: self.failure.take(), message_pending: self.unacknowledged > 0 };
        tell(emit, AgentEvent::TurnEnded(turn));
    }
}

fn request(id: String, call: Line<'_>) -> Request {
    let scope = match call.tool_name.0.as_str() {
        "bash" | "powershell" => RuleScope::Shell,
        "edit" | "write" => RuleScope::Edit,
        "read" | "grep" | "find" | "ls" => RuleScope::Read,
        _ => RuleScope::Tool,
    };
    let input = call_input(call.args.unwrap_or(RawValue::NULL));
    Request {
        id,
        call: Some(call.tool_call_id.0),
        tool: call.tool_name.0,
        subject: subject(scope, &input),
        input,
    }
}

fn report(tokens: &Tokens, emit: Emit<'_>) {
    if tokens.usage() != Usage::default() {
        tell(emit, AgentEvent::Usage(tokens.usage()));
    }
}

/// The HTTP status is only in the error's first words.
fn api_failure(error: Option<&RawValue>, was_retried: bool) -> Failure {
    let words = error.map_or("the model's response was cut off".into(), clipped);
    let status = words
        .split([' ', '(', ')', ':'])
        .take(6)
        .find_map(|word| word.parse().ok().filter(|status| (400..600).contains(status)));
    let without_status = if was_retried { Reason::Provider } else { Reason::Failed };
    failure(status.map_or(without_status, |status| reason_of(status, was_retried)), &words)
}

impl Protocol for Pi {
    fn read_line(&mut self, text: &str, input: &mut Input, emit: Emit<'_>) -> serde_json::Result<()> {
        let line: Line<'_> = serde_json::from_str(text)?;
        match &*line.r#type.0 {
            "message_update" => match line.assistant_message_event.delta {
                Some(text) if line.assistant_message_event.r#type.0 == "text_delta" => say(text, None, emit),
                _ => tell(emit, AgentEvent::Progress { parent: None }),
            },
            "message_end" => {
                self.on_message(serde_json::from_str(line.message.map_or("", RawValue::get))?, emit)
            }
            "tool_execution_start" => {
                let input = call_input(line.args.unwrap_or(RawValue::NULL));
                tell(
                    emit,
                    AgentEvent::ToolStarted(Call {
                        id: line.tool_call_id.0,
                        tool: line.tool_name.0,
                        input,
                        parent: None,
                    }),
                );
            }
            "tool_execution_end" => {
                tell(
                    emit,
                    call_result(
                        line.tool_call_id.0,
                        line.is_error,
                        line.result.and_then(|result| result.content),
                    ),
                );
            }
            "compaction_start" => tell(emit, compaction(true)),
            "compaction_end" => {
                line.result.iter().for_each(|result| report(&result.usage, emit));
                tell(emit, compaction(false));
            }
            "auto_retry_start" => {
                self.was_retried = true;
                tell(emit, retrying(api_failure(line.error_message, true)));
            }
            "agent_start" => tell(emit, AgentEvent::TurnStarted),
            "agent_settled" => {
                if line.aborted {
                    self.failure.get_or_insert_with(|| failure(Reason::Failed, "the turn was aborted"));
                }
                self.end_turn(emit);
            }
            "response" if line.command.0 == "get_state" => {
                self.on_state(*line.data.unwrap_or_default(), input, emit)
            }
            "response" if line.command.0 == "prompt" => self.on_acknowledgement(line, emit),
            "extension_ui_request" if line.title.0 == "shotclock" => {
                let call: String = line.placeholder.into_iter().flat_map(pieces).collect();
                tell(
                    emit,
                    AgentEvent::Asked(request(line.id.0, serde_json::from_str(&call).unwrap_or_default())),
                );
            }
            // A dialog of one of the workspace's extensions would hold the turn for ever.
            "extension_ui_request"
                if matches!(line.method.0.as_str(), "confirm" | "select" | "input" | "editor") =>
            {
                input.push(&json!({ "type": "extension_ui_response", "id": line.id.0, "cancelled": true }));
            }
            _ => {}
        }
        Ok(())
    }

    fn send(&mut self, _: &str, text: &str, input: &mut Input) {
        if let Some(waiting) = &mut self.waiting {
            return waiting.push(text.into());
        }
        self.unacknowledged += 1;
        // This joins a turn or starts one, where `steer` would start nothing.
        input.push(&json!({ "id": "prompt", "type": "prompt", "message": uninterpreted(text), "streamingBehavior": "steer" }));
    }

    fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        let value = match reply {
            Reply::Allow => "allow",
            Reply::Deny(words) | Reply::Answer(words) => words,
            Reply::Defer => return,
        };
        input.push(&json!({ "type": "extension_ui_response", "id": request, "value": value }));
    }

    fn interrupt(&mut self, input: &mut Input) {
        input.push(&json!({ "type": "abort" }));
    }
}
