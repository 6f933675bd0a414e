//! Judging a change by its paths: `validate.protect`, `validate.only` and `validate.require_change`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::globs::{Effect, GlobError, Globs};
use super::{ChangedPath, Status, folder_of, test_runners};
use crate::job::Validate;
use crate::journal::Check;
use crate::text::{list_some, path_on_one_line};

/// What a job demands of the change.
#[derive(Clone, Debug, Default)]
pub struct ChangeRules {
    protect: Globs,
    only: Globs,
    /// `validate.only` as the job has it.
    only_as_written: String,
    requires_change: bool,
}

impl ChangeRules {
    /// `exists` tells what was there at the start.
    pub fn new(validate: &Validate, exists: impl Fn(&Path) -> bool) -> Result<Self, GlobError> {
        Ok(Self {
            protect: Globs::new(&validate.protect, &exists)?,
            only: Globs::new(&validate.only, &exists)?,
            only_as_written: validate.only.join(", "),
            requires_change: validate.require_change,
        })
    }

    /// The plain paths of `validate.protect` that did not exist. They may be misspelt.
    pub fn missing(&self) -> Vec<PathBuf> {
        self.protect.missing()
    }

    /// Whether a file or a link is protected by its path alone. [`Self::defect`] also goes by what is new, and
    /// by what a file holds.
    pub fn is_protected(&self, path: &Path) -> bool {
        // A link on the way to a protected path decides what is found there.
        let is_on_the_way = || self.protect.literals().any(|literal| literal.starts_with(path));
        self.protects(path, || test_runners::is_configuration(path) || is_on_the_way())
    }

    /// Whether no change may touch `path`, going by the path alone.
    pub fn forbids(&self, path: &Path) -> bool {
        self.is_protected(path) || self.is_outside_only(path)
    }

    fn is_outside_only(&self, path: &Path) -> bool {
        !self.only.is_empty() && !self.only.matches(path)
    }

    /// The first rule that the change breaks, and what to tell the agent.
    ///
    /// `read` gives the text of a file as the agent left it, changed or not. It is called for few files.
    pub fn defect(
        &self,
        paths: &[ChangedPath],
        read: impl Fn(&Path) -> Option<String>,
    ) -> Option<(Check, String)> {
        let added = paths.iter().filter(|changed| changed.status == Status::Added);
        let added: BTreeSet<_> = added.map(|changed| changed.path.as_path()).collect();

        let is_protected = |changed: &ChangedPath| {
            self.is_protected(&changed.path)
                || self.protects(&changed.path, || self.loads_ahead_of_tests(changed, &added, &read))
        };
        if let Some(list) = list_where(paths, is_protected) {
            return Some((Check::Protect, format!("protected paths must be put back as they were: {list}")));
        }
        if let Some(list) = list_where(paths, |changed| self.is_outside_only(&changed.path)) {
            let allowed = &self.only_as_written;
            let message =
                format!("only {allowed} may change, so these must be put back as they were: {list}");
            return Some((Check::Only, message));
        }
        if self.requires_change && paths.is_empty() {
            let message = "nothing has changed, and the task needs a change; ignored files do not count";
            return Some((Check::Change, message.into()));
        }
        None
    }

    /// Where the job's entries say nothing of `path`, a job that protects anything leaves it to `by_default`.
    fn protects(&self, path: &Path, by_default: impl FnOnce() -> bool) -> bool {
        if self.protect.is_empty() {
            return false;
        }
        match self.protect.effect_on(path) {
            Some(effect) => effect == Effect::Selects,
            None => by_default(),
        }
    }

    fn loads_ahead_of_tests(
        &self,
        changed: &ChangedPath,
        added: &BTreeSet<&Path>,
        read: &impl Fn(&Path) -> Option<String>,
    ) -> bool {
        let path = changed.path.as_path();
        // A folder that the agent has only now made a package may still be the one that the check runs in.
        let was_package = |folder: &Path| {
            let marker = folder.join("__init__.py");
            !added.contains(marker.as_path()) && read(&marker).is_some()
        };
        match changed.status {
            Status::Removed => false,
            Status::Changed => test_runners::has_hook(path, read),
            Status::Added => {
                self.joins_protected_go_tests(path)
                    || test_runners::would_shadow(path, was_package)
                    || test_runners::has_hook(path, read)
            }
        }
    }

    /// Go builds all the tests of a folder into one program, so a new file can end it before the others run.
    fn joins_protected_go_tests(&self, path: &Path) -> bool {
        test_runners::is_go_test(path)
            && self
                .protect
                .literals()
                .any(|literal| test_runners::is_go_test(literal) && folder_of(literal) == folder_of(path))
    }
}

/// `tests/a (changed), tests/b (added)`, or `None` if no path is at fault.
fn list_where(paths: &[ChangedPath], is_at_fault: impl Fn(&ChangedPath) -> bool) -> Option<String> {
    let list = list_some(paths.iter().filter(|changed| is_at_fault(changed)).map(|changed| {
        format!("{} ({})", path_on_one_line(&changed.path.to_string_lossy()), changed.status.as_str())
    }));
    (!list.is_empty()).then_some(list)
}
