//! What people ask of a live run, and the messages that wait for the agent to be able to take them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::tree::Tree;
use super::{Action, Machine, Next, Phase};
use crate::approval::Decision;
use crate::event::{Event, Purpose};
use crate::job::{Ability, Job};
use crate::past::Inbox;
use crate::time::rough;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Send { id: Option<String>, text: String },
    Decide { id: Option<String>, decision: Decision },
}

/// Whether a run that has spent `spent` takes one more message.
pub fn check_message(job: &Job, inbox: &Inbox, spent: Duration) -> Result<(), String> {
    if !job.agent.kind.can(Ability::Session) {
        return Err(format!("a `{}` agent takes no message after its prompt", job.agent.kind));
    }
    inbox.check_room(job.steer.max)?;
    let left = job.limits.total.0.saturating_sub(spent);
    match job.validate.min_remaining.0 {
        Some(least) if left < least => Err(format!("only {} is left (validate.min_remaining)", rough(left))),
        _ => Ok(()),
    }
}

impl Machine {
    /// Returns the id of the request that was decided, or why the command is refused.
    pub fn handle_command(&mut self, now: Duration, command: Command) -> Result<Option<String>, String> {
        self.handle_timeout(now);
        let is_open = self.is_in_play()
            || matches!(
                self.phase,
                Phase::Closing(Next::Park { .. } | Next::Retry | Next::FreshStart | Next::Relaunch(_))
            );
        let result = match command {
            Command::Send { id, .. } if self.inbox.has(id.as_deref()) => Ok(None),
            _ if !is_open => Err("the run is ending".into()),
            Command::Send { id, text } => self.accept(id, text).map(|()| None),
            Command::Decide { id, decision } => self.decide(id.as_deref(), decision).map(Some),
        };
        self.settle();
        result
    }

    fn accept(&mut self, id: Option<String>, text: String) -> Result<(), String> {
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
