//! One rule of an `[approvals]` list, such as `shell(git push *)`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A pattern for calls, in one language for every agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    /// The rule as it was written.
    text: String,
    pub scope: RuleScope,
    /// What it matches within its scope. For [`RuleScope::Tool`], that is the tool's name in lower case.
    pub glob: String,
}

/// The kind of call that a rule is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleScope {
    Shell,
    Edit,
    Read,
    Fetch,
    /// Any call, by the agent's name for its tool.
    Tool,
}

/// Why a text is not a usable rule.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RuleError {
    #[error(
        "{text:?} is not a rule; write shell(GLOB), edit(GLOB), read(GLOB), fetch(GLOB) or a tool's name"
    )]
    Malformed { text: String },
    #[error("{text:?} would never match; write the path from the workspace or from the root")]
    UnmatchablePath { text: String },
}

impl RuleScope {
    fn named(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase().as_str() {
            "shell" => Some(Self::Shell),
            "edit" => Some(Self::Edit),
            "read" => Some(Self::Read),
            "fetch" => Some(Self::Fetch),
            _ => None,
        }
    }
}

impl TryFrom<String> for Rule {
    type Error = RuleError;

    fn try_from(text: String) -> Result<Self, RuleError> {
        let trimmed = text.trim();
        let call = trimmed.strip_suffix(')').and_then(|rest| rest.split_once('('));
        let (word, glob) = call.unwrap_or((trimmed, "*"));
        let Some(scope) = RuleScope::named(word.trim()) else {
            if !is_tool_name(trimmed) {
                return Err(RuleError::Malformed { text });
            }
            return Ok(Self { glob: trimmed.to_lowercase(), scope: RuleScope::Tool, text });
        };

        let glob = glob.split_whitespace().collect::<Vec<_>>().join(" ");
        if glob.is_empty() {
            return Err(RuleError::Malformed { text });
        }
        let is_path = matches!(scope, RuleScope::Edit | RuleScope::Read);
        if is_path && (glob.starts_with("~/") || glob.starts_with("./")) {
            return Err(RuleError::UnmatchablePath { text });
        }
        Ok(Self { text, scope, glob })
    }
}

fn is_tool_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c == '(' || c == ')')
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.text
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Rule {
    pub(crate) fn matches(&self, text: &str) -> bool {
        if glob_matches(&self.glob, text) {
            return true;
        }
        // `git push *` also stands for `git push` with no arguments.
        self.scope == RuleScope::Shell
            && self.glob.strip_suffix(" *").is_some_and(|bare| glob_matches(bare, text))
    }

    /// Whether the glob begins with `prefix`, and goes on with a word of its own.
    pub(crate) fn continues(&self, prefix: &str) -> bool {
        self.glob.strip_prefix(prefix).is_some_and(|rest| !rest.starts_with('*'))
    }
}

/// `*` stands for anything, and nothing else is special.
fn glob_matches(glob: &str, text: &str) -> bool {
    let Some((first, rest)) = glob.split_once('*') else { return glob == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(mut unmatched) = text.strip_prefix(first).and_then(|text| text.strip_suffix(last)) else {
        return false;
    };
    for piece in middle.split('*') {
        let Some((_, after)) = unmatched.split_once(piece) else { return false };
        unmatched = after;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_tools_syntax_is_not_taken_for_a_name() {
        for text in ["Bash(git push:*)", "git push", "shell(", "shell()", ""] {
            assert_eq!(Rule::try_from(text.to_owned()), Err(RuleError::Malformed { text: text.into() }));
        }
    }

    #[test]
    fn a_path_that_no_call_is_spelt_as_is_refused() {
        for text in ["edit(./src/*)", "read( ~/.ssh/*)"] {
            assert_eq!(
                Rule::try_from(text.to_owned()),
                Err(RuleError::UnmatchablePath { text: text.into() })
            );
        }
    }
}
