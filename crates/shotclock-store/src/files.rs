//! File operations that hold up against a crash, or against what an agent leaves behind.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path};

use rustix::fs::OFlags;

use crate::{At, Result};

pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path)
}

/// Readers see the old content or the new, never a part.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let draft = path.with_added_extension(format!("{}.new", uuid::Uuid::new_v4().simple()));
    let written = File::create_new(&draft).and_then(|mut file| io::Write::write_all(&mut file, content));
    written
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| _ = fs::remove_file(&draft))
        .at("write", path)
}

/// The same, for what must outlast a power cut.
pub fn write_durably(path: &Path, content: &[u8]) -> Result<()> {
    write_atomically(path, content)?;
    File::open(path).and_then(|file| file.sync_all()).at("sync", path)
}

/// Whether `path`, taken from some folder, names something below it.
pub fn stays_inside(path: &Path) -> bool {
    let is_name = |part: Component<'_>| matches!(part, Component::Normal(name) if !name.as_encoded_bytes().contains(&0));
    path.file_name().is_some() && path.components().all(is_name)
}

/// Opens a file that an agent made, unless it is a link, a pipe or anything else but a plain file.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// Removes whatever is at `path`, following no link. Read-only folders, such as Go's cache, go too.
pub fn remove_tree(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            make_writable(path);
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
    .at("remove", path)
}

fn make_writable(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
}
