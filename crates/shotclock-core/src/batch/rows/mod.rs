//! The rows of a batch, from CSV or JSON Lines as people save them.

mod json;
mod separated;

use super::MAX_RUNS;
use super::item::{MAX_COLUMNS, MAX_NAME_BYTES, has_a_variable, variable_of};
use crate::job::key_for_column;
use crate::text::one_line;

/// The largest file of rows.
pub const MAX_ROWS_BYTES: usize = 256 << 20;

/// A table in which every row has a value, perhaps empty, for every column.
#[derive(Debug, Default, PartialEq)]
pub struct Rows {
    /// In lower case, but for the names that a job's author chooses, as in `env.agent.CI`.
    pub columns: Vec<String>,
    /// Row after row. One string takes a fraction of the memory that one for each value would.
    text: String,
    /// Where each value ends in `text`.
    ends: Vec<u32>,
    /// The line of the file on which each row begins.
    lines: Vec<u32>,
    /// What was passed over.
    pub warnings: Vec<String>,
}

/// Why a file cannot be read as rows.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RowsError {
    #[error("line {line}: {problem}")]
    At { line: usize, problem: String },
    #[error("it has no rows; give it a header, and a row for each run below that")]
    Empty,
    #[error("it has more than {MAX_RUNS} rows; split it")]
    TooMany,
}

fn at(line: usize, problem: impl Into<String>) -> RowsError {
    RowsError::At { line, problem: problem.into() }
}

impl Rows {
    /// Reads `text`, which has no byte order mark. `is_wanted` says whether the job asks for a column of some name, which
    /// tells the header from a title above it.
    pub fn parse(text: &str, is_wanted: &dyn Fn(&str) -> bool) -> Result<Self, RowsError> {
        let rows = if json::is_json(text) { json::parse(text)? } else { separated::parse(text, is_wanted)? };
        if rows.is_empty() { Err(RowsError::Empty) } else { Ok(rows) }
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn line_of(&self, row: usize) -> usize {
        self.lines[row] as usize
    }

    pub fn value(&self, row: usize, column: usize) -> &str {
        let index = row * self.columns.len() + column;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[index] as usize]
    }

    /// Adds the column that `written` on `line` names.
    fn add_column(&mut self, line: usize, written: &str) -> Result<(), RowsError> {
        let quoted = one_line(written, MAX_NAME_BYTES);
        if !is_a_name(written) {
            let problem =
                format!("{quoted:?} is not a column's name; begin the file with a header, such as `repo`");
            return Err(at(line, problem));
        }
        let name = column_name(written);
        if let Some(other) = self.columns.iter().find(|other| {
            **other == name || (has_a_variable(&name) && variable_of(other) == variable_of(&name))
        }) {
            return Err(at(
                line,
                format!("the columns {other:?} and {quoted:?} would share a name; rename one"),
            ));
        }
        if self.columns.len() == MAX_COLUMNS {
            return Err(at(line, format!("there are more than {MAX_COLUMNS} columns; remove some")));
        }
        self.columns.push(name);
        Ok(())
    }

    /// `values` has one for each column.
    fn add_row(&mut self, line: usize, values: &[impl AsRef<str>]) -> Result<(), RowsError> {
        if self.len() == MAX_RUNS {
            return Err(RowsError::TooMany);
        }
        for value in values {
            if value.as_ref().contains('\0') {
                return Err(at(line, "a value holds a NUL, which no variable can; remove it"));
            }
            self.text += value.as_ref();
            self.ends.push(self.text.len() as u32);
        }
        self.lines.push(line as u32);
        Ok(())
    }
}

/// A file with no header most often begins with an address, a path or a number.
fn is_a_name(written: &str) -> bool {
    written.len() <= MAX_NAME_BYTES
        && written.chars().any(|c| c.is_alphabetic() || c == '#')
        && !written.contains(|c: char| c.is_control() || "/\\@{}\"".contains(c))
}

/// The name that a column goes by, however it was spelled.
pub(super) fn column_name(written: &str) -> String {
    let written = written.trim();
    key_for_column(written).unwrap_or_else(|| written.to_lowercase())
}
