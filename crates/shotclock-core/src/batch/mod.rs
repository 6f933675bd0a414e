//! Batches: ordinary runs, one for each row, variation and repeat, under one cap.
//!
//! [`Rows`] and [`Variation`]s make a [`Template`] into one draft for each [`Item`]. The [`Machine`] says which item
//! is to start next. The cap is not the machine's to keep: each run reports its cost, and looks at the batch's
//! [`Balance`] before each request to its model.

mod balance;
mod item;
mod machine;
mod placeholders;
mod progress;
mod rows;
mod template;
mod variation;

pub use self::balance::Balance;
pub use self::item::{Item, MAX_ID_BYTES, Membership, RunKey};
pub use self::machine::{Lane, Machine, OnRefusal, Rest};
pub use self::progress::{Hold, Phase, Progress, RunLine};
pub use self::rows::{MAX_ROWS_BYTES, Rows, RowsError};
pub use self::template::{Template, TemplateError};
pub use self::variation::Variation;

/// The most runs that one batch may ask for.
pub const MAX_RUNS: usize = 100_000;
/// How many runs are live at once, unless the batch says otherwise.
pub const DEFAULT_JOBS: usize = 4;

#[cfg(test)]
mod tests;
