use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("there is nowhere to keep runs; set SHOTCLOCK_HOME or HOME")]
    NoHome,
    #[error(
        "{0:?} cannot name a run; use up to 64 letters, digits, `-`, `_` and `.`, starting with a letter or a digit, and not `last`"
    )]
    BadId(String),
    #[error("a run named {0} exists already; choose another name")]
    IdInUse(String),
    #[error("no run matches {0:?}; `shotclock ls` lists them")]
    NoSuchRun(String),
    #[error("{prefix:?} matches several runs ({matches}); type more of the id")]
    Ambiguous { prefix: String, matches: String },
    #[error("line {line} does not follow from the journal that is stored here")]
    Diverged { line: u64 },
    #[error("run {run} is in format {format}, which needs a newer shotclock")]
    NewerFormat { run: String, format: u32 },
}

/// Adds what was being done, and to which file, to an I/O error.
pub trait At<T> {
    fn at(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for std::result::Result<T, E> {
    fn at(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.into(), cause: cause.into() })
    }
}
