//! Requests for permission: ruling on them, waiting for a person, and parking.

use std::time::Duration;

use super::tree::Tree;
use super::{Action, Machine, Next, Phase, messages};
use crate::agent::{Reply, Request, Subject};
use crate::approval::{self, Approval, Decision, Ruling, Stance};
use crate::command::CommandError;
use crate::job::Ability;
use crate::journal::{Event, Purpose};
use crate::ledger::note_denial;

const MOST_PENDING: usize = 64;
/// How long an agent gets to put its call aside before it is ended anyway.
const DEFERRAL: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Approvals {
    /// Each with the agent's open request, unless the process that asked is gone.
    pub pending: Vec<(Approval, Option<Request>)>,
    /// Decisions that wait for the agent to make their call again.
    pub stored: Vec<(Approval, Decision)>,
    pub asked: usize,
    /// Approved calls, which parking must not cut short.
    pub running: Vec<String>,
    /// On the driver's clock: since when people are awaited, and the last request or decision.
    pub waiting_since: Option<Duration>,
    last_stirred: Duration,
    /// The earlier waits together.
    pub waited: Duration,
    /// On the driver's clock, how long the agent has to defer its call.
    pub deferring_until: Option<Duration>,
    /// The resumed agent is about to make its deferred call again, and a message would drop that.
    pub awaits_deferred: bool,
    /// Runs of `on_approval` that are not over. One may yet decide, so the run must not park.
    pub notifying: usize,
}

impl Approvals {
    pub fn holds_the_agent(&self) -> bool {
        self.awaits_deferred || self.pending.iter().any(|(_, request)| request.is_some())
    }
}

impl Machine {
    pub(super) fn on_request(&mut self, request: Request) {
        // A call that is allowed during the teardown would start work that nobody waits for.
        if !self.is_in_play() || self.approvals.deferring_until.is_some() {
            return;
        }
        self.approvals.awaits_deferred = false;
        let policy = &self.job.approvals;
        let Ruling { stance, why } = match request.subject {
            Subject::Question if policy.expects_a_person() => {
                Ruling { stance: Stance::Ask, why: "a question".into() }
            }
            Subject::Question => return self.reply(&request, Reply::Answer(messages::NOBODY_THERE.into())),
            _ => policy.rule_on(&request, &self.briefing.workspace),
        };
        match stance {
            Stance::Allow => self.reply(&request, Reply::Allow),
            Stance::Ask if self.approvals.pending.len() < MOST_PENDING => self.ask(request, why),
            Stance::Ask | Stance::Deny => {
                let why = if stance == Stance::Ask { "too many requests are pending".into() } else { why };
                note_denial(&mut self.denied, &request.tool);
                self.record(Event::ToolDenied { tool: request.tool.clone() });
                self.reply(&request, Reply::Deny(messages::denied_by_rule(&why)));
            }
        }
    }

    fn ask(&mut self, request: Request, why: String) {
        let (key, approvals) = (approval::key_of(&request), &mut self.approvals);
        approvals.last_stirred = self.watch.real;
        if let Some(index) = approvals.stored.iter().position(|(approval, _)| approval.key == key) {
            let (approval, decision) = approvals.stored.remove(index);
            self.record(Event::ApprovalUsed { id: approval.id });
            return self.carry_out(&request, decision);
        }
        if let Some((_, open)) =
            approvals.pending.iter_mut().find(|(approval, open)| open.is_none() && approval.key == key)
        {
            return *open = Some(request);
        }
        approvals.asked += 1;
        let approval = Approval::new(approvals.asked, &request, why);
        approvals.pending.push((approval.clone(), Some(request)));
        self.record(Event::ApprovalRequested(Box::new(approval.clone())));
        self.keep_time();
        self.note_activity();
        if self.job.hooks.on_approval.is_some() {
            self.approvals.notifying += 1;
            self.actions.push_back(Action::Notify { approval: approval.id });
        }
    }

    /// Returns the request's id.
    pub(super) fn decide(&mut self, id: Option<&str>, decision: Decision) -> Result<String, CommandError> {
        let pending: Vec<_> = self.approvals.pending.iter().map(|(approval, _)| approval).collect();
        let index = approval::choose(&pending, self.approvals.asked, id, &decision)?;
        let (approval, request) = self.approvals.pending.remove(index);
        let id = approval.id.clone();
        self.approvals.last_stirred = self.watch.real;
        if matches!(decision, Decision::Deny { .. }) {
            note_denial(&mut self.denied, &approval.tool);
        }
        self.record(Event::ApprovalResolved {
            id: id.clone(),
            decision: decision.clone(),
            is_stored: request.is_none(),
        });
        // First, so that the call's own shell sees the new deadline.
        self.keep_time();
        match request {
            Some(request) => self.carry_out(&request, decision),
            None => {
                if !self.approvals.awaits_deferred && self.is_in_play() {
                    self.held.push_back((Purpose::Decision, messages::decided(&approval, &decision)));
                }
                self.approvals.stored.push((approval, decision));
            }
        }
        Ok(id)
    }

