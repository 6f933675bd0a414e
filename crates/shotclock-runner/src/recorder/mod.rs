//! Everything that a runner writes about its run: the journal, `agent.log` and `runner.log`.

mod agent_log;
mod runner_log;
mod writer;

pub use self::writer::Observer;
pub(crate) use self::writer::{Recorder, decided_request, storage_fault};
