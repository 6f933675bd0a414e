//! The paths that must not change during a run.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_core::job::{Hooks, Job};
use shotclock_store::{At, PrivateDir, Result, json_file, write_atomically};

use super::snapshot::Snapshot;
use crate::paths::with_targets;

/// What the guarded paths held when the run's first agent started.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct GuardedPaths {
    /// The job file, the schema and the host scripts. A change is tampering.
    pub fixed: Snapshot,
    /// `validate.protect`. A change is a failed check.
    pub protected: Snapshot,
}

impl GuardedPaths {
    /// The paths to guard, not yet read. `runs_home` is where runs are kept, which may be among them.
    pub fn of(job: &Job, job_file: Option<&Path>, workspace: &Path, runs_home: &Path) -> Self {
        let hooks = Hooks::ALL.iter().filter_map(|hook| job.hooks.program(*hook));
        let mut fixed = with_targets(hooks.chain(&job.validate.script).cloned());

        // The job and its schema are already in memory, so outside the workspace their owner may edit them.
        let schema = job.report.as_ref().and_then(|report| report.schema.as_deref());
        let inputs = with_targets([job_file, schema].into_iter().flatten().map(Path::to_owned));
        fixed.extend(inputs.into_iter().filter(|path| path.starts_with(workspace)));
        let fixed = fixed.into_iter().map(|path| with_its_folder(path, workspace)).collect();

        let protected = job.validate.protect.iter().map(|path| workspace.join(path).components().collect());
        Self {
            fixed: Snapshot::new(fixed, workspace, runs_home),
            protected: Snapshot::new(with_targets(protected), workspace, runs_home),
        }
    }

    /// What an earlier runner of the run has noted, if it had anything to guard.
    pub fn load(private: &PrivateDir) -> Result<Option<Self>> {
        json_file::read(&private.guarded())
    }

    pub fn is_empty(&self) -> bool {
        self.roots().next().is_none()
    }

    pub fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        self.fixed.roots().iter().chain(self.protected.roots())
    }

    /// Notes what the paths hold, and saves that for later runners. Paths that `earlier` has are not read
    /// again, since the agent has had its hands on them since.
    pub fn read(&mut self, earlier: Self, private: &PrivateDir) -> Result<()> {
        // A script that a resume has replaced may still be called by its replacement.
        self.fixed.add_roots(earlier.fixed.roots());
        self.fixed.read(earlier.fixed);
        self.protected.read(earlier.protected);
        let file = private.guarded();
        write_atomically(&file, &serde_json::to_vec(self).at("write", &file)?)
    }
}

/// A script may load its neighbours, so one in a folder of the workspace is guarded with that folder.
fn with_its_folder(path: PathBuf, workspace: &Path) -> PathBuf {
    match path.parent() {
        Some(folder) if folder.starts_with(workspace) && folder != workspace => folder.to_owned(),
        _ => path,
    }
}
