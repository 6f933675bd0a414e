//! A job as it was written: the file, the flags on top of it, and where each key came from.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use toml::de::DeTable;
use toml::{Table, Value};

use super::keys::{self, Form};
use super::{JobError, Location};

const DEFAULTS_PREFIX: &str = "SHOTCLOCK_LIMITS_";

/// Keys that say the same thing in two ways. A flag that gives one drops the other from the file.
const ALTERNATIVES: [(&str, &str); 3] =
    [("prompt", "prompt_file"), ("prompt_file", "prompt"), ("workspace", "checkout")];

/// A key that a flag or a variable sets.
#[derive(Clone, Debug)]
pub struct Override {
    /// The flag or the variable, for error messages.
    source: String,
    key: String,
    value: Value,
}

impl Override {
    /// A flag such as `--check`, whose value is the text as it stands.
    pub fn text(flag: &str, key: &str, text: impl Into<String>) -> Self {
        Self { source: flag.into(), key: key.into(), value: Value::String(text.into()) }
    }

    /// `--set KEY=VALUE`, where a string needs no quotes.
    pub fn assignment(source: &str, key: &str, text: &str) -> Self {
        // In `KEY = VALUE` the second space is no more meant than the first.
        let (key, text) = (key.trim(), if key.ends_with(' ') { text.trim_start() } else { text });
        let form = keys::find(key).map_or(Form::Text, |key| key.form);
        let wants_string = matches!(form, Form::Text | Form::Word) && !keys::is_section(key);
        let parsed = text.parse::<Value>().ok().filter(|value| value.is_str() || !wants_string);
        Self { source: source.into(), key: key.into(), value: parsed.unwrap_or_else(|| text.into()) }
    }
}

#[derive(Debug, Default)]
pub struct Draft {
    pub(super) table: Table,
    file: Option<(PathBuf, String)>,
    base: PathBuf,
    /// The keys that flags have set, with those flags, oldest first.
    overridden: Vec<(String, String)>,
}

impl Draft {
    pub fn from_file(path: &Path, source: String) -> Result<Self, JobError> {
        let table = source.parse().map_err(|error| JobError::in_toml(path, &source, &error))?;
        let base = path.parent().unwrap_or(path).into();
        Ok(Self { table, file: Some((path.into(), source)), base, overridden: Vec::new() })
    }

    /// A job that did not come as TOML, so there are no lines to point at.
    pub fn from_table(table: Table) -> Self {
        Self { table, ..Self::default() }
    }

    /// Sets a key as if the file had.
    pub fn add(&mut self, key: &str, text: &str) {
        self.insert(key, text.into());
    }

    fn insert(&mut self, key: &str, value: Value) {
        let mut parts: Vec<&str> = key.splitn(3, '.').collect();
        let leaf = parts.pop().unwrap_or_default();
        insert(&mut self.table, &parts, leaf, value);
    }

    /// Takes out a key that is no part of the job.
    pub fn take(&mut self, key: &str) -> Option<Value> {
        self.table.remove(key)
    }

    /// The same job, with its relative paths starting from `base`.
    pub fn based_in(self, base: PathBuf) -> Self {
        Self { base, ..self }
    }

