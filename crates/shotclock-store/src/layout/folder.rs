//! One run on disk.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_std::fs::Dir;
use walkdir::WalkDir;

use super::private_dir::PrivateDir;
use crate::error::{At, Result};
use crate::files::stays_inside;
use crate::tree_removal::remove_tree;

const LEASE_POLL: Duration = Duration::from_millis(100);

/// The paths of one run, and whether it has a runner.
#[derive(Clone, Debug)]
pub struct RunFolder {
    pub id: String,
    /// The record of the run.
    pub dir: PathBuf,
    /// What belongs to the agent and to the live runner. Never published.
    pub private: PrivateDir,
}

impl RunFolder {
    pub const JOURNAL: &str = "events.jsonl";
    pub const AGENT_LOG: &str = "agent.log";
    pub const PATCH: &str = "changes.patch";

    pub fn job(&self) -> PathBuf {
        self.dir.join("job.toml")
    }

    pub fn journal(&self) -> PathBuf {
        self.dir.join(Self::JOURNAL)
    }

    pub fn result(&self) -> PathBuf {
        self.dir.join("result.json")
    }

    pub fn agent_log(&self) -> PathBuf {
        self.dir.join(Self::AGENT_LOG)
    }

    pub fn patch(&self) -> PathBuf {
        self.dir.join(Self::PATCH)
    }

    pub fn iteration(&self, number: u32) -> PathBuf {
        self.dir.join("iterations").join(number.to_string())
    }

    pub fn output(&self, iteration: u32) -> PathBuf {
        self.iteration(iteration).join("output")
    }

    pub fn feedback(&self, iteration: u32) -> PathBuf {
        self.iteration(iteration).join("feedback.txt")
    }

    pub fn check_log(&self, iteration: u32) -> PathBuf {
        self.iteration(iteration).join("check.log")
    }

    pub fn services_log(&self, iteration: u32) -> PathBuf {
        self.iteration(iteration).join("services.log")
    }

    pub fn transcript(&self, iteration: u32) -> PathBuf {
        self.iteration(iteration).join("transcript.jsonl")
    }

    /// The record of a reviewer's run.
    pub fn review(&self, id: &str) -> PathBuf {
        self.dir.join("reviews").join(id)
    }

    /// A path inside the folder, as the journal names it.
    pub fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.dir).unwrap_or(path).to_string_lossy().into_owned()
    }

    /// Lets a server see that a run has come to rest or left it, with one watch on the folder of all runs.
    pub(super) fn touch(&self) {
        _ = File::open(&self.dir).and_then(|dir| dir.set_modified(SystemTime::now()));
    }

    /// Keeps a run on another machine from reading as lost for this long.
    pub fn lease_for(&self, duration: Duration) -> Result<()> {
        let path = self.private.lease();
        let lease = File::options().append(true).create(true).open(&path).at("write", &path)?;
        lease.set_modified(SystemTime::now() + duration).at("write", &path)
    }

    pub fn end_lease(&self) {
        _ = fs::remove_file(self.private.lease());
    }

    pub fn is_leased(&self) -> bool {
        let Ok(lease) = self.private.lease().metadata() else { return false };
        lease.modified().is_ok_and(|until| until > SystemTime::now())
    }

    /// Whether the run has a runner, here or elsewhere. The kernel lets go of a runner's lock however it dies.
    pub fn is_live(&self) -> bool {
        let is_held = |journal: File| matches!(journal.try_lock_shared(), Err(TryLockError::WouldBlock));
        File::open(self.journal()).is_ok_and(is_held) || self.is_leased()
    }

    /// Blocks until the run has no runner.
    pub fn wait(&self) -> Result<()> {
        loop {
            File::open(self.journal())
                .and_then(|journal| journal.lock_shared())
                .at("wait for", &self.journal())?;
            if !self.is_leased() {
                return Ok(());
            }
            std::thread::sleep(LEASE_POLL);
        }
    }

    /// The run's files and their sizes, by name.
    pub fn files(&self) -> impl Iterator<Item = (String, u64)> {
        let entries = WalkDir::new(&self.dir).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.filter_map(|file| Some((self.name_of(file.path()), file.metadata().ok()?.len())))
    }

    /// Opens one of the run's files by a name that came from outside. No link leads out of the folder.
    pub fn open_file(&self, name: &str) -> io::Result<File> {
        let dir = Dir::open_ambient_dir(&self.dir, cap_std::ambient_authority())?;
        if !stays_inside(Path::new(name)) || !dir.symlink_metadata(name)?.is_file() {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(dir.open(name)?.into_std())
    }

    /// Deletes the run. The caller holds its journal's lock; any other uses [`Self::lock_for_removal`].
    pub fn remove(&self) -> Result<()> {
        remove_tree(self.private.path())?;
        remove_tree(&self.dir)
    }
}
