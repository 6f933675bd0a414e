//! Keeping uv's editable installs up to date in a copy.
//!
//! In `uv_cache.json`, uv notes when a project's build files last changed and when its `src` was made. No copy can
//! have the same times, so `uv run` would build the project again, which takes its build tools and often a compiler.
//! A layer over the lent virtualenv has that note with the copy's times. A note of any other form is left as it is.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use shotclock_store::{At, open_regular};

use super::error::Result;
use super::files::metadata_of;
use super::handles::{open_plain, open_tree};
use super::mirror::reset_folder;

const NOTE: &str = "uv_cache.json";
const BUILD_FILES: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
const SOURCES: &str = "src";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A project in the user's folder that uv has installed, and would not build again there.
#[derive(Debug)]
pub(super) struct Editable {
    /// The project's folder, from the root.
    project: PathBuf,
    /// Its `.dist-info` folder, from the root.
    dist_info: PathBuf,
    note: Value,
}

impl Editable {
    /// The installs in `folder`, if that is a virtualenv.
    pub fn all_in(folder: &Path, root: &Path) -> Vec<Self> {
        let mut found = Vec::new();
        if !folder.join("pyvenv.cfg").exists() {
            return found;
        }
        for python in folders_in(&folder.join("lib")) {
            for package in folders_in(&python.join("site-packages")) {
                if package.extension().is_some_and(|extension| extension == "dist-info") {
                    found.extend(Self::read(&package, root));
                }
            }
        }
        found
    }

    fn read(dist_info: &Path, root: &Path) -> Option<Self> {
        let source = read_json(&dist_info.join("direct_url.json"))?;
        if source["dir_info"]["editable"] != true {
            return None;
        }
        let path: Vec<u8> = percent_decode_str(source["url"].as_str()?.strip_prefix("file://")?).collect();
        let project = Path::new(OsStr::from_bytes(&path)).canonicalize().ok()?;
        let editable = Self {
            project: project.strip_prefix(root).ok()?.into(),
            dist_info: dist_info.strip_prefix(root).ok()?.into(),
            note: read_json(&dist_info.join(NOTE))?,
        };
        (editable.note_for(&[root])? == editable.note).then_some(editable)
    }

    /// The folder, from the root, whose age is in the note. An overlay's first write below it would make it anew.
    pub fn sources(&self) -> PathBuf {
        self.project.join(SOURCES)
    }

    /// Writes the note for an overlay of `trees` into `layer`, unless the project would be built differently there.
    pub fn write_note(&self, layer: &Path, trees: &[&Path], root: &Path) -> Result<()> {
        for name in BUILD_FILES {
            let file = self.project.join(name);
            if read_from(trees, &file) != read_from(&[root], &file) {
                return Ok(());
            }
        }
        let Some(note) = self.note_for(trees) else { return Ok(()) };

        let mut reached = PathBuf::new();
        for name in &self.dist_info {
            reached.push(name);
            let folder = layer.join(&reached);
            fs::create_dir_all(&folder).at("create", &folder)?;
            reset_folder(&folder, metadata_of(&root.join(&reached)).map_or(0o755, |live| live.mode()))?;
        }
        let file = layer.join(reached).join(NOTE);
        Ok(fs::write(&file, note.to_string()).at("write", &file)?)
    }

    /// The note, with the times that an overlay of `trees` has.
    fn note_for(&self, trees: &[&Path]) -> Option<Value> {
        let mut last_changed = None;
        for name in BUILD_FILES {
            if let Some((_, metadata)) = topmost(trees, &self.project.join(name)) {
                let changed =
                    Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
                last_changed = last_changed.max(Some(SystemTime::UNIX_EPOCH + changed));
            }
        }
        let created = match topmost(trees, &self.sources()) {
            Some((_, folder)) => Some(folder.created().ok()?.into_std()),
            None => None,
        };
        let mut note = self.note.clone();
        *note.get_mut("timestamp")? = serde_json::to_value(last_changed?).ok()?;
        *note.get_mut("directories")? = json!({ SOURCES: serde_json::to_value(created).ok()? });
        Some(note)
    }
}

/// The first of `trees` that has `path`, and what it has there. The agent may have put links on the way.
fn topmost(trees: &[&Path], path: &Path) -> Option<(Dir, Metadata)> {
    let mut opened = trees.iter().filter_map(|tree| open_tree(tree).ok());
    opened.find_map(|tree| tree.symlink_metadata(path).ok().map(|metadata| (tree, metadata)))
}

fn read_from(trees: &[&Path], path: &Path) -> Option<Vec<u8>> {
    read_small(open_plain(&topmost(trees, path)?.0, path).ok()?)
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

fn read_small(file: File) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn read_json(path: &Path) -> Option<Value> {
    serde_json::from_slice(&read_small(open_regular(path).ok()?)?).ok()
}
