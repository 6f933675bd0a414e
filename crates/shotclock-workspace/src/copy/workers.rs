//! The threads that walk trees, and the way to follow and to stop them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::error::{CopyError, Result};

/// How many folders deep a walk goes. Each level takes stack, and a whole path may have only 4,096 bytes.
pub(super) const MAX_DEPTH: usize = 200;
const STACK_BYTES: usize = 64 << 20;
/// More threads than this only contend for the file system's locks.
const MAX_THREADS: usize = 8;

/// Runs `work`, in which parallel iterators have room to recurse.
pub(super) fn in_parallel<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
        pool.expect("the runner can start threads")
    });
    POOL.install(work)
}

/// Asks file work on other threads to give up, and hears how far it has got. Clones share both.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    is_requested: Arc<AtomicBool>,
    pub(super) progress: Progress,
}

impl Stop {
    pub fn reporting_to(progress: Progress) -> Self {
        Self { is_requested: Arc::default(), progress }
    }

    pub fn request(&self) {
        self.is_requested.store(true, Ordering::Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.is_requested.load(Ordering::Relaxed)
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.is_requested() { Err(CopyError::Stopped) } else { Ok(()) }
    }
}

/// What file work has done so far. Clones share the counts.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    listed_files: Arc<AtomicU64>,
    copied_bytes: Arc<AtomicU64>,
}

impl Progress {
    pub fn listed_files(&self) -> u64 {
        self.listed_files.load(Ordering::Relaxed)
    }

    pub fn copied_bytes(&self) -> u64 {
        self.copied_bytes.load(Ordering::Relaxed)
    }

    pub(super) fn add_listed(&self, files: usize) {
        self.listed_files.fetch_add(files as u64, Ordering::Relaxed);
    }

    pub(super) fn add_copied(&self, bytes: u64) {
        self.copied_bytes.fetch_add(bytes, Ordering::Relaxed);
    }
}
