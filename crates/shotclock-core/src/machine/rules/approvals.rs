//! Requests for permission: ruling on them, asking a person, and passing on the decision.

use crate::agent::{Reply, Request, Subject};
use crate::approval::{self, Approval, Decision, Stance};
use crate::journal::{Event, Purpose};
use crate::machine::parts::Queued;
use crate::machine::phase::Phase;
use crate::machine::{Action, Machine, messages};

const MAX_PENDING: usize = 64;

impl Machine {
    pub(super) fn on_request(&mut self, request: Request) {
        // A call that is allowed during the teardown would start work that nobody waits for.
        if !self.phase.is_live() || matches!(self.phase, Phase::Deferring { .. }) {
            return;
        }
        self.agent.take_deferred_call();
        if request.subject == Subject::Question {
            self.on_question(request);
            return;
        }
        let ruling = self.job.approvals.rule_on(&request, &self.briefing.workspace);
        match ruling.stance {
            Stance::Allow => self.reply(&request, Reply::Allow),
            Stance::Ask => self.ask(request, ruling.why),
            Stance::Deny => self.deny(&request, &ruling.why),
        }
    }

    fn on_question(&mut self, request: Request) {
        if self.job.approvals.expects_a_person() {
            self.ask(request, "a question".into());
        } else {
            self.reply(&request, Reply::Answer(messages::NOBODY_THERE.into()));
        }
    }

    fn deny(&mut self, request: &Request, why: &str) {
        self.record(Event::ToolDenied { tool: request.tool.clone() });
        self.reply(request, Reply::Deny(messages::denied_by_rule(why)));
    }

    /// Puts a request to a person, unless a process before this one has made the same.
    fn ask(&mut self, request: Request, why: String) {
        if self.ledger().requests.pending().len() >= MAX_PENDING {
            self.deny(&request, "too many requests are pending");
            return;
        }
        self.requests.note_change(self.clock.real());
        let key = approval::key_of(&request);
        let known = &self.ledger().requests;

        if let Some(stored) = known.stored().iter().find(|stored| stored.approval.key == key).cloned() {
            self.record(Event::ApprovalUsed { id: stored.approval.id });
            self.carry_out(&request, stored.decision);
            return;
        }
        let is_the_same =
            |approval: &&Approval| approval.key == key && self.requests.get(&approval.id).is_none();
        if let Some(approval) = known.pending().iter().find(is_the_same) {
            let id = approval.id.clone();
            self.requests.open(id, request);
            return;
        }

        let approval = Approval::new(known.len() + 1, &request, why);
        let id = approval.id.clone();
        self.requests.open(id.clone(), request);
        self.record(Event::ApprovalRequested(Box::new(approval)));
        // The hook reads the record, which must say by then that the run is waiting.
        self.note_activity();
        if self.job.announces_requests() {
            self.requests.begin_notification();
            self.act(Action::Notify { approval: id });
        }
    }

    /// A person has decided the pending request `id`.
    pub(super) fn on_decision(&mut self, id: &str, decision: Decision) {
        let request = self.requests.take(id);
        self.requests.note_change(self.clock.real());
        self.record(Event::ApprovalResolved {
            id: id.to_owned(),
            decision: decision.clone(),
            is_stored: request.is_none(),
        });
        // This comes before the reply, so that the call's own shell sees the new deadline.
        self.announce_moved_deadline();
        match request {
            Some(request) => self.carry_out(&request, decision),
            None => self.tell_of_stored_decision(),
        }
    }

    fn tell_of_stored_decision(&mut self) {
        // An agent that makes its call again by itself, or a process that has yet to start, learns of it anyway.
        if self.agent.has_deferred_call() || !self.phase.is_live() {
            return;
        }
        if let Some(stored) = self.ledger().requests.stored().last() {
            let text = messages::decided(stored);
            self.outbox.push(Queued::Notice { purpose: Purpose::Decision, text });
        }
    }

    fn carry_out(&mut self, request: &Request, decision: Decision) {
        let reply = match decision {
            Decision::Allow => {
                if let Some(call) = &request.call {
                    self.requests.on_call_approved(call.clone());
                }
                Reply::Allow
            }
            Decision::Answer { answer } => Reply::Answer(answer),
            Decision::Deny { reason } => Reply::Deny(messages::denied_by_person(reason.as_deref())),
            Decision::Withdrawn => Reply::Deny(messages::denied_by_person(None)),
        };
        self.reply(request, reply);
    }

    fn reply(&mut self, request: &Request, reply: Reply) {
        self.calls.restart(self.now(), request.call.as_deref());
        self.act(Action::Reply { request: request.id.clone(), reply });
    }

    /// Withdraws the open requests that the agent no longer waits on.
    pub(super) fn withdraw_requests(&mut self, is_gone: impl Fn(&Request) -> bool) {
        if !self.requests.any_open() {
            return;
        }
        for id in self.requests.close_where(is_gone) {
            self.record(Event::ApprovalResolved { id, decision: Decision::Withdrawn, is_stored: false });
        }
    }
}
