//! Reading and moving the user's refs.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::user_git::{UserGit, describe_ref, paths_in};
use crate::delivery::error::Result;
use crate::git::GitRunner;

/// A git that is alive lets go of a ref's lock well within this time.
const LOCK_LIFETIME: Duration = Duration::from_secs(1);

/// A ref that goes from one object to another. `None` is no ref.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::delivery) struct RefEdit {
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

struct Ref {
    object: String,
    is_checked_out: bool,
}

/// The repository's refs at one moment, and `HEAD` if that is detached.
pub(super) struct Refs(BTreeMap<String, Ref>);

impl Refs {
    pub async fn read(git: &UserGit<'_, impl GitRunner>) -> Result<Self> {
        let format = "--format=%(objectname) %(if)%(worktreepath)%(then)*%(end) %(refname)";
        let mut refs = BTreeMap::new();
        for line in git.text(&["for-each-ref", format]).await?.lines() {
            if let [object, mark, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                refs.insert(name.to_owned(), Ref { object: object.into(), is_checked_out: mark == "*" });
            }
        }
        if git.current_branch().await?.is_none() {
            let object = git.text(&["rev-parse", "--verify", "HEAD"]).await?;
            refs.insert("HEAD".into(), Ref { object, is_checked_out: true });
        }
        Ok(Self(refs))
    }

    pub fn get(&self, name: &str) -> Option<&String> {
        self.0.get(name).map(|found| &found.object)
    }

    pub fn is_checked_out(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|found| found.is_checked_out)
    }

    pub fn insert(&mut self, name: &str, object: &str) {
        self.0.insert(name.into(), Ref { object: object.into(), is_checked_out: false });
    }

    /// Whether git can make a ref of this name: no ref has it, is a folder of it, or has it as a folder.
    pub fn has_room_for(&self, name: &str) -> bool {
        let as_folder = format!("{name}/");
        let next = self.0.range(as_folder.clone()..).next();
        let is_a_folder = next.is_some_and(|(other, _)| other.starts_with(&as_folder));
        let is_taken = as_folder.match_indices('/').any(|(end, _)| self.0.contains_key(&name[..end]));
        !is_a_folder && !is_taken
    }
}

/// Makes all of `edits` or none. Git refuses if a ref is not at its old object.
pub(in crate::delivery) async fn update_refs(
    git: &UserGit<'_, impl GitRunner>,
    edits: &[RefEdit],
    reason: &str,
) -> Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    let mut commands = String::new();
    for RefEdit { name, old, new } in edits {
        commands += &match (old, new) {
            (Some(old), Some(new)) => format!("update {name}\0{new}\0{old}\0"),
            (None, Some(new)) => format!("create {name}\0{new}\0"),
            (Some(old), None) => format!("delete {name}\0{old}\0"),
            (None, None) => continue,
        };
    }
    // Without the last word, git would act on what it had read when its input was cut short.
    let commands = format!("start\0{commands}commit\0");
    let updated =
        git.output(&["update-ref", "-m", reason, "--no-deref", "-z", "--stdin"], commands.into()).await;
    git.hand_over(files_of(git, edits));
    updated.map(drop)
}

/// Takes back those of `edits` that were made. Returns a warning for each ref that has moved on since.
pub(in crate::delivery) async fn roll_back_refs(
    git: &UserGit<'_, impl GitRunner>,
    edits: &[RefEdit],
) -> Result<Vec<String>> {
    let refs = Refs::read(git).await?;
    let mut reversed = Vec::new();
    let mut warnings = Vec::new();
    for RefEdit { name, old, new } in edits.iter().cloned() {
        if refs.get(&name) == new.as_ref() {
            reversed.push(RefEdit { name, old: new, new: old });
        } else if refs.get(&name) != old.as_ref() {
            warnings.push(format!(
                "{} moved after the interruption, and is left where it is",
                describe_ref(&name)
            ));
        }
    }
    update_refs(git, &reversed, "shotclock: roll back").await?;
    git.hand_over(files_of(git, edits));
    Ok(warnings)
}

/// Removes the locks that a git which was killed while it made `edits` has left. It began after `since`.
pub(in crate::delivery) fn remove_stale_locks(
    git: &UserGit<'_, impl GitRunner>,
    edits: &[RefEdit],
    since: SystemTime,
) {
    let mut locks: Vec<_> =
        files_of(git, edits).iter().map(|file| file.with_added_extension("lock")).collect();
    locks.push(git.repository.common.join("packed-refs.new"));
    let until = Instant::now() + LOCK_LIFETIME;
    for lock in locks {
        let made = || lock.symlink_metadata().and_then(|found| found.modified()).ok();
        let Some(first_seen) = made().filter(|made| *made >= since) else { continue };
        while made() == Some(first_seen) && Instant::now() < until {
            std::thread::sleep(Duration::from_millis(10));
        }
        if made() == Some(first_seen) {
            _ = fs::remove_file(&lock);
        }
    }
}

/// The files that git may write for `edits`.
fn files_of(git: &UserGit<'_, impl GitRunner>, edits: &[RefEdit]) -> Vec<PathBuf> {
    let (own, common) = (&git.repository.own, &git.repository.common);
    let mut files = vec![own.join("HEAD"), own.join("logs/HEAD"), common.join("packed-refs")];
    files.extend(paths_in(&own.join("reftable")));
    files.extend(paths_in(&common.join("reftable")));
    for edit in edits.iter().filter(|edit| edit.name != "HEAD") {
        files.extend([common.join(&edit.name), common.join("logs").join(&edit.name)]);
    }
    files
}
