//! Taking the start: the steps from the user's folder to a private copy.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use shotclock_core::change::Globs;
use shotclock_core::text::list_some;
use shotclock_sandbox::{Mount, platform};
use shotclock_store::{Home, create_private_dir, remove_tree};

use super::copy_dir::CopyDir;
use super::error::{CopyError, Result};
use super::listing::{Entry, Listing, boot_id};
use super::mirror::{Method, Mirror};
use super::origin::{Origin, base_ignores};
use super::private_copy::PrivateCopy;
use super::spare::{MIN_ENTRIES, Shelf};
use super::survey::{Survey, Surveyed};
use super::workers::Stop;
use crate::repository::Repository;
use crate::settings::GitSettings;

/// What it takes to copy the user's folder. The caller holds its [`FolderLock`](crate::FolderLock).
pub struct Start {
    pub origin: Origin,
    /// The repository whose top is the origin's root, if it is one's.
    pub repository: Option<Repository>,
    pub settings: GitSettings,
    pub tracked: Vec<PathBuf>,
    /// `deliver.include`.
    pub include: Globs,
    /// Whether the job has a `setup`, which may install much.
    pub has_setup: bool,
    pub home: Home,
    /// Where the copy is to be.
    pub dir: PathBuf,
}

impl Start {
    /// Makes the copy, which has no git folders yet. Returns it with warnings.
    ///
    /// `can_mount` is for a sandbox with mounts of its own, and says whether this machine takes an overlay.
    pub fn take(
        &self,
        can_mount: Option<&dyn Fn(Mount) -> bool>,
        stop: &Stop,
    ) -> Result<(PrivateCopy, Vec<String>)> {
        let dir = CopyDir::at(&self.dir);
        remove_tree(&self.dir)?;
        let shelf = Shelf::of(&self.origin.root, &self.home);
        let earlier = self.reuse(shelf.as_ref(), &dir, stop)?;

        let mut surveyed = self.survey(can_mount.is_some(), stop)?;
        let top = &surveyed.listing.top;
        // A small tree with nothing to lend is copied again for its check sooner than an overlay is tried.
        let wants_layers = self.has_setup || top.lends() || top.size().entries >= MIN_ENTRIES;
        let mut is_layered = false;
        if let Some(can_mount) = can_mount.filter(|_| wants_layers) {
            is_layered = dir.trial_overlay(top.lends().then_some(&self.origin.root)).is_ok_and(can_mount);
            if !is_layered && top.lends() {
                surveyed = self.survey(false, stop)?;
            }
        }

        let Surveyed { mut listing, unreadable } = surveyed;
        self.check_room(&listing, &earlier)?;
        let start = dir.start();
        let mirror =
            Mirror { from: &self.origin.root, to: &start, method: Method::Snapshot, earlier: &earlier, stop };
        let left_out_before = left_out(&listing);
        mirror.update(&mut listing.top)?;
        let warnings = self.warn_of(unreadable, &left_out_before, &listing);
        Mirror { from: &start, to: &dir.work(), method: Method::Restore, ..mirror }
            .update(&mut listing.top)?;

        let copy = PrivateCopy::create(dir, self.origin.clone(), listing, is_layered)?;
        if let Some(shelf) = shelf.filter(|_| copy.is_worth_keeping()) {
            shelf.set_latest(&self.dir);
        }
        Ok((copy, warnings))
    }

    /// Fills `dir` with what an earlier run has copied, if any has, and returns what that is.
    fn reuse(&self, shelf: Option<&Shelf>, dir: &CopyDir, stop: &Stop) -> Result<Listing> {
        let load =
            |dir: &CopyDir| Listing::load(&dir.listing()).ok().filter(|listing| listing.boot == boot_id());
        if shelf.is_some_and(|shelf| shelf.take(&self.dir)) {
            if let Some(listing) = load(dir) {
                // The listing is untrue from here on, until it is saved again.
                remove_tree(&dir.listing())?;
                return Ok(listing);
            }
            remove_tree(&self.dir)?;
        }
        create_private_dir(&self.dir)?;
        let Some(other) = shelf.map(|shelf| CopyDir::at(&shelf.latest())) else {
            return Ok(Listing::default());
        };
        let Some(mut listing) = load(&other) else { return Ok(Listing::default()) };
        let earlier = &Listing::default();
        let mirror =
            Mirror { from: &other.start(), to: &dir.start(), method: Method::HardLink, earlier, stop };
        // What has not been linked is copied.
        _ = mirror.update(&mut listing.top);
        Ok(listing)
    }

    fn survey(&self, can_lend: bool, stop: &Stop) -> Result<Surveyed> {
        let survey = Survey {
            origin: &self.origin,
            tracked: &self.tracked,
            base_ignores: &base_ignores(self.repository.as_ref(), &self.settings),
            secret: &self.origin.secret_paths(&self.home),
            include: &self.include,
            can_lend,
            stop,
        };
        survey.take()
    }

    /// Refuses at once what would only fail when it had filled the disk.
    fn check_room(&self, listing: &Listing, earlier: &Listing) -> Result<()> {
        let needed = 2 * listing.top.size().bytes.saturating_sub(earlier.top.size().bytes);
        let Some(free) = platform::free_disk_bytes(&self.dir).filter(|free| *free < needed) else {
            return Ok(());
        };
        let largest = listing.top.entries.iter().max_by_key(|(_, entry)| entry.size().bytes);
        Err(CopyError::TooLarge {
            needed: ByteSize(needed),
            free: ByteSize(free),
            folder: self.home.path().into(),
            largest: largest.map(|(name, _)| name.into()).unwrap_or_default(),
        })
    }

    /// Names what the copy lacks because it could not be read.
    fn warn_of(
        &self,
        mut unreadable: Vec<PathBuf>,
        left_out_before: &[PathBuf],
        listing: &Listing,
    ) -> Vec<String> {
        let is_new = |path: &PathBuf| !left_out_before.contains(path) && self.origin.root.join(path).exists();
        unreadable.extend(left_out(listing).into_iter().filter(is_new));
        if unreadable.is_empty() {
            return Vec::new();
        }
        unreadable.sort();
        let names = list_some(unreadable.iter().map(|path| path.display().to_string()));
        vec![format!("the private copy lacks what could not be read: {names}")]
    }
}

fn left_out(listing: &Listing) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    listing.top.visit(&mut PathBuf::new(), &mut |path: &Path, entry| {
        if matches!(entry, Entry::LeftOut) {
            paths.push(path.into());
        }
    });
    paths
}
