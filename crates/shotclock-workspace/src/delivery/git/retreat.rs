//! Which refs and index entries an undo takes back.

use std::collections::BTreeMap;

use super::GitEdits;
use super::index::IndexEdit;
use super::refs::{RefEdit, Refs};
use super::user_git::{UserGit, describe_ref};
use crate::change::Head;
use crate::delivery::Undone;
use crate::delivery::error::{Conflict, Result};
use crate::git::GitRunner;

/// Works out the edits that take back `applies`, of which the oldest is first. It changes nothing.
pub(in crate::delivery) async fn retreat(
    git: &UserGit<'_, impl GitRunner>,
    start: &Head,
    applies: &[&GitEdits],
) -> Result<(GitEdits, Undone)> {
    let mut ref_edits = BTreeMap::new();
    let mut index_edits = BTreeMap::new();
    for apply in applies {
        for edit in &apply.refs {
            let whole: &mut RefEdit = ref_edits.entry(&edit.name).or_insert_with(|| edit.clone());
            whole.new.clone_from(&edit.new);
        }
        for edit in &apply.index {
            let whole: &mut IndexEdit = index_edits.entry(&edit.path).or_insert_with(|| edit.clone());
            whole.new.clone_from(&edit.new);
        }
    }
    let mut edits = GitEdits::default();
    let mut undone = Undone::default();
    if ref_edits.is_empty() {
        return Ok((edits, undone));
    }

    let refs = Refs::read(git).await?;
    let starting_ref = start.branch.as_deref().unwrap_or("HEAD");
    for RefEdit { name, old, new } in ref_edits.into_values() {
        let current = refs.get(&name);
        if current == old.as_ref() {
            continue;
        }
        let has_moved = current != new.as_ref();
        if name == starting_ref && has_moved {
            return Err(Conflict::BranchMoved(describe_ref(&name)).at(&git.repository.top));
        }
        if name != starting_ref && (has_moved || refs.is_checked_out(&name)) {
            undone
                .warnings
                .push(format!("{} stays, since it has moved or is checked out", describe_ref(&name)));
            continue;
        }
        edits.refs.push(RefEdit { name, old: new, new: old });
    }
    edits.index = index_edits.values().map(IndexEdit::reversed).collect();
    Ok((edits, undone))
}