    pub fn set(&mut self, Override { source, key, value }: Override) {
        if let Some((_, other)) = ALTERNATIVES.iter().find(|(this, _)| *this == key) {
            self.remove_from_file(other);
        }
        // So that one flag takes a rehearsed job to a real agent.
        if key == "agent.kind" && !value.as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("script")) {
            self.remove_from_file("agent.script");
        }
        self.insert(&key, value);
        self.overridden.push((key, source));
    }

    /// Adds the values of a repeatable flag to the list under `key`.
    pub fn append(&mut self, flag: &str, key: &str, items: &[String]) {
        if !items.is_empty() {
            let listed = self.get(key).and_then(Value::as_array).into_iter().flatten().cloned();
            let value = Value::Array(listed.chain(items.iter().cloned().map(Value::String)).collect());
            self.set(Override { source: flag.into(), key: key.into(), value });
        }
    }

    /// Takes the defaults that `SHOTCLOCK_LIMITS_IDLE` and its like give to limits that are not set.
    pub fn default_limits_from(&mut self, variables: impl Iterator<Item = (OsString, OsString)>) {
        let kind = self.kind();
        for (name, text) in
            variables.filter_map(|(name, text)| name.into_string().ok().zip(text.into_string().ok()))
        {
            let Some(limit) = name.strip_prefix(DEFAULTS_PREFIX) else { continue };
            let key = format!("limits.{}", limit.to_lowercase());
            // A machine's default for a clock that this agent lacks is no mistake of the job's.
            let applies = kind.zip(keys::find(&key)).is_none_or(|(kind, key)| (key.honoured_by)(kind));
            if applies && !text.is_empty() && !self.has(&key) {
                self.set(Override::assignment(&name, &key, &text));
            }
        }
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_ref().map(|(path, _)| path.as_path())
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Whether the job itself sets `key`, and not the machine's default for every job.
    pub(super) fn has_own(&self, key: &str) -> bool {
        self.has(key) && !self.flag_for(key).is_some_and(|source| source.starts_with(DEFAULTS_PREFIX))
    }

    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        match key.split_once('.') {
            Some((section, leaf)) => self.table.get(section)?.get(leaf),
            None => self.table.get(key),
        }
    }

    pub(super) fn kind(&self) -> Option<super::Kind> {
        Value::from(self.get("agent.kind")?.as_str()?.to_lowercase()).try_into().ok()
    }

    /// The folder that a relative path under `key` starts from: the file's, or for a flag the current one.
    pub fn base(&self, key: &str) -> &Path {
        if self.flag_for(key).is_none() { &self.base } else { Path::new("") }
    }

    /// A mistake in `key`, pointing at the flag or the line that set it.
    pub fn mistake(&self, key: &str, problem: impl std::fmt::Display) -> JobError {
        let place = match (self.flag_for(key), &self.file) {
            (Some(flag), _) => Location::Flag(flag.into()),
            (None, Some((path, source))) => {
                offset_of(source, key).map_or(Location::Nowhere, |at| Location::line(path, source, at))
            }
            (None, None) => Location::Nowhere,
        };
        JobError::new(place, format!("`{key}`: {problem}"))
    }

    fn flag_for(&self, key: &str) -> Option<&str> {
        let within = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let found = self.overridden.iter().rfind(|(set, _)| within(key, set) || within(set, key));
        found.map(|(_, flag)| flag.as_str())
    }

    fn remove_from_file(&mut self, key: &str) {
        if self.flag_for(key).is_some() {
            return;
        }
        match key.split_once('.') {
            Some((section, leaf)) => {
                self.table.get_mut(section).and_then(|table| table.as_table_mut()?.remove(leaf))
            }
            None => self.table.remove(key),
        };
    }
}

fn insert(table: &mut Table, sections: &[&str], leaf: &str, value: Value) {
    let Some((section, rest)) = sections.split_first() else {
        table.insert(leaf.into(), value);
        return;
    };
    // Anything but a table here is the file's own mistake, and is reported as such.
    if let Value::Table(inner) = table.entry(*section).or_insert_with(|| Table::new().into()) {
        insert(inner, rest, leaf, value);
    }
}

/// Where `key` is written, or failing that its section.
fn offset_of(source: &str, key: &str) -> Option<usize> {
    let root = DeTable::parse(source).ok()?;
    let (mut table, mut offset) = (Some(root.get_ref()), None);
    for part in key.split('.') {
        let Some((name, value)) =
            table.and_then(|table| table.iter().find(|(name, _)| name.get_ref() == part))
        else {
            break;
        };
        offset = Some(name.span().start);
        table = value.get_ref().as_table();
    }
    offset
}
