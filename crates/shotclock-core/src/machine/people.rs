//! What people ask of a live run, and the messages that wait for the agent to be able to take them.

use std::time::Duration;

use super::tree::Tree;
use super::{Action, Machine, Next, Phase};
use crate::command::{Command, CommandError};
use crate::job::{Ability, Job};
use crate::journal::{Event, Purpose};
use crate::ledger::Inbox;

/// Whether a run that has spent `spent` takes one more message.
pub fn check_message(job: &Job, inbox: &Inbox, spent: Duration) -> Result<(), CommandError> {
    if !job.agent.kind.can(Ability::Session) {
        return Err(CommandError::TakesNoMessages { kind: job.agent.kind });
    }
    inbox.check_room(job.steer.max)?;
    let left = job.limits.total.0.saturating_sub(spent);
    match job.validate.min_remaining.0 {
        Some(least) if left < least => Err(CommandError::TooLittleTime { left }),
        _ => Ok(()),
    }
}

impl Machine {
    /// Returns the id of the request that was decided, or why the command is refused.
    pub fn handle_command(
        &mut self,
        now: Duration,
        command: Command,
    ) -> Result<Option<String>, CommandError> {
        self.handle_timeout(now);
        let is_open = self.is_in_play()
            || matches!(
                self.phase,
                Phase::Closing(Next::Park { .. } | Next::Retry | Next::FreshStart | Next::Relaunch(_))
            );
        let result = match command {
            Command::Send { id, .. } if self.inbox.has(id.as_deref()) => Ok(None),
            _ if !is_open => Err(CommandError::RunIsEnding),
            Command::Send { id, text } => self.accept(id, text).map(|()| None),
            Command::Decide { id, decision } => self.decide(id.as_deref(), decision).map(Some),
        };
        self.settle();
        result
    }

    fn accept(&mut self, id: Option<String>, text: String) -> Result<(), CommandError> {
        check_message(&self.job, &self.inbox, self.now)?;
        self.inbox.add(id.clone());
        self.record(Event::MessageAccepted { id, text: text.clone() });
        self.held.push_back((Purpose::Steer, text));
        // Its verdict would not count.
        if matches!(self.phase, Phase::Judging { .. }) {
            self.actions.push_back(Action::InterruptJudge);
        }
        Ok(())
    }

    /// Whether something has to happen before output is worth judging.
    pub(super) fn has_unfinished_business(&self) -> bool {
        !self.held.is_empty() || !self.approvals.pending.is_empty()
    }

    pub(super) fn deliver_held(&mut self) {
        let is_free = matches!(self.phase, Phase::Working | Phase::Awaiting)
            && self.tree == Tree::Running
            && !self.approvals.holds_the_agent()
            && self.approvals.deferring_until.is_none()
            && !self.recovery.is_under_way();
        while is_free
            && (self.job.agent.kind.can(Ability::MidTurn) || !self.session.in_turn)
            && let Some((purpose, text)) = self.held.pop_front()
        {
            self.send(purpose, text);
        }
    }
}
