//! The agent's commits in a delivery: objects, refs and the index.

mod index;
mod landing;
mod objects;
mod refs;
mod retreat;
mod user_git;

use serde::{Deserialize, Serialize};

pub(super) use self::index::{IndexEdit, IndexSwap};
pub(super) use self::landing::land;
pub(super) use self::refs::{RefEdit, remove_stale_locks, roll_back_refs, update_refs};
pub(super) use self::retreat::retreat;
pub(super) use self::user_git::{UserGit, repository_at};

/// What a transaction does in the git folder.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct GitEdits {
    pub refs: Vec<RefEdit>,
    pub index: Vec<IndexEdit>,
}
