//! What the walks do to single files.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use cap_std::fs::{Metadata, MetadataExt};
use rustix::fs::{AtFlags, CWD, FileType, Mode, Timespec, Timestamps, UTIME_OMIT};
use shotclock_store::{At, open_regular};

use super::error::Result;
use super::workers::Stop;
use crate::change::FileKind;

/// A large file is copied in pieces of this size, so that the copy can be stopped.
const PIECE_BYTES: u64 = 32 << 20;

/// What a file holds, ready to be read. A link holds its target.
pub(super) enum Content {
    File(File),
    Link(Vec<u8>),
}

impl Content {
    /// Opens a file in a tree that no agent can write to.
    pub fn open(path: &Path, kind: FileKind) -> io::Result<Self> {
        if kind == FileKind::Link {
            return Ok(Self::Link(fs::read_link(path)?.into_os_string().into_vec()));
        }
        Ok(Self::File(open_regular(path)?))
    }

    /// Fails if it holds more than `max_bytes`.
    pub fn at_most(self, max_bytes: u64) -> io::Result<Self> {
        match &self {
            Self::File(file) if file.metadata()?.len() > max_bytes => {
                Err(io::Error::other("it is still growing"))
            }
            _ => Ok(self),
        }
    }

    /// Writes it as a plain file.
    pub fn store(self, path: &Path, stop: &Stop) -> Result<()> {
        match self {
            Self::File(file) => copy_bytes(&file, &File::create(path).at("write", path)?, path, stop),
            Self::Link(target) => Ok(fs::write(path, target).at("write", path)?),
        }
    }

    pub fn equals(self, other: Self, stop: &Stop) -> io::Result<bool> {
        match (self, other) {
            (Self::Link(one), Self::Link(other)) => Ok(one == other),
            (Self::File(one), Self::File(other)) if one.metadata()?.len() == other.metadata()?.len() => {
                have_same_bytes(BufReader::new(one), BufReader::new(other), stop)
            }
            _ => Ok(false),
        }
    }
}

fn have_same_bytes(mut one: impl BufRead, mut other: impl BufRead, stop: &Stop) -> io::Result<bool> {
    loop {
        stop.check().map_err(io::Error::other)?;
        let ones = one.fill_buf()?;
        let others = other.fill_buf()?;
        let length = ones.len().min(others.len());
        if length == 0 || ones[..length] != others[..length] {
            return Ok(ones.is_empty() && others.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}

/// Copies as much as `from` holds now, by sharing blocks where the file system can. `path` names `to` in an error.
pub(super) fn copy_bytes(from: &File, mut to: &File, path: &Path, stop: &Stop) -> Result<()> {
    let mut left = from.metadata().at("write", path)?.len();
    while left > 0 {
        stop.check()?;
        let piece = left.min(PIECE_BYTES);
        io::copy(&mut from.take(piece), &mut to).at("write", path)?;
        stop.progress.add_copied(piece);
        left -= piece;
    }
    Ok(())
}

/// `None` for what is neither a file nor a link.
pub(super) fn kind_of(metadata: &Metadata) -> Option<FileKind> {
    if metadata.is_symlink() {
        Some(FileKind::Link)
    } else if !metadata.is_file() {
        None
    } else if metadata.mode() & 0o100 != 0 {
        Some(FileKind::Executable)
    } else {
        Some(FileKind::Plain)
    }
}

/// The metadata of `path` itself, in the type that walks through a handle give.
pub(super) fn metadata_of(path: &Path) -> io::Result<Metadata> {
    path.symlink_metadata().map(Metadata::from_just_metadata)
}

/// Dates `path` itself, in nanoseconds since 1970.
pub(super) fn set_modified(path: &Path, time: i64) -> Result<()> {
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec {
            tv_sec: time.div_euclid(1_000_000_000),
            tv_nsec: time.rem_euclid(1_000_000_000),
        },
    };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).at("date", path)?)
}

/// Makes the device file by which a layer of an overlay hides a name in those below.
pub(super) fn make_whiteout(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}
