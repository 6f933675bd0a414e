//! A mistake in a job or a flag: where it is, and how to mend it.

use std::fmt;
use std::path::Path;

use crate::text::{head, printable};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct JobError {
    pub place: Location,
    /// What is wrong and what to do about it.
    pub problem: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    /// Something is missing, so there is nothing to point at.
    Nowhere,
    /// A flag or a variable, by its name.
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
        Self::Line {
            file: file.display().to_string(),
            number: before.matches('\n').count() + 1,
            text: head(source[start..].lines().next().unwrap_or_default(), 200).to_owned(),
        }
    }
}

impl JobError {
    pub fn new(place: Location, problem: impl Into<String>) -> Self {
        Self { place, problem: problem.into() }
    }

    /// What the TOML reader found in `source`.
    pub fn in_toml(file: &Path, source: &str, error: &toml::de::Error) -> Self {
        Self::new(Location::line(file, source, error.span().map_or(0, |span| span.start)), error.message())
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
