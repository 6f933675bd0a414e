//! The layer that hides the user's folder, but for what is lent.
//!
//! An overlay can lend a folder only together with the folders above it. The mask has those, with a whiteout for
//! every other name in them, so neither the user's git folder nor their later files show through.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use shotclock_store::{At, Result};

use super::files::make_whiteout;
use super::listing::{Entry, Folder};

/// The folders that have something lent in them.
#[derive(Clone, Debug, Default)]
pub(super) struct Mask(Vec<OpenFolder>);

#[derive(Clone, Debug)]
struct OpenFolder {
    /// The user's folder.
    live: PathBuf,
    /// Its place in the mask.
    mask: PathBuf,
    /// The names that lead to something lent.
    shown: BTreeSet<OsString>,
}

/// Masks each file that the user makes, until this is dropped.
#[derive(Debug)]
pub struct MaskWatcher {
    _in_use: PipeWriter,
}

impl Mask {
    /// The mask in the folder `mask` for `top`, which lists `live`.
    pub fn of(top: &Folder, live: &Path, mask: &Path) -> Self {
        let mut all = Self::default();
        all.add(top, live, mask);
        all
    }

    fn add(&mut self, folder: &Folder, live: &Path, mask: &Path) {
        let mut shown = BTreeSet::new();
        for (name, entry) in folder.entries.iter().filter(|(_, entry)| entry.lends()) {
            shown.insert(name.clone());
            if let Entry::Folder(inner) = entry {
                self.add(inner, &live.join(name), &mask.join(name));
            }
        }
        if !shown.is_empty() {
            self.0.push(OpenFolder { live: live.into(), mask: mask.into(), shown });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The user's paths that show through: what is lent, and the folders above it.
    pub fn shown(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().flat_map(|folder| folder.shown.iter().map(|name| folder.live.join(name)))
    }

    /// Hides all that the user's folder has now.
    pub fn refresh(&self) -> Result<()> {
        for folder in &self.0 {
            std::fs::create_dir_all(&folder.mask).at("create", &folder.mask)?;
            // The user may have removed the folder, and then there is nothing to hide.
            let Ok(entries) = folder.live.read_dir() else { continue };
            for entry in entries.flatten() {
                folder.hide(&entry.file_name()).at("fill", &folder.mask)?;
            }
        }
        Ok(())
    }

    pub fn watch(&self) -> io::Result<MaskWatcher> {
        let events = inotify::init(CreateFlags::CLOEXEC)?;
        let mut folders = HashMap::new();
        for folder in &self.0 {
            let watch = inotify::add_watch(&events, &folder.live, WatchFlags::CREATE | WatchFlags::MOVED_TO)?;
            folders.insert(watch, folder.clone());
        }
        let (until_dropped, in_use) = io::pipe()?;
        std::thread::Builder::new()
            .name("mask".into())
            .spawn(move || hide_new_names(&events, &folders, &until_dropped))?;
        Ok(MaskWatcher { _in_use: in_use })
    }
}

impl OpenFolder {
    fn hide(&self, name: &OsStr) -> io::Result<()> {
        if self.shown.contains(name) {
            return Ok(());
        }
        match make_whiteout(&self.mask.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made,
        }
    }
}

fn hide_new_names(
    events: &OwnedFd,
    folders: &HashMap<i32, OpenFolder>,
    until_dropped: &PipeReader,
) -> io::Result<()> {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut reader = inotify::Reader::new(events, &mut buffer);
    loop {
        if reader.is_buffer_empty() {
            let mut waits = [PollFd::new(events, PollFlags::IN), PollFd::new(until_dropped, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut waits, None))?;
            if !waits[1].revents().is_empty() {
                return Ok(());
            }
        }
        let event = reader.next()?;
        if let (Some(folder), Some(name)) = (folders.get(&event.wd()), event.file_name()) {
            folder.hide(OsStr::from_bytes(name.to_bytes()))?;
        }
    }
}
