//! What the result of a hook means for the run.

use serde::{Deserialize, Serialize};

use crate::outcome::{Ending, Exit, Outcome, Reason, display_as_serialized};

/// The exit of a `before` hook that finds nothing to do.
const SKIP: Exit = Exit::Code(78);

/// A script of the job's that runs on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hook {
    Before,
    OnSuccess,
    OnApproval,
    OnEnd,
}

display_as_serialized!(Hook);

impl Hook {
    /// The ending that follows from this hook's exit, unless the run carries on.
    pub fn ending_after(self, exit: Exit, last_words: &str) -> Option<Ending> {
        let said = if last_words.is_empty() { String::new() } else { format!(": {last_words}") };
        match (self, exit) {
            (_, Exit::SUCCESS) => None,
            (Self::Before, SKIP) => {
                Some(Ending::new(Outcome::Skipped, None, format!("hooks.before skipped the run{said}")))
            }
            _ => Some(self.failure(&format!("{exit}{said}"))),
        }
    }

    /// The ending of a run whose hook has failed.
    pub fn failure(self, what_happened: &str) -> Ending {
        Ending::runner_error(Reason::Hook, format!("hooks.{self} {what_happened}"))
    }
}
