//! Where runs are kept: the home, each run's folder, and its journal.
//!
//! `layout` knows where files are, `journal` writes and reads the events, `replay` gives a run's record from
//! them, and [`audit`] checks that nothing has changed since. Each uses only those before it.

pub mod archive;
pub mod audit;
mod dependents;
mod disk_usage;
mod error;
mod files;
mod hash;
mod history;
mod journal;
pub mod json_file;
mod layout;
mod manifest;
pub mod output;
pub mod redact;
mod removal;
mod replay;
mod spending;
pub mod text_file;
pub mod transcript;
mod tree_copy;
mod tree_removal;

pub use self::dependents::Dependents;
pub use self::disk_usage::DiskUsage;
pub use self::error::{At, AuditError, Error, FileChange, LaterRelease, Result};
pub use self::files::{
    create_durable_dir, create_private_dir, open_regular, stays_inside, sync_dir, sync_tree,
    write_atomically, write_durably,
};
pub use self::hash::Hash;
pub use self::history::{History, stored_timeline};
pub use self::journal::{Journal, LineHead, Reader, Replica, Tail, Tip, entries_of, lines_of, seq_of};
pub use self::layout::{BatchFolder, BatchLock, BatchRequest, BatchSettings, BatchSite, RoundFolder};
pub use self::layout::{Claim, Home, PodLaunch, PrivateDir, RemoteRun, RunFolder};
pub use self::removal::Removable;
pub use self::tree_copy::{copy_tree, copy_tree_where};
pub use self::tree_removal::remove_tree;
