//! A mistake in a job or an override: where it is, and what is wrong.

use std::fmt;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::kind::Kind;
use crate::text::{head, printable};

/// How much of the line at fault is quoted.
const MAX_QUOTED_BYTES: usize = 200;

/// Why a job was refused. The messages name no flag or command: each interface adds its own remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct JobError {
    pub place: Location,
    /// The message without its place: the key at fault, if there is one, and the cause in words.
    pub problem: String,
    pub cause: Cause,
}

/// What is wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error("no agent is named; set it to one of {}", Kind::names())]
    NoAgent,
    #[error("there is no prompt; set `prompt` or `prompt_file`")]
    NoPrompt,
    #[error("a `script` agent needs a file of steps")]
    NoScript,
    #[error("unknown key; did you mean `{nearest}`?")]
    UnknownKey { nearest: String },
    #[error("this is a section; write `[{section}]` and put its keys below")]
    NotATable { section: String },
    #[error("a `{kind}` agent cannot honour this; remove it")]
    NotHonoured { kind: Kind },
    #[error("must be above zero")]
    NotAboveZero,
    /// A rule that is particular to one key, or a message from the TOML reader.
    #[error("{0}")]
    Invalid(String),
}

impl From<String> for Cause {
    fn from(problem: String) -> Self {
        Self::Invalid(problem)
    }
}

impl From<&str> for Cause {
    fn from(problem: &str) -> Self {
        Self::Invalid(problem.into())
    }
}

/// A mistake that has not been traced to its line or its override yet.
#[derive(Debug)]
pub(super) struct KeyError {
    pub path: String,
    pub cause: Cause,
}

impl KeyError {
    pub fn new(path: impl Into<String>, cause: impl Into<Cause>) -> Self {
        Self { path: path.into(), cause: cause.into() }
    }
}

/// Where a mistake was written.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    /// Something is missing, so there is nothing to point at.
    Nowhere,
    /// A flag or a variable, by the name that its [`Override`](super::Override) gave.
    Flag(String),
    Line {
        file: String,
        number: usize,
        text: String,
    },
}

impl Location {
    /// The line of `source` that holds the byte at `offset`.
    pub fn line(file: &Path, source: &str, offset: usize) -> Self {
        let before = head(source, offset);
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let text = source[start..].lines().next().unwrap_or_default();
        Self::Line {
            file: file.display().to_string(),
            number: before.matches('\n').count() + 1,
            text: head(text, MAX_QUOTED_BYTES).to_owned(),
        }
    }

    /// The line of `source` that sets the key at `path`, or else the nearest table around it.
    pub(super) fn of_key(file: &Path, source: &str, path: &str) -> Self {
        match offset_of(source, path) {
            Some(offset) => Self::line(file, source, offset),
            None => Self::Nowhere,
        }
    }
}

fn offset_of(source: &str, path: &str) -> Option<usize> {
    let root = DeValue::Table(DeTable::parse(source).ok()?.into_inner());
    let mut value = &root;
    let mut offset = None;
    for name in path.split('.') {
        let Some((start, inner)) = child(value, name) else { break };
        offset = Some(start);
        value = inner;
    }
    offset
}

/// What `value` has under a key or an index, with the offset at which that is written.
fn child<'a, 'i>(value: &'a DeValue<'i>, name: &str) -> Option<(usize, &'a DeValue<'i>)> {
    if let Some(items) = value.as_array() {
        let item = items.get(name.parse::<usize>().ok()?)?;
        return Some((item.span().start, item.get_ref()));
    }
    let (key, inner) = value.as_table()?.iter().find(|(key, _)| key.get_ref() == name)?;
    Some((key.span().start, inner.get_ref()))
}

impl JobError {
    /// What the TOML reader found in `source`.
    pub fn in_toml(file: &Path, source: &str, error: &toml::de::Error) -> Self {
        let offset = error.span().map_or(0, |span| span.start);
        let place = Location::line(file, source, offset);
        Self { place, problem: error.message().into(), cause: error.message().into() }
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = printable(&self.problem);
        match &self.place {
            Location::Nowhere => f.write_str(&problem),
            Location::Flag(flag) => write!(f, "{flag}: {problem}"),
            Location::Line { file, number, text } => {
                write!(f, "{file}, line {number}: {problem}\n{number:>5} | {}", printable(text))
            }
        }
    }
}
