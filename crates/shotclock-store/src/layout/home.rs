//! The folder that holds every run.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use shotclock_core::batch::MAX_ID_BYTES;
use shotclock_core::text::list_some;

use super::batch_folder::BatchFolder;
use super::claim::Claim;
use super::folder::RunFolder;
use super::private_dir::PrivateDir;
use crate::error::{At, Error, Result};
use crate::files::create_durable_dir;

const LAST: &str = "last";
/// Begins the id of a trial, so that no other run has to be looked at to find those.
const TRIAL_PREFIX: &str = "doctor-";
/// A new run has its private folder a moment before it has locked that.
const MIN_ORPHAN_AGE: Duration = Duration::from_mins(1);

/// The state folder: `runs/` with every run's record, and `private/` with the rest.
#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    /// `SHOTCLOCK_HOME`, or `shotclock` in the user's state folder.
    pub fn locate() -> Result<Self> {
        if let Some(root) = path_variable("SHOTCLOCK_HOME") {
            return Self::at(&root);
        }
        let state = match path_variable("XDG_STATE_HOME") {
            Some(state) => state,
            None => env::home_dir().ok_or(Error::NoHome)?.join(".local/state"),
        };
        Self::at(&state.join("shotclock"))
    }

    pub fn at(root: &Path) -> Result<Self> {
        let root = root.canonicalize().or_else(|_| std::path::absolute(root)).at("find", root)?;
        // Records hold the path, and JSON holds only text.
        if root.to_str().is_none() {
            return Err(Error::BadHome { path: root, problem: "is not UTF-8" });
        }
        Ok(Self { root })
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    pub fn check_writable(&self) -> Result<()> {
        self.prepare()?;
        rustix::fs::access(self.runs_dir(), rustix::fs::Access::WRITE_OK).at("write to", &self.runs_dir())
    }

    /// Makes the home ready to take a new run.
    fn prepare(&self) -> Result<()> {
        if self.root.as_os_str().as_encoded_bytes().contains(&b':') {
            let problem = "has a colon, and so cannot go on the agent's PATH";
            return Err(Error::BadHome { path: self.root.clone(), problem });
        }
        for folder in self.folders() {
            create_durable_dir(&folder)?;
        }
        Ok(())
    }

    pub fn runs_dir(&self) -> PathBuf {
        self.root.join("runs")
    }

    /// The folders that hold every run's record, and every run's private files.
    pub fn folders(&self) -> [PathBuf; 2] {
        [self.runs_dir(), self.root.join("private")]
    }

    fn folder(&self, id: &str) -> RunFolder {
        let [dir, private] = self.folders().map(|all| all.join(id));
        RunFolder { id: id.into(), dir, private: PrivateDir::at(private) }
    }

    /// Where a server keeps its secrets. It is among the private folders, which no sandbox shows.
    pub fn server_folder(&self) -> PrivateDir {
        self.folder(".server").private
    }

    /// What is kept for each workspace, beside its runs. It is among the private folders too.
    pub fn workspaces(&self) -> PathBuf {
        self.folder(".workspaces").private.path().into()
    }

    fn batches_dir(&self) -> PathBuf {
        self.folder(".batches").private.path().into()
    }

    /// The folder of the batch `id`, which need not exist.
    pub fn batch(&self, id: &str) -> Result<BatchFolder> {
        if !is_id(id) || id.len() > MAX_ID_BYTES {
            return Err(Error::BadBatchId(id.into()));
        }
        Ok(BatchFolder { id: id.into(), dir: self.batches_dir().join(id) })
    }

    /// Every batch, in no order.
    pub fn batches(&self) -> Result<Vec<BatchFolder>> {
        let named = self.named_in(&self.batches_dir())?;
        Ok(named.iter().filter_map(|folder| self.batch(&folder.id).ok()).collect())
    }

    /// Reserves `name` for a new run, or else an id that is not in use.
    pub fn claim(&self, name: Option<&str>) -> Result<Claim> {
        if let Some(name) = name
            && !is_id(name)
        {
            return Err(Error::BadId(name.into()));
        }
        self.prepare()?;
        if let Some(name) = name {
            return Claim::new(self.folder(name));
        }
        self.claim_random("")
    }

    /// Reserves an id for a trial, which counts as a run only while it has a runner.
    pub fn claim_for_a_trial(&self) -> Result<Claim> {
        self.prepare()?;
        let claim = self.claim_random(TRIAL_PREFIX)?;
        let trial = claim.folder.private.trial();
        fs::write(&trial, "").at("write", &trial)?;
        Ok(claim)
    }

    fn claim_random(&self, prefix: &str) -> Result<Claim> {
        loop {
            let digits = uuid::Uuid::new_v4().simple().to_string();
            match Claim::new(self.folder(&format!("{prefix}{}", &digits[..8]))) {
                Err(Error::IdInUse(_) | Error::NotARun(_)) => {}
                claim => return claim,
            }
        }
    }

    /// The run with exactly this id.
    pub fn get(&self, id: &str) -> Option<RunFolder> {
        let run = self.folder(id);
        (is_id(id) && run.dir.exists() && !is_dead_trial(&run)).then_some(run)
    }

    /// Every run, in no order.
    pub fn runs(&self) -> Result<Vec<RunFolder>> {
        let mut runs = self.named_in(&self.runs_dir())?;
        runs.retain(|run| !is_dead_trial(run));
        Ok(runs)
    }

    /// The runs of which only the private folder is left: a start was killed, or someone deleted the record.
    /// The trials that were killed are among them.
    pub fn orphans(&self) -> Result<Vec<RunFolder>> {
        let [_, private] = self.folders();
        let is_settled = |run: &RunFolder| {
            run.last_written().is_some_and(|time| time.elapsed().is_ok_and(|age| age >= MIN_ORPHAN_AGE))
        };
        let mut runs = self.named_in(&private)?;
        runs.retain(|run| if run.dir.exists() { is_dead_trial(run) } else { is_settled(run) });
        Ok(runs)
    }

    fn named_in(&self, folder: &Path) -> Result<Vec<RunFolder>> {
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.at("list", folder)?.flatten(),
        };
        let mut runs = Vec::new();
        for entry in entries {
            if entry.file_type().is_ok_and(|kind| !kind.is_file())
                && let Some(id) = entry.file_name().to_str()
                && is_id(id)
            {
                runs.push(self.folder(id));
            }
        }
        Ok(runs)
    }

    /// Every run, the newest first, without reading any of them.
    pub fn newest_runs(&self) -> Result<Vec<RunFolder>> {
        let mut runs = self.runs()?;
        runs.sort_by_cached_key(|run| {
            std::cmp::Reverse(run.job().metadata().and_then(|job| job.modified()).ok())
        });
        Ok(runs)
    }

    /// The run that an id, a unique prefix, `last` or the path of a folder stands for.
    pub fn find(&self, wanted: &str) -> Result<RunFolder> {
        if let Some(run) = self.get(wanted) {
            return Ok(run);
        }
        if (wanted.contains('/') || wanted == ".")
            && let Ok(dir) = Path::new(wanted).canonicalize()
        {
            return run_at(dir).ok_or_else(|| Error::NoSuchRun(wanted.into()));
        }
        let mut matches = match wanted {
            LAST => self.newest_runs()?.into_iter().take(1).collect(),
            "" => Vec::new(),
            prefix => self.runs()?.into_iter().filter(|run| run.id.starts_with(prefix)).collect(),
        };
        if matches.len() > 1 {
            return Err(Error::Ambiguous {
                prefix: wanted.into(),
                matches: list_some(matches.into_iter().map(|run| run.id)),
            });
        }
        matches.pop().ok_or_else(|| Error::NoSuchRun(wanted.into()))
    }
}

fn is_dead_trial(run: &RunFolder) -> bool {
    run.id.starts_with(TRIAL_PREFIX) && run.private.trial().exists() && !run.is_live()
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The run in a folder that may be outside any home, such as a downloaded artifact.
fn run_at(dir: PathBuf) -> Option<RunFolder> {
    let id = dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let private = dir.parent().unwrap_or(&dir).with_file_name("private").join(&id);
    let run = RunFolder { id, dir, private: PrivateDir::at(private) };
    run.journal().exists().then_some(run)
}

fn is_id(id: &str) -> bool {
    id.len() <= 64
        && id != LAST
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(is_id_char)
}

pub(crate) fn is_id_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}
