//! The report and schema checks, for the judge and for `shotclock check` alike.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use shotclock_core::journal::Check;
use shotclock_core::text::cut_middle;
use shotclock_store::open_regular;

use shotclock_store::text_file;

/// A schema is followed by recursion, so these two go together.
const MOST_REFERENCED: usize = 500;
pub const STACK_BYTES: usize = 64 << 20;
pub(crate) const SCHEMA_BYTES: usize = 1 << 20;
/// Parsed JSON takes many times the room of its text.
const JSON_BYTES: usize = 16 << 20;
const SUMMARY_BYTES: usize = 64 << 10;
const MOST_VIOLATIONS: usize = 20;

#[derive(Debug)]
pub(crate) struct ReportRules {
    schema: Option<(String, jsonschema::Validator)>,
}

impl ReportRules {
    pub fn new(schema: Option<String>) -> Result<Self, String> {
        let Some(text) = schema else { return Ok(Self { schema: None }) };
        let schema =
            serde_json::from_str(&text).map_err(|error| format!("the schema is not JSON: {error}"))?;
        let mut targets = BTreeSet::new();
        note_references(&schema, &mut targets);
        if targets.len() > MOST_REFERENCED {
            return Err(format!(
                "the schema has a `$ref` to more than {MOST_REFERENCED} places; simplify it"
            ));
        }
        let validator = jsonschema::validator_for(&schema).map_err(|error| {
            format!("not a usable JSON Schema (a `$ref` must stay within the file): {error}")
        })?;
        Ok(Self { schema: Some((text, validator)) })
    }

    pub fn schema_text(&self) -> Option<&str> {
        self.schema.as_ref().map(|(text, _)| text.as_str())
    }

    /// The report's own summary, or what is wrong with it. `shown` is the path that the agent knows it by.
    pub fn check(&self, path: &Path, shown: &Path) -> Result<Option<String>, (Check, String)> {
        let shown = shown.display();
        let file = open_regular(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                (Check::Report, format!("the report is missing: write it, as a regular file, to {shown}"))
            }
            _ => (Check::Report, format!("the report {shown} cannot be read: {error}")),
        })?;
        let text = text_file::read_from(file, JSON_BYTES);
        if text.as_ref().is_ok_and(|text| text.trim().is_empty()) {
            return Err((Check::Report, format!("the report {shown} is empty")));
        }
        if let Some((_, validator)) = &self.schema {
            let not_json = |error: &dyn std::fmt::Display| {
                (Check::Schema, format!("the report {shown} is not JSON: {error}"))
            };
            let report: Value = serde_json::from_str(text.as_ref().map_err(|error| not_json(error))?)
                .map_err(|error| not_json(&error))?;
            let describe = |error: jsonschema::ValidationError<'_>| {
                format!("\n- at \"{}\": {}", error.instance_path(), cut_middle(&error.to_string(), 500))
            };
            let violations: String =
                validator.iter_errors(&report).take(MOST_VIOLATIONS).map(describe).collect();
            if !violations.is_empty() {
                return Err((Check::Schema, format!("the report does not fit the schema:{violations}")));
            }
        }
        Ok(text.ok().and_then(|text| summary_of(&text)))
    }
}

fn summary_of(report: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Summarised {
        summary: String,
    }
    let report: Summarised =
        serde_json::from_str(report).ok().filter(|_| report.trim_start().starts_with('{'))?;
    Some(cut_middle(&report.summary, SUMMARY_BYTES).into_owned())
}

fn note_references<'a>(schema: &'a Value, targets: &mut BTreeSet<&'a str>) {
    targets.extend(["$ref", "$dynamicRef"].iter().filter_map(|key| schema.get(key)?.as_str()));
    let inner = schema
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values())
        .chain(schema.as_array().into_iter().flatten());
    inner.for_each(|inner| note_references(inner, targets));
}
