//! What can go wrong in the store, and what an audit can find.

use std::io;
use std::path::{Path, PathBuf};

use shotclock_core::text::list_some;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a run could not be found, read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("there is nowhere to keep runs; set SHOTCLOCK_HOME or HOME")]
    NoHome,
    #[error("runs cannot be kept in {}, since its path {problem}; set SHOTCLOCK_HOME to another folder", path.display())]
    BadHome { path: PathBuf, problem: &'static str },
    #[error(
        "{0:?} cannot name a run; use up to 64 letters, digits, `-`, `_` and `.`, starting with a letter or a digit, and not `last`"
    )]
    BadId(String),
    #[error(
        "{0:?} cannot name a batch; use up to 48 letters, digits, `-`, `_` and `.`, starting with a letter or a digit, and not `last`"
    )]
    BadBatchId(String),
    #[error("a run named {0} exists already; choose another name")]
    IdInUse(String),
    #[error("no run matches {0:?}; `shotclock ls` lists them")]
    NoSuchRun(String),
    #[error("{prefix:?} matches several runs ({matches}); type more of the id")]
    Ambiguous { prefix: String, matches: String },
    #[error("line {line} does not follow from the journal that is stored here")]
    Diverged { line: u64 },
    #[error("run {0} holds what it takes to put right an interrupted apply or undo")]
    HalfApplied(String),
    #[error("run {run} holds a folder or a file that run {user} uses, which {why}")]
    InUse { run: String, user: String, why: &'static str },
    #[error("{} has no file of shotclock's, and may be something else", .0.display())]
    NotARun(PathBuf),
    #[error("run {run} {sign}, which needs a newer shotclock")]
    LaterRelease { run: String, sign: LaterRelease },
}

/// What shows that a later release has written to a run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LaterRelease {
    #[error("is in format {0}")]
    Format(u32),
    #[error("was written by release {0}")]
    Version(String),
    #[error("has something unknown in line {0} of events.jsonl")]
    Line(u64),
}

/// How a run's folder differs from what its runner left.
#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error(
        "the chain breaks at line {line} of events.jsonl: that line or the one before it was edited, removed or moved"
    )]
    BrokenChain { line: u64 },
    #[error("events.jsonl does not end with the last line that was written")]
    NotAsWritten,
    #[error(
        "events.jsonl does not end as result.json says: lines were cut off or added, or the last was edited"
    )]
    WrongEnd,
    #[error("events.jsonl has something after its last line")]
    TrailingBytes,
    #[error("result.json is missing, so nothing vouches for the end of the journal")]
    ResultMissing,
    #[error("result.json is not the record of an ended run")]
    ResultUnreadable,
    #[error("result.json does not say what the journal says")]
    ResultDiffers,
    #[error("{}", list_some(.0.iter().map(FileChange::to_string)))]
    Files(Vec<FileChange>),
    #[error(transparent)]
    Store(#[from] Error),
}

/// What has happened to a file in a run's folder.
#[derive(Debug, thiserror::Error)]
pub enum FileChange {
    #[error("{0} has changed")]
    Changed(String),
    #[error("{0} is missing")]
    Missing(String),
    #[error("{0} was added")]
    Added(String),
    #[error("{path} cannot be read ({cause})")]
    Unreadable { path: String, cause: io::Error },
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
