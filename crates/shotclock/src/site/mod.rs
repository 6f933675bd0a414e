//! Where the runs that a command acts on are: on this machine, or on the server that `SHOTCLOCK_URL` names.

mod local;
mod packing;
mod remote;

use std::io::Write;

use anyhow::Result;
use shotclock_client::api::{Audit, Filter};
use shotclock_core::batch::Progress;
use shotclock_core::command::Command;
use shotclock_core::resumption::Changes;
use shotclock_core::retention::{Prune, Pruned};
use shotclock_core::views::record::Record;
use shotclock_runner::offline::{Done, Woken};

pub use self::local::Local;
pub use self::remote::Remote;

/// How far to read a journal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    SoFar,
    /// Until the run ends or parks.
    ToRest,
}

/// Takes a journal's whole lines. None at all means that there are no more for the moment.
pub type Lines<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

pub trait Site {
    /// The id that an id, a prefix or `last` stands for. The other methods take only what this returns.
    fn find(&self, wanted: &str) -> Result<String>;
    fn record(&self, run: &str) -> Result<Record>;
    /// The newest first, and whether there are more than the filter's limit.
    fn records(&self, filter: &Filter) -> Result<(Vec<Record>, bool)>;
    /// The record, once the run has ended or parked.
    fn wait(&self, run: &str) -> Result<Record>;
    fn journal(&self, run: &str, reach: Reach, lines: Lines<'_>) -> Result<()>;
    fn page(&self, run: &str) -> Result<String>;
    /// Writes the run's change as a patch. A run with no change writes nothing.
    fn patch(&self, run: &str, out: &mut dyn Write) -> Result<()>;
    fn audit(&self, run: &str) -> Result<Audit>;
    fn command(&self, run: &str, command: Command) -> Result<Done>;
    fn cancel(&self, run: &str) -> Result<()>;
    fn resume(&self, run: &str, changes: Changes) -> Result<Woken>;
    /// Returns whether it did. A run whose `on_end` hook is still running is left alone.
    fn remove(&self, run: &str) -> Result<bool>;
    fn prune(&self, options: &Prune) -> Result<Pruned>;
    fn batch(&self, id: &str) -> Result<Progress>;
    /// Calls `visit` with the record of each item's run.
    fn batch_records(&self, id: &str, visit: &mut dyn FnMut(Record) -> Result<()>) -> Result<()>;
    fn batch_page(&self, id: &str) -> Result<String>;
    fn cancel_batch(&self, id: &str) -> Result<()>;
}

pub fn current() -> Result<Box<dyn Site>> {
    Ok(match Remote::from_env()? {
        Some(remote) => Box::new(remote),
        None => Box::new(Local::locate()?),
    })
}
