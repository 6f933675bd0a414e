//! pi's events. Only `agent_settled` ends a turn, and how it went is in the last message before that.

use serde_json::json;
use serde_json::value::RawValue;
use shotclock_core::agent::{AgentEvent, Call, Failure, Reply, Request, Turn};
use shotclock_core::approval::RuleScope;
use shotclock_core::outcome::Reason;

use super::wire::{Line, Message, Model, State};
use crate::adapter::Emit;
use crate::content::CallOutput;
use crate::job_model::JobModel;
use crate::json::call_input;
use crate::launch::Setup;
use crate::lines::{Input, Protocol};
use crate::text::{clipped, pieces};
use crate::translate::{
    Retried, compaction_ended, compaction_started, emit_reasoning, emit_text, emit_usage,
    escape_slash_command, failure, reason_of, retrying, subject,
};

/// What pi gives as the provider when it is signed in to none. The prompt then fails, and says why.
const NO_PROVIDER: &str = "unknown";
/// The title of the dialogs that `gate.ts` opens.
const GATE_TITLE: &str = "shotclock";

/// The state of the conversation with one pi process.
#[derive(Debug)]
pub(super) struct Pi {
    is_resumed: bool,
    /// The job caps its cost, and leaves the prices to pi.
    needs_prices: bool,
    model: Option<JobModel>,
    /// Messages that are held until the session is known to be the right one. `None` from then on.
    held_messages: Option<Vec<String>>,
    /// Prompts that pi has not acknowledged. Each will have a turn of its own if this one ends first.
    unacknowledged: u32,
    /// How the turn has failed, unless a later response succeeds.
    failure: Option<Failure>,
    retried: Retried,
}

impl Pi {
    pub fn new(setup: &Setup<'_>, input: &mut Input) -> Self {
        input.push(&json!({ "id": "state", "type": "get_state" }));
        Self {
            is_resumed: setup.resume.is_some(),
            needs_prices: setup.job.limits.cost_usd.is_some() && setup.job.agent.prices.is_none(),
            model: JobModel::of(setup),
            held_messages: Some(Vec::new()),
            unacknowledged: 0,
            failure: None,
            retried: Retried::No,
        }
    }

    fn on_state(&mut self, state: State, input: &mut Input, emit: Emit<'_>) {
        // Asked for a session that it cannot find, pi starts an empty one under that id.
        if self.is_resumed && state.message_count == 0 {
            emit(AgentEvent::SessionMissing.into());
            return;
        }
        if let Some(model) = &state.model
            && let Err(failure) = self.check_model(model)
        {
            emit(AgentEvent::Refused(failure).into());
            return;
        }
        let model = state.model.map(|model| format!("{}/{}", model.provider.0, model.id.0));
        emit(AgentEvent::Session { id: state.session_id.0, model }.into());
        for text in self.held_messages.take().unwrap_or_default() {
            self.prompt(&text, input);
        }
    }

    /// Fails if the job cannot be done on the model that pi has chosen.
    fn check_model(&self, actual: &Model) -> Result<(), Failure> {
        let provider = actual.provider.as_str();
        // pi matches a model's name loosely, so only the provider is compared.
        if let Some(wanted) = &self.model
            && provider != NO_PROVIDER
            && !provider.eq_ignore_ascii_case(&wanted.provider)
        {
            return Err(wanted.mismatch(&format!("{provider}/{}", actual.id.0)));
        }
        if self.needs_prices && actual.cost.output == 0.0 {
            let message =
                "pi has no prices for this model, so limits.cost_usd could not be kept; set agent.prices";
            return Err(failure(Reason::Failed, message));
        }
        Ok(())
    }

    fn prompt(&mut self, text: &str, input: &mut Input) {
        self.unacknowledged += 1;
        input.push(&json!({
            "id": "prompt",
            "type": "prompt",
            "message": escape_slash_command(text),
            // Joins a turn or starts one, where the command `steer` would start nothing.
            "streamingBehavior": "steer",
        }));
    }

    fn on_acknowledgement(&mut self, line: Line<'_>, emit: Emit<'_>) {
        self.unacknowledged = self.unacknowledged.saturating_sub(1);
        if !line.success {
            let message = line.error_message.map(clipped).unwrap_or_default();
            let reason = if message.contains("API key") { Reason::Auth } else { Reason::Failed };
            self.failure = Some(failure(reason, &message));
        }
        // In these cases no turn has started, so `agent_settled` will not come.
        let was_handled = line.data.is_some_and(|data| data.disposition.0 == "handled");
        if !line.success || was_handled {
            self.end_turn(emit);
        }
    }

    fn on_message_end(&mut self, message: Message<'_>, emit: Emit<'_>) {
        if message.role.0 != "assistant" {
            return;
        }
        emit_usage(message.usage.usage(), emit);
        self.failure = match message.stop_reason.as_str() {
            "error" | "aborted" => Some(api_failure(message.error_message, self.retried)),
            "length" => Some(failure(Reason::Failed, "the model reached its limit of output tokens")),
            _ => None,
        };
        if self.failure.is_none() {
            self.retried = Retried::No;
        }
    }

