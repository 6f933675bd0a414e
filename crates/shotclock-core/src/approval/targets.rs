//! What a call runs, edits, reads or fetches, in the form that rules are matched against.

use std::path::{Component, Path, PathBuf};

use super::shell::{self, ShellError};
use crate::agent::Subject;
use crate::job::{Rule, RuleScope};

/// The commands, paths or URLs of one call.
#[derive(Debug, Default)]
pub(super) struct Targets {
    /// Each target, in every way that it can be written.
    spellings: Vec<Vec<String>>,
    /// Texts that are enough to ask or deny, though they need no allowing.
    implied: Vec<String>,
    /// The same, for any rule that starts with one of them.
    prefixes: Vec<String>,
}

/// Why a call cannot be matched against the rules of its scope.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum TargetError {
    #[error("the agent does not say what it is for")]
    Unstated,
    #[error(transparent)]
    Shell(#[from] ShellError),
}

pub(super) fn scope_of(subject: &Subject) -> RuleScope {
    match subject {
        Subject::Shell { .. } => RuleScope::Shell,
        Subject::Edit(_) => RuleScope::Edit,
        Subject::Read(_) => RuleScope::Read,
        Subject::Fetch(_) => RuleScope::Fetch,
        Subject::Question | Subject::Other => RuleScope::Tool,
    }
}

impl Targets {
    pub fn of(subject: &Subject, workspace: &Path) -> Result<Self, TargetError> {
        match subject {
            Subject::Shell { command, .. } if command.is_empty() => Err(TargetError::Unstated),
            Subject::Shell { command, .. } => {
                let commands = shell::commands_in(command)?;
                Ok(Self {
                    spellings: commands.written.into_iter().map(|command| vec![command]).collect(),
                    implied: commands.implied,
                    prefixes: commands.prefixes,
                })
            }
            Subject::Edit(paths) => Self::of_paths(paths, workspace),
            Subject::Read(paths) => {
                let mut targets = Self::of_paths(paths, workspace)?;
                // A search reads what is in its folder.
                targets.implied = targets.spellings.iter().flatten().map(|path| format!("{path}/")).collect();
                Ok(targets)
            }
            Subject::Fetch(urls) => Self::spelt(urls.iter().map(|url| vec![url.clone()]).collect()),
            Subject::Question | Subject::Other => Ok(Self::default()),
        }
    }

    fn of_paths(paths: &[String], workspace: &Path) -> Result<Self, TargetError> {
        Self::spelt(paths.iter().map(|path| spellings_of(path, workspace)).collect())
    }

    fn spelt(spellings: Vec<Vec<String>>) -> Result<Self, TargetError> {
        if spellings.is_empty() {
            return Err(TargetError::Unstated);
        }
        Ok(Self { spellings, ..Self::default() })
    }

    /// Whether anything that the call may do matches `rule`, which is enough to ask or deny.
    pub fn any_may_match(&self, rule: &Rule) -> bool {
        self.spellings.iter().flatten().chain(&self.implied).any(|text| rule.matches(text))
            || self.prefixes.iter().any(|prefix| rule.continues(prefix))
    }

    /// Whether each target matches one of `rules`, which it takes to allow.
    pub fn all_match(&self, rules: &[&Rule]) -> bool {
        let is_matched = |text: &String| rules.iter().any(|rule| rule.matches(text));
        !self.spellings.is_empty() && self.spellings.iter().all(|target| target.iter().any(is_matched))
    }
}

/// The path from the workspace, if it lies there, and the whole path. Neither has any `..`.
fn spellings_of(path: &str, workspace: &Path) -> Vec<String> {
    let mut absolute = PathBuf::new();
    for component in workspace.join(path).components() {
        if component == Component::ParentDir {
            absolute.pop();
        } else {
            absolute.push(component);
        }
    }
    let mut spellings = Vec::new();
    if let Ok(relative) = absolute.strip_prefix(workspace) {
        spellings.push(relative.display().to_string());
    }
    spellings.push(absolute.display().to_string());
    spellings
}
