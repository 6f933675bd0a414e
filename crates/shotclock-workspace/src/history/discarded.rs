//! Finding the files in which a change takes back the user's uncommitted work.
//!
//! Git checks the committed files out into a scratch folder, with their filters and line ends, and the change
//! is compared with those. So no filter ever runs on the host with the agent's bytes.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use shotclock_store::At;

use super::error::{HistoryError, Result};
use super::files::write;
use super::start::{Captured, History};
use crate::change::{Change, FileChange, FileKind};
use crate::git::{Git, GitRunner, path_input, path_of, records};

/// Each takes a call of git, and a warning names only a few.
const MAX_MERGED_FILES: usize = 20;
/// A larger file is not read into memory for the sake of a warning.
const MAX_MERGED_BYTES: u64 = 4 << 20;

/// The files in which a change goes back to `HEAD`.
#[derive(Default)]
pub(super) struct Reverts {
    /// The numbers of those that are as `HEAD` has them.
    pub whole: Vec<usize>,
    /// The paths of those that have new edits too.
    pub partial: Vec<PathBuf>,
}

/// A file as a change keeps it.
struct Version {
    kind: FileKind,
    /// The plain file with its content.
    content: PathBuf,
}

impl History {
    /// Marks the files of `change` that put a dirty path back to what `HEAD` had at the start.
    ///
    /// Returns the other paths from which it takes an uncommitted edit, while making its own elsewhere in the file.
    pub async fn mark_discarded_work(
        &self,
        host: &impl GitRunner,
        template: &Path,
        change: &mut Change,
    ) -> Result<Vec<PathBuf>> {
        let mut discarding = HashSet::new();
        let mut overwritten = Vec::new();
        for repository in &self.repositories {
            let is_at_risk = |file: &&FileChange| {
                self.dirty.binary_search(&file.path).is_ok()
                    && self.owner_of(&file.path).is_some_and(|(owner, _)| owner.number == repository.number)
            };
            let files: Vec<_> = change.files.iter().filter(is_at_risk).collect();
            if files.is_empty() {
                continue;
            }
            match repository.compare_with_head(host, template, change, &files).await {
                Ok(reverts) => {
                    discarding.extend(reverts.whole);
                    overwritten.extend(reverts.partial);
                }
                // The user may have pruned the commit, or a filter may have failed. The work is then spared.
                Err(HistoryError::Git(error)) if error.is_refusal() => {
                    discarding.extend(files.iter().map(|file| file.number));
                }
                Err(error) => return Err(error),
            }
        }
        for file in &mut change.files {
            file.discards_work |= discarding.contains(&file.number);
        }
        Ok(overwritten)
    }
}

impl Captured {
    pub(super) async fn compare_with_head(
        &self,
        host: &impl GitRunner,
        template: &Path,
        change: &Change,
        files: &[&FileChange],
    ) -> Result<Reverts> {
        let scratch = tempfile::tempdir_in(template).at("create a folder in", template)?;
        let scratch = scratch.path();
        let inner = |file: &FileChange| file.path.strip_prefix(&self.tree).unwrap_or(&file.path).to_owned();

        let git = self.git(host, template, &change.root).with("GIT_INDEX_FILE", scratch.join("index"));
        let checked_out =
            self.check_out(&git, &files.iter().map(|file| inner(file)).collect(), scratch).await?;

        let mut reverts = Reverts::default();
        for (index, file) in files.iter().enumerate() {
            let mut committed = None;
            if checked_out.contains(&inner(file)) {
                committed =
                    Some(Version::read(&scratch.join("tree").join(inner(file)), &scratch.join("link"))?);
            }
            let before = file.before.map(|kind| Version { kind, content: change.before(file) });
            let after = file.after.map(|kind| Version { kind, content: change.after(file) });
            if is_put_back(before.as_ref(), after.as_ref(), committed.as_ref()).at("compare", &file.path)? {
                reverts.whole.push(file.number);
            } else if let (Some(before), Some(after), Some(committed)) = (before, after, committed)
                && index < MAX_MERGED_FILES
                && lacks_edits(&git, &after, &committed, &before).await
            {
                reverts.partial.push(file.path.clone());
            }
        }
        Ok(reverts)
    }

