//! The `[hooks]` section.

use std::path::PathBuf;

use crate::hooks::Hook;
use crate::job::keys::section;
use crate::time::Period;

section! {
    /// The `[hooks]` section.
    pub struct Hooks {
        /// Runs after the checkout, before the agent. Exit 78 ends the run `skipped`; any other failure,
        /// `runner_error`/`hook`.
        pub before: Option<PathBuf> = None,
        /// Runs after a pass, once the agent's processes are gone. If it fails, the run ends
        /// `runner_error`/`hook`.
        pub on_success: Option<PathBuf> = None,
        /// Runs for each request that waits for a person. A failure is a warning.
        pub on_approval: Option<PathBuf> = None,
        /// Runs last, for every outcome, once `result.json` is written. If it fails, the outcome stands, with
        /// a warning.
        pub on_end: Option<PathBuf> = None,
        /// The time for each hook. One that takes longer is stopped and has failed.
        #[key(above_zero)]
        pub timeout: Period = Period::minutes(5),
    }
}

impl Hooks {
    pub const ALL: [Hook; 4] = [Hook::Before, Hook::OnSuccess, Hook::OnApproval, Hook::OnEnd];

    pub fn program(&self, hook: Hook) -> Option<&PathBuf> {
        match hook {
            Hook::Before => self.before.as_ref(),
            Hook::OnSuccess => self.on_success.as_ref(),
            Hook::OnApproval => self.on_approval.as_ref(),
            Hook::OnEnd => self.on_end.as_ref(),
        }
    }
}
