//! Whole runs under random faults. Each is drawn from one seed, so `--runs 1 --seed N` repeats it.

mod checks;
mod plot;
mod trial;

use std::sync::atomic::{AtomicU64, Ordering};

use self::plot::Plot;

/// Most of a run is waiting, so there are more of these than cores.
const AT_ONCE: usize = 6;

fn setting(name: &str) -> u64 {
    std::env::var(name).expect("run this with `cargo xtask storm`").parse().unwrap()
}

#[test]
fn no_fault_breaks_a_promise() {
    let next = AtomicU64::new(setting("STORM_SEED"));
    let end = setting("STORM_SEED") + setting("STORM_RUNS");
    let seeds =
        || std::iter::from_fn(|| Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| *seed < end));
    let is_violated = |plot: &Plot| {
        std::panic::catch_unwind(|| trial::play(plot))
            .inspect_err(|_| eprintln!("violated by {plot:?}\n"))
            .is_err()
    };
    let violations: Vec<_> = std::thread::scope(|scope| {
        let workers = [(); AT_ONCE]
            .map(|()| scope.spawn(|| seeds().map(Plot::from_seed).filter(is_violated).collect::<Vec<_>>()));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).map(|plot| plot.seed).collect()
    });
    assert!(violations.is_empty(), "the seeds that failed: {violations:?}");
}
