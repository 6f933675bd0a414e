//! What the tests and benchmarks share: a scratch machine to run the binary on, and a scripted model.

pub mod forge;
pub mod model;
mod ran;
mod scratch;
mod served;
pub mod server;
pub mod vendor;

use std::time::{Duration, Instant};

pub use self::ran::Ran;
pub use self::scratch::{Running, Scratch};
pub use self::served::{Answer, Api, Served, TOKEN};

/// Only a hang takes this long, even on a loaded machine.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Waits for a condition, and fails the test if it never comes.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Whether the kernel's version has a Landlock that is enough for the `files` sandbox.
pub fn kernel_has_files_mode() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut numbers =
        release.split(|letter: char| !letter.is_ascii_digit()).map(|part| part.parse().unwrap());
    (numbers.next(), numbers.next()) >= (Some(6_u32), Some(2))
}
