//! Taking a run up again, from a park or from its end.

use super::budget::Budget;
use super::pause::Watch;
use super::{Briefing, Iteration, Machine, messages};
use crate::job::Job;
use crate::journal::Purpose;
use crate::ledger::Ledger;
use crate::views::record::Record;

impl Machine {
    /// `record` is the run as it was left, and `words` what the person who resumes it has to say.
    pub fn resume(job: Job, briefing: Briefing, record: &Record, past: &Ledger, words: Option<&str>) -> Self {
        let mut machine = Self::unstarted(job, briefing);
        machine.watch = Watch::after(record.spent());
        machine.now = record.spent();
        machine.take_over(record, past);

        let (number, began) = match past.parked {
            Some(_) => (record.iterations, past.iteration_began),
            None => (record.iterations + 1, machine.now),
        };
        machine.iteration = Iteration::new(number, Budget::starting(began, &machine.job.limits), None);
        machine.iteration.wrapped_up = past.parked.is_some()
            && past.was_told_to_wrap_up
            && machine.time_left() <= machine.job.limits.wrap_up.0.unwrap_or_default();
        machine.announce(past.parked.is_none());

        let why = past.last_ending.as_deref().filter(|_| past.parked.is_none());
        let text = messages::resumed(
            &machine.job,
            &machine.briefing,
            why,
            &machine.approvals,
            machine.time_left(),
            words,
        );
        match past.sessions.last().and_then(|session| session.id.clone()) {
            Some(session) if past.parked == Some(true) && words.is_none() => {
                machine.launch(Some(session));
                (machine.approvals.awaits_deferred, machine.session.in_turn, machine.postscript) =
                    (true, true, Some(text));
            }
            _ if !past.has_started_an_agent => {
                machine.postscript = words.map(Into::into);
                machine.start_fresh();
            }
            session => {
                machine.session.id = session;
                machine.relaunch(Purpose::Resume, text);
            }
        }
        machine.settle();
        machine
    }

    fn take_over(&mut self, record: &Record, past: &Ledger) {
        (self.usage, self.denied, self.inbox) = (record.usage, past.denied.clone(), past.inbox.clone());
        self.earlier_iterations = past.earlier_iterations;
        self.held = past.unheard.iter().map(|(text, _)| (Purpose::Steer, text.clone())).collect();
        (self.recovery.count, self.recovery.waited_for_quota) = (past.recoveries, past.waited_for_quota);

        let approvals = &mut self.approvals;
        approvals.pending = record.approvals.iter().map(|approval| (approval.clone(), None)).collect();
        approvals.stored = past
            .requests
            .iter()
            .filter_map(|(approval, stored)| Some((approval.clone(), stored.clone()?)))
            .collect();
        approvals.asked = past.requests.len();
        // A run that ran out of patience and is resumed by hand starts its wait anew.
        if past.parked.is_some() {
            approvals.waited = record.paused().saturating_sub(past.waited_for_quota + past.paused_before);
        }
    }
}
