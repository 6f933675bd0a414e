//! The run record: a fold over the journal.
//!
//! Records are stored, so a field may be added but never dropped. The store's audit works out by itself what
//! a record of format 1 states, so a change to the fold needs the audit to accept the new value beside the old.

mod attempts;
mod cost;
mod fields;
mod fold;
mod reviews;

pub use self::attempts::Attempt;
pub use self::cost::CostSum;
pub use self::fields::{Record, Seconds, State, TurnUsage};
pub use self::fold::Fold;
pub use self::reviews::ReviewRecord;
