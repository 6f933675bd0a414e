//! File operations that hold up against a crash, or against what an agent leaves behind.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path};

use rustix::fs::OFlags;
use walkdir::WalkDir;

use crate::error::{At, Result};

/// A larger tree is quicker to sync together with its whole file system.
const MAX_SYNCED_ONE_BY_ONE: usize = 256;

pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path)
}

/// [`create_private_dir`], for a folder that must outlast a power cut.
pub fn create_durable_dir(path: &Path) -> Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    create_private_dir(path)?;
    for folder in missing {
        sync_name(folder)?;
    }
    Ok(())
}

/// Replaces a file so that readers see the old content or the new, never a part.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    replace(path, |file| file.write_all(content))
}

/// [`write_atomically`], for what must outlast a power cut: write, sync, rename, sync the folder.
pub fn write_durably(path: &Path, content: &[u8]) -> Result<()> {
    replace(path, |file| {
        file.write_all(content)?;
        file.sync_data()
    })?;
    sync_name(path)
}

fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let draft = path.with_added_extension(format!("{}.new", uuid::Uuid::new_v4().simple()));
    let mut file = File::create_new(&draft).at("write", path)?;
    let replaced = fill(&mut file).and_then(|()| fs::rename(&draft, path));
    if replaced.is_err() {
        _ = fs::remove_file(&draft);
    }
    replaced.at("write", path)
}

/// Makes the creation, renaming or removal of `path` outlast a power cut, by syncing its folder.
pub(crate) fn sync_name(path: &Path) -> Result<()> {
    sync_dir(folder_of(path))
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

pub fn sync_dir(path: &Path) -> Result<()> {
    match File::open(path).at("sync", path)?.sync_all() {
        // Some network file systems cannot sync a folder, and have no need to.
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => {
            Ok(())
        }
        synced => synced.at("sync", path),
    }
}

/// Makes `root`, and all that is below it, outlast a power cut. It follows no link. A missing `root` is fine.
pub fn sync_tree(root: &Path) -> Result<()> {
    if root.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return Ok(());
    }
    let walk = WalkDir::new(root).follow_root_links(false).into_iter();
    let entries = match walk.take(MAX_SYNCED_ONE_BY_ONE + 1).collect::<walkdir::Result<Vec<_>>>() {
        Ok(entries) if entries.len() <= MAX_SYNCED_ONE_BY_ONE => entries,
        _ => return sync_file_system(root),
    };
    for entry in entries {
        if entry.file_type().is_dir() {
            sync_dir(entry.path())?;
        } else if entry.file_type().is_file() {
            // An agent may leave a file that cannot be opened.
            let Ok(file) = open_regular(entry.path()) else { return sync_file_system(root) };
            file.sync_data().at("sync", entry.path())?;
        }
    }
    sync_name(root)
}

fn sync_file_system(path: &Path) -> Result<()> {
    let folder = File::open(folder_of(path)).at("sync", path)?;
    rustix::fs::syncfs(folder).at("sync", path)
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
