//! The work of a follow-up that starts from the base plus the change that has passed.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use shotclock_core::follow_up::Part;
use shotclock_core::outcome::Ending;
use shotclock_store::{At, PrivateDir, json_file, remove_tree, write_atomically};
use shotclock_workspace::change::Change;
use shotclock_workspace::copy::PrivateCopy;
use shotclock_workspace::history::Purpose;

use super::error::{Result, on_the_clock};
use super::private::PrivateWork;
use super::progress::with_progress;
use super::scope::edits_of_setup;
use super::start::load_history;
use crate::blocking::{off_thread, stoppable};
use crate::cancel::Cancels;
use crate::environment::{Environment, TimedGit};
use crate::recorder::Recorder;

const RESTORE: &str = "make the private copy again";

/// Says which part of the run the copy is for. A copy that a killed follow-up or shell has left behind lacks it.
pub(super) fn part_file(private: &PrivateDir) -> PathBuf {
    private.copy().join("part.json")
}

impl PrivateWork {
    /// Whether a run that has succeeded still has its start.
    pub fn has_a_base(private: &PrivateDir) -> bool {
        PrivateCopy::is_in(&private.copy()) && part_file(private).exists()
    }

    /// Makes the agent's files anew from the start that the run has kept.
    pub async fn from_base(
        environment: &Environment,
        recorder: &Recorder,
        cancels: &Cancels,
    ) -> std::result::Result<Self, Ending> {
        let private = &environment.folder.private;
        let restoring = async {
            let history = load_history(private)?;
            remove_tree(&edits_of_setup(private))?;
            let dir = private.copy();
            let copy = stoppable(move |stop| PrivateCopy::restart(&dir, stop)).await?;
            Self::new(environment, Arc::new(copy), history)
        };
        let restored =
            on_the_clock(environment, cancels, 0, with_progress(recorder, RESTORE, restoring)).await;
        restored.map_err(|error| cancels.ending().unwrap_or(error.ending(RESTORE)))
    }

    /// Gives the agent's files, which are as at the start, the run's stored change and its commits.
    pub async fn add_stored_change(
        &self,
        environment: &Environment,
        cancels: &Cancels,
    ) -> std::result::Result<(), Ending> {
        let adding = async {
            let dir = self.private.change();
            let change = Change::load(&dir)?.ok_or(io::ErrorKind::NotFound).at("read", &dir)?;
            let (copy, owned) = (self.copy.clone(), change.clone());
            stoppable(move |stop| copy.add_to_work(&owned, stop)).await?;
            self.install_git(self.copy.work(), Purpose::Sandbox).await?;
            // Where the start was taken anew, the commits fit only if the user's branch has not moved.
            if change.head.as_ref() == Some(&self.history.head) {
                let git = TimedGit::on_host(environment, cancels);
                self.history.add_commits(&git, &self.copy.work(), &change).await?;
            }
            Ok(())
        };
        let added = on_the_clock(environment, cancels, 0, adding).await;
        added.map_err(|error| cancels.ending().unwrap_or(error.ending(RESTORE)))
    }

    /// Says which part of the run the work is from now on. The change that is stored is out of date then, and is
    /// kept only if it is an earlier part's.
    pub async fn begin_part(&self, part: Part) -> Result<()> {
        let private = self.private.clone();
        let earlier = off_thread(move || -> Result<Vec<Change>> {
            let file = part_file(&private);
            if json_file::read(&file).ok().flatten() != Some(part) {
                write_atomically(&file, &serde_json::to_vec(&part).at("write", &file)?)?;
            }
            Change::make_way_for_part(&private, part.index)?;
            let mut earlier = Vec::new();
            for index in 0..part.index {
                earlier.extend(Change::of_part(&private, index)?);
            }
            Ok(earlier)
        })
        .await?;
        self.scope.set_part(part, earlier);
        Ok(())
    }
}
