//! The report and schema checks, for the judge and for `shotclock check` alike.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use shotclock_core::job::MAX_SCHEMA_REFERENCES;
use shotclock_core::journal::Check;
use shotclock_core::text::cut_middle;
use shotclock_store::{open_regular, text_file};

pub(crate) const SCHEMA_BYTES: usize = 1 << 20;
/// Parsed JSON takes many times the room of its text.
const MAX_JSON_BYTES: usize = 16 << 20;
const SUMMARY_BYTES: usize = 64 << 10;
const MAX_VIOLATIONS: usize = 20;

/// Why a schema cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SchemaError {
    #[error("the schema is not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("the schema has a `$ref` to more than {MAX_SCHEMA_REFERENCES} places; simplify it")]
    TooManyReferences,
    #[error("not a usable JSON Schema (a `$ref` must stay within the file): {0}")]
    Unusable(jsonschema::ValidationError<'static>),
}

/// What is wrong with a report. Each `path` is the one that the agent knows the report by.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReportDefect {
    #[error("the report is missing: write it, as a regular file, to {}", path.display())]
    Missing { path: PathBuf },
    #[error("the report {} cannot be read: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("the report {} is empty", path.display())]
    Empty { path: PathBuf },
    #[error("the report {} is not JSON: {cause}", path.display())]
    NotJson { path: PathBuf, cause: io::Error },
    #[error("the report does not fit the schema:{violations}")]
    Violates { violations: String },
}

impl ReportDefect {
    /// The check that the report has failed.
    pub fn check(&self) -> Check {
        match self {
            Self::Missing { .. } | Self::Unreadable { .. } | Self::Empty { .. } => Check::Report,
            Self::NotJson { .. } | Self::Violates { .. } => Check::Schema,
        }
    }
}

/// What a job asks of its report.
#[derive(Debug)]
pub(crate) struct ReportRules {
    schema: Option<Schema>,
}

#[derive(Debug)]
struct Schema {
    text: String,
    validator: jsonschema::Validator,
}

impl ReportRules {
    pub fn new(schema: Option<String>) -> Result<Self, SchemaError> {
        Ok(Self { schema: schema.map(Schema::compile).transpose()? })
    }

    pub fn schema_text(&self) -> Option<&str> {
        self.schema.as_ref().map(|schema| schema.text.as_str())
    }

    /// Checks the report at `file`, which the agent knows as `shown`. Returns its own summary, if it has one.
    pub fn check(&self, file: &Path, shown: &Path) -> Result<Option<String>, ReportDefect> {
        let path = shown.to_owned();
        let text = match open_regular(file) {
            Ok(file) => text_file::read_from(file, MAX_JSON_BYTES),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(ReportDefect::Missing { path });
            }
            Err(cause) => return Err(ReportDefect::Unreadable { path, cause }),
        };
        let text = match text {
            Ok(text) => text,
            // Without a schema the report may be of any size and in any format.
            Err(_) if self.schema.is_none() => return Ok(None),
            Err(cause) => return Err(ReportDefect::NotJson { path, cause }),
        };
        if text.trim().is_empty() {
            return Err(ReportDefect::Empty { path });
        }
        if let Some(schema) = &self.schema {
            let report = serde_json::from_str(&text)
                .map_err(|error| ReportDefect::NotJson { path, cause: error.into() })?;
            schema.validate(&report)?;
        }
        Ok(summary_of(&text))
    }
}

impl Schema {
    fn compile(text: String) -> Result<Self, SchemaError> {
        let schema = serde_json::from_str(&text).map_err(SchemaError::NotJson)?;
        let mut targets = BTreeSet::new();
        collect_references(&schema, &mut targets);
        if targets.len() > MAX_SCHEMA_REFERENCES {
            return Err(SchemaError::TooManyReferences);
        }
        let validator = jsonschema::validator_for(&schema).map_err(SchemaError::Unusable)?;
        Ok(Self { text, validator })
    }

    fn validate(&self, report: &Value) -> Result<(), ReportDefect> {
        let mut violations = String::new();
        for error in self.validator.iter_errors(report).take(MAX_VIOLATIONS) {
            let message = error.to_string();
            violations += &format!("\n- at \"{}\": {}", error.instance_path(), cut_middle(&message, 500));
        }
        if violations.is_empty() { Ok(()) } else { Err(ReportDefect::Violates { violations }) }
    }
}

fn summary_of(report: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Summarised {
        summary: String,
    }

    // serde would also take an array for the struct.
    if !report.trim_start().starts_with('{') {
        return None;
    }
    let report: Summarised = serde_json::from_str(report).ok()?;
    Some(cut_middle(&report.summary, SUMMARY_BYTES).into_owned())
}

fn collect_references<'a>(schema: &'a Value, targets: &mut BTreeSet<&'a str>) {
    match schema {
        Value::Object(fields) => {
            for (key, value) in fields {
                match value.as_str() {
                    Some(target) if key == "$ref" || key == "$dynamicRef" => _ = targets.insert(target),
                    _ => collect_references(value, targets),
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                collect_references(item, targets);
            }
        }
        _ => {}
    }
}
