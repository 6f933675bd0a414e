//! What happens to a program, from its start until its tree is gone.

use std::io;

use serde::{Deserialize, Serialize};
use shotclock_core::outcome::Exit;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug)]
pub(crate) enum ProcessEvent {
    Started {
        pid: u32,
    },
    Failed(NotStarted),
    /// This many bytes can be had from [`Process::output`](super::Process::output).
    Output(Stream, usize),
    /// It comes after everything that the program itself wrote.
    Exited(Exit),
    /// The program and all its descendants are gone. This is the last event.
    Gone,
}

/// Why a program did not start.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotStarted {
    #[error("{0}")]
    Sandbox(String),
    #[error("{0}")]
    Program(String),
    #[error(transparent)]
    Service(ServiceFailure),
}

impl From<io::Error> for NotStarted {
    fn from(error: io::Error) -> Self {
        Self::Program(error.to_string())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("the service `{name}` {problem}")]
pub(crate) struct ServiceFailure {
    pub name: String,
    pub problem: ServiceProblem,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum ServiceProblem {
    #[error("{0}")]
    Failed(String),
    #[error(
        "was not started, since its `ready` passes without it, so something else on this machine answers in its \
         place; stop that, choose another port, or use sandbox.mode = \"full\""
    )]
    Taken,
}
