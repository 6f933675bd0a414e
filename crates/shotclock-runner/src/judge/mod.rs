//! Judging what the agent has left.

mod checks;
mod guards;
mod output;

pub(crate) use self::checks::Judge;
pub(crate) use self::guards::Guards;
pub(crate) use self::output::keep_output;
