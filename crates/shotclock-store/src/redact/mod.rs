//! Taking secrets out of everything that is stored.
//!
//! One fast search finds the places where a secret could begin, and each is then looked at closely.
//! What a place holds depends only on the bytes around it, so the result does not depend on how the
//! input was cut into reads.

mod ansi;
mod buffer;
mod events;
mod forms;
mod matcher;
mod redactor;
mod scan;
mod shapes;
mod truncated;

pub use self::buffer::MASK;
pub(crate) use self::events::EventRedactor;
pub use self::forms::MIN_SECRET_BYTES;
pub use self::redactor::{Redacting, Redactor, Stream};

#[cfg(test)]
mod tests;
