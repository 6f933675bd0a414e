//! Adding the agent's objects to the user's.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use shotclock_store::{At, sync_dir};
use walkdir::{DirEntry, WalkDir};

use super::user_git::UserGit;
use crate::change::Change;
use crate::delivery::error::{DeliveryError, Result};
use crate::git::{GitFailure, GitRunner};
use crate::history::add_lfs_objects;

/// What git says of a full disk, which is no fault of the pack's.
const NO_ROOM: [&str; 3] = ["No space left", "Out of diskspace", "quota exceeded"];

pub(super) enum Import {
    Done,
    /// With git's reason.
    Refused(String),
}

/// Checks the change's pack, which the agent had a hand in, and copies it to the repository. `scratch` takes its index.
///
/// Nothing takes it back: objects that no ref names do no harm, and git collects them.
pub(super) async fn import(
    git: &UserGit<'_, impl GitRunner>,
    change: &Change,
    scratch: &Path,
) -> Result<Import> {
    let pack = &change.pack();
    if !pack.exists() {
        return Ok(Import::Done);
    }
    let index = scratch.join("commits.idx");
    _ = fs::remove_file(&index);
    let args = ["index-pack", "--strict", "-o", &index.to_string_lossy(), &pack.to_string_lossy()];
    let hash = match git.text(&args).await {
        Err(DeliveryError::Git { failure: GitFailure::Exited { stderr, .. }, .. })
            if !NO_ROOM.iter().any(|words| stderr.contains(words)) =>
        {
            return Ok(Import::Refused(stderr));
        }
        hash => hash?,
    };

    let folder = git.repository.common.join("objects/pack");
    fs::create_dir_all(&folder).at("create", &folder)?;
    // Git finds a pack by its index, so that comes last.
    for (source, extension) in [(pack, "pack"), (&index, "idx")] {
        let path = folder.join(format!("pack-{hash}.{extension}"));
        if !path.exists() {
            // `git gc` removes what a kill leaves under such a name.
            let draft = folder.join(format!("tmp_{extension}_{hash}"));
            let copied = copy(source, &draft, &folder).and_then(|()| fs::rename(&draft, &path));
            _ = fs::remove_file(&draft);
            copied.at("write", &path)?;
        }
        git.hand_over([path]);
    }
    sync_dir(&folder)?;
    _ = fs::remove_file(&index);

    let added = add_lfs_objects(change, &git.repository.common);
    let lfs_files = WalkDir::new(git.repository.common.join("lfs")).into_iter().flatten();
    git.hand_over(lfs_files.map(DirEntry::into_path));
    added?;
    Ok(Import::Done)
}

/// The copy can be read by all who can read `folder`.
fn copy(source: &Path, draft: &Path, folder: &Path) -> io::Result<()> {
    _ = fs::remove_file(draft);
    let mut file = File::create_new(draft)?;
    io::copy(&mut File::open(source)?, &mut file)?;
    file.set_permissions(Permissions::from_mode(folder.metadata()?.permissions().mode() & 0o444))?;
    file.sync_data()
}
