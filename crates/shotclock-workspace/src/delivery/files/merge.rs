//! The three-way merge of one file.

use std::fs::{self, File};
use std::io::Write;

use shotclock_store::At;

use super::version::{Attributes, Version, is_same};
use crate::change::FileKind;
use crate::delivery::contents::{ContentId, Contents};
use crate::delivery::error::{DeliveryError, Result};
use crate::git::{GitCommand, GitFailure, GitRunner};

/// Set-user-id and set-group-id, which were granted to other content.
const PRIVILEGE_BITS: u32 = 0o6000;

pub(in crate::delivery) enum Merged {
    /// `None` is no file.
    Clean(Option<Version>),
    Conflict,
}

/// Does to `current` what leads from `base` to `target`.
pub(in crate::delivery) async fn merge(
    git: &impl GitRunner,
    contents: &mut Contents,
    base: Option<&Version>,
    current: Option<&Version>,
    target: Option<&Version>,
) -> Result<Merged> {
    if is_same(base, target) || is_same(current, target) {
        return Ok(Merged::Clean(current.cloned()));
    }
    let (Some(base), Some(current), Some(target)) = (base, current, target) else {
        let is_untouched = is_same(base, current);
        return Ok(if is_untouched { Merged::Clean(target.cloned()) } else { Merged::Conflict });
    };
    let has_a_link = [base, current, target].iter().any(|side| side.kind == FileKind::Link);
    if has_a_link && !is_same(Some(base), Some(current)) {
        return Ok(Merged::Conflict);
    }

    let content = if current.content == base.content {
        target.content.clone()
    } else if target.content == base.content || target.content == current.content {
        current.content.clone()
    } else {
        match merge_text(git, contents, [&current.content, &base.content, &target.content]).await? {
            Some(content) => content,
            None => return Ok(Merged::Conflict),
        }
    };
    let kind = if current.kind == base.kind { target.kind } else { current.kind };
    let is_as_it_was_left = base.attributes.is_none() || base.attributes == current.attributes;
    let attributes = match target.attributes {
        Some(saved) if is_as_it_was_left && kind == target.kind => Some(saved),
        _ => carried_over(current, kind),
    };
    Ok(Merged::Clean(Some(Version { kind, content, attributes })))
}

/// The attributes of a file of `kind` that replaces `current`.
fn carried_over(current: &Version, kind: FileKind) -> Option<Attributes> {
    let attributes = current.attributes?;
    let mode = attributes.mode & !PRIVILEGE_BITS;
    let mode = match (current.kind, kind) {
        (FileKind::Plain, FileKind::Executable) => mode | 0o100 | (mode & 0o044) >> 2,
        (FileKind::Executable, FileKind::Plain) => mode & !0o111,
        (old, new) if old == new => mode,
        // A link's mode says nothing about a file's.
        _ => return None,
    };
    Some(Attributes { mode, ..attributes })
}

/// `sides` are ours, the base and theirs. `None` if they conflict, are not text, or the machine has no git.
async fn merge_text(
    git: &impl GitRunner,
    contents: &mut Contents,
    sides: [&ContentId; 3],
) -> Result<Option<ContentId>> {
    let folder = contents.folder().join("merge");
    shotclock_store::create_private_dir(&folder)?;
    let names = ["ours", "base", "theirs"];
    for (name, side) in names.iter().zip(sides) {
        let path = folder.join(name);
        File::create(&path).and_then(|mut file| contents.copy_to(side, &mut file)).at("write", &path)?;
    }

    let path = folder.join("merged");
    let mut merged = File::create(&path).at("write", &path)?;
    let mut written = Ok(());
    let sink = |bytes: &[u8]| {
        if written.is_ok() {
            written = merged.write_all(bytes);
        }
    };
    let mut env = git.host_env();
    // Git would otherwise look for a repository above the folder.
    env.push(("GIT_DIR".into(), folder.join("none").into()));
    let args = [&["merge-file", "--stdout", "--quiet"], &names[..]].concat();
    let result = git.run(GitCommand { args: &args, env: &env, dir: &folder, stdin: Vec::new() }, sink).await;
    written.at("write", &path)?;

    let content = match result {
        Ok(()) => Some(contents.add_file(&path)?),
        Err(GitFailure::Exited { .. } | GitFailure::NotStarted(_)) => None,
        Err(failure) => return Err(DeliveryError::Git { subcommand: args[0].into(), failure }),
    };
    _ = fs::remove_dir_all(&folder);
    Ok(content)
}
