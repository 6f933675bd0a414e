//! What has happened in the user's folder since the start.

use std::path::PathBuf;
use std::time::SystemTime;

use shotclock_core::change::Globs;
use walkdir::WalkDir;

use super::compare::{Compare, Side};
use super::error::Result;
use super::files::metadata_of;
use super::listing::{Entry, Stamp, as_nanos};
use super::private_copy::PrivateCopy;
use super::workers::Stop;

/// While the user's sources are as they were, only this many entries of each lent folder are looked at.
const SAMPLED_ENTRIES: usize = 2000;

/// How the user's sources differ from the start.
#[derive(Debug)]
pub struct Drift {
    /// The sources that differ.
    pub moved: Vec<PathBuf>,
    /// Whether any source has been written, even if it was put back.
    pub was_touched: bool,
}

impl PrivateCopy {
    pub fn drift(&self, stop: &Stop) -> Result<Drift> {
        let compare = Compare {
            tree: &self.origin.root,
            side: Side::User,
            start: &self.dir.start(),
            listing: &self.listing,
            origin: &self.origin,
            include: &Globs::default(),
            stop,
        };
        let comparison = compare.run()?;
        let mut moved: Vec<_> = comparison.differences.into_keys().collect();
        let was_touched = comparison.was_touched || !moved.is_empty();
        // The copy shows a lent file as it is now.
        moved.retain(|path| !matches!(self.listing.top.nearest(path), Some(Entry::LentFile(_))));
        Ok(Drift { moved, was_touched })
    }

    /// A lent file or folder that has changed on the host since `time`, or else since the start.
    ///
    /// Reading all that is lent takes longer than many a check. What the host builds from untouched sources is
    /// what the start would give, so then a sample is enough.
    pub fn changed_lent(
        &self,
        drift: &Drift,
        time: Option<SystemTime>,
        stop: &Stop,
    ) -> Result<Option<PathBuf>> {
        let since = time.map_or(self.listing.taken, as_nanos);
        let limit = if drift.was_touched { usize::MAX } else { SAMPLED_ENTRIES };
        let mut lent_paths = Vec::new();
        self.listing.top.visit(&mut PathBuf::new(), &mut |path, entry| {
            if matches!(entry, Entry::LentFolder | Entry::LentFile(_)) {
                lent_paths.push(path.to_owned());
            }
        });
        for lent in lent_paths {
            if self.origin.root.join(&lent).symlink_metadata().is_err() && time.is_none() {
                return Ok(Some(lent));
            }
            let walk = WalkDir::new(self.origin.root.join(&lent)).follow_root_links(false);
            for entry in walk.into_iter().take(limit).flatten() {
                stop.check()?;
                if metadata_of(entry.path()).is_ok_and(|metadata| Stamp::of(&metadata).changed > since) {
                    return Ok(Some(lent));
                }
            }
        }
        Ok(None)
    }
}
