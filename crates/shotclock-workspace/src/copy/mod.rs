//! The private copy: the start, the agent's files, and the clean copy on which they are checked.
//!
//! Sources are really copied. Where the kernel allows, ignored folders are lent instead: they show through an
//! overlay from the user's folder, and what is written to them stays in the copy.
//!
//! | In the copy's folder | What it is |
//! |---|---|
//! | `start` | The sources as they were. No program can write here. |
//! | `work` | The agent's files: a plain tree, or the upper layer of its overlay |
//! | `installed` | The ignored files that `setup` has written |
//! | `clean` | A whole clean copy |
//! | `scratch` | The mask, a thin clean copy, changes and the overlays' work folders, which end with the runner |
//!
//! All of it is blocking file work. It takes a [`Stop`], so that the caller can keep a clock.

mod base;
mod clean;
mod compare;
mod copy_dir;
mod drift;
mod editables;
mod error;
mod files;
mod fix;
mod git_folders;
mod handles;
mod ignore;
mod installed;
mod layer;
mod listing;
mod mask;
mod mirror;
mod origin;
mod private_copy;
mod release;
mod spare;
mod start;
mod survey;
mod workers;

pub use self::clean::{CleanCopy, CleanOptions, Dating};
pub use self::drift::Drift;
pub use self::error::CopyError;
pub use self::fix::Fixed;
pub use self::mask::MaskWatcher;
pub use self::origin::Origin;
pub use self::private_copy::PrivateCopy;
pub use self::start::Start;
pub use self::workers::{Progress, Stop};
