//! The third stage: the last word on the run, and the end of its journal.

use std::time::Duration;

use shotclock_core::conclusion::{Findings, Halt};
use shotclock_core::fallback::{AttemptStart, next_entry};
use shotclock_core::hooks::Hook;
use shotclock_core::journal::Event;
use shotclock_core::outcome::Ending;
use shotclock_core::views::record::Record;
use shotclock_store::{RunFolder, sync_tree};

use super::closed::Closed;
use super::hooks::HookCall;
use super::tidy::tidy_up;
use crate::blocking::off_thread;
use crate::cancel::Cancels;
use crate::environment::{Announcement, Environment, ScriptView};
use crate::full_disk::fault_if_full;
use crate::judge::Guards;
use crate::recorder::{Recorder, storage_fault};
use crate::work::{Delivered, PrivateWork, Work, WorkError, with_progress};

/// How long a run that has failed waits for its files to reach the disk. It must still end on time.
const SYNC_TIMEOUT: Duration = Duration::from_secs(1);

/// A run in which no agent is running, or will be under this runner.
pub(super) struct Halted<'a> {
    pub environment: &'a Environment,
    pub recorder: &'a Recorder,
    pub cancels: &'a Cancels,
    pub halt: Halt,
    pub announced: Announcement,
    pub guards: Guards,
    /// `None` if the run has ended before its start was taken.
    pub work: Option<Work>,
    /// Names a change to git's settings that could not be put right.
    pub git_tampering: Option<String>,
}

impl<'a> Halted<'a> {
    /// Gives the run to a `[[fallback]]` entry in place of its ending, if one takes it. Returns whether one has.
    pub fn fall_back(&self) -> bool {
        let plan = &self.environment.plan;
        if plan.fallbacks.is_empty() || self.recorder.fault().is_some() || self.cancels.ending().is_some() {
            return false;
        }
        let Halt::Ended(ending) = self.reviewed_halt() else { return false };
        let record = self.recorder.record();
        let entry = next_entry(&plan.job, &self.recorder.ledger(), &record, self.recorder.bytes(), &ending);
        let Some((&entry, next)) = entry.and_then(|entry| plan.fallbacks.get_key_value(&entry)) else {
            return false;
        };
        let start = AttemptStart::by_fallback(entry, &plan.job.agent, &next.job.agent, next.login(), ending);
        self.recorder.note(Event::AttemptStarted(start.into()));
        self.recorder.reopen_log();
        true
    }

    /// The halt that stands once the run has been audited.
    fn reviewed_halt(&self) -> Halt {
        self.halt.clone().review(Findings {
            tampering: self.git_tampering.clone(),
            audit: self.recorder.audit().err().map(|finding| finding.to_string()),
            storage_fault: self.recorder.fault(),
            full_disk: fault_if_full(self.environment.folder.private.path()),
            cancel: self.cancels.ending(),
        })
    }

    /// Audits the run, delivers its change, runs `on_success`, and ends the journal.
    pub async fn close(self) -> Closed<'a> {
        let mut halt = self.reviewed_halt();
        let is_applied = self.deliver(&mut halt).await;
        let view = self.view_for_hooks(&halt, is_applied).await;
        if let Some(success) = halt.success()
            && let Some(failure) = self.run_on_success(success, &view).await
        {
            halt = Halt::Ended(failure);
        }
        let unsynced = self.sync_files(&halt, is_applied).await.err().map(|error| storage_fault(&error));
        halt = halt.review(Findings {
            storage_fault: self.recorder.fault().or(unsynced),
            cancel: self.cancels.ending(),
            ..Findings::default()
        });