    fn carry_out(&mut self, request: &Request, decision: Decision) {
        let reply = match decision {
            Decision::Allow => {
                self.approvals.running.extend(request.call.clone());
                Reply::Allow
            }
            Decision::Answer { answer } => Reply::Answer(answer),
            Decision::Deny { reason } => Reply::Deny(messages::denied_by_person(reason.as_deref())),
            Decision::Withdrawn => Reply::Deny(messages::denied_by_person(None)),
        };
        self.reply(request, reply);
    }

    fn reply(&mut self, request: &Request, reply: Reply) {
        self.calls.restart(self.now, request.call.as_deref());
        self.actions.push_back(Action::Reply { request: request.id.clone(), reply });
    }

    pub(super) fn withdraw(&mut self, is_gone: impl Fn(&Request) -> bool) {
        let gone =
            self.approvals.pending.extract_if(.., |(_, request)| request.as_ref().is_some_and(&is_gone));
        for (approval, _) in gone.collect::<Vec<_>>() {
            self.record(Event::ApprovalResolved {
                id: approval.id,
                decision: Decision::Withdrawn,
                is_stored: false,
            });
        }
    }

    /// How much longer people may take, in all.
    pub(super) fn patience_left(&self) -> Duration {
        let Approvals { waited, waiting_since, .. } = self.approvals;
        let waiting = waiting_since.map(|since| self.watch.real - since).unwrap_or_default();
        self.job.approvals.expires.0.saturating_sub(waited + waiting)
    }

    /// After a resume the agent may have work to do beside what is still undecided, and that is on the clock.
    pub(super) fn awaits_a_person(&self) -> bool {
        let Approvals { pending, deferring_until, .. } = &self.approvals;
        !pending.is_empty()
            && (self.approvals.holds_the_agent() || deferring_until.is_some() || !self.session.in_turn)
    }

    /// On the driver's clock.
    pub(super) fn time_to_park(&self) -> Option<Duration> {
        let Approvals { running, last_stirred, deferring_until, notifying, .. } = &self.approvals;
        let mut wait = self.job.approvals.park_after.0.filter(|_| self.awaits_a_person() && *notifying == 0);
        // An approved call gets as long as it would with the clocks going.
        if running.iter().any(|call| self.calls.is_open(call)) {
            let longest = self.job.limits.tool.0.unwrap_or(Duration::MAX).min(self.time_left());
            wait = wait.map(|wait| wait.max(longest));
        }
        deferring_until.or(wait.map(|wait| *last_stirred + wait))
    }

    /// The newest request, if it was approved while the run was parked and the agent never made it again.
    pub(super) fn approved_in_vain(&self) -> Option<&Approval> {
        let newest = approval::id_of(self.approvals.asked);
        let mut stored = self.approvals.stored.iter();
        stored
            .find(|(approval, decision)| approval.id == newest && *decision == Decision::Allow)
            .map(|(approval, _)| approval)
    }

    pub(super) fn on_time_to_park(&mut self) {
        let can_defer =
            self.job.agent.kind.can(Ability::Defers) && self.tree == Tree::Running && self.session.in_turn;
        // It can keep one call, and only its own.
        let only = match &mut self.approvals.pending[..] {
            [(approval, request)] if can_defer && !approval.is_question => {
                request.take_if(|request| self.calls.is_only_open(request.call.as_deref()))
            }
            _ => None,
        };
        let Some(request) = only else { return self.park(false) };
        self.approvals.deferring_until = Some(self.watch.real + DEFERRAL);
        self.actions.push_back(Action::Reply { request: request.id, reply: Reply::Defer });
    }

    pub(super) fn park(&mut self, is_deferred: bool) {
        if matches!(self.phase, Phase::Judging { .. }) {
            self.actions.push_back(Action::InterruptJudge);
        }
        self.approvals.deferring_until = None;
        self.approvals.pending.iter_mut().for_each(|(_, request)| *request = None);
        self.warn_of_abandoned_tasks();
        self.close(Next::Park { is_deferred });
    }
}
