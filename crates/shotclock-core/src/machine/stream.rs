//! What the agent's events do to the clocks and the budgets.

use super::{Machine, Phase};
use crate::agent::{AgentEvent, Call, CallResult, Task};
use crate::journal::Event;
use crate::ledger::note_denial;
use crate::outcome::{Ending, Outcome, Reason};
use crate::usage::{Usage, dollars};

impl Machine {
    pub(super) fn on_agent_event(&mut self, event: AgentEvent) {
        match event {
            AgentEvent::Usage(usage) if self.muted => self.usage = self.usage.plus(usage),
            _ if self.muted => {}
            AgentEvent::Session { id } => self.on_session(id),
            AgentEvent::SessionMissing => self.resume_failed("the session is missing"),
            AgentEvent::TurnStarted => self.on_turn_start(),
            AgentEvent::Text { text, parent } => {
                self.on_progress("text from the model", parent.as_deref());
                self.record(Event::Text { text, parent });
            }
            AgentEvent::Progress { parent } => self.on_progress("output from the model", parent.as_deref()),
            AgentEvent::ToolStarted(call) => self.on_call(call),
            AgentEvent::ToolEnded(result) => self.on_result(result),
            AgentEvent::Asked(request) => self.on_request(request),
            AgentEvent::Withdrawn { request } => self.withdraw(|open| open.id == request),
            AgentEvent::Denied { tool } => {
                note_denial(&mut self.denied, &tool);
                self.record(Event::ToolDenied { tool });
            }
            AgentEvent::Tasks(tasks) => self.on_tasks(tasks),
            AgentEvent::Usage(usage) => self.on_usage(usage),
            AgentEvent::ProviderWait { notice } => {
                self.progress.await_provider(self.now, &notice);
                self.record(Event::ProviderWait { notice });
            }
            AgentEvent::Refused(failure) => {
                if matches!(self.phase, Phase::Working | Phase::Awaiting) {
                    self.abort(failure.ending());
                }
            }
            AgentEvent::TaskEnded(result) => self.record(Event::TaskEnded(result)),
            AgentEvent::ProviderAnswered if self.progress.awaits_provider() => self.progress.expect(self.now),
            AgentEvent::ProviderAnswered => {}
            AgentEvent::Warning(message) => self.warn(message),
            AgentEvent::TurnEnded(turn) => self.on_turn_end(turn, false),
        }
    }

    fn on_progress(&mut self, what: &'static str, parent: Option<&str>) {
        self.progress.made(self.now, what);
        self.background.quiet_since = self.now;
        match parent {
            Some(_) => self.calls.restart(self.now, parent),
            None if !self.session.in_turn => self.on_turn_start(),
            None => {}
        }
    }

    fn on_call(&mut self, call: Call) {
        if self.calls.is_open(&call.id) {
            return;
        }
        self.on_progress("the start of a tool call", call.parent.as_deref());
        if let Some(evicted) = self.calls.open(self.now, &call) {
            self.record_abandoned(evicted);
        }
        self.record(Event::ToolStarted(call));
    }

    fn on_result(&mut self, result: CallResult) {
        let Some(is_own) = self.calls.close(self.now, &result) else { return };
        self.progress.made(self.now, "the result of a tool call");
        self.background.quiet_since = self.now;
        if !self.approvals.pending.is_empty() || !self.approvals.running.is_empty() {
            self.approvals.running.retain(|call| *call != result.id);
            self.withdraw(|request| request.call.as_ref() == Some(&result.id));
        }
        if is_own {
            self.background.mark_seen();
        }
        self.record(Event::ToolEnded(result));
        let limit = self.job.limits.repeats;
        if let Some(call) = self.calls.repeated(limit) {
            let message = format!(
                "agent made the same call {limit} times in a row with the same result (limits.repeats): {call}"
            );
            self.stop(Ending::at_limit(Outcome::OverBudget, Reason::Repeats, message));
        }
    }

    pub(super) fn abandon_calls(&mut self, own: bool, nested: bool) {
        for id in self.calls.abandon(own, nested) {
            self.record_abandoned(id);
        }
    }

    /// So that in the journal every call that starts also ends.
    fn record_abandoned(&mut self, id: String) {
        self.record(Event::ToolEnded(CallResult {
            id,
            failed: true,
            output: "[no result]".into(),
            digest: 0,
        }));
    }

    fn on_tasks(&mut self, tasks: Vec<Task>) {
        if self.background.update(self.now, &tasks) {
            self.progress.restart_idle(self.now);
            self.abandon_calls(false, tasks.is_empty() && !self.calls.any_own());
            self.record(Event::Tasks { tasks });
        }
    }

    fn on_usage(&mut self, usage: Usage) {
        let usage = self.job.agent.prices.map_or(usage, |prices| prices.apply(usage));
        self.usage = self.usage.plus(usage);
        self.record(Event::Usage(usage));
        let (limits, tokens) = (&self.job.limits, self.usage.counted_tokens());
        let (limit, message) = match (self.usage.cost_usd.zip(limits.cost_usd), limits.tokens) {
            (Some((spent, cap)), _) if spent >= cap => {
                (Reason::Cost, format!("agent spent {} (limits.cost_usd: {})", dollars(spent), dollars(cap)))
            }
            (_, Some(cap)) if tokens >= cap => {
                (Reason::Tokens, format!("agent used {tokens} tokens (limits.tokens: {cap})"))
            }
            _ => return,
        };
        self.stop(Ending::at_limit(Outcome::OverBudget, limit, message));
    }

    pub(super) fn on_wrote(&mut self, bytes: u64) {
        let cap = self.job.limits.output;
        if bytes <= cap.0 || std::mem::replace(&mut self.muted, true) {
            return;
        }
        let message = format!("the run's journal and logs grew past {cap} (limits.output)");
        if self.is_in_play() {
            self.stop(Ending::at_limit(Outcome::OverBudget, Reason::Output, message));
        } else {
            self.warn(format!("{message}; the agent's later output was dropped"));
        }
    }
}
