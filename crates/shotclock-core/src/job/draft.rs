//! A job as it was written: the file, the overrides on top of it, and where each key came from.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::error::{JobError, KeyError, Location};
use super::keys::{Setting, table};
use super::kind::{Ability, Kind};
use super::sections::job::Job;

/// The start of each variable that gives a limit its default on this machine.
const DEFAULTS_PREFIX: &str = "SHOTCLOCK_LIMITS_";

/// A key that a flag or a variable sets.
#[derive(Clone, Debug)]
pub struct Override {
    /// The flag or the variable, for error messages.
    source: String,
    key: String,
    value: Value,
}

impl Override {
    /// Sets `key` to the text as it stands.
    pub fn text(source: &str, key: &str, text: impl Into<String>) -> Self {
        Self { source: source.into(), key: key.into(), value: Value::String(text.into()) }
    }

    /// `KEY=VALUE`, where the value is TOML but a string needs no quotes.
    pub fn assignment(source: &str, key: &str, text: &str) -> Self {
        // Someone who writes `KEY = VALUE` means neither space.
        let text = if key.ends_with(' ') { text.trim_start() } else { text };
        let key = key.trim();
        Self { source: source.into(), key: key.into(), value: table::parse_value(Job::SHAPE, key, text) }
    }

    /// The kind that this makes the job's agent, if it sets `agent.kind`.
    pub fn new_kind(&self) -> Option<Kind> {
        Kind::from_value(&self.value).filter(|_| self.key == "agent.kind")
    }

    /// The key that this one takes the place of, and so drops from the file.
    fn replaces(&self) -> Option<&'static str> {
        let names_script = self.value.as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("script"));
        match self.key.as_str() {
            "prompt" => Some("prompt_file"),
            "prompt_file" => Some("prompt"),
            "workspace" => Some("checkout"),
            // One override is then enough to take a rehearsed job to a real agent.
            "agent.kind" if !names_script => Some("agent.script"),
            _ => None,
        }
    }
}

/// A job that has not been checked yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Draft {
    table: Table,
    file: Option<SourceFile>,
    /// The folder that the file's relative paths start from.
    base: PathBuf,
    /// Oldest first.
    overridden: Vec<Overridden>,
    /// Other files that the job was made from, such as a batch's rows.
    pub sources: Vec<PathBuf>,
}

/// The job's file, kept to point at its lines.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct SourceFile {
    path: PathBuf,
    /// A draft is checked before it is stored.
    #[serde(skip)]
    text: String,
}

/// A key that was set from outside the file, and the flag or variable that set it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Overridden {
    key: String,
    source: String,
}

impl Draft {
    pub fn from_file(path: &Path, text: String) -> Result<Self, JobError> {
        Ok(Self {
            table: text.parse().map_err(|error| JobError::in_toml(path, &text, &error))?,
            file: Some(SourceFile { path: path.into(), text }),
            base: path.parent().unwrap_or(path).into(),
            ..Self::default()
        })
    }

    /// A job that did not come as TOML, so there are no lines to point at.
    pub fn from_table(table: Table) -> Self {
        Self { table, ..Self::default() }
    }

    /// Sets a key as if the file had.
    pub fn add(&mut self, key: &str, text: &str) {
        table::insert(&mut self.table, Job::SHAPE, key, text.into());
    }

    /// Takes out a key that is no part of the job.
    pub fn take(&mut self, key: &str) -> Option<Value> {
        self.table.remove(key)
    }

    /// The same job, with its relative paths starting from `base`.
    pub fn based_in(self, base: PathBuf) -> Self {
        Self { base, ..self }
    }

    pub fn set(&mut self, setting: Override) {
        let stale_model = self.changes_the_vendor(&setting).then_some("agent.model");
        for replaced in [setting.replaces(), stale_model].into_iter().flatten() {
            if self.source_of(replaced).is_none() {
                table::remove(&mut self.table, replaced);
            }
        }
        let Override { source, key, value } = setting;
        table::insert(&mut self.table, Job::SHAPE, &key, value);
        self.overridden.push(Overridden { key, source });
    }

