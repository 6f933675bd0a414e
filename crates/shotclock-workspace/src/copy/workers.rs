//! The threads that walk trees, and the way to stop them.

use std::sync::atomic::{AtomicBool, Ordering};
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

/// Asks file work on other threads to give up. Clones share the request.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.is_requested() { Err(CopyError::Stopped) } else { Ok(()) }
    }
}
