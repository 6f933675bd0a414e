//! What a run has added to the disk. Files' times tell which are new, so nothing has to be read at the start.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use shotclock_core::resources::{Offender, Reading, Resource};
use walkdir::WalkDir;

use super::tally::{Part, Tally};

/// The unit of `st_blocks`.
const BLOCK_BYTES: u64 = 512;
/// A smaller file counts in full once it is edited, which keeps the table of sizes short.
const LARGE_FILE_BYTES: u64 = 1 << 20;

/// A folder that the run's programs write to.
pub(super) struct Area {
    root: PathBuf,
    skipped: Vec<PathBuf>,
    /// `None` if all that is in it counts.
    start: Option<Start>,
}

/// What an area held before the run's programs had it.
struct Start {
    time: SystemTime,
    /// What messages call the area, whose real path the agent may never have seen.
    name: &'static str,
    /// A tree with the files as they were, for a large one that was edited before any walk saw it.
    originals: Option<PathBuf>,
    /// The sizes, by inode, of the large files that a walk has found untouched.
    sizes: Mutex<HashMap<u64, u64>>,
}

impl Area {
    pub fn whole(root: &Path, skipped: Vec<PathBuf>) -> Self {
        Self { root: root.into(), skipped, start: None }
    }

    pub fn growing(root: &Path, since: SystemTime, name: &'static str, skipped: Vec<PathBuf>) -> Self {
        let start = Start { time: since, name, originals: None, sizes: Mutex::default() };
        Self { root: root.into(), skipped, start: Some(start) }
    }

    pub fn copied_from(mut self, originals: Option<&Path>) -> Self {
        if let Some(start) = &mut self.start {
            start.originals = originals.map(Into::into);
        }
        self
    }

    /// `linked` has the files with several names that are counted already.
    fn walk(&self, linked: &mut HashSet<(u64, u64)>, gives_up: &mut impl FnMut() -> bool) -> (u64, Part) {
        let mut tally = Tally::default();
        let entries = WalkDir::new(&self.root).min_depth(1).same_file_system(true).into_iter();
        let wanted = entries.filter_entry(|entry| !self.skipped.iter().any(|path| path == entry.path()));
        for entry in wanted.take_while(|_| !gives_up()).flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let inner = entry.path().strip_prefix(&self.root).unwrap_or(entry.path());
            let bytes =
                self.start.as_ref().map_or(size_on_disk(&metadata), |start| start.growth(inner, &metadata));
            if entry.file_type().is_dir() {
                tally.add_folder(entry.depth(), entry.path(), bytes);
            } else if bytes > 0 && (metadata.nlink() == 1 || linked.insert((metadata.dev(), metadata.ino())))
            {
                tally.add_file(entry.depth(), entry.path(), bytes);
            }
        }
        tally.finish()
    }

    fn name_of(&self, path: &Path) -> String {
        match (&self.start, path.strip_prefix(&self.root)) {
            (Some(start), Ok(inner)) => format!("{} in {}", inner.display(), start.name),
            _ => path.display().to_string(),
        }
    }
}

impl Start {
    fn growth(&self, path: &Path, metadata: &Metadata) -> u64 {
        let bytes = size_on_disk(metadata);
        let seconds = Duration::from_secs(metadata.ctime().try_into().unwrap_or(0));
        let changed = SystemTime::UNIX_EPOCH + seconds + Duration::from_nanos(metadata.ctime_nsec() as u64);
        // Archives give new files old dates, so it takes the time of birth to tell those from a `chmod` or a link.
        let is_new = metadata.created().unwrap_or(changed) >= self.time;
        let is_edited = changed >= self.time && metadata.modified().is_ok_and(|time| time >= self.time);
        if is_new {
            return bytes;
        }
        if bytes < LARGE_FILE_BYTES {
            return if is_edited && !metadata.is_dir() { bytes } else { 0 };
        }
        let mut sizes = self.sizes.lock().unwrap_or_else(PoisonError::into_inner);
        let first_size = sizes
            .entry(metadata.ino())
            .or_insert_with(|| if is_edited { self.original_size(path) } else { bytes });
        bytes.saturating_sub(*first_size)
    }

    fn original_size(&self, path: &Path) -> u64 {
        let original = self.originals.as_ref().and_then(|tree| tree.join(path).symlink_metadata().ok());
        original.as_ref().map_or(0, size_on_disk)
    }
}

fn size_on_disk(metadata: &Metadata) -> u64 {
    metadata.blocks().saturating_mul(BLOCK_BYTES)
}

/// Walks `areas` in their order. `gives_up` is asked at each entry, and what has been counted by then is the reading.
pub(super) fn measure(areas: &[Arc<Area>], mut gives_up: impl FnMut() -> bool) -> Reading {
    let mut reading = Reading::new(Resource::Disk, 0);
    let mut linked = HashSet::new();
    for area in areas {
        let (bytes, part) = area.walk(&mut linked, &mut gives_up);
        reading.amount = reading.amount.saturating_add(bytes);
        if part.bytes > reading.largest.as_ref().map_or(0, |largest| largest.amount) {
            reading.largest = Some(Offender { name: area.name_of(&part.path), amount: part.bytes });
        }
    }
    reading
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use tempfile::TempDir;

    use super::*;

    const MIB: u64 = 1 << 20;

    /// Runs `before`, starts counting, walks once and runs `after`. `put NAME N` appends N MiB to a file.
    fn area_after(before: &str, after: &str) -> (TempDir, Arc<Area>) {
        let dir = TempDir::new().unwrap();
        let sh = |text: &str| {
            let text = format!("put() {{ head -c $2M /dev/urandom >> $1; }}; sleep 0.03; {text}");
            assert!(Command::new("sh").args(["-ec", &text]).current_dir(&dir).status().unwrap().success());
        };
        sh(before);
        let skipped = vec![dir.path().join("skipped")];
        let area = Arc::new(Area::growing(dir.path(), SystemTime::now(), "the test", skipped));
        assert_eq!(measure(std::slice::from_ref(&area), || false).amount, 0);
        sh(after);
        (dir, area)
    }

    fn added(before: &str, after: &str) -> (u64, String) {
        let (_dir, area) = area_after(before, after);
        let reading = measure(&[area], || false);
        (reading.amount / MIB, reading.largest.map(|largest| largest.name).unwrap_or_default())
    }

    #[test]
    fn only_what_takes_new_space_counts() {
        for (after, mebibytes) in [
            ("put old 2", 2),
            ("put new 2; touch -d 2001-01-01 new", 2),
            ("put new 2; ln new again", 2),
            ("mv old moved; chmod 600 moved; ln moved linked; touch moved", 0),
            ("truncate -s 1G sparse; ln -s /usr link", 0),
            ("mkdir skipped; put skipped/new 2", 0),
        ] {
            assert_eq!(added("put old 3", after).0, mebibytes, "{after}");
        }
    }

    #[test]
    fn the_largest_part_is_the_deepest_path_that_has_most_of_its_folder() {
        let spread = "mkdir -p a/b c; put a/b/1 1; put a/b/2 1; put a/b/3 1; put c/1 2";
        assert_eq!(added("", spread), (5, "a/b in the test".into()));
        assert_eq!(added("", &format!("{spread}; put a/b/3 2")), (7, "a/b/3 in the test".into()));
    }

    #[test]
    fn a_walk_that_gives_up_has_what_it_had_counted() {
        let (_dir, area) = area_after("", "put a 1; put b 1; put c 1");
        let mut entries = 0;
        let reading = measure(&[area], || {
            entries += 1;
            entries > 2
        });
        assert_eq!(reading.amount / MIB, 2);
    }
}
