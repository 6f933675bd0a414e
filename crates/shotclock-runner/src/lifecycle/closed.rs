//! The last stage: telling the user's webhook and hook that the run has ended.

use shotclock_core::hooks::Hook;
use shotclock_core::outcome::Outcome;
use shotclock_core::views::record::Record;
use shotclock_store::remove_tree;

use super::hooks::HookCall;
use crate::announce::{Duty, Notifier};
use crate::blocking::off_thread;
use crate::cancel::Cancels;
use crate::environment::{Announcement, Environment, ScriptView};
use crate::judge::Guards;
use crate::work::WorkError;

/// A run whose journal has ended. It has no recorder, so what goes wrong now is in `result.json` alone.
pub(super) struct Closed<'a> {
    pub environment: &'a Environment,
    pub cancels: &'a Cancels,
    pub record: Record,
    pub announced: Announcement,
    pub guards: Guards,
    pub view: Result<ScriptView, WorkError>,
    pub git_tampering: Option<String>,
}

impl Closed<'_> {
    /// Posts the ending, runs `on_end`, and returns the run's record.
    pub async fn announce_end(self) -> Record {
        if self.git_tampering.is_none() {
            _ = remove_tree(&self.environment.folder.private.git_digest());
        }
        let mut warnings = self.post_ending().await;
        warnings.extend(self.run_on_end().await);
        let preview = self.environment.folder.private.preview();
        if preview.exists() {
            _ = off_thread(move || remove_tree(&preview)).await;
        }
        if warnings.is_empty() {
            return self.record;
        }
        // A record has room for only one warning beyond its journal's.
        let warning = warnings.join("; ");
        tracing::warn!("{warning}");
        let Self { environment, mut record, .. } = self;
        let warning = environment.plan.redactor().text(&warning).into_owned();
        record.warnings.push(warning.clone());
        // The stored record lacks any warning about the storing itself, and is absent if that failed.
        let Some(mut stored) = environment.folder.read_result() else { return record };
        stored.warnings.push(warning);
        if let Err(error) = environment.folder.write_result(&stored) {
            record.warnings.push(error.to_string());
        }
        record
    }

    /// Returns warnings.
    async fn post_ending(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.record.ended.is_none() {
            return warnings;
        }
        if let Some(notifier) = Notifier::of(&self.environment.plan.job) {
            warnings.extend(notifier.post_ending(&self.record, self.cancels).await);
        }
        if let Err(error) = Duty::remove(&self.environment.folder) {
            tracing::warn!("the ending may be announced again: {error}");
        }
        warnings
    }

    /// Returns a warning if the hook has failed or could not be trusted.
    async fn run_on_end(&self) -> Option<String> {
        let has_ended = self.record.outcome.is_some();
        if !has_ended || self.environment.plan.job.hooks.on_end.is_none() {
            return None;
        }
        if let Some(changes) = self.guards.tampering().await.or_else(|| self.git_tampering.clone()) {
            return Some(format!(
                "hooks.on_end was not run, since files that it relies on changed: {changes}"
            ));
        }
        let view = match &self.view {
            Ok(view) => view,
            Err(error) => {
                return Some(format!(
                    "hooks.on_end was not run, since its workspace could not be made: {error}"
                ));
            }
        };
        let call = HookCall {
            hook: Hook::OnEnd,
            record: &self.record,
            announced: self.announced,
            view,
            approval: None,
        };
        let ending = call.run(self.environment, self.cancels).await?.ending?;
        Some(if ending.outcome == Outcome::Cancelled {
            "hooks.on_end was cancelled".into()
        } else {
            ending.message
        })
    }
}
