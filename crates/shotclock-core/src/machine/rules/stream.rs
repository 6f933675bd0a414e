//! What the agent's events do to the clocks.

use crate::agent::{AgentEvent, Call, CallResult, Failure, Task};
use crate::journal::Event;
use crate::machine::Machine;
use crate::machine::parts::Caller;
use crate::machine::phase::Conclusion;
use crate::outcome::{Ending, Outcome, Reason};

impl Machine {
    pub(in crate::machine) fn on_agent_event(&mut self, event: AgentEvent) {
        match event {
            AgentEvent::Usage(usage) => self.on_usage(usage),
            AgentEvent::UnstatedUsage(usage) => self.agent.set_unstated_usage(self.priced(usage)),
            _ if self.output.is_exceeded() => {}
            AgentEvent::Session { id, model } => self.on_session(id, model),
            AgentEvent::SessionMissing => self.on_resume_failed("the session is missing"),
            AgentEvent::TurnStarted => self.on_turn_start(),
            AgentEvent::Text { text, parent } => {
                self.on_progress("text from the model", parent.as_deref());
                self.record(Event::Text { text, parent });
            }
            AgentEvent::Reasoning { text, parent } => self.record(Event::Reasoning { text, parent }),
            AgentEvent::Progress { parent } => self.on_progress("output from the model", parent.as_deref()),
            AgentEvent::AnswerContent if self.agent.in_turn() => {
                self.progress.made(self.now(), "output from the model")
            }
            AgentEvent::ToolStarted(call) => self.on_call(call),
            AgentEvent::ToolEnded(result) => self.on_result(result),
            AgentEvent::Asked(request) => self.on_request(request),
            AgentEvent::Withdrawn { request } => self.withdraw_requests(|open| open.id == request),
            AgentEvent::Denied { tool } => self.record(Event::ToolDenied { tool }),
            AgentEvent::Tasks(tasks) => self.on_tasks(tasks),
            AgentEvent::TaskEnded(result) => self.record(Event::TaskEnded(result)),
            AgentEvent::ProviderWait { notice } => self.await_provider(notice),
            AgentEvent::ProviderAnswered if self.progress.awaits_provider() => {
                self.progress.expect(self.now())
            }
            AgentEvent::Refused(failure) if self.phase.is_agents_move() => {
                self.on_refusal_in_mid_turn(failure)
            }
            AgentEvent::AnswerContent | AgentEvent::ProviderAnswered | AgentEvent::Refused(_) => {}
            AgentEvent::Warning(message) => self.warn(message),
            AgentEvent::TurnEnded(turn) => self.on_turn_end(turn, Conclusion::Open),
        }
    }

    fn await_provider(&mut self, notice: String) {
        self.progress.await_provider(self.now(), &notice);
        self.record(Event::ProviderWait { notice });
    }

    /// A usage limit that resets before a clock would end the wait is left to the agent, which retries or else ends its turn.
    fn on_refusal_in_mid_turn(&mut self, failure: Failure) {
        let until_reset = failure.resets.map(|resets| resets.duration_since(self.clock.time_of_day()));
        let allowed = self.job.limits.provider.0.unwrap_or(self.time_left());
        let resets_soon = until_reset.is_some_and(|wait| wait.as_secs_f64() <= allowed.as_secs_f64());
        if resets_soon || self.quota_wait(&failure).is_some() {
            self.await_provider(failure.message);
        } else {
            self.abort(failure.ending());
        }
    }

    /// `parent` is the call that started the subagent, if one made the progress.
    fn on_progress(&mut self, what: &'static str, parent: Option<&str>) {
        self.progress.made(self.now(), what);
        self.background.note_work(self.now());
        if parent.is_some() {
            self.calls.restart(self.now(), parent);
        } else if !self.agent.in_turn() {
            self.on_turn_start();
        }
    }

    fn on_call(&mut self, call: Call) {
        if self.calls.is_open(&call.id) {
            return;
        }
        self.on_progress("the start of a tool call", call.parent.as_deref());
        if let Some(evicted) = self.calls.open(self.now(), &call) {
            self.record_abandoned(evicted);
        }
        self.record(Event::ToolStarted(call));
    }

    fn on_result(&mut self, result: CallResult) {
        let Some(caller) = self.calls.close(self.now(), &result) else { return };
        self.progress.made(self.now(), "the result of a tool call");
        self.background.note_work(self.now());
        self.requests.on_call_ended(&result.id);
        self.withdraw_requests(|request| request.call.as_ref() == Some(&result.id));
        if caller == Caller::MainAgent {
            self.background.mark_seen();
        }
        self.record(Event::ToolEnded(result));
        self.stop_if_repeating();
    }

    fn stop_if_repeating(&mut self) {
        let limit = self.job.limits.repeats;
        if let Some(call) = self.calls.repeated(limit)
            && self.phase.is_live()
        {
            let message = format!(
                "agent made the same call {limit} times in a row with the same result (limits.repeats): {call}"
            );
            self.stop(Ending::at_limit(Outcome::OverBudget, Reason::Repeats, message));
        }
    }

    fn on_tasks(&mut self, tasks: Vec<Task>) {
        if !self.background.update(self.now(), &tasks) {
            return;
        }
        self.progress.restart_idle(self.now());
        // A subagent runs as a task, or inside a call of the main agent's.
        if tasks.is_empty() && !self.calls.any_open_by(Caller::MainAgent) {
            self.abandon_calls(&[Caller::Subagent]);
        }
        self.record(Event::Tasks { tasks });
    }

    pub(super) fn abandon_all_calls(&mut self) {
        self.abandon_calls(&[Caller::MainAgent, Caller::Subagent]);
    }

    pub(super) fn abandon_calls(&mut self, callers: &[Caller]) {
        for id in self.calls.abandon(callers) {
            self.record_abandoned(id);
        }
    }

    /// Gives a call an empty result, so that in the journal every call that starts also ends.
    fn record_abandoned(&mut self, id: String) {
        self.record(Event::ToolEnded(CallResult {
            id,
            failed: true,
            output: "[no result]".into(),
            digest: 0,
        }));
    }
}
