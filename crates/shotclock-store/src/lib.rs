//! Where runs are kept: the home, each run's folder, and its journal.

pub mod audit;
mod chain;
mod error;
mod files;
mod folder;
mod home;
mod journal;
pub mod output;
mod reader;
pub mod redact;
pub mod transcript;

pub use self::chain::{Hash, Tip};
pub use self::error::{At, Error, Result};
pub use self::files::{open_regular, remove_tree, write_atomically};
pub use self::folder::RunFolder;
pub use self::home::Home;
pub use self::journal::Journal;
pub use self::reader::Reader;
