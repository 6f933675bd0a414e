//! `changes.patch` of a direct run.

use std::fs;
use std::path::PathBuf;

use super::baseline::{Baseline, Comparison, PatchError};
use crate::change::{Patch, PatchFile, PatchOptions, parse_numstat, split_off_largest};
use crate::git::{GitError, GitRunner, path_input, path_of, records};

const DIFF: [&str; 4] = ["diff-index", "--cached", "--no-ext-diff", "--no-textconv"];

/// A file that differs between the start and the index.
struct ChangedFile {
    /// From the top of the repository.
    path: PathBuf,
    /// Its mode and its id at the start. Both are all zeroes for a new file.
    entry_before: String,
    /// Its two sides together.
    bytes: u64,
}

impl Baseline {
    /// Call this once the agent's processes are gone.
    pub async fn write_patch(
        &self,
        runner: &impl GitRunner,
        options: &PatchOptions<'_>,
    ) -> Result<Patch, PatchError> {
        let mut patch = Patch::default();
        let Some(comparison) = self.compare(runner).await? else {
            fs::write(options.path, "")?;
            return Ok(patch);
        };
        let unstaged = &comparison.unstaged;
        patch.leave_out(&self.paths_from_top(&unstaged.filtered), "that git filters, as with LFS");
        patch.leave_out(&self.paths_from_top(&unstaged.unreadable), "that cannot be read");
        // Part of a patch would apply without a word, so a failure leaves no file.
        comparison.write(&mut patch, options).await.inspect_err(|_| _ = fs::remove_file(options.path))?;
        Ok(patch)
    }
}

impl<R: GitRunner> Comparison<'_, R> {
    async fn write(&self, patch: &mut Patch, options: &PatchOptions<'_>) -> Result<(), PatchError> {
        let mut file = self.write_diff(options).await?;
        if file.is_too_large() {
            let large = self.unstage_largest(options.max_size.0).await?;
            patch.leave_out_as_too_large(&large, options);
            file = self.write_diff(options).await?;
        }
        if file.is_too_large() {
            return Err(PatchError::TooLarge(options.max_size));
        }
        patch.warnings.extend(file.finish()?);
        let counted =
            self.index.git.text(&[&DIFF[..], &["-z", "--numstat", &self.start, "--"]].concat()).await?;
        patch.stats.extend(parse_numstat(&counted));
        Ok(())
    }

    async fn write_diff<'a>(&self, options: &PatchOptions<'a>) -> Result<PatchFile<'a>, PatchError> {
        let mut file = PatchFile::create(options)?;
        let args = [&DIFF[..], &["--patch", "--binary", "--find-renames", &self.start, "--"]].concat();
        self.index.git.stream(&args, Vec::new(), |piece| file.push(piece)).await?;
        Ok(file)
    }

    /// Puts the largest files back to the start in the index, so that the rest fit in `room`, and returns them.
    async fn unstage_largest(&self, room: u64) -> Result<Vec<PathBuf>, GitError> {
        let mut files = self.changed_files().await?;
        let large = split_off_largest(&mut files, room, |file| file.bytes, |file| &file.path);
        let mut entries = Vec::new();
        for file in &large {
            entries.extend(format!("{}\t", file.entry_before).as_bytes());
            entries.extend(path_input([&file.path]));
        }
        self.index.git.output(&["update-index", "-z", "--index-info"], entries).await?;
        Ok(large.into_iter().map(|file| file.path).collect())
    }

    async fn changed_files(&self) -> Result<Vec<ChangedFile>, GitError> {
        let git = &self.index.git;
        let listed =
            git.output(&[&DIFF[..], &["-z", "--raw", &self.start, "--"]].concat(), Vec::new()).await?;
        let mut files = Vec::new();
        let mut ids = String::new();
        let mut fields = records(&listed);
        while let (Some(entries), Some(path)) = (fields.next(), fields.next()) {
            let entries = String::from_utf8_lossy(entries);
            if let [mode, _, before, after, _] =
                entries.trim_start_matches(':').split(' ').collect::<Vec<_>>()[..]
            {
                ids += &format!("{before}\n{after}\n");
                files.push(ChangedFile {
                    path: path_of(path).into(),
                    entry_before: format!("{mode} {before}"),
                    bytes: 0,
                });
            }
        }

        let sizes = git.output(&["cat-file", "--batch-check=%(objectsize)"], ids.into()).await?;
        let sizes = String::from_utf8_lossy(&sizes);
        // A side that does not exist has a line without a number.
        let mut sizes = sizes.lines().map(|line| line.parse::<u64>().unwrap_or(0));
        for file in &mut files {
            file.bytes = sizes.by_ref().take(2).sum();
        }
        Ok(files)
    }
}
