//! What a batch does to a job: its columns set keys and fill text, and its defaults keep the runs apart.

use toml::Value;

use super::draft::{Draft, Override};
use super::error::{Cause, JobError, KeyError};
use super::keys::{Setting, Shape, suggest, table};
use super::sections::job::Job;

/// The names of the keys that hold paths.
const PATHS: [&str; 11] = [
    "prompt_file",
    "workspace",
    "script",
    "instructions",
    "skills",
    "rubric",
    "schema",
    "file",
    "files",
    "read",
    "write",
];

/// The key that a column of this name sets, as a job spells it. A section's name is no key.
pub fn key_for_column(name: &str) -> Option<String> {
    let mut shape = Job::SHAPE;
    let mut path = Vec::new();
    for part in name.split('.') {
        let is_the_authors = matches!(shape, Shape::Map(_));
        let part = if is_the_authors { part.to_owned() } else { part.to_lowercase() };
        shape = shape.child(&part)?;
        path.push(part);
    }
    let is_a_section = match shape {
        Shape::Array(item) => item.is_table(),
        _ => matches!(shape, Shape::Table(_) | Shape::Map(_)),
    };
    (!is_a_section).then(|| path.join("."))
}

/// The key that was most likely meant by a column which leads into a section, and to no key there.
pub fn key_meant_by_column(name: &str) -> Option<String> {
    let (section, _) = name.split_once('.')?;
    let is_a_section = Job::SHAPE.child(section)?.is_table();
    (is_a_section && key_for_column(name).is_none()).then(|| suggest::nearest(Job::SHAPE, name))
}

/// How the runner uses the text under a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextUse {
    Plain,
    /// It names a file, a folder or a repository.
    Path,
    /// It is run by a shell, or is a program or one of its arguments.
    Command,
    /// `${NAME}` in it stands for a variable.
    Variables,
}

impl TextUse {
    pub fn of(path: &str) -> Self {
        let names: Vec<&str> = path.split('.').collect();
        match names[..] {
            ["env", "agent" | "host", ..] | ["notify", "url"] => Self::Variables,
            ["validate", "script"] => Self::Command,
            ["hooks", name] if name != "timeout" => Self::Command,
            _ if names.iter().any(|name| matches!(*name, "command" | "args" | "ready")) => Self::Command,
            ["checkout", "url"] => Self::Path,
            _ if names.iter().any(|name| PATHS.contains(name)) => Self::Path,
            _ => Self::Plain,
        }
    }
}

impl Override {
    /// Sets `key` to a value from a table, where text has no quotes of its own and `TRUE` is true.
    pub fn cell(source: &str, key: &str, text: &str) -> Self {
        if Job::SHAPE.at(key).is_some_and(Shape::is_string) {
            return Self::text(source, key, text);
        }
        let is_a_truth = text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
        Self::assignment(source, key, &if is_a_truth { text.to_lowercase() } else { text.into() })
    }
}

impl Draft {
    /// Calls `edit` with each string of the job and its path. It returns what is to replace that, or what is wrong.
    pub fn edit_texts(
        &mut self,
        mut edit: impl FnMut(&str, &str) -> Result<Option<String>, String>,
    ) -> Result<(), JobError> {
        let mut entries = self.table_mut().iter_mut();
        let edited = entries.try_for_each(|(name, value)| edit_value(name, value, &mut edit));
        edited.map_err(|error| self.locate(error))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// Puts `text` in the place of `prompt_file`.
    pub fn inline_prompt(&mut self, text: &str) {
        self.take("prompt_file");
        self.add("prompt", text);
    }

    /// Gives the job a batch's defaults: a copy for each run, and no change to the user's folder. No run can spend more
    /// than the whole `budget`, and with that as its own cap, a job whose cost cannot be known is refused.
    pub fn join_batch(&mut self, budget: Option<(&str, f64)>) {
        let needs_no_copy = self.get("sandbox.read_only_workspace").and_then(Value::as_bool) == Some(true);
        if !self.has("sandbox.workspace") && !self.has("agent.url") && !needs_no_copy {
            self.add("sandbox.workspace", "private");
        }
        let is_private =
            self.text("sandbox.workspace").is_some_and(|it| it.trim().eq_ignore_ascii_case("private"));
        if is_private && !self.has("deliver.apply") {
            self.add("deliver.apply", "never");
        }
        let Some((source, budget)) = budget else { return };
        let is_lower = |own: &Value| match own {
            Value::Float(own) => *own <= budget,
            Value::Integer(own) => *own as f64 <= budget,
            // That is the job's own mistake, and is reported as such.
            _ => true,
        };
        if !self.get("limits.cost_usd").is_some_and(is_lower) {
            self.set(Override::assignment(source, "limits.cost_usd", &format!("{budget:?}")));
        }
    }
}

fn edit_value(
    path: &str,
    value: &mut Value,
    edit: &mut impl FnMut(&str, &str) -> Result<Option<String>, String>,
) -> Result<(), KeyError> {
    match value {
        Value::String(text) => {
            let edited = edit(path, text).map_err(|problem| KeyError::new(path, Cause::Invalid(problem)))?;
            match (edited, Job::SHAPE.at(path)) {
                (Some(text), Some(Shape::Number)) => *value = table::parse_value(Job::SHAPE, path, &text),
                (Some(text), _) => *value = text.into(),
                (None, _) => {}
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                edit_value(&format!("{path}.{index}"), item, edit)?;
            }
        }
        Value::Table(table) => {
            for (name, item) in table.iter_mut() {
                edit_value(&format!("{path}.{name}"), item, edit)?;
            }
        }
        _ => {}
    }
    Ok(())
}
