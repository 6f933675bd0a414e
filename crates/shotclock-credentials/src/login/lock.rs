//! Keeping other runs, and the user's own agent, from renewing a login at the same time.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use shotclock_agents::login::LoginFormat;
use shotclock_gateway::SignError;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// After this long the agent gets an error, and asks again.
const PATIENCE: Duration = Duration::from_secs(10);
/// An agent keeps touching a lock that it holds, so one as old as this was left by a crash.
const STALE_AFTER: Duration = Duration::from_secs(60);

/// The right to renew a login, until this is dropped.
pub(super) struct RenewalLock {
    /// Other runs wait for this lock, which the kernel frees if its holder is killed.
    _file: File,
    /// The agent's own locks.
    folders: Vec<PathBuf>,
}

impl RenewalLock {
    pub fn take(path: &Path, format: LoginFormat) -> Result<Self, SignError> {
        let file = File::options().write(true).open(path).map_err(|error| {
            SignError::Refused(format!(
                "the login in {} cannot be renewed, since the file cannot be written ({error}); sign in again, or use a key",
                path.display()
            ))
        })?;
        let deadline = Instant::now() + PATIENCE;
        wait_until(deadline, path, || !matches!(file.try_lock(), Err(TryLockError::WouldBlock)))?;

        let mut lock = Self { _file: file, folders: Vec::new() };
        for folder in format.locks(path) {
            wait_until(deadline, &folder, || lock.try_folder(&folder))?;
        }
        Ok(lock)
    }

    /// Returns whether there is no more need to wait for `folder`.
    fn try_folder(&mut self, folder: &Path) -> bool {
        match fs::create_dir(folder) {
            Ok(()) => self.folders.push(folder.into()),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                let changed = folder.metadata().and_then(|metadata| metadata.modified());
                if changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > STALE_AFTER)) {
                    _ = fs::remove_dir(folder);
                }
                return false;
            }
            // The agent could not make this lock either.
            Err(_) => {}
        }
        true
    }
}

impl Drop for RenewalLock {
    fn drop(&mut self) {
        for folder in self.folders.iter().rev() {
            _ = fs::remove_dir(folder);
        }
    }
}

fn wait_until(deadline: Instant, lock: &Path, mut is_taken: impl FnMut() -> bool) -> Result<(), SignError> {
    while !is_taken() {
        if Instant::now() > deadline {
            let problem =
                format!("your login could not be renewed: another program holds {}", lock.display());
            return Err(SignError::Unavailable(problem));
        }
        sleep(POLL_INTERVAL);
    }
    Ok(())
}
