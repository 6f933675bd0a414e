//! The bytes that an undo may need, each content once. They share one file, which takes one sync.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_store::{At, Hash, Result};

/// Stands for some bytes: it is their hash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ContentId(String);

/// Where each content is in the file.
pub(super) type Catalog = BTreeMap<ContentId, Extent>;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Extent {
    offset: u64,
    length: u64,
}

/// Bytes on their way in.
pub(super) enum Source {
    File(File),
    Bytes(Vec<u8>),
}

impl Source {
    pub fn id(&self) -> io::Result<ContentId> {
        let hash = match self {
            Self::File(file) => Hash::of_file(file.try_clone()?, u64::MAX)?,
            Self::Bytes(bytes) => Hash::of(bytes),
        };
        Ok(ContentId(hash.to_string()))
    }
}

pub(super) struct Contents {
    path: PathBuf,
    file: File,
    catalog: Catalog,
    end: u64,
}

impl Contents {
    /// Drops whatever follows the last content in `catalog`, which a failed transaction has left.
    pub fn open(folder: &Path, catalog: Catalog) -> Result<Self> {
        let path = folder.join("contents");
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = file.at("open", &path)?;
        let end = catalog.values().map(|extent| extent.offset + extent.length).max().unwrap_or(0);
        let length = file.metadata().at("read", &path)?.len();
        if length < end {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof)).at("read", &path);
        }
        if length > end {
            file.set_len(end).at("write", &path)?;
        }
        Ok(Self { path, file, catalog, end })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Keeps `source`, which was opened from `origin`.
    pub fn add(&mut self, source: Source, origin: &Path) -> Result<ContentId> {
        let id = source.id().at("read", origin)?;
        if !self.catalog.contains_key(&id) {
            let length = self.append(source).at("write", &self.path)?;
            self.catalog.insert(id.clone(), Extent { offset: self.end, length });
            self.end += length;
        }
        Ok(id)
    }

    pub fn add_file(&mut self, path: &Path) -> Result<ContentId> {
        self.add(Source::File(File::open(path).at("read", path)?), path)
    }

    fn append(&mut self, source: Source) -> io::Result<u64> {
        self.file.seek(SeekFrom::Start(self.end))?;
        match source {
            Source::File(mut file) => {
                file.rewind()?;
                io::copy(&mut file, &mut self.file)
            }
            Source::Bytes(bytes) => self.file.write_all(&bytes).map(|()| bytes.len() as u64),
        }
    }

    pub fn copy_to(&self, id: &ContentId, sink: &mut File) -> io::Result<()> {
        let extent = self.extent(id)?;
        let mut file = &self.file;
        file.seek(SeekFrom::Start(extent.offset))?;
        io::copy(&mut file.take(extent.length), sink).map(drop)
    }

    /// The target of a link, which is short.
    pub fn link_target(&self, id: &ContentId) -> io::Result<Vec<u8>> {
        const PATH_MAX: u64 = 4096;
        let extent = self.extent(id)?;
        // The kernel refuses a target of this length, so none is cut short unnoticed.
        let mut target = vec![0; extent.length.min(PATH_MAX) as usize];
        self.file.read_exact_at(&mut target, extent.offset)?;
        Ok(target)
    }

    fn extent(&self, id: &ContentId) -> io::Result<Extent> {
        self.catalog.get(id).copied().ok_or_else(|| io::Error::other("its saved content is missing"))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().at("sync", &self.path)
    }
}
