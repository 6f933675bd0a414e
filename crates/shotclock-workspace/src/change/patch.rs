//! `changes.patch`: a change for people to read, without its secrets and within a size.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use shotclock_core::journal::FileStat;
use shotclock_core::text::list_some;
use shotclock_store::redact::{Redacting, Redactor};

use super::diff::{Diff, DiffError};
use super::stored::{Change, FileChange};
use crate::git::GitRunner;

/// The most that git prints about a file beside its lines and its name.
const HEADER_BYTES: u64 = 400;

/// Where a patch goes, and what it may hold.
#[derive(Debug)]
pub struct PatchOptions<'a> {
    pub path: &'a Path,
    pub max_size: ByteSize,
    pub redactor: &'a Redactor,
}

/// A patch that has been written.
#[derive(Debug, Default)]
pub struct Patch {
    /// Every file of the change, also those that the patch leaves out.
    pub stats: Vec<FileStat>,
    pub warnings: Vec<String>,
}

/// Takes a patch piece by piece, and redacts it into its file.
pub(crate) struct PatchFile<'a> {
    file: Redacting<'a, File>,
    room: Option<u64>,
    written: io::Result<()>,
}

impl<'a> PatchFile<'a> {
    pub fn create(options: &PatchOptions<'a>) -> io::Result<Self> {
        let file = Redacting::new(options.redactor, File::create(options.path)?);
        Ok(Self { file, room: Some(options.max_size.0), written: Ok(()) })
    }

    pub fn push(&mut self, piece: &[u8]) {
        self.room = self.room.and_then(|room| room.checked_sub(piece.len() as u64));
        if self.room.is_some() && self.written.is_ok() {
            self.written = self.file.write_all(piece);
        }
    }

    pub fn is_too_large(&self) -> bool {
        self.room.is_none()
    }

    /// Returns a warning if a secret was redacted.
    pub fn finish(self) -> io::Result<Option<String>> {
        self.written?;
        let warning =
            "a secret was redacted from changes.patch, so it differs from the change and may not apply";
        Ok(self.file.finish()?.then(|| warning.into()))
    }
}

/// Writes the patch of `change`. The files in `filtered` stay out, since git would have encrypted them.
///
/// Part of a patch would apply without a word, so a failure leaves no file.
pub async fn write_patch(
    runner: &impl GitRunner,
    change: &Change,
    filtered: &[PathBuf],
    options: &PatchOptions<'_>,
) -> Patch {
    let mut patch = Patch::default();
    let filtered: HashSet<_> = filtered.iter().collect();
    let (secret, mut files): (Vec<_>, Vec<_>) =
        change.files.iter().partition(|file| filtered.contains(&file.path));
    patch.leave_out(&paths_of(&secret), "that git filters");

    // What adds or removes more than the limit cannot fit, and need not be read.
    let is_huge = |file: &mut &FileChange| {
        let [before, after] = sizes(change, file);
        before.abs_diff(after) > options.max_size.0
    };
    let mut large: Vec<_> = files.extract_if(.., is_huge).collect();
    let mut written = write_files(runner, change, &files, options).await;
    if matches!(written, Ok(None)) {
        let bytes = |file: &&FileChange| sizes(change, file).iter().sum();
        large.extend(split_off_largest(&mut files, options.max_size.0, bytes, |file| &file.path));
        written = write_files(runner, change, &files, options).await;
    }
    patch.leave_out_as_too_large(&paths_of(&large), options);

    match written {
        Ok(Some(written)) => {
            patch.stats.extend(written.stats);
            patch.warnings.extend(written.warnings);
        }
        failed => {
            _ = fs::remove_file(options.path);
            let why =
                failed.err().map_or("it is too large (limits.output)".into(), |error| error.to_string());
            patch.warnings.push(format!("there is no changes.patch: {why}"));
            patch.stats.extend(files.iter().map(|file| without_lines(&file.path)));
        }
    }
    patch
}

impl Patch {
    pub(crate) fn leave_out(&mut self, paths: &[PathBuf], which: &str) {
        if !paths.is_empty() {
            let names = list_some(paths.iter().map(|path| path.display().to_string()));
            self.warnings.push(format!("changes.patch leaves out files {which}: {names}"));
            self.stats.extend(paths.iter().map(|path| without_lines(path)));
        }
    }

    pub(crate) fn leave_out_as_too_large(&mut self, paths: &[PathBuf], options: &PatchOptions<'_>) {
        self.leave_out(paths, &format!("that would take it past {} (limits.output)", options.max_size));
    }
}

fn paths_of(files: &[&FileChange]) -> Vec<PathBuf> {
    files.iter().map(|file| file.path.clone()).collect()
}

fn without_lines(path: &Path) -> FileStat {
    FileStat { path: path.display().to_string(), added: 0, removed: 0 }
}

/// `None` if the patch of `files` is too large.
async fn write_files(
    runner: &impl GitRunner,
    change: &Change,
    files: &[&FileChange],
    options: &PatchOptions<'_>,
) -> Result<Option<Patch>, DiffError> {
    let mut file = PatchFile::create(options)?;
    if files.is_empty() {
        return Ok(Some(Patch::default()));
    }
    let diff = Diff::new(runner, change, files).await?;
    let (written, stats) =
        futures_util::future::join(diff.patch(|piece| file.push(piece)), diff.stats()).await;
    written?;
    if file.is_too_large() {
        return Ok(None);
    }
    Ok(Some(Patch { stats: stats?, warnings: file.finish()?.into_iter().collect() }))
}

fn sizes(change: &Change, file: &FileChange) -> [u64; 2] {
    [change.before(file), change.after(file)].map(|side| side.metadata().map_or(0, |metadata| metadata.len()))
}

/// Keeps the smallest of `files`, as many as are sure to fit in `room`, and returns the others.
///
/// `bytes` is the size of a file's two sides together.
pub(crate) fn split_off_largest<F>(
    files: &mut Vec<F>,
    room: u64,
    bytes: impl Fn(&F) -> u64,
    path: impl Fn(&F) -> &Path,
) -> Vec<F> {
    // A line may be one byte and get one more. A name stands four times, and a byte of it may take four.
    let most_bytes = |file: &F| 2 * bytes(file) + 16 * path(file).as_os_str().len() as u64 + HEADER_BYTES;
    files.sort_by_cached_key(most_bytes);
    let mut total = 0;
    let fitting = files.iter().take_while(|file| {
        total += most_bytes(file);
        total <= room
    });
    files.split_off(fitting.count())
}
