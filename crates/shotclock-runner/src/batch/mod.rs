//! Accepting a batch, and starting its runs.
//!
//! An [`Intake`] checks every item and stores its job. A [`Driver`] then starts what the batch's machine chooses, as
//! children or through a server's queue. All that it knows is read from the runs, so it may be killed at any moment.

mod check;
mod driver;
mod entry;
mod error;
mod history;
mod inspect;
mod intake;
mod launch;
mod round;

pub use self::check::Checker;
pub use self::driver::{Driver, ask_to_cancel, cancel, interrupted_on_server};
pub use self::error::BatchError;
pub use self::inspect::{each_record, find, last_progress, progress};
pub use self::intake::{Intake, Options};
pub use self::launch::{START_ITEM, create_run};