    /// Checks `wanted` out into `tree` in `scratch`. Returns those that `HEAD` has.
    async fn check_out(
        &self,
        git: &Git<'_, impl GitRunner>,
        wanted: &HashSet<PathBuf>,
        scratch: &Path,
    ) -> Result<HashSet<PathBuf>> {
        let Some(commit) = &self.head.commit else { return Ok(HashSet::new()) };
        git.text(&["read-tree", commit]).await?;
        let listed = git.output(&["ls-files", "-z"], Vec::new()).await?;
        let committed: HashSet<_> =
            records(&listed).map(path_of).filter(|path| wanted.contains(*path)).map(Path::to_owned).collect();
        let prefix = format!("--prefix={}/tree/", scratch.display());
        git.output(&["checkout-index", "-z", "--stdin", &prefix], path_input(&committed)).await?;
        Ok(committed)
    }
}

impl Version {
    /// The file at `path`. If that is a link, its target is written to `spare`.
    fn read(path: &Path, spare: &Path) -> Result<Self> {
        let metadata = path.symlink_metadata().at("read", path)?;
        if metadata.is_file() {
            let is_executable = metadata.permissions().mode() & 0o100 != 0;
            let kind = if is_executable { FileKind::Executable } else { FileKind::Plain };
            return Ok(Self { kind, content: path.into() });
        }
        // A submodule is checked out as an empty folder, and no link has an empty target.
        write(spare, path.read_link().unwrap_or_default().as_os_str().as_encoded_bytes())?;
        Ok(Self { kind: FileKind::Link, content: spare.into() })
    }
}

/// Whether the edits from `base` to `edited` merge into `file`, and alter it. A file whose own edits are to the same
/// lines conflicts with them, and has built on them or replaced them on purpose.
async fn lacks_edits(
    git: &Git<'_, impl GitRunner>,
    file: &Version,
    base: &Version,
    edited: &Version,
) -> bool {
    let [ours, base, theirs] = [file, base, edited].map(|version| version.content.to_string_lossy());
    let args = ["merge-file", "--stdout", "--quiet", &ours, &base, &theirs];
    let Ok(merged) = git.output_at_most(&args, Vec::new(), MAX_MERGED_BYTES).await else { return false };
    std::fs::read(&file.content).is_ok_and(|text| text != merged)
}

/// `None` stands for a file that does not exist.
fn is_put_back(
    before: Option<&Version>,
    after: Option<&Version>,
    committed: Option<&Version>,
) -> io::Result<bool> {
    if !have_same_text(after, committed)? {
        return Ok(false);
    }
    let kind = |version: Option<&Version>| version.map(|version| version.kind);
    let restores_mode = kind(after) == kind(committed) && kind(before) != kind(committed);
    Ok(restores_mode || !have_same_text(before, committed)?)
}

/// Carriage returns do not count, since `git show HEAD:file > file` takes an edit back without converting them.
fn have_same_text(one: Option<&Version>, other: Option<&Version>) -> io::Result<bool> {
    let (Some(one), Some(other)) = (one, other) else { return Ok(one.is_none() && other.is_none()) };
    let text = |version: &Version| {
        let bytes = BufReader::new(File::open(&version.content)?).bytes();
        io::Result::Ok(bytes.filter(|byte| !matches!(byte, Ok(b'\r'))))
    };
    let (mut one, mut other) = (text(one)?, text(other)?);
    loop {
        let (byte, other_byte) = (one.next().transpose()?, other.next().transpose()?);
        if byte != other_byte || byte.is_none() {
            return Ok(byte == other_byte);
        }
    }
}
