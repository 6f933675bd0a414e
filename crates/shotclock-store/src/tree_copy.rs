//! Copying a tree that no program is writing to.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{At, Result};
use crate::files::open_regular;

/// Copies the file, link or folder `from`, with modes and the times of files. What is absent or vanishes is left out.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    copy_tree_where(from, to, |_| true)
}

/// [`copy_tree`], for only the paths that are `wanted`.
pub fn copy_tree_where(from: &Path, to: &Path, wanted: impl Fn(&Path) -> bool) -> Result<()> {
    for entry in
        WalkDir::new(from).follow_root_links(false).into_iter().filter_entry(|entry| wanted(entry.path()))
    {
        let copied = entry.map_err(io::Error::from).and_then(|entry| {
            let source = entry.path();
            let copy: PathBuf = to.iter().chain(source.strip_prefix(from).unwrap_or(Path::new(""))).collect();
            if entry.file_type().is_dir() {
                fs::create_dir_all(&copy)?;
                // Its owner has yet to fill it.
                fs::set_permissions(&copy, Permissions::from_mode(entry.metadata()?.mode() & 0o777 | 0o700))
            } else if entry.file_type().is_symlink() {
                symlink(source.read_link()?, &copy)
            } else if entry.file_type().is_file() {
                copy_file(source, &copy)
            } else {
                Ok(())
            }
        });
        match copied {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            copied => copied.at("copy", from)?,
        }
    }
    Ok(())
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    // The time is taken from the open file, since git replaces its files by renaming.
    let mut source = open_regular(from)?;
    let metadata = source.metadata()?;
    let mut copy = File::create(to)?;
    io::copy(&mut source, &mut copy)?;
    copy.set_permissions(metadata.permissions())?;
    copy.set_modified(metadata.modified()?)
}
