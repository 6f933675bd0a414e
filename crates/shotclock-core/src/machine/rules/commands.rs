//! What people ask of a live run, and the messages that wait until the agent can take them.

use crate::command::{Command, CommandError};
use crate::job::Ability;
use crate::journal::{Event, Purpose};
use crate::machine::Machine;
use crate::machine::parts::Queued;
use crate::machine::phase::Phase;

impl Machine {
    pub(in crate::machine) fn on_command(
        &mut self,
        command: Command,
    ) -> Result<Option<String>, CommandError> {
        match self.ledger().decide(&self.job, self.clock.time_of_day(), command) {
            // A sender who repeats a message must learn that it was accepted, even as the run ends.
            Ok(None) => Ok(None),
            _ if !self.phase.will_continue() => Err(CommandError::RunIsEnding),
            Err(refusal) => Err(refusal),
            Ok(Some(Event::ApprovalResolved { id, decision, .. })) => {
                self.on_decision(&id, decision);
                Ok(Some(id))
            }
            Ok(Some(accepted)) => {
                self.record(accepted);
                self.outbox.push(Queued::Steer);
                // The output is judged again after the message, so this verdict would not count.
                self.interrupt_judgement();
                Ok(None)
            }
        }
    }

    /// Whether a request or a message must be dealt with before the output is worth judging.
    pub(super) fn is_blocked(&self) -> bool {
        !self.outbox.is_empty() || self.ledger().requests.any_pending()
    }

    /// Whether the agent is between turns, or is of a kind that takes a message in mid-turn.
    pub(super) fn can_be_told(&self) -> bool {
        !self.agent.in_turn() || self.agent_can(Ability::MidTurn)
    }

    pub(in crate::machine) fn deliver_queued(&mut self) {
        while !self.outbox.is_empty() && self.can_deliver() {
            match self.outbox.pop() {
                Some(Queued::Notice { purpose, text }) => self.send(purpose, text),
                Some(Queued::Steer) => self.send_oldest_steer(),
                None => {}
            }
        }
    }

    fn can_deliver(&self) -> bool {
        (matches!(self.phase, Phase::Working) || self.phase.is_between_turns())
            && self.agent.is_running()
            && !self.awaits_a_reply()
            && self.can_be_told()
    }

    fn send_oldest_steer(&mut self) {
        let oldest = self.ledger().inbox.held().next().map(str::to_owned);
        if let Some(text) = oldest {
            self.send(Purpose::Steer, text);
        }
    }
}