        if let Some(work) = self.private_work().filter(|_| halt.success().is_some())
            && let Err(error) = work.leave_results(self.environment, self.cancels).await
        {
            tracing::warn!("could not keep all of the run's results: {error}");
        }
        let record = self.store(halt);
        // Until the ending is stored, a kill leaves a run that is resumed in its copy.
        tidy_up(self.environment, self.recorder, self.cancels, self.private_work()).await;
        tracing::info!(
            "the run has come to rest as {}: {}",
            record.status(),
            record.message.as_deref().unwrap_or("it waits")
        );
        let Self { environment, cancels, announced, guards, git_tampering, .. } = self;
        Closed { environment, cancels, record, announced, guards, view, git_tampering }
    }

    fn private_work(&self) -> Option<&PrivateWork> {
        self.work.as_ref()?.private()
    }

    /// Returns whether the user's folder has the change. A delivery that fails takes back a success.
    async fn deliver(&self, halt: &mut Halt) -> bool {
        let Some(work) = self.private_work() else { return false };
        let branching = work.deliver_branch(halt, self.environment, self.recorder, self.cancels);
        if let Err(ending) = with_progress(self.recorder, "deliver the branch", branching).await {
            self.take_back(halt, ending);
        }
        let delivering = work.deliver(halt, self.environment, self.recorder, self.cancels);
        match with_progress(self.recorder, "apply the change", delivering).await {
            Delivered::Applied => return true,
            Delivered::NotWanted => {}
            Delivered::Failed(ending) => self.take_back(halt, ending),
        }
        false
    }

    /// Puts `failure` in the place of a success. Any other halt keeps its own cause.
    fn take_back(&self, halt: &mut Halt, failure: Ending) {
        match halt.success() {
            Some(success) => *halt = Halt::Ended(Ending { stopped_by: success.stopped_by, ..failure }),
            None => self.recorder.warn(failure.message),
        }
    }

    /// What `on_success` and `on_end` see. The error says why they cannot run.
    async fn view_for_hooks(&self, halt: &Halt, is_applied: bool) -> Result<ScriptView, WorkError> {
        let hooks = &self.environment.plan.job.hooks;
        let has_a_hook = hooks.on_end.is_some() || hooks.on_success.is_some() && halt.success().is_some();
        match &self.work {
            Some(work) if has_a_hook && !matches!(halt, Halt::Parked { .. }) => {
                let viewing = work.view_at_end(is_applied, self.environment, self.cancels);
                with_progress(self.recorder, "make the workspace for the hooks", viewing).await
            }
            _ => Ok(ScriptView::of_the_users(self.environment)),
        }
    }

    /// Returns the ending that takes the place of `success`, if the hook calls for one.
    async fn run_on_success(&self, success: &Ending, view: &Result<ScriptView, WorkError>) -> Option<Ending> {
        self.environment.plan.job.hooks.on_success.as_ref()?;
        let view = match view {
            Ok(view) => view,
            Err(error) => return Some(error.ending("make the workspace for hooks.on_success")),
        };
        let record = self.recorder.preview(success);
        let call = HookCall {
            hook: Hook::OnSuccess,
            record: &record,
            announced: self.announced,
            view,
            approval: None,
        };
        let result = call.run(self.environment, self.cancels).await?;
        self.recorder.note(result.event);
        result.ending
    }

    /// Syncs what the journal is about to vouch for, and what a later runner would need.
    ///
    /// A busy disk can make that slow, so a cancel ends the wait. It then takes back a success or a park.
    async fn sync_files(&self, halt: &Halt, is_applied: bool) -> shotclock_store::Result<()> {
        let RunFolder { dir, private, .. } = &self.environment.folder;
        let mut paths = vec![dir.clone()];
        if !is_applied {
            paths.push(private.change());
        }
        match halt {
            Halt::Parked { .. } => paths.push(private.path().into()),
            // A session may be large, and must not hold up an ending. A resume can do without it.
            Halt::Ended(ending) if !ending.outcome.is_fine() => {
                paths.extend([private.job(), private.guarded(), private.membership()])
            }
            Halt::Ended(_) => {}
        }
        let syncing = off_thread(move || paths.iter().try_for_each(|path| sync_tree(path)));
        tokio::select! {
            synced = syncing => synced,
            () = self.cancels.beyond(self.cancels.count()) => Ok(()),
            () = tokio::time::sleep(SYNC_TIMEOUT), if !halt.needs_its_record() => Ok(()),
        }
    }

    /// Ends the journal, and returns the record to report.
    fn store(&self, halt: Halt) -> Record {
        let needs_its_record = halt.needs_its_record();
        self.recorder.seal();
        self.recorder.note(halt.into_event());
        if needs_its_record && let Some(fault) = self.unstored() {
            // A line whose sync has failed is in the file even so, and readers go by the last.
            self.recorder.note(Event::RunEnded(fault));
        }

        let mut record = self.recorder.record_at_rest();
        let warning = match self.unstored() {
            // With no `result.json`, the next reader goes by what the journal really holds.
            Some(fault) => Some(fault.message),
            // The ending is stored by now, and the next reader writes `result.json` if this cannot.
            None => self.environment.folder.write_result(&record).err().map(|error| error.to_string()),
        };
        if warning != record.message {
            record.warnings.extend(warning);
        }
        record
    }

    /// The fault that keeps part of the journal from being on the disk, if any does.
    fn unstored(&self) -> Option<Ending> {
        if self.recorder.is_stored() { None } else { self.recorder.fault() }
    }
}
