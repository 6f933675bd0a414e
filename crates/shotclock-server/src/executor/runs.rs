//! What the executors know of runs.

use std::sync::Arc;

use shotclock_store::Home;

use crate::index::Index;
use crate::mirror::Mirrors;

/// The server's runs: their folders, their rows, and the mirrors of those on other machines.
#[derive(Clone)]
pub(crate) struct Runs {
    pub home: Home,
    pub index: Arc<Index>,
    pub mirrors: Arc<Mirrors>,
}
