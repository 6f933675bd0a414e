//! What is left to do at a run's next ending.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use shotclock_core::job::Job;
use shotclock_core::views::record::Record;
use shotclock_store::{Result, RunFolder, json_file, remove_tree, sync_dir};

use super::notifier::Notifier;
use crate::plan::variables::host_variable;
use crate::plan::webhook::names_in;

/// All that announcing needs of the accepting process's environment, since whoever finds the ending may have another.
#[derive(Serialize, Deserialize)]
pub(crate) struct Duty {
    /// Where the run was accepted. A copy of the home must not announce it a second time.
    dir: PathBuf,
    /// The ending that the run had then, which stays if the resume fails.
    earlier_ending: Option<Timestamp>,
    pub notifier: Option<Notifier>,
    pub runs_on_end: bool,
    /// `PATH`, and the variables that `env.host` is made from. The rest may hold any secret, and is not stored.
    pub variables: BTreeMap<String, String>,
}

impl Duty {
    /// Notes what `job`, which has passed its checks, asks for at the run's next ending.
    pub fn accept(folder: &RunFolder, job: &Job, earlier_ending: Option<Timestamp>) -> Result<()> {
        let notifier = Notifier::of(job);
        // A pod's hooks are for the pod alone to run.
        let runs_on_end = job.hooks.on_end.is_some() && !folder.private.remote_run().exists();
        if notifier.is_none() && !runs_on_end {
            return Self::remove(folder);
        }
        let mut variables = BTreeMap::new();
        if runs_on_end {
            for name in job.env.host.values().flat_map(|text| names_in(text)).chain(["PATH".into()]) {
                variables.extend(host_variable(&name).map(|value| (name, value)));
            }
        }
        let duty = Self { dir: real_dir(folder), earlier_ending, notifier, runs_on_end, variables };
        json_file::write(&folder.private.announcement(), &duty)
    }

    pub fn read(folder: &RunFolder) -> Result<Option<Self>> {
        let duty = json_file::read::<Self>(&folder.private.announcement())?;
        Ok(duty.filter(|duty| duty.dir == real_dir(folder)))
    }

    pub fn is_due(&self, record: &Record) -> bool {
        record.ended.is_some() && record.ended != self.earlier_ending
    }

    /// Comes after the post, whose repeat a receiver can recognise, and before `on_end`, which must never run twice.
    pub fn remove(folder: &RunFolder) -> Result<()> {
        let path = folder.private.announcement();
        if !path.exists() {
            return Ok(());
        }
        remove_tree(&path)?;
        sync_dir(folder.private.path())
    }
}

fn real_dir(folder: &RunFolder) -> PathBuf {
    folder.dir.canonicalize().unwrap_or_else(|_| folder.dir.clone())
}