    /// Whether `setting` chooses an agent to which the name of the file's model would mean nothing.
    fn changes_the_vendor(&self, setting: &Override) -> bool {
        match (self.kind(), setting.new_kind()) {
            (Some(old), Some(new)) => {
                let model = self.get("agent.model").and_then(Value::as_str).unwrap_or_default();
                old.can(Ability::Model) && !old.shares_model_with(new, model)
            }
            _ => false,
        }
    }

    /// Adds the values of a repeatable flag to the list under `key`.
    pub fn append(&mut self, source: &str, key: &str, items: &[String]) {
        if items.is_empty() {
            return;
        }
        let mut list = self.get(key).and_then(Value::as_array).cloned().unwrap_or_default();
        list.extend(items.iter().cloned().map(Value::String));
        self.set(Override { source: source.into(), key: key.into(), value: Value::Array(list) });
    }

    /// Takes the defaults that `SHOTCLOCK_LIMITS_IDLE` and its like give to limits that are not set.
    pub fn default_limits_from(&mut self, variables: impl Iterator<Item = (OsString, OsString)>) {
        let kind = self.kind();
        for (name, text) in variables {
            let Some(name) = name.to_str() else { continue };
            let Some(limit) = name.strip_prefix(DEFAULTS_PREFIX) else { continue };
            let Some(text) = text.to_str() else { continue };
            let path = format!("limits.{}", limit.to_lowercase());
            // A machine's default for a limit that this agent lacks is no mistake of the job's.
            if let Some(kind) = kind
                && let Some(key) = Job::SHAPE.key(&path)
                && !key.is_honoured_by(kind)
            {
                continue;
            }
            if !text.is_empty() && !self.has(&path) {
                self.set(Override::assignment(name, &path, text));
            }
        }
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| file.path.as_path())
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Whether the job itself sets `key`, and not the machine's default for every job.
    pub(super) fn has_own(&self, key: &str) -> bool {
        self.has(key) && !self.source_of(key).is_some_and(|source| source.starts_with(DEFAULTS_PREFIX))
    }

    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        table::get(&self.table, key)
    }

    pub(super) fn table(&self) -> &Table {
        &self.table
    }

    pub(super) fn table_mut(&mut self) -> &mut Table {
        &mut self.table
    }

    pub(super) fn kind(&self) -> Option<Kind> {
        Kind::from_value(self.get("agent.kind")?)
    }

    /// The unset keys that take their values from `limits.total`, and must be worked out again if that changes.
    pub fn derived_keys(&self) -> Vec<&'static str> {
        static DERIVED: LazyLock<Vec<String>> = LazyLock::new(|| {
            let keys = Job::SHAPE.all_keys().into_iter();
            keys.filter(|(_, key)| key.follows_total).map(|(path, _)| path).collect()
        });
        DERIVED.iter().map(String::as_str).filter(|path| !self.has(path)).collect()
    }

    /// The folder that a relative path under `key` starts from: the file's, or for an override the current one.
    pub fn base(&self, key: &str) -> &Path {
        if self.source_of(key).is_none() { &self.base } else { Path::new("") }
    }

    /// A mistake in `key`, pointing at the override or the line that set it.
    pub fn mistake(&self, key: &str, problem: impl std::fmt::Display) -> JobError {
        self.locate(KeyError::new(key, problem.to_string()))
    }

    pub(super) fn locate(&self, KeyError { path, cause }: KeyError) -> JobError {
        let place = if let Some(source) = self.source_of(&path) {
            Location::Flag(source.into())
        } else if let Some(file) = &self.file {
            Location::of_key(&file.path, &file.text, &path)
        } else {
            Location::Nowhere
        };
        JobError { place, problem: format!("`{path}`: {cause}"), cause }
    }

    /// The last flag or variable that set `key`, a table around it or a key inside it.
    fn source_of(&self, key: &str) -> Option<&str> {
        let found =
            self.overridden.iter().rfind(|set| is_within(key, &set.key) || is_within(&set.key, key))?;
        Some(&found.source)
    }
}

fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
