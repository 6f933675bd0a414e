//! Which of the job's agents has the run.

use crate::job::Kind;
use crate::journal::Event;

/// The attempt that is under way, and the `[[fallback]]` entries that have had theirs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempts {
    /// The entry that is in force, or `None` for `[agent]`.
    pub entry: Option<usize>,
    /// The entry whose attempt was the last to begin, even if a person has since gone back to `[agent]`.
    pub last_entry: Option<usize>,
    pub kind: Option<Kind>,
    /// A person has changed `[agent]`, and its attempt has yet to begin.
    pub is_change_pending: bool,
    /// The agent's home still holds the sessions of another.
    pub needs_new_home: bool,
    used: Vec<usize>,
}

impl Attempts {
    pub fn has_used(&self, entry: usize) -> bool {
        self.used.contains(&entry)
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::RunStarted(start) => self.kind = Some(start.agent),
            Event::RunResumed { changes, .. } | Event::RunQueued { changes, .. }
                if changes.iter().any(|change| is_of_the_agent(change)) =>
            {
                self.entry = None;
                self.is_change_pending = true;
            }
            Event::AttemptStarted(start) => {
                self.entry = start.entry;
                self.last_entry = start.entry;
                self.kind = Some(start.agent);
                self.is_change_pending = false;
                self.needs_new_home |= !start.keeps_session;
                self.used.extend(start.entry);
            }
            Event::AgentStarted { .. } => self.needs_new_home = false,
            _ => {}
        }
    }
}

/// `change` is `KEY=VALUE`.
fn is_of_the_agent(change: &str) -> bool {
    change.split(['.', '=']).next().is_some_and(|section| section.trim() == "agent")
}
