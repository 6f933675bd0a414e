//! What a job says about the paths of a private copy, and how a change stands with that.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shotclock_core::change::{ChangeRules, ChangedPath, Globs, Status};
use shotclock_core::follow_up::Part;
use shotclock_core::job::Job;
use shotclock_core::journal::Check;
use shotclock_core::text::list_some;
use shotclock_store::{At, PrivateDir, json_file, open_regular, write_atomically};
use shotclock_workspace::GuardedPaths;
use shotclock_workspace::change::{Change, FileChange};
use shotclock_workspace::copy::PrivateCopy;

use super::error::Result;

/// The rules read a source file only to find what it declares.
const MAX_READ_BYTES: u64 = 1 << 20;

pub(crate) struct Scope {
    copy: Arc<PrivateCopy>,
    /// `deliver.include`.
    pub(super) include: Arc<Globs>,
    pub(super) rules: ChangeRules,
    /// The job's own files and its host scripts, from the root.
    guarded: BTreeSet<PathBuf>,
    /// The change as `setup` has left it.
    pub(super) edits_of_setup: RefCell<Option<Change>>,
    pub(super) part: Cell<Part>,
    /// The changes of the run's earlier parts, the oldest first.
    earlier: RefCell<Vec<Change>>,
}

/// Where the change is kept as `setup` has left it.
pub(super) fn edits_of_setup(private: &PrivateDir) -> PathBuf {
    private.copy().join("setup-change")
}

impl Scope {
    pub(super) fn new(
        job: &Job,
        job_file: Option<&Path>,
        copy: Arc<PrivateCopy>,
        private: &PrivateDir,
    ) -> Result<Self> {
        let origin = copy.origin();
        // A later runner has the stored job, and would not know the file that it came from.
        let saved = private.guarded_in_copy();
        let mut guarded: BTreeSet<PathBuf> = json_file::read(&saved)?.unwrap_or_default();
        let count = guarded.len();
        for path in GuardedPaths::fixed_roots(job, job_file, &origin.workspace()) {
            guarded.extend(path.strip_prefix(&origin.root).ok().map(Into::into));
        }
        if guarded.len() > count {
            write_atomically(&saved, &serde_json::to_vec(&guarded).at("write", &saved)?)?;
        }

        let mut validate = job.validate.clone();
        validate.protect.extend(link_targets(&validate.protect, &origin.workspace_in(&copy.start())));
        let include = Arc::new(Globs::new(&job.deliver.include, |path| copy.had(path))?);
        let rules = ChangeRules::new(&validate, |path| copy.had(path))?;
        let edits_of_setup = RefCell::new(Change::load(&edits_of_setup(private))?);
        Ok(Self {
            copy,
            include,
            rules,
            guarded,
            edits_of_setup,
            part: Cell::default(),
            earlier: RefCell::default(),
        })
    }

    pub(super) fn set_part(&self, part: Part, earlier: Vec<Change>) {
        self.part.set(part);
        self.earlier.replace(earlier);
    }

    /// Whether `file` of `change` only takes back an earlier part's work, which is the run's own and not the user's.
    pub(super) fn takes_back_own_work(&self, change: &Change, file: &FileChange) -> bool {
        self.earlier.borrow().iter().any(|earlier| change.takes_back(file, earlier))
    }

    /// Whether the start had `path` as an earlier part has left it.
    pub(super) fn starts_from_own_work(&self, change: &Change, path: &Path) -> bool {
        let Some(file) = change.file(path) else { return false };
        self.earlier.borrow().iter().any(|earlier| change.builds_on(file, earlier))
    }

    /// Takes the job's own files out of `change`, so that nobody can apply them.
    pub(super) fn remove_guarded(&self, change: &mut Change) {
        change.files.retain(|file| !self.is_guarded(&file.path));
    }

    pub(super) fn forbids_commits_to(&self, path: &Path) -> bool {
        let Ok(inside) = path.strip_prefix(&self.copy.origin().prefix) else { return true };
        self.is_guarded(path) || self.rules.forbids(inside) || self.copy.was_ignored(path)
    }

