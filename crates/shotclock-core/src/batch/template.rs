//! From one job, its rows and its variations to the job of each item.

use std::collections::BTreeSet;

use super::MAX_RUNS;
use super::item::{Item, MAX_VARIABLE_BYTES, variable_of};
use super::placeholders::{fill, names_in, variables_in};
use super::rows::{Rows, RowsError};
use super::variation::Variation;
use crate::job::{Draft, JobError, Override, TextUse, key_for_column, key_meant_by_column};
use crate::text::{count, list_some};

/// What a batch asks for.
#[derive(Debug)]
pub struct Template {
    job: Draft,
    variations: Vec<Variation>,
    repeats: u32,
    rows: Option<Rows>,
    /// The names in double braces, anywhere in the job.
    placeholders: BTreeSet<String>,
    /// The columns' variables that the job's commands read.
    variables: BTreeSet<String>,
    pub warnings: Vec<String>,
}

/// Why a job and its rows do not go together.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TemplateError {
    #[error(transparent)]
    Rows(#[from] RowsError),
    #[error("that makes more than {MAX_RUNS} runs; split the batch")]
    TooManyRuns,
    #[error("`{0}` is varied twice, or is a column too; keep one")]
    SetTwice(String),
    #[error("the column `{column}` is no key; did you mean `{nearest}`?")]
    NoSuchKey { column: String, nearest: String },
    #[error("the job uses {wanted}, and the columns are {columns}; mend the header, or add one")]
    NoSuchColumn { wanted: String, columns: String },
    #[error("the job uses {0}, and there are no rows to fill that")]
    NoRows(String),
    #[error("line {line}: the value for ${variable} is larger than 100 KiB, which no variable can hold")]
    TooLongForVariable { line: usize, variable: String },
}

impl Template {
    /// `rows` is the text of their file.
    pub fn new(
        mut job: Draft,
        variations: Vec<Variation>,
        repeats: u32,
        rows: Option<&str>,
    ) -> Result<Self, TemplateError> {
        let mut placeholders = BTreeSet::new();
        let mut variables = BTreeSet::new();
        let mut look_at = |path: &str, text: &str| {
            placeholders.extend(
                names_in(text).into_iter().filter(|name| name != "run" || !path.starts_with("deliver.")),
            );
            if TextUse::of(path) == TextUse::Command {
                variables.extend(variables_in(text));
            }
            Ok(None)
        };
        _ = job.edit_texts(&mut look_at);
        for Variation { key, values } in &variations {
            values.iter().for_each(|value| _ = look_at(key, value));
        }

        let mut template =
            Self { job, variations, repeats, rows: None, placeholders, variables, warnings: Vec::new() };
        if let Some(text) = rows {
            let mut rows = Rows::parse(text, &|column| template.names(column))?;
            template.warnings.append(&mut rows.warnings);
            template.check_columns(&rows)?;
            template.check_values(&rows)?;
            template.rows = Some(rows);
        } else {
            template.check_without_rows()?;
        }
        template.check_variations()?;
        Ok(template)
    }

