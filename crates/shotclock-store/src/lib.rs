//! Where runs are kept: the home, each run's folder, and its journal.

pub mod audit;
mod chain;
mod claim;
mod error;
mod files;
mod folder;
mod home;
mod journal;
pub mod output;
mod reader;
pub mod redact;
mod replica;
mod tail;
pub mod transcript;

pub use self::chain::{Hash, Tip};
pub use self::claim::Claim;
pub use self::error::{At, Error, Result};
pub use self::files::{
    create_private_dir, open_regular, remove_tree, stays_inside, write_atomically, write_durably,
};
pub use self::folder::RunFolder;
pub use self::home::Home;
pub use self::journal::{Journal, MOST_BATCHES};
pub use self::reader::Reader;
pub use self::replica::Replica;
pub use self::tail::{Tail, lines_of, seq_of};
