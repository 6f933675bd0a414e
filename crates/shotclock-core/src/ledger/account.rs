//! What the run has done so far, for an agent that was not there.

use crate::follow_up::StartingPoint;
use crate::journal::{Changes, Event};
use crate::text::cut_middle;

const MAX_REQUESTS: usize = 20;
const MAX_REQUEST_BYTES: usize = 16 << 10;

/// What a handover is written from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    /// What people have last asked for since the prompt, which is part of the task. The oldest is first.
    pub requests: Vec<String>,
    /// The changes of earlier parts, which the workspace had when the latest start was taken.
    pub delivered: Vec<Changes>,
    /// The change since that start, as of the last time that the run came to rest.
    pub changes: Option<Changes>,
    /// What the latest judgement found wrong.
    pub feedback: Option<String>,
    /// Whether a person has edited the copy since the latest judgement.
    pub has_edits_by_hand: bool,
}

impl Account {
    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::Changes(changes) => self.changes = Some(changes.clone()),
            Event::Validation(validation) => {
                self.feedback.clone_from(&validation.message);
                self.has_edits_by_hand = false;
            }
            Event::ShellEnded { has_edited: true, .. } => self.has_edits_by_hand = true,
            Event::FollowUp { from, prompt } => {
                if *from == StartingPoint::Folder {
                    self.delivered.extend(self.changes.take());
                }
                self.add_request(prompt.as_deref());
            }
            Event::RunQueued { prompt, .. } => self.add_request(prompt.as_deref()),
            Event::MessageAccepted { text, .. } => self.add_request(Some(text)),
            _ => {}
        }
    }

    pub fn add_request(&mut self, text: Option<&str>) {
        let Some(text) = text.map(|text| cut_middle(text, MAX_REQUEST_BYTES).into_owned()) else { return };
        self.requests.retain(|known| *known != text);
        self.requests.push(text);
        self.requests.drain(..self.requests.len().saturating_sub(MAX_REQUESTS));
    }
}