    /// How many items there are.
    pub fn len(&self) -> usize {
        let sizes = self.variations.iter().map(|variation| variation.values.len());
        sizes
            .chain([self.rows.as_ref().map_or(1, Rows::len), self.repeats as usize])
            .fold(1, usize::saturating_mul)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The variations take turns, and repeats come last, so a batch that is cut short still compares like with like.
    pub fn item(&self, index: usize) -> Item {
        let mut item = Item::default();
        let mut rest = index;
        for Variation { key, values } in self.variations.iter().rev() {
            item.vary.insert(key.clone(), values[rest % values.len()].clone());
            rest /= values.len();
        }
        if let Some(rows) = &self.rows {
            let row = rest % rows.len();
            rest /= rows.len();
            item.row = row as u32 + 1;
            for (column, name) in rows.columns.iter().enumerate() {
                item.values.insert(name.clone(), rows.value(row, column).into());
            }
        }
        item.repeat = rest as u32 + 1;
        item
    }

    /// The line of the rows' file that `item` is from.
    pub fn line_of(&self, item: &Item) -> Option<usize> {
        Some(self.rows.as_ref()?.line_of(item.row as usize - 1))
    }

    /// `vary` and `each` are what the interface calls the variations and the rows.
    pub fn job_of(&self, item: &Item, vary: &str, each: &str) -> Result<Draft, JobError> {
        let mut job = self.job.clone();
        for Variation { key, .. } in &self.variations {
            job.set(Override::cell(vary, key, &item.vary[key]));
        }
        job.edit_texts(|path, text| fill(path, text, &item.values))?;
        for (column, value) in &item.values {
            // An empty cell leaves the job's own value.
            if value.is_empty() || key_for_column(column).is_none() {
                continue;
            }
            job.set(Override::cell(each, column, value));
            if TextUse::of(column) == TextUse::Command {
                fill(column, value, &item.values).map_err(|problem| job.mistake(column, problem))?;
            }
        }
        Ok(job)
    }

    /// `text` is what the file of `item`'s prompt holds. `None` if it names no column.
    pub fn fill_prompt(item: &Item, text: &str) -> Option<String> {
        fill("prompt", text, &item.values).ok().flatten()
    }

    /// Whether the job asks for `column`, in braces or as a variable.
    fn names(&self, column: &str) -> bool {
        self.placeholders.contains(column) || self.variables.contains(&variable_of(column))
    }

    fn uses(&self, column: &str) -> bool {
        self.names(column) || key_for_column(column).is_some()
    }

    /// The placeholders that look like a column's name and are none, as a list to read.
    fn unfilled(&self, columns: &[String]) -> String {
        let is_a_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-. ".contains(c));
        let unfilled = self.placeholders.iter().filter(|name| is_a_name(name) && !columns.contains(name));
        list_some(unfilled.map(|name| format!("{{{{{name}}}}}")))
    }

    /// A prompt may quote a template's braces, so those are a mistake only where the batch has no other point.
    fn check_without_rows(&mut self) -> Result<(), TemplateError> {
        if let Some(variable) = self.variables.first() {
            return Err(TemplateError::NoRows(format!("${variable}")));
        }
        match self.unfilled(&[]) {
            unfilled if unfilled.is_empty() => {}
            unfilled if self.len() == 1 => return Err(TemplateError::NoRows(unfilled)),
            unfilled => self.warnings.push(format!("there are no rows, so nothing fills {unfilled}")),
        }
        Ok(())
    }

    fn check_variations(&self) -> Result<(), TemplateError> {
        if self.len() > MAX_RUNS {
            return Err(TemplateError::TooManyRuns);
        }
        let mut keys: BTreeSet<&String> = self.rows.iter().flat_map(|rows| &rows.columns).collect();
        keys.retain(|column| key_for_column(column).is_some());
        match self.variations.iter().find(|variation| !keys.insert(&variation.key)) {
            Some(variation) => Err(TemplateError::SetTwice(variation.key.clone())),
            None => Ok(()),
        }
    }

    fn check_columns(&mut self, rows: &Rows) -> Result<(), TemplateError> {
        for column in &rows.columns {
            if let Some(nearest) = key_meant_by_column(column).filter(|_| !self.uses(column)) {
                return Err(TemplateError::NoSuchKey { column: column.clone(), nearest });
            }
        }
        let columns = list_some(rows.columns.iter().map(|column| format!("`{column}`")));
        let has_a_column =
            |variable: &&String| rows.columns.iter().any(|column| variable_of(column) == **variable);
        if let Some(variable) = self.variables.iter().find(|variable| !has_a_column(variable)) {
            return Err(TemplateError::NoSuchColumn { wanted: format!("${variable}"), columns });
        }

        let unfilled = self.unfilled(&rows.columns);
        match (rows.columns.iter().any(|column| self.uses(column)), unfilled.is_empty()) {
            (true, true) => {}
            (true, false) => {
                self.warnings.push(format!("no column fills {unfilled}; the columns are {columns}"))
            }
            (false, true) => self.warnings.push(format!(
                "the job names none of the columns ({columns}), so only its programs can tell the rows apart"
            )),
            (false, false) => return Err(TemplateError::NoSuchColumn { wanted: unfilled, columns }),
        }
        Ok(())
    }

    fn check_values(&mut self, rows: &Rows) -> Result<(), TemplateError> {
        for (index, column) in rows.columns.iter().enumerate() {
            let variable = variable_of(column);
            let lines_where = |is_so: fn(&str) -> bool| {
                (0..rows.len()).filter(move |row| is_so(rows.value(*row, index))).map(|row| rows.line_of(row))
            };
            if let Some(line) = lines_where(|value| value.len() > MAX_VARIABLE_BYTES).next() {
                if self.variables.contains(&variable) {
                    return Err(TemplateError::TooLongForVariable { line, variable });
                }
                self.warnings
                    .push(format!("${variable} is unset where it would be over 100 KiB, as on line {line}"));
            }
            if let Some(line) = lines_where(str::is_empty).next()
                && self.names(column)
            {
                let rows = count(lines_where(str::is_empty).count(), "row");
                self.warnings.push(format!("`{column}` is empty in {rows}, first on line {line}"));
            }
        }
        Ok(())
    }
}
