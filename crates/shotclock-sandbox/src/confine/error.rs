//! Why a sandbox could not be built.

use std::error::Error;
use std::fmt::Display;
use std::io;
use std::path::PathBuf;

pub(super) type Result<T> = std::result::Result<T, ConfineError>;

/// Why a sandbox could not be built.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfineError {
    /// The machine is not at fault here, so advice about its kernel would mislead.
    #[error("{} no longer exists", path.display())]
    Removed { path: PathBuf },
    #[error("this kernel offers no Landlock, or one older than that of Linux 6.2")]
    NoLandlock,
    #[error(
        "{} belongs to another user, so confined root could not write to it; run shotclock as that user",
        path.display()
    )]
    OwnedByAnother { path: PathBuf },
    #[error(
        "{} must be hidden from the agent, which Landlock cannot do inside {}; move it out of there",
        hidden.display(),
        writable.display()
    )]
    CannotHide { hidden: PathBuf, writable: PathBuf },
    #[error("other files cannot be put at {} without a mount namespace", path.display())]
    CannotMount { path: PathBuf },
    #[error("could not {step}: {source}")]
    Step { step: String, source: Box<dyn Error> },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<rustix::io::Errno> for ConfineError {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Io(errno.into())
    }
}

/// Names the step that an error came from.
pub(super) trait StepContext<T> {
    /// `step` follows "could not".
    fn step(self, step: impl Display) -> Result<T>;
}

impl<T, E: Error + 'static> StepContext<T> for std::result::Result<T, E> {
    fn step(self, step: impl Display) -> Result<T> {
        self.map_err(|error| ConfineError::Step { step: step.to_string(), source: Box::new(error) })
    }
}
