//! The attempts in a record.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::Kind;
use crate::journal::{Entry, Event};
use crate::outcome::{Ending, Outcome, Reason, word};
use crate::usage::{StoredUsage, Usage};

/// One agent's time with the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attempt {
    /// The index of its `[[fallback]]` entry, or `None` for `[agent]`.
    pub entry: Option<usize>,
    #[serde(deserialize_with = "word::known")]
    pub agent: Option<Kind>,
    pub model: Option<String>,
    #[schemars(with = "String")]
    pub started: Timestamp,
    /// How the run ended under this agent, or would have. `None` until then.
    #[serde(deserialize_with = "word::any_or_null")]
    pub outcome: Option<Outcome>,
    #[serde(deserialize_with = "word::any_or_null")]
    pub reason: Option<Reason>,
    /// With that of its reviews, so that the attempts add up to the run.
    #[serde(deserialize_with = "StoredUsage::deserialize")]
    pub usage: Usage,
}

impl Attempt {
    /// `outcome/reason`, once it has ended.
    pub fn status(&self) -> Option<String> {
        Some(self.outcome?.with_reason(self.reason))
    }
}

/// Builds a record's `attempts`.
#[derive(Clone, Debug, Default)]
pub(super) struct AttemptFold {
    /// A resume takes an ending back. If it brings another agent, that ending was the last attempt's after all.
    last_ending: Option<Ending>,
}

impl AttemptFold {
    pub fn apply(&mut self, entry: &Entry, attempts: &mut Vec<Attempt>) {
        let begun = |agent, model: &Option<String>| Attempt {
            agent: Some(agent),
            model: model.clone(),
            started: entry.time,
            ..Attempt::default()
        };
        if let Event::RunStarted(start) = &entry.event {
            attempts.push(begun(start.agent, &start.model));
        }
        let Some(latest) = attempts.last_mut() else { return };
        match &entry.event {
            Event::Usage(usage) | Event::ReviewUsage(usage) => latest.usage = latest.usage.plus(*usage),
            Event::Session { model: Some(model), .. } => latest.model = Some(model.clone()),
            Event::RunEnded(ending) => {
                set_ending(latest, Some(ending));
                self.last_ending = Some(ending.clone());
            }
            Event::RunResumed { .. } | Event::RunQueued { .. } => set_ending(latest, None),
            Event::AgentStarted { .. } => self.last_ending = None,
            Event::AttemptStarted(start) => {
                let by_hand = self.last_ending.take();
                set_ending(latest, start.after.as_ref().or(by_hand.as_ref()));
                attempts.push(Attempt { entry: start.entry, ..begun(start.agent, &start.model) });
            }
            _ => {}
        }
    }
}

fn set_ending(attempt: &mut Attempt, ending: Option<&Ending>) {
    attempt.outcome = ending.map(|ending| ending.outcome);
    attempt.reason = ending.and_then(|ending| ending.reason);
}
