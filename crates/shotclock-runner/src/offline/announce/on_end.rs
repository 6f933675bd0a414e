//! Running `on_end` for a run that has no runner.

use std::fs::File;
use std::io::BufWriter;
use std::path::PathBuf;

use shotclock_core::hooks::Hook;
use shotclock_core::job::Job;
use shotclock_core::outcome::Reason;
use shotclock_core::views::record::Record;
use shotclock_store::redact::Redacting;
use shotclock_store::{At, Home, RunFolder, create_private_dir, remove_tree};
use shotclock_workspace::{GitDigest, GuardedPaths};

use crate::cancel::Cancels;
use crate::environment::{Announcement, ScriptHost, ScriptView};
use crate::lifecycle::HookCall;
use crate::offline::git::{CommandGit, block_on};
use crate::offline::patch::write_patch;
use crate::offline::takeover::stored_job;
use crate::plan;
use crate::work::late_preview;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Returns a warning if the hook has failed or could not be trusted. The caller holds the run's journal.
pub(super) fn run(
    home: &Home,
    folder: &RunFolder,
    record: &Record,
    has_had_an_agent: bool,
) -> Option<String> {
    let not_run = |error| format!("hooks.on_end was not run, since {error}");
    let job = match job_of(folder) {
        Ok(job) => job,
        Err(error) => return Some(not_run(error)),
    };
    let hook = LateHook { home, folder, record, job: &job, has_had_an_agent };
    let warning = hook.run().unwrap_or_else(|error| Some(not_run(error)));
    _ = remove_tree(&folder.private.preview());
    Some(plan::redactor(&job, None).text(&warning?).into_owned())
}

fn job_of(folder: &RunFolder) -> Result<Job> {
    Ok(stored_job(folder)?.resolve()?.job)
}

struct LateHook<'a> {
    home: &'a Home,
    folder: &'a RunFolder,
    record: &'a Record,
    job: &'a Job,
    has_had_an_agent: bool,
}

impl LateHook<'_> {
    /// Returns how the hook has failed. The error says why it was not started.
    fn run(&self) -> Result<Option<String>> {
        if let Some(changes) = self.tampering()? {
            return Err(format!("files that it relies on changed: {changes}").into());
        }
        let view = ScriptView { workspace: self.workspace()?, patch: self.patch()? };
        let call = HookCall {
            hook: Hook::OnEnd,
            record: self.record,
            announced: Announcement::resuming(self.record.iterations),
            view: &view,
            approval: None,
        };
        let membership = shotclock_store::json_file::read(&self.folder.private.membership())?;
        let host = ScriptHost {
            job: self.job,
            folder: self.folder,
            workspace: &self.record.workspace,
            membership: membership.as_ref(),
        };
        let result = block_on(call.run_on(&host, &Cancels::default()))?;
        Ok(result.and_then(|result| result.ending).map(|ending| ending.message))
    }

    fn tampering(&self) -> Result<Option<String>> {
        let private = &self.folder.private;
        if GitDigest::shows_changes(private)? {
            return Ok(Some("git's hooks or configuration".into()));
        }
        if let Some(guarded) = GuardedPaths::load(private)? {
            return Ok(guarded.fixed.changes());
        }
        let wanted = GuardedPaths::of(self.job, None, &self.record.workspace, self.home.path());
        if self.has_had_an_agent && !wanted.is_empty() {
            return Err(format!("{} is missing", private.guarded().display()).into());
        }
        Ok(None)
    }

    fn workspace(&self) -> Result<PathBuf> {
        let mut preview = None;
        if self.has_had_an_agent && self.record.is_applied() != Some(true) {
            let git = CommandGit { timeout: self.job.hooks.timeout.0 };
            preview = block_on(late_preview(self.job, &self.folder.private, &git))?
                .map_err(|error| format!("its workspace could not be made: {error}"))?;
        }
        Ok(preview.unwrap_or_else(|| self.record.workspace.clone()))
    }

    /// A runner that was killed has left no `changes.patch`, or that of an earlier ending.
    fn patch(&self) -> Result<PathBuf> {
        if self.record.reason != Some(Reason::Lost) && self.folder.patch().exists() {
            return Ok(self.folder.patch());
        }
        let preview = self.folder.private.preview();
        create_private_dir(&preview)?;
        let path = preview.join("workspace.patch");
        let redactor = plan::redactor(self.job, None);
        let mut file = Redacting::new(&redactor, BufWriter::new(File::create(&path).at("write", &path)?));
        write_patch(self.folder, &mut file).at("write", &path)?;
        file.finish().at("write", &path)?;
        Ok(path)
    }
}
