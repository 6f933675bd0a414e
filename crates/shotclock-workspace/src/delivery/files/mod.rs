//! The files of a delivery: what to put where, and how to put it there so that it can be taken back.

mod merge;
mod plan;
mod roll_back;
mod swap;
mod tree;
mod version;

pub(super) use self::merge::{Merged, merge};
pub(super) use self::plan::{FilePlan, FolderRecord, Folders, Planner};
pub(super) use self::swap::Swap;
pub(super) use self::tree::Tree;
pub(super) use self::version::{FileEdit, Version, is_same};
