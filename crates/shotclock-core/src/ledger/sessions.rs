//! The agent's sessions.

use crate::text::head;
use crate::usage::Usage;

/// Enough of a message to hold the number of its attempt, and none of what the check said.
const OPENING_BYTES: usize = 36;

/// A session, and where in it each of its iterations began.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    /// Absent until the agent has named it.
    pub id: Option<String>,
    /// The API has rejected its last request, so it cannot go on.
    pub is_rejected: bool,
    /// Another agent has taken the run over, and cannot go on in it.
    pub is_anothers: bool,
    /// Each iteration, and the first words of its first message.
    pub openings: Vec<(u32, String)>,
    /// What the run had cost before this session, in dollars.
    pub cost_before: f64,
}

impl Session {
    /// A new session of a run that has used `usage`.
    pub(super) fn after(usage: Usage) -> Self {
        Self { cost_before: usage.cost_usd.unwrap_or_default(), ..Self::default() }
    }

    pub(super) fn note_message(&mut self, iteration: u32, text: &str) {
        if self.openings.last().is_none_or(|(last, _)| *last != iteration) {
            self.openings.push((iteration, head(text, OPENING_BYTES).into()));
        }
    }
}