    fn end_turn(&mut self, emit: Emit<'_>) {
        self.retried = Retried::No;
        let message_pending = self.unacknowledged > 0;
        emit(
            AgentEvent::TurnEnded(Turn { text: None, failure: self.failure.take(), message_pending }).into(),
        );
    }
}

fn on_dialog(line: Line<'_>, input: &mut Input, emit: Emit<'_>) {
    if line.title.0 == GATE_TITLE {
        let call: String = pieces(line.placeholder.unwrap_or(RawValue::NULL)).collect();
        let call = serde_json::from_str(&call).unwrap_or_default();
        emit(AgentEvent::Asked(request_for(line.id.0, call)).into());
    } else if matches!(line.method.as_str(), "confirm" | "select" | "input" | "editor") {
        // A dialog of one of the workspace's extensions would hold the turn for ever.
        input.push(&json!({ "type": "extension_ui_response", "id": line.id.0, "cancelled": true }));
    }
}

fn request_for(id: String, call: Line<'_>) -> Request {
    let scope = match call.tool_name.as_str() {
        "bash" | "powershell" => RuleScope::Shell,
        "edit" | "write" => RuleScope::Edit,
        "read" | "grep" | "find" | "ls" => RuleScope::Read,
        _ => RuleScope::Tool,
    };
    let input = call_input(call.args);
    let subject = subject(scope, &input);
    Request { id, call: Some(call.tool_call_id.0), tool: call.tool_name.0, input, subject }
}

fn api_failure(error: Option<&RawValue>, retried: Retried) -> Failure {
    let message = match error {
        Some(error) => clipped(error),
        None => "the model's response was cut off".into(),
    };
    let reason = match (status_in(&message), retried) {
        (Some(status), _) => reason_of(status, retried),
        (None, Retried::Yes) => Reason::Provider,
        (None, Retried::No) => Reason::Failed,
    };
    failure(reason, &message)
}

/// pi gives the HTTP status only among the first words of an error's message.
fn status_in(message: &str) -> Option<u16> {
    let words = message.split([' ', '(', ')', ':']).take(6);
    words.filter_map(|word| word.parse().ok()).find(|status| (400..600).contains(status))
}

impl Protocol for Pi {
    fn read_line(&mut self, text: &str, input: &mut Input, emit: Emit<'_>) -> serde_json::Result<()> {
        let line: Line<'_> = serde_json::from_str(text)?;
        match line.r#type.as_str() {
            "message_update" => {
                let update = line.assistant_message_event;
                match update.delta {
                    Some(text) if update.r#type.0 == "text_delta" => emit_text(text, None, emit),
                    text if update.r#type.0 == "thinking_delta" => emit_reasoning(text, None, emit),
                    _ => emit(AgentEvent::Progress { parent: None }.into()),
                }
            }
            "message_end" => {
                let message = line.message.unwrap_or(RawValue::NULL);
                self.on_message_end(serde_json::from_str(message.get())?, emit);
            }
            "tool_execution_start" => {
                let input = call_input(line.args);
                let call = Call { id: line.tool_call_id.0, tool: line.tool_name.0, input, parent: None };
                emit(AgentEvent::ToolStarted(call).into());
            }
            "tool_execution_end" => {
                let output = CallOutput::from(line.result.and_then(|result| result.content));
                emit(AgentEvent::ToolEnded(output.into_result(line.tool_call_id.0, line.is_error)).into());
            }
            "compaction_start" => emit(compaction_started().into()),
            "compaction_end" => {
                if let Some(result) = line.result {
                    emit_usage(result.usage.usage(), emit);
                }
                emit(compaction_ended().into());
            }
            "auto_retry_start" => {
                self.retried = Retried::Yes;
                emit(retrying(api_failure(line.error_message, Retried::Yes)).into());
            }
            "agent_start" => emit(AgentEvent::TurnStarted.into()),
            "agent_settled" => {
                if line.aborted && self.failure.is_none() {
                    self.failure = Some(failure(Reason::Failed, "the turn was aborted"));
                }
                self.end_turn(emit);
            }
            "response" => match line.command.as_str() {
                "get_state" => self.on_state(*line.data.unwrap_or_default(), input, emit),
                "prompt" => self.on_acknowledgement(line, emit),
                _ => {}
            },
            "extension_ui_request" => on_dialog(line, input, emit),
            _ => {}
        }
        Ok(())
    }

    fn send(&mut self, _: &str, text: &str, input: &mut Input) {
        match &mut self.held_messages {
            Some(held) => held.push(text.into()),
            None => self.prompt(text, input),
        }
    }

    fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        let value = match reply {
            Reply::Allow => "allow",
            Reply::Deny(text) | Reply::Answer(text) => text,
            Reply::Defer => return,
        };
        input.push(&json!({ "type": "extension_ui_response", "id": request, "value": value }));
    }

    fn interrupt(&mut self, input: &mut Input) {
        input.push(&json!({ "type": "abort" }));
    }
}
