//! What is known about each key of a job, as constants that are built from its struct field.
//!
//! `section!` declares a struct and lists its fields as [`Key`]s. A field's type gives its [`Shape`]
//! through [`Setting`], so tables nest in tables, arrays and maps to any depth. A key's *path* is dotted,
//! with an index from 0 for an item of an array: `limits.idle`, `env.agent.CI`, `fallback.0.kind`.

mod key;
mod macros;
mod schema;
pub(super) mod suggest;
pub(super) mod table;

pub use self::key::{Key, Setting, Shape};
pub(crate) use self::macros::section;
pub use self::schema::editor_schema;

#[cfg(test)]
mod tests;
