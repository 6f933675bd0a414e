//! The folder that holds every run.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use shotclock_core::text::list_some;

use crate::files::create_private_dir;
use crate::{At, Claim, Error, PrivateDir, Result, RunFolder};

const LAST: &str = "last";

#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    /// `SHOTCLOCK_HOME`, or `shotclock` in the user's state folder.
    pub fn locate() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let state = || variable("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")));
        Self::at(
            &variable("SHOTCLOCK_HOME").or_else(|| Some(state()?.join("shotclock"))).ok_or(Error::NoHome)?,
        )
    }

    pub fn at(root: &Path) -> Result<Self> {
        Ok(Self { root: root.canonicalize().or_else(|_| std::path::absolute(root)).at("find", root)? })
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    pub fn check_writable(&self) -> Result<()> {
        create_private_dir(&self.runs_dir())?;
        rustix::fs::access(self.runs_dir(), rustix::fs::Access::WRITE_OK).at("write to", &self.runs_dir())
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

    /// Reserves `name` for a new run, or else an id that is not in use.
    pub fn claim(&self, name: Option<&str>) -> Result<Claim> {
        match name {
            Some(name) if !is_id(name) => Err(Error::BadId(name.into())),
            Some(name) => Claim::new(self.folder(name)),
            None => loop {
                match Claim::new(self.folder(&uuid::Uuid::new_v4().simple().to_string()[..8])) {
                    Err(Error::IdInUse(_)) => {}
                    claim => return claim,
                }
            },
        }
    }

    /// The run with exactly this id.
    pub fn get(&self, id: &str) -> Option<RunFolder> {
        is_id(id).then(|| self.folder(id)).filter(|run| run.dir.exists())
    }

    /// Every run, in no order.
    pub fn runs(&self) -> Result<Vec<RunFolder>> {
        let entries = match fs::read_dir(self.runs_dir()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.at("list", &self.runs_dir())?.flatten(),
        };
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
        Ok(folders
            .filter_map(|entry| entry.file_name().to_str().filter(|id| is_id(id)).map(|id| self.folder(id)))
            .collect())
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
        if let Some(dir) =
            Path::new(wanted).canonicalize().ok().filter(|_| wanted.contains('/') || wanted == ".")
        {
            let id = dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let private = dir.parent().unwrap_or(&dir).with_file_name("private").join(&id);
            return Some(RunFolder { id, dir, private: PrivateDir::at(private) })
                .filter(|run| run.journal().exists())
                .ok_or_else(|| Error::NoSuchRun(wanted.into()));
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

fn is_id(id: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    id.len() <= 64
        && id != LAST
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(allowed)
}
