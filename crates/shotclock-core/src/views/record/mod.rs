//! The run record: a fold over the journal.
//!
//! Records are stored, so a field may be added but never dropped. The store's audit names the few facts that
//! the fold of every release must state.

mod fields;
mod fold;

pub use self::fields::{Record, Seconds, State, TurnUsage};
pub use self::fold::Fold;
