//! The user's folder, reached one name at a time so that no link is followed.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;
use shotclock_store::{At, Result};

use super::version::{Attributes, Version};
use crate::change::FileKind;
use crate::delivery::contents::{Contents, Source};

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC).union(OFlags::NOFOLLOW);

/// All paths start from its root.
pub(in crate::delivery) struct Tree {
    root: PathBuf,
    top: OwnedFd,
}

/// A name in an open folder.
struct Entry<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
}

pub(super) fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// `None` for a folder, a pipe and the like.
pub(super) fn kind_of(stat: &Stat) -> Option<FileKind> {
    match file_type(stat) {
        FileType::Symlink => Some(FileKind::Link),
        FileType::RegularFile if stat.st_mode & 0o100 != 0 => Some(FileKind::Executable),
        FileType::RegularFile => Some(FileKind::Plain),
        _ => None,
    }
}

pub(super) fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// The folders between the root and `path`, the deepest first.
pub(super) fn folders_above(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty())
}

impl Tree {
    pub fn open(root: &Path) -> Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self { root: root.into(), top: fs::open(root, flags, Mode::empty()).at("open", root)? })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn folder(&self, path: &Path) -> io::Result<OwnedFd> {
        let mut folder = self.top.try_clone()?;
        for name in path {
            folder = fs::openat(&folder, name, FOLDER | OFlags::PATH, Mode::empty())?;
        }
        Ok(folder)
    }

    fn readable_folder(&self, path: &Path) -> io::Result<OwnedFd> {
        Ok(fs::openat(self.folder(path)?, ".", FOLDER, Mode::empty())?)
    }

    fn entry<'a>(&self, path: &'a Path) -> io::Result<Entry<'a>> {
        let name = path.file_name().ok_or(Errno::INVAL)?;
        Ok(Entry { folder: self.folder(parent_of(path))?, name })
    }

    /// Calls `act`, and names `path` in its error.
    fn with<T>(
        &self,
        action: &'static str,
        path: &Path,
        act: impl FnOnce(Entry<'_>) -> io::Result<T>,
    ) -> Result<T> {
        self.entry(path).and_then(act).at(action, &self.root.join(path))
    }

    /// `None` if nothing is there, or the way to it leads through a file or a link.
    pub(super) fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        let stat = |entry: Entry<'_>| Ok(fs::statat(entry.folder, entry.name, AtFlags::SYMLINK_NOFOLLOW)?);
        match self.entry(path).and_then(stat) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(None)
            }
            found => found.map(Some).at("read", &self.root.join(path)),
        }
    }

    pub(super) fn has(&self, path: &Path) -> Result<bool> {
        Ok(self.stat(path)?.is_some())
    }

    pub(super) fn is_folder(&self, path: &Path) -> Result<bool> {
        Ok(self.stat(path)?.is_some_and(|stat| file_type(&stat) == FileType::Directory))
    }

    /// The content of a file that `stat` has shown to be of this kind.
    pub(super) fn source(&self, path: &Path, kind: FileKind) -> Result<Source> {
        self.with("read", path, |Entry { folder, name }| {
            if kind == FileKind::Link {
                return Ok(Source::Bytes(fs::readlinkat(folder, name, Vec::new())?.into_bytes()));
            }
            let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            Ok(Source::File(fs::openat(folder, name, flags, Mode::empty())?.into()))
        })
    }

    pub(super) fn names_in(&self, path: &Path) -> Result<Vec<OsString>> {
        let list = || -> io::Result<_> {
            let mut names = Vec::new();
            for entry in fs::Dir::new(self.readable_folder(path)?)? {
                let name = OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned();
                if name != "." && name != ".." {
                    names.push(name);
                }
            }
            Ok(names)
        };
        list().at("list", &self.root.join(path))
    }

    /// Makes the new file `path` as a draft of `destination`. Returns it, not yet synced, unless it is a link.
    pub(super) fn create(
        &self,
        path: &Path,
        destination: &Path,
        version: &Version,
        contents: &Contents,
    ) -> Result<Option<File>> {
        let create = |entry: Entry<'_>| {
            if version.kind == FileKind::Link {
                fs::symlinkat(contents.link_target(&version.content)?, &entry.folder, entry.name)?;
                entry.set_owner(version.attributes)?;
                return Ok(None);
            }
            let mode = match version.attributes {
                Some(_) => 0o600,
                None if version.kind == FileKind::Executable => 0o777,
                None => 0o666,
            };
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(&entry.folder, entry.name, flags, Mode::from(mode))?);
            contents.copy_to(&version.content, &mut file)?;
            entry.set_owner(version.attributes)?;
            set_mode(&file, version.attributes)?;
            Ok(Some(file))
        };
        self.entry(path).and_then(create).at("write", &self.root.join(destination))
    }

    pub(super) fn create_folder(&self, path: &Path, attributes: Option<Attributes>) -> Result<()> {
        self.with("create", path, |entry| {
            fs::mkdirat(&entry.folder, entry.name, Mode::from(0o777))?;
            entry.set_owner(attributes)?;
            set_mode(&fs::openat(&entry.folder, entry.name, FOLDER, Mode::empty())?.into(), attributes)
        })
    }

    pub(super) fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (from, to) = (self.entry(from)?, self.entry(to)?);
        Ok(fs::renameat(from.folder, from.name, to.folder, to.name)?)
    }

    pub(super) fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (from, to) = (self.entry(from)?, self.entry(to)?);
        Ok(fs::linkat(from.folder, from.name, to.folder, to.name, AtFlags::empty())?)
    }

    /// A file that is not there is fine.
    pub(super) fn remove(&self, path: &Path) -> Result<()> {
        if !self.has(path)? {
            return Ok(());
        }
        self.with("remove", path, |entry| Ok(fs::unlinkat(entry.folder, entry.name, AtFlags::empty())?))
    }

    /// Fails unless the folder is empty.
    pub(super) fn remove_folder(&self, path: &Path) -> Result<()> {
        self.with("remove", path, |entry| Ok(fs::unlinkat(entry.folder, entry.name, AtFlags::REMOVEDIR)?))
    }

    pub(super) fn sync_file_system(&self) -> Result<()> {
        self.readable_folder(Path::new("")).and_then(|top| Ok(fs::syncfs(top)?)).at("sync", &self.root)
    }

    /// Some file systems cannot sync a folder, and some folders cannot be opened, so this only tries.
    pub(super) fn sync_folder(&self, path: &Path) {
        if let Ok(folder) = self.readable_folder(path) {
            _ = fs::fsync(folder);
        }
    }
}

