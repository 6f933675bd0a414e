//! The session around the model's work: turns, tasks, retries and requests.

use std::mem;

use jiff::Timestamp;
use serde_json::{from_str, json};
use shotclock_core::agent::{AgentEvent, Failure, Reply, Task, Turn};

use super::failure::{self, ErrorContext, UsageLimit};
use super::gate::Gate;
use super::meter::Meter;
use super::stream::ResponseStream;
use super::wire::{self, ModelLine, Type};
use crate::adapter::{Emit, Output};
use crate::content::CallOutput;
use crate::launch::{Credential, Setup};
use crate::lines::{Input, Protocol};
use crate::text::single_piece;
use crate::translate::{Retried, compaction_ended, compaction_started};

/// The state of the conversation with one Claude Code process.
#[derive(Debug)]
pub(super) struct Claude {
    stream: ResponseStream,
    meter: Meter,
    gate: Gate,
    error_context: ErrorContext,
    /// The ids of the messages that have not had their turn.
    pending_messages: Vec<String>,
    is_compacting: bool,
    /// A login's token can expire, and Claude Code renews it after the first refusal.
    renews_login: bool,
}

impl Claude {
    pub fn new(setup: &Setup<'_>, input: &mut Input) -> Self {
        let gate = Gate::new(&setup.job.approvals, input);
        let meter = Meter::default();
        if setup.resume.is_some() {
            meter.request_baseline(input);
        }
        Self {
            stream: ResponseStream::default(),
            meter,
            gate,
            error_context: ErrorContext::default(),
            pending_messages: Vec::new(),
            is_compacting: false,
            renews_login: matches!(setup.credential(), Credential::Host(_)),
        }
    }

