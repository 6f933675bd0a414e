//! The stored format: the lines of a run's journal.
//!
//! The format only grows. A release may add an event, a field or a word, and must go on reading all that
//! earlier releases wrote. What a later release has added reads as [`Event::Unknown`] or as a
//! [`Word`](crate::outcome::Word).

mod delivery;
mod entry;
mod event;
mod fields;

pub use self::delivery::{Base, Changes, Delivery, FileStat};
pub use self::entry::Entry;
pub use self::event::*;
pub use self::fields::Field;
