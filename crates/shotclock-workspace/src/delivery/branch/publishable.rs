//! What must never be pushed: a secret, and the user's own work.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use shotclock_store::At;
use shotclock_store::redact::{Redacting, Redactor};

use super::Branch;
use super::error::{BranchError, Result};
use super::uncommitted::Uncommitted;
use crate::change::{Change, FileChange, FileKind};
use crate::git::{GitRunner, path_of, records};

/// In a larger file, a secret that was there at the start counts too.
const MAX_COMPARED_BYTES: u64 = 32 << 20;

impl<R: GitRunner> Branch<'_, R> {
    /// Refuses a change that must not leave this machine.
    pub async fn check_publishable(&self, change: &Change, redactor: &Redactor) -> Result<()> {
        for file in change.files.iter().filter(|file| file.after.is_some()) {
            if adds_a_secret(change, file, redactor).at("read", &change.after(file))? {
                return Err(BranchError::HoldsSecret(file.path.clone()));
            }
        }
        // Once the branch is on the remote, only the difference that the agent has made is added to it.
        if self.log.pushed().is_none() {
            self.check_all_is_committed()?;
            self.check_hidden_edits(change).await?;
        }
        Ok(())
    }

    pub(super) fn check_all_is_committed(&self) -> Result<()> {
        let paths = Uncommitted::load(&self.run.private)?.paths();
        if paths.is_empty() { Ok(()) } else { Err(BranchError::Uncommitted(paths)) }
    }

    /// `git status` does not show the user's edits to a file that is marked `assume-unchanged` or `skip-worktree`.
    async fn check_hidden_edits(&self, change: &Change) -> Result<()> {
        let Some(commit) = change.head.as_ref().and_then(|head| head.commit.as_ref()) else { return Ok(()) };
        let git = self.git();
        let listed = git.output(&["ls-files", "-v", "-z"], Vec::new()).await?;
        let marked = records(&listed).filter(|record| record[0] != b'H').filter_map(|record| record.get(2..));
        for file in marked.filter_map(|path| change.file(path_of(path))) {
            if file.after.is_none() || file.before.is_none_or(|kind| kind == FileKind::Link) {
                continue;
            }
            let name = format!("{commit}:{}", file.path.display());
            let committed = git.ask(&["rev-parse", "--quiet", "--verify", &name]).await?;
            if committed != Some(self.store_as_the_user(&change.before(file), &file.path).await?) {
                return Err(BranchError::Uncommitted(vec![file.path.clone()]));
            }
        }
        Ok(())
    }
}

/// A line that the start had is on the remote already.
fn adds_a_secret(change: &Change, file: &FileChange, redactor: &Redactor) -> io::Result<bool> {
    if file.before.is_none() && holds_secret(file.path.as_os_str().as_bytes(), redactor)? {
        return Ok(true);
    }
    let (before, after) = (change.before(file), change.after(file));
    if !holds_secret(File::open(&after)?, redactor)? {
        return Ok(false);
    }
    let is_small = |path: &Path| path.metadata().is_ok_and(|found| found.len() <= MAX_COMPARED_BYTES);
    if file.before.is_none() || file.is_included || !is_small(&before) || !is_small(&after) {
        return Ok(true);
    }
    let (before, after) = (fs::read(before)?, fs::read(after)?);
    // A secret of several lines may share one with other text.
    if !holds_secret(&*before, redactor)? {
        return Ok(true);
    }
    let old: HashSet<_> = before.split_inclusive(|byte| *byte == b'\n').collect();
    let new: Vec<_> =
        after.split_inclusive(|byte| *byte == b'\n').filter(|line| !old.contains(line)).collect();
    holds_secret(&*new.concat(), redactor)
}

fn holds_secret(mut content: impl io::Read, redactor: &Redactor) -> io::Result<bool> {
    let mut search = Redacting::new(redactor, io::sink());
    io::copy(&mut content, &mut search)?;
    search.flush()?;
    search.finish()
}
