//! Taking back a change to one of git's files, and keeping a copy of what was taken.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

use super::plain_config;
use super::survey::{Content, Survey};

/// How many names are tried for a copy. An agent could take any number of them.
const MAX_COPIES: usize = 1000;

/// What was done about a change.
pub(super) struct Mended {
    pub action: &'static str,
    /// Where the file as it was found is kept.
    pub copy: Option<PathBuf>,
}

/// Makes `path`, which lies in `root`, as safe as it was `before`.
pub(super) fn mend(root: &Path, path: &Path, before: Option<&Content>, now: &Survey) -> io::Result<Mended> {
    let inside = path.strip_prefix(root).map_err(io::Error::other)?;
    // All goes through a handle on the root, since a live agent could turn any folder on the way into a link.
    let dir = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
    let folder = Path::new(".").join(inside).with_file_name("");
    dir.create_dir_all(&folder)?;
    let writable = Permissions::from_mode(dir.metadata(&folder)?.mode() | 0o700);
    dir.set_permissions(&folder, cap_std::fs::Permissions::from_std(writable))?;
    let copy = set_aside(&dir, inside)?.map(|copy| root.join(copy));

    let create = |bytes: &[u8]| {
        let mode = if let Some(Content::File { mode, .. }) = before { *mode } else { 0o644 };
        dir.open_with(inside, OpenOptions::new().write(true).create_new(true).mode(mode))?.write_all(bytes)
    };
    let action = if now.is_config(path)
        && let Some(settings_now) = now.controls.get(path).and_then(Content::text)
        && let Some(settings_before) = before.map_or(Some(""), Content::text)
    {
        create(plain_config::with_harmless_changes(settings_before, settings_now).as_bytes())?;
        "unsafe settings taken back"
    } else if let Some(bytes) = before.and_then(Content::whole) {
        create(bytes)?;
        "put back"
    } else if let Some(Content::Link(target)) = before {
        dir.symlink_contents(target, inside)?;
        "put back"
    } else {
        "removed"
    };
    Ok(Mended { action, copy })
}

/// Moves what is at `path` to a free name beside it, and returns that. With no free name, it is removed.
fn set_aside(dir: &Dir, path: &Path) -> io::Result<Option<PathBuf>> {
    let is_free =
        |path: &Path| dir.symlink_metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    if is_free(path) {
        return Ok(None);
    }
    let mut names = (1..=MAX_COPIES).map(|number| name_of_copy(path, number));
    if let Some(copy) = names.find(|name| is_free(name))
        && dir.rename(path, dir, &copy).is_ok()
    {
        return Ok(Some(copy));
    }
    dir.remove_file(path)?;
    Ok(None)
}

/// Git takes a hook whose name ends in `.sample` for one that is switched off.
fn name_of_copy(path: &Path, number: usize) -> PathBuf {
    match number {
        1 => path.with_added_extension("disabled.sample"),
        _ => path.with_added_extension(format!("disabled.{number}.sample")),
    }
}
