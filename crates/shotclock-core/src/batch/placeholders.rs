//! `{{column}}` in a job's text. A value that takes its place stays text.

use std::collections::BTreeMap;

use super::item::{MAX_NAME_BYTES, VARIABLE_PREFIX, variable_of};
use super::rows::column_name;
use crate::job::{TextUse, template};

/// Replaces each `{{name}}` for which `value_of` has a value. What it puts in is not looked at again.
fn replace(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let mut filled = String::new();
    let mut rest = text;
    while let Some(end) = rest.find("}}") {
        let start = rest[..end].rfind("{{").filter(|start| end - start <= MAX_NAME_BYTES);
        match start.and_then(|start| Some((start, value_of(&column_name(&rest[start + 2..end]))?))) {
            Some((start, value)) => {
                filled += &rest[..start];
                filled += &value;
            }
            None => filled += &rest[..end + 2],
        }
        rest = &rest[end + 2..];
    }
    filled + rest
}

/// The name in each pair of double braces, as a column would have it.
pub(super) fn names_in(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    replace(text, |name| {
        names.push(name.to_owned());
        None
    });
    names
}

/// The variables of columns that `text` names.
pub(super) fn variables_in(text: &str) -> impl Iterator<Item = String> {
    text.split(VARIABLE_PREFIX).skip(1).filter_map(|rest| {
        let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
        (!name.is_empty()).then(|| format!("{VARIABLE_PREFIX}{name}"))
    })
}

/// The `text` under the key `path` with `values` in it, or `None` if it names no column.
pub(super) fn fill(
    path: &str,
    text: &str,
    values: &BTreeMap<String, String>,
) -> Result<Option<String>, String> {
    let is_for_the_run = |name: &str| name == "run" && path.starts_with("deliver.");
    let value_of = |name: &str| values.get(name).filter(|_| !is_for_the_run(name));
    let Some(column) = names_in(text).into_iter().find(|name| value_of(name).is_some()) else {
        return Ok(None);
    };
    let (filled, is_text) = match TextUse::of(path) {
        TextUse::Command => {
            return Err(format!(
                "{{{{{column}}}}} could make a value into a command; read \"${}\" in a shell instead",
                variable_of(&column)
            ));
        }
        TextUse::Variables => {
            let filled = replace(text, |name| Some(value_of(name)?.replace("${", "$${")));
            let with_plain_values = replace(text, |name| value_of(name).map(|_| "-".into()));
            let is_text = host_variables_in(&filled) == host_variables_in(&with_plain_values);
            (filled, is_text)
        }
        TextUse::Path => {
            let filled = replace(text, |name| value_of(name).cloned());
            let steps_up = |path: &str| path.split('/').filter(|name| *name == "..").count();
            // With nothing before it, the value is meant to be the whole path.
            if !text.starts_with("{{") && steps_up(&filled) > steps_up(text) {
                return Err(format!("the value of {{{{{column}}}}} would lead out of the folder before it"));
            }
            (filled, true)
        }
        TextUse::Plain => {
            let filled = replace(text, |name| value_of(name).cloned());
            let is_text = !path.starts_with("deliver.")
                || filled.matches("{{run}}").count() == text.matches("{{run}}").count();
            (filled, is_text)
        }
    };
    if !is_text {
        return Err(format!(
            "a value would not stay text beside what is around {{{{{column}}}}}; change one of them"
        ));
    }
    Ok(Some(filled))
}

fn host_variables_in(text: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    let expanded = template::substitute(text, |name| {
        names.push(name.to_owned());
        Some(String::new())
    });
    expanded.ok().map(|_| names)
}