impl Entry<'_> {
    /// Gives a new file the owner that `attributes` name. Without any, what root makes goes to its folder's owner.
    fn set_owner(&self, attributes: Option<Attributes>) -> io::Result<()> {
        let is_root = rustix::process::geteuid().is_root();
        let owner = match attributes {
            Some(attributes) => attributes,
            None if is_root => Attributes::of(&fs::fstat(&self.folder)?),
            None => return Ok(()),
        };
        let user = is_root.then(|| Uid::from_raw(owner.user));
        let group = Some(Gid::from_raw(owner.group));
        match fs::chownat(&self.folder, self.name, user, group, AtFlags::SYMLINK_NOFOLLOW) {
            // The user is not in that group, the owner has no number in this namespace, or files have no owners.
            Err(Errno::PERM | Errno::INVAL | Errno::NOTSUP) => Ok(()),
            changed => Ok(changed?),
        }
    }
}

fn set_mode(file: &File, attributes: Option<Attributes>) -> io::Result<()> {
    let Some(attributes) = attributes else { return Ok(()) };
    match fs::fchmod(file, Mode::from(attributes.mode)) {
        // Some file systems have no modes.
        Err(Errno::PERM | Errno::NOTSUP) => Ok(()),
        changed => Ok(changed?),
    }
}
