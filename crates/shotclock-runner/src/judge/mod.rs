//! Judging what the agent has left.

mod checks;
mod clean;
mod guards;
mod output;
mod preflight;
mod programs;
mod setup;

pub(crate) use self::checks::Judge;
pub(crate) use self::guards::Guards;
pub(crate) use self::output::keep_output;
pub use self::preflight::{CheckResult, TriedCheck};
pub(crate) use self::preflight::{check_baseline, missing_program, try_checks};
pub(crate) use self::programs::Programs;
pub(crate) use self::setup::set_up;
