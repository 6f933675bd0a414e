//! The git folders of a private copy, and the commits that an agent makes in them.
//!
//! At the start, [`History::capture`] notes each of the user's repositories in a *template*. Every copy gets
//! fresh git folders from that, which borrow the user's objects. The agent can write to its own, so git runs
//! there only in a sandbox. Its commits come out as a pack, which the host checks against the template.

mod borrowed;
mod capture;
mod collect;
mod config;
mod discarded;
mod error;
mod files;
mod filtered;
mod install;
mod lfs;
mod objections;
mod objects;
mod refs;
mod sparse;
mod start;
mod tracked;

pub use self::borrowed::Borrowed;
pub use self::capture::Capture;
pub use self::collect::{Collect, Collected};
pub use self::error::HistoryError;
pub use self::filtered::filtered_paths;
pub use self::install::Purpose;
pub use self::lfs::add_lfs_objects;
pub use self::start::History;
pub use self::tracked::tracked_files;