    fn on_model_line(&mut self, line: ModelLine<'_>, input: &mut Input, emit: Emit<'_>) {
        let parent = line.parent_tool_use_id.map(|id| id.0);
        match line.r#type {
            Type::StreamEvent => {
                if line.event.r#type == Type::MessageStart {
                    self.error_context = ErrorContext::default();
                }
                self.stream.on_stream_event(line.event, parent, &mut self.meter, input, emit);
            }
            // Claude Code's own account of an error, printed as if the model had written it.
            Type::Assistant if line.is_api_error_message => {
                if parent.is_none() {
                    self.error_context.error = line.error.0;
                }
            }
            Type::Assistant => self.stream.on_assistant(line.message, parent, &mut self.meter, input, emit),
            _ => {
                self.on_tool_results(line.message, emit);
                if parent.is_some() {
                    self.meter.request_totals(input);
                }
            }
        }
    }

    fn on_tool_results(&mut self, message: wire::Message<'_>, emit: Emit<'_>) {
        for block in message.content.0 {
            if block.r#type == Type::ToolResult {
                self.gate.on_call_end(&block.id.0);
                let failed = block.is_error.unwrap_or(false);
                let result = CallOutput::from(block.content).into_result(block.id.0, failed);
                emit(AgentEvent::ToolEnded(result).into());
            }
        }
    }

    /// Translates a line that is not a [`ModelLine`].
    fn on_session_line(
        &mut self,
        kind: Type,
        text: &str,
        input: &mut Input,
        emit: Emit<'_>,
    ) -> serde_json::Result<()> {
        match kind {
            Type::System => self.on_system(from_str(text)?, emit),
            Type::Result => self.on_result(from_str(text)?, emit),
            Type::RateLimitEvent => self.on_rate_limit(from_str(text)?, emit),
            Type::CommandLifecycle => self.on_lifecycle(from_str(text)?),
            Type::ControlResponse => self.on_control_response(from_str(text)?, input, emit),
            Type::ControlRequest => self.gate.on_request(from_str(text)?, input, emit),
            Type::ControlCancelRequest => {
                let line: wire::ControlRequest<'_> = from_str(text)?;
                self.gate.on_withdrawal(line.request_id.0, emit);
            }
            _ => {}
        }
        Ok(())
    }

    fn on_system(&mut self, line: wire::System, emit: Emit<'_>) {
        if !line.claude_code_version.0.is_empty() {
            emit(Output::Version(&line.claude_code_version.0));
        }
        match line.subtype.as_str() {
            // Printed at the start of every turn.
            "init" => {
                if !line.session_id.0.is_empty() {
                    let model = line.model.map(|name| name.0);
                    emit(AgentEvent::Session { id: line.session_id.0, model }.into());
                }
                emit(AgentEvent::TurnStarted.into());
            }
            "thinking_tokens" => emit(AgentEvent::Progress { parent: None }.into()),
            "status" | "compact_boundary" => self.on_status(&line.status.0, emit),
            "background_tasks_changed" => {
                let tasks = line.tasks.0.into_iter().filter(|task| !task.ambient);
                let tasks = tasks.map(|task| Task { id: task.task_id.0, description: task.description.0 });
                emit(AgentEvent::Tasks(tasks.collect()).into());
            }
            "api_retry" => self.on_retry(&line, emit),
            _ => {}
        }
    }

    fn on_status(&mut self, status: &str, emit: Emit<'_>) {
        let is_compacting = status == "compacting";
        if is_compacting != self.is_compacting {
            self.is_compacting = is_compacting;
            let event = if is_compacting { compaction_started() } else { compaction_ended() };
            emit(event.into());
        }
    }

    fn on_retry(&mut self, line: &wire::System, emit: Emit<'_>) {
        self.error_context.retried = Retried::Yes;
        let notice = failure::retry_notice(&line.error.0, line.error_status);
        let may_be_renewing = self.renews_login && line.attempt <= 1;
        let event = match failure::refusal(&line.error.0, line.error_status) {
            Some(reason) if !may_be_renewing => AgentEvent::Refused(Failure::new(reason, notice)),
            _ => AgentEvent::ProviderWait { notice },
        };
        emit(event.into());
    }

    fn on_result(&mut self, result: wire::TurnResult<'_>, emit: Emit<'_>) {
        if result.startup_failure_reason.0 == "resume_target_not_found" {
            emit(AgentEvent::SessionMissing.into());
            return;
        }
        let totals = wire::totals(result.total_cost_usd, result.model_usage);
        self.meter.on_result(totals, result.usage.unwrap_or_default().usage(), emit);
        if let Some(taken) = &result.user_message_uuids {
            self.pending_messages.retain(|id| !taken.0.iter().any(|taken| taken.0 == *id));
        } else if result.origin.is_none() {
            self.pending_messages.clear();
        }

        let failure = failure::of_result(&result, &mem::take(&mut self.error_context));
        for denial in result.permission_denials.0 {
            // The runner has already recorded its own denials.
            if !self.gate.has_submitted(&denial.tool_use_id.0) {
                emit(AgentEvent::Denied { tool: denial.tool_name.0 }.into());
            }
        }
        // Text too long for one piece has come in deltas, and the record takes its end from those.
        let text = if failure.is_none() { result.result.and_then(single_piece) } else { None };
        self.is_compacting = false;
        self.stream.on_turn_end();
        let message_pending = !self.pending_messages.is_empty();
        emit(AgentEvent::TurnEnded(Turn { text, failure, message_pending }).into());
    }

    fn on_rate_limit(&mut self, line: wire::RateLimitEvent, emit: Emit<'_>) {
        let limit = line.rate_limit_info;
        if limit.status.0 == "rejected" && !limit.is_using_overage {
            let resets = limit.resets_at.and_then(|second| Timestamp::from_second(second).ok());
            self.error_context.usage_limit = Some(UsageLimit { resets });
            emit(AgentEvent::ProviderWait { notice: "the usage limit was reached".into() }.into());
        }
    }

    fn on_lifecycle(&mut self, line: wire::Lifecycle) {
        if matches!(line.state.as_str(), "completed" | "cancelled") {
            self.pending_messages.retain(|id| *id != line.command_uuid.0);
        }
    }

    fn on_control_response(&mut self, line: wire::ControlResponse<'_>, input: &mut Input, emit: Emit<'_>) {
        let wire::ResponseBody { request_id, response } = line.response;
        let session = response.unwrap_or_default().session;
        let totals = wire::totals(session.total_cost_usd, session.model_usage);
        self.meter.on_answer(&request_id.0, totals, input, emit);
    }
}

impl Protocol for Claude {
    fn read_line(&mut self, text: &str, input: &mut Input, emit: Emit<'_>) -> serde_json::Result<()> {
        // Nearly every line is the model's, so that is tried first, and the rest are parsed twice.
        match from_str::<ModelLine<'_>>(text) {
            Ok(line) if line.r#type.is_model_line() => {
                self.on_model_line(line, input, emit);
                Ok(())
            }
            Ok(line) => self.on_session_line(line.r#type, text, input, emit),
            // Other lines may use the same keys for other things.
            Err(error) => {
                let kind = from_str::<wire::Head>(text)?.r#type;
                if kind.is_model_line() {
                    return Err(error);
                }
                self.on_session_line(kind, text, input, emit)
            }
        }
    }

    fn send(&mut self, id: &str, text: &str, input: &mut Input) {
        self.pending_messages.push(id.into());
        input.push(&json!({
            "type": "user",
            "uuid": id,
            // Keeps `/clear` and `@file` in the text from being acted on.
            "client_composed": true,
            "message": { "role": "user", "content": text },
        }));
    }

    fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        self.gate.reply(request, reply, input);
    }

    fn interrupt(&mut self, input: &mut Input) {
        let request = json!({ "subtype": "interrupt" });
        input.push(&json!({ "type": "control_request", "request_id": "interrupt", "request": request }));
    }
}
