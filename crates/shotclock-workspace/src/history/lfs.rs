//! The content of LFS files that the agent committed. It is kept beside the pack, laid out as Git LFS does.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use shotclock_store::redact::{Redacting, Redactor};
use shotclock_store::{At, Hash};
use walkdir::WalkDir;

use super::error::Result;
use super::files::{create_parent, open_file, open_folder};
use super::start::Captured;
use crate::change::Change;
use crate::git::object_id;

/// What a commit holds in place of an LFS file.
#[derive(Clone, Debug)]
pub(super) struct Pointer {
    sha256: String,
}

/// What became of the content that a pointer names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    /// The user has it, or it is kept now, or it was never on this machine.
    Available,
    HoldsSecret,
    Damaged,
    TooLarge,
}

/// Takes LFS objects out of the agent's git folder.
pub(super) struct LfsKeeper<'a> {
    pub repository: &'a Captured,
    pub work: &'a Path,
    pub pack: &'a Path,
    pub redactor: &'a Redactor,
    pub bytes_left: u64,
}

impl Pointer {
    pub fn parse(blob: &[u8]) -> Option<Self> {
        let text = str::from_utf8(blob.strip_prefix(b"version https://git-lfs.github.com/spec/")?).ok()?;
        let sha256 = text.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
        Some(Self { sha256: object_id(sha256.as_bytes())? })
    }

    /// Its place in a folder of LFS objects.
    fn path(&self) -> PathBuf {
        [&self.sha256[..2], &self.sha256[2..4], &self.sha256].iter().collect()
    }
}

impl LfsKeeper<'_> {
    pub fn keep(&mut self, pointer: &Pointer) -> Result<Content> {
        let path = pointer.path();
        let kept = kept_beside(self.pack).join(&path);
        let mut users = self.repository.stores.iter().filter_map(|store| store.lfs_objects.as_ref());
        if kept.exists() || users.any(|folder| folder.0.join(&path).exists()) {
            return Ok(Content::Available);
        }
        let objects = open_folder(self.work, &self.repository.git_dir.join("lfs/objects"));
        let Ok(source) = objects.and_then(|objects| open_file(&objects, &path)) else {
            return Ok(Content::Available);
        };
        let size = source.metadata().at("read", &path)?.len();
        let Some(bytes_left) = self.bytes_left.checked_sub(size) else { return Ok(Content::TooLarge) };
        self.bytes_left = bytes_left;

        // Only the kept file is examined, since a process of the agent's may still write to the other.
        create_parent(&kept)?;
        let mut copy = File::create(&kept).at("create", &kept)?;
        io::copy(&mut source.take(size), &mut copy).at("write", &kept)?;
        let content = self.examine(pointer, &kept).at("read", &kept)?;
        if content != Content::Available {
            fs::remove_file(&kept).at("remove", &kept)?;
        }
        Ok(content)
    }

    fn examine(&self, pointer: &Pointer, kept: &Path) -> io::Result<Content> {
        if Hash::of_file(File::open(kept)?, i64::MAX.unsigned_abs())?.to_string() != pointer.sha256 {
            return Ok(Content::Damaged);
        }
        let mut search = Redacting::new(self.redactor, io::sink());
        io::copy(&mut File::open(kept)?, &mut search)?;
        search.flush()?;
        Ok(if search.finish()? { Content::HoldsSecret } else { Content::Available })
    }
}

pub(super) fn kept_beside(pack: &Path) -> PathBuf {
    pack.with_file_name("lfs")
}

/// Gives `git_dir` the LFS objects that the commits of `change` need. For a work tree, pass the shared folder.
pub fn add_lfs_objects(change: &Change, git_dir: &Path) -> Result<()> {
    let kept = kept_beside(&change.pack());
    if !kept.exists() {
        return Ok(());
    }
    for entry in WalkDir::new(&kept).min_depth(3) {
        let entry = entry.at("read", &kept)?;
        let Ok(path) = entry.path().strip_prefix(&kept) else { continue };
        let object = git_dir.join("lfs/objects").join(path);
        if object.exists() {
            continue;
        }
        // Git LFS trusts any file that has an object's name, so that name comes last.
        let partial = object.with_extension("partial");
        create_parent(&object)?;
        fs::copy(entry.path(), &partial).at("write", &partial)?;
        fs::rename(&partial, &object).at("write", &object)?;
    }
    Ok(())
}
