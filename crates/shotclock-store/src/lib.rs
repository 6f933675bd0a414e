//! Where runs are kept: the home, each run's folder, and its journal.

pub mod archive;
pub mod audit;
mod error;
mod files;
mod history;
mod journal;
pub mod json_file;
mod layout;
pub mod output;
pub mod redact;
pub mod text_file;
pub mod transcript;

pub use self::error::{At, Error, Result};
pub use self::files::{
    create_private_dir, open_regular, remove_tree, stays_inside, write_atomically, write_durably,
};
pub use self::history::{History, stored_timeline};
pub use self::journal::chain::{Hash, Tip};
pub use self::journal::reader::Reader;
pub use self::journal::replica::Replica;
pub use self::journal::tail::{Tail, lines_of, seq_of};
pub use self::journal::{Journal, MOST_BATCHES};
pub use self::layout::{Claim, Home, PodLaunch, PrivateDir, RemoteRun, RunFolder};
