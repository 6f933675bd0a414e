//! The stored format: the lines of a run's journal.

mod event;
mod fields;

pub use self::event::*;
pub use self::fields::Field;
