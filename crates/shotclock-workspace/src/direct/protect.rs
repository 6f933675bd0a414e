//! The paths that must not change during a run.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_core::change::Globs;
use shotclock_core::job::{Hooks, Job, Mode};
use shotclock_store::{At, PrivateDir, Result, json_file, write_atomically};

use super::snapshot::Snapshot;
use crate::paths::with_targets;
use crate::repository::Repository;

/// What the guarded paths held when the run's first agent started.
///
/// They are the user's own files that the agent can write to. What it does to a private copy is judged in its change.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct GuardedPaths {
    /// The job file, the schema and the host scripts. A change is tampering.
    pub fixed: Snapshot,
    /// The paths that `validate.protect` names outright, ignored files included. A change is a failed check.
    pub protected: Snapshot,
}

impl GuardedPaths {
    /// The paths to guard, not yet read. `runs_home` is where runs are kept, which may be among them.
    pub fn of(job: &Job, job_file: Option<&Path>, workspace: &Path, runs_home: &Path) -> Self {
        let snapshot = |roots| Snapshot::new(roots, workspace, runs_home);
        if job.is_private() {
            let top = top_of(workspace);
            let mut fixed = job_files(job, job_file, workspace, &top);
            fixed.retain(|path| is_writable_beside_a_copy(job, path, &top));
            return Self { fixed: snapshot(fixed), protected: snapshot(Vec::new()) };
        }

        // Every entry is taken for a path, and a glob is then one that does not exist. Going by what exists now
        // would lose, on a resume, what the agent has removed.
        let mut protected = Vec::new();
        let mut lifted = Vec::new();
        let exists = |path: &Path| workspace.join(path).symlink_metadata().is_ok();
        for entry in &job.validate.protect {
            match entry.strip_prefix('!') {
                Some(rest) if !exists(Path::new(entry)) => lifted.push(rest.to_owned()),
                _ => protected.push(workspace.join(entry).components().collect()),
            }
        }
        // A bad glob is reported with the job's other mistakes, and lifts nothing.
        let lifted = Globs::new(&lifted, exists).unwrap_or_default();
        Self {
            fixed: snapshot(job_files(job, job_file, workspace, workspace)),
            protected: snapshot(with_targets(protected)).except(lifted),
        }
    }

    /// The job's files and host scripts that are in a private copy of `workspace`, by their paths on the host.
    ///
    /// A change at or below one of them is tampering. They may lie anywhere in the workspace's repository.
    pub fn fixed_roots(job: &Job, job_file: Option<&Path>, workspace: &Path) -> Vec<PathBuf> {
        let top = top_of(workspace);
        let mut roots = job_files(job, job_file, workspace, &top);
        roots.retain(|path| path.starts_with(&top));
        roots
    }

    /// What an earlier runner of the run has noted, if it had anything to guard.
    pub fn load(private: &PrivateDir) -> Result<Option<Self>> {
        json_file::read(&private.guarded())
    }

    pub fn is_empty(&self) -> bool {
        self.roots().next().is_none()
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &PathBuf> {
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

fn top_of(workspace: &Path) -> PathBuf {
    Repository::discover(workspace).map_or_else(|| workspace.into(), |repository| repository.top)
}

/// The host scripts, and those of the job's other files that are in `top`, where the agent works.
fn job_files(job: &Job, job_file: Option<&Path>, workspace: &Path, top: &Path) -> Vec<PathBuf> {
    let hooks = Hooks::ALL.iter().filter_map(|hook| job.hooks.program(*hook));
    let mut files = with_targets(hooks.chain(&job.validate.script).cloned());

    // The job and its schema are already in memory, so elsewhere their owner may edit them.
    let schema = job.report.as_ref().and_then(|report| report.schema.as_deref());
    let inputs =
        with_targets([job_file, schema].into_iter().flatten().map(Path::to_owned).chain(job.review_files()));
    files.extend(inputs.into_iter().filter(|path| path.starts_with(top)));

    // A script may load its neighbours, so it is guarded with its folder, unless that holds the workspace.
    for file in &mut files {
        if file.parent().is_some_and(|folder| folder.starts_with(top) && !workspace.starts_with(folder)) {
            file.pop();
        }
    }
    files
}

/// Whether an agent that works in a copy of `top` can also write to the user's own `path`.
fn is_writable_beside_a_copy(job: &Job, path: &Path, top: &Path) -> bool {
    if job.sandbox.mode == Mode::None {
        return !path.starts_with(top);
    }
    with_targets(job.sandbox.write.iter().cloned()).iter().any(|shared| path.starts_with(shared))
}