    pub(super) fn is_guarded(&self, path: &Path) -> bool {
        // A link on the way to a guarded file decides what is found there.
        self.guarded.iter().any(|guarded| path.starts_with(guarded) || guarded.starts_with(path))
    }

    /// Names the job's own files that `change` touches, if it touches any.
    pub fn tampering(&self, change: &Change) -> Option<String> {
        let touched: Vec<_> = change.files.iter().filter(|file| self.is_guarded(&file.path)).collect();
        let describe = |file: &&FileChange| {
            let ChangedPath { path, status } = self.changed_path(file);
            format!("{} ({})", path.display(), status.as_str())
        };
        (!touched.is_empty()).then(|| list_some(touched.iter().map(describe)))
    }

    /// The first of the job's rules that `change` breaks.
    pub fn defect(&self, change: &Change) -> Option<(Check, String)> {
        let earlier = self.earlier.borrow();
        let replaced = earlier.last().filter(|_| self.part.get().replaces_the_last());
        // For `validate.require_change`, the work that a follow-up began with is not its own.
        let is_idle = replaced.is_some_and(|replaced| change.has_same_files_as(replaced));
        if let Some(defect) = is_idle.then(|| self.rules.defect(&[], |_| None)).flatten() {
            return Some(defect);
        }
        self.rules.defect(&self.changed_paths(change), |path| read_source(&self.file_after(change, path)?))
    }

    /// The paths of `change`, from the workspace, less those that are as `setup` has left them.
    pub fn changed_paths(&self, change: &Change) -> Vec<ChangedPath> {
        let setups = self.edits_of_setup.borrow();
        let is_of_setup = |file| setups.as_ref().is_some_and(|setups| change.leaves_the_same(file, setups));
        change.files.iter().filter(|file| !is_of_setup(file)).map(|file| self.changed_path(file)).collect()
    }

    fn changed_path(&self, file: &FileChange) -> ChangedPath {
        let status = match (file.before, file.after) {
            (None, _) => Status::Added,
            (_, None) => Status::Removed,
            _ => Status::Changed,
        };
        ChangedPath {
            path: file.path.strip_prefix(&self.copy.origin().prefix).unwrap_or(&file.path).into(),
            status,
        }
    }

    /// Whether the start plus `change` has anything at `path`, which starts from the workspace.
    pub fn has_after(&self, change: &Change, path: &Path) -> bool {
        match self.changed_file(change, path) {
            Some(file) => file.after.is_some(),
            None => self.copy.had(path),
        }
    }

    /// Where to read `path` of the workspace as `change` leaves it.
    fn file_after(&self, change: &Change, path: &Path) -> Option<PathBuf> {
        match self.changed_file(change, path) {
            Some(file) => file.after.map(|_| change.after(file)),
            None => Some(self.copy.origin().workspace_in(&self.copy.start()).join(path)),
        }
    }

    fn changed_file<'c>(&self, change: &'c Change, path: &Path) -> Option<&'c FileChange> {
        change.file(&self.copy.origin().prefix.join(path))
    }
}

pub(super) fn read_source(path: &Path) -> Option<String> {
    let mut text = Vec::new();
    open_regular(path).ok()?.take(MAX_READ_BYTES).read_to_end(&mut text).ok()?;
    Some(String::from_utf8_lossy(&text).into_owned())
}

/// What the links among `entries` lead to, where that is in `workspace` too.
fn link_targets(entries: &[String], workspace: &Path) -> Vec<String> {
    let mut targets = Vec::new();
    for entry in entries {
        let written: PathBuf = workspace.join(entry).components().collect();
        if let Ok(real) = fs::canonicalize(&written)
            && real != written
            && let Ok(inside) = real.strip_prefix(workspace)
            && !inside.as_os_str().is_empty()
        {
            targets.extend(inside.to_str().map(String::from));
        }
    }
    targets
}
