//! Telling people of a run's ending and of its requests.
//!
//! Accepting a job leaves a [`Duty`] in the run's private folder. Whoever holds the journal's lock once the run has ended
//! carries it out and removes it, so each ending is announced once, by the runner or by a later process. A copy of a run
//! has no such file, and nor has a run of 0.1.0.

mod duty;
mod notifier;

pub(crate) use self::duty::Duty;
pub(crate) use self::notifier::Notifier;
