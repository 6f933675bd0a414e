//! The session around the model's work: turns, tasks, retries and requests.

use jiff::Timestamp;
use serde_json::{from_str, json};
use shotclock_core::agent::{AgentEvent, Failure, Reply, Task, Turn};

use super::failure::{self, ApiTrouble};
use super::gate::Gate;
use super::meter::Meter;
use super::wire::{self, ModelLine, Type};
use crate::lines::{Input, Protocol};
use crate::text::pieces;
use crate::translate::compaction;
use crate::{Credential, Emit, Output, Setup};

#[derive(Debug, Default)]
pub(super) struct Claude {
    pub meter: Meter,
    pub trouble: ApiTrouble,
    /// The id of the response that is being streamed.
    pub streaming: String,
    /// The text block that is about to be restated whole has already come in deltas.
    pub text_was_streamed: bool,
    /// Messages that have not had their turn.
    unanswered: Vec<String>,
    pub gate: Gate,
    compacting: bool,
    /// A login's token can expire, and Claude Code renews it after the first refusal.
    renews_login: bool,
}

impl Claude {
    pub fn new(setup: &Setup<'_>, input: &mut Input) -> Self {
        let gate = Gate::new(&setup.job.approvals, input);
        let renews_login = matches!(setup.credential(), Credential::Host(_));
        Self { gate, meter: Meter::new(setup.resume.is_some(), input), renews_login, ..Self::default() }
    }

    fn on_system(&mut self, line: wire::System, emit: Emit<'_>) {
        if !line.claude_code_version.0.is_empty() {
            emit(Output::Version(&line.claude_code_version.0));
        }
        let mut event = |event| emit(Output::Event(event));
        match line.subtype.0.as_str() {
            // Printed at the start of every turn.
            "init" => {
                if !line.session_id.0.is_empty() {
                    event(AgentEvent::Session { id: line.session_id.0 });
                }
                event(AgentEvent::TurnStarted);
            }
            "thinking_tokens" => event(AgentEvent::Progress { parent: None }),
            "status" | "compact_boundary" => {
                let compacting = line.status.0 == "compacting";
                if std::mem::replace(&mut self.compacting, compacting) != compacting {
                    event(compaction(compacting));
                }
            }
            "background_tasks_changed" => {
                let tasks = line.tasks.0.into_iter().filter(|task| !task.ambient);
                event(AgentEvent::Tasks(
                    tasks.map(|task| Task { id: task.task_id.0, description: task.description.0 }).collect(),
                ));
            }
            "api_retry" => {
                self.trouble.was_retried = true;
                let notice = failure::notice(&line.error.0, line.error_status);
                match failure::refusal(&line.error.0, line.error_status)
                    .filter(|_| line.attempt > 1 || !self.renews_login)
                {
                    Some(reason) => event(AgentEvent::Refused(Failure::new(reason, notice))),
                    None => event(AgentEvent::ProviderWait { notice }),
                }
            }
            _ => {}
        }
    }

    fn on_result(&mut self, result: wire::TurnResult<'_>, emit: Emit<'_>) {
        if result.startup_failure_reason.0 == "resume_target_not_found" {
            return emit(Output::Event(AgentEvent::SessionMissing));
        }
        let totals = wire::totals(result.total_cost_usd, result.model_usage);
        self.meter.on_result(totals, result.usage.unwrap_or_default().usage(), emit);
        match &result.user_message_uuids {
            Some(answered) => self.unanswered.retain(|id| answered.0.iter().all(|other| other.0 != *id)),
            None if result.origin.is_none() => self.unanswered.clear(),
            None => {}
        }
        let failure = failure::of_result(&result, &std::mem::take(&mut self.trouble));
        for denial in result
            .permission_denials
            .0
            .into_iter()
            .filter(|denial| !self.gate.has_ruled_on(&denial.tool_use_id.0))
        {
            emit(Output::Event(AgentEvent::Denied { tool: denial.tool_name.0 }));
        }
        // Text too long for one piece has come in deltas, and the record takes its end from those.
        let mut text = result.result.filter(|_| failure.is_none()).into_iter().flat_map(pieces);
        let text = text.next().filter(|_| text.next().is_none());
        (self.compacting, self.text_was_streamed) = (false, false);
        emit(Output::Event(AgentEvent::TurnEnded(Turn {
            text,
            failure,
            message_pending: !self.unanswered.is_empty(),
        })));
    }

    fn on_rate_limit(&mut self, limit: wire::RateLimit, emit: Emit<'_>) {
        if limit.status.0 == "rejected" && !limit.is_using_overage {
            self.trouble.limit_reached = Some(limit.resets_at.and_then(|at| Timestamp::from_second(at).ok()));
            emit(Output::Event(AgentEvent::ProviderWait { notice: "the usage limit was reached".into() }));
        }
    }
}

impl Protocol for Claude {
    fn read_line(&mut self, text: &str, input: &mut Input, emit: Emit<'_>) -> serde_json::Result<()> {
        let kind = match from_str::<ModelLine<'_>>(text) {
            Ok(line) if matches!(line.r#type, Type::StreamEvent | Type::Assistant | Type::User) => {
                self.on_model_line(line, input, emit);
                return Ok(());
            }
            Ok(line) => line.r#type,
            // Other lines may use the same keys for other things.
            Err(error) => match from_str::<wire::Head>(text)?.r#type {
                Type::StreamEvent | Type::Assistant | Type::User => return Err(error),
                kind => kind,
            },
        };
        match kind {
            Type::System => self.on_system(from_str(text)?, emit),
            Type::Result => self.on_result(from_str(text)?, emit),
            Type::ControlRequest => self.gate.on_request(from_str(text)?, input, emit),
            Type::ControlCancelRequest => {
                self.gate.on_withdrawal(from_str::<wire::ControlRequest<'_>>(text)?.request_id.0, emit);
            }
            Type::RateLimitEvent => {
                self.on_rate_limit(from_str::<wire::RateLimitEvent>(text)?.rate_limit_info, emit)
            }
            Type::ControlResponse => {
                let wire::Response { request_id, response } =
                    from_str::<wire::ControlResponse<'_>>(text)?.response;
                let session = response.unwrap_or_default().session;
                self.meter.on_answer(
                    &request_id.0,
                    wire::totals(session.total_cost_usd, session.model_usage),
                    input,
                    emit,
                );
            }
            Type::CommandLifecycle => {
                let line: wire::Lifecycle = from_str(text)?;
                if matches!(line.state.0.as_str(), "completed" | "cancelled") {
                    self.unanswered.retain(|id| *id != line.command_uuid.0);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn send(&mut self, id: &str, text: &str, input: &mut Input) {
        self.unanswered.push(id.into());
        // `client_composed` keeps `/clear` and `@file` from being acted on.
        input.push(&json!({ "type": "user", "uuid": id, "client_composed": true, "message": { "role": "user", "content": text } }));
    }

    fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        self.gate.reply(request, reply, input);
    }

    fn interrupt(&mut self, input: &mut Input) {
        input.push(&json!({ "type": "control_request", "request_id": "interrupt", "request": { "subtype": "interrupt" } }));
    }
}
