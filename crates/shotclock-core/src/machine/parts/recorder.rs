//! The one way out of the machine, which keeps its ledger in step with the journal.

use std::collections::VecDeque;

use super::clock::Clock;
use crate::journal::Event;
use crate::ledger::Ledger;
use crate::machine::interface::Action;

/// The actions that the driver has yet to take, and the ledger as it will be once it has taken them.
#[derive(Debug)]
pub struct Recorder {
    ledger: Ledger,
    actions: VecDeque<Action>,
}

impl Recorder {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, actions: VecDeque::new() }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn push(&mut self, clock: &Clock, action: Action) {
        if let Action::Record(event) = &action {
            self.ledger.apply(clock.time_of_day(), event);
        } else if let Some(event) = event_for(&action, clock) {
            self.ledger.apply(clock.time_of_day(), &event);
        }
        self.actions.push_back(action);
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }
}

/// The event that the driver journals of its own accord when it carries out `action`.
fn event_for(action: &Action, clock: &Clock) -> Option<Event> {
    match action {
        Action::RecordStop(stop) => Some(Event::Stopped(Box::new(stop.clone()))),
        &Action::Announce { iteration, deadline, budget, limit, .. } => Some(Event::Deadline {
            iteration,
            deadline: clock.time_of_day_at(deadline.into()).as_second(),
            timeout_seconds: budget.as_secs(),
            limit,
        }),
        // Only the driver learns the process's id, and the ledger has no use for it.
        Action::Launch { resume } => Some(Event::AgentStarted { pid: 0, resumed: resume.is_some() }),
        Action::Send { purpose, text } => Some(Event::MessageSent { purpose: *purpose, text: text.clone() }),
        &Action::Park { expires_in, is_deferred } => {
            Some(Event::RunParked { expires: clock.time_of_day_at(clock.real() + expires_in), is_deferred })
        }
        Action::Finish(ending) => Some(Event::RunEnded(ending.clone())),
        Action::Record(_)
        | Action::Reply { .. }
        | Action::Notify { .. }
        | Action::Interrupt
        | Action::Sample
        | Action::Judge { .. }
        | Action::Review(_)
        | Action::InterruptJudge
        | Action::Terminate
        | Action::Kill => None,
    }
}
