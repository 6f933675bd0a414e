//! Writing a configuration file for git.

use std::fmt;

/// The parts of a key such as `remote.origin.url`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key<'a> {
    pub section: &'a str,
    pub subsection: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Key<'a> {
    pub fn parse(key: &'a str) -> Self {
        let (section, rest) = key.split_once('.').unwrap_or(("", key));
        match rest.rsplit_once('.') {
            Some((subsection, name)) => Self { section, subsection: Some(subsection), name },
            None => Self { section, subsection: None, name: rest },
        }
    }
}

/// Settings in order, which are displayed as the text of their file. Keys are spelt as git lists them.
#[derive(Clone, Debug, Default)]
pub(crate) struct ConfigText(Vec<Entry>);

#[derive(Clone, Debug)]
struct Entry {
    key: String,
    value: String,
}

impl ConfigText {
    /// Adds a value to those that `key` has.
    pub fn add(&mut self, key: &str, value: &str) {
        self.0.push(Entry { key: key.into(), value: value.into() });
    }

    /// Replaces the values of `key`. `git config KEY VALUE` refuses a key that has several.
    pub fn set(&mut self, key: &str, value: &str) {
        self.0.retain(|entry| entry.key != key);
        self.add(key, value);
    }
}

impl fmt::Display for ConfigText {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut open_section = None;
        for entry in &self.0 {
            let Key { section, subsection, name } = Key::parse(&entry.key);
            if section.is_empty() {
                continue;
            }
            if open_section.replace((section, subsection)) != Some((section, subsection)) {
                match subsection {
                    Some(subsection) => writeln!(out, "[{section} \"{}\"]", escaped(subsection))?,
                    None => writeln!(out, "[{section}]")?,
                }
            }
            // Some tools read the file by themselves, and know quotes only where git would write them.
            let value = &entry.value;
            let needs_quotes = value.trim() != value || value.contains(['#', ';', '\r']);
            let quote = if needs_quotes { "\"" } else { "" };
            writeln!(out, "\t{name} = {quote}{}{quote}", escaped(value).replace('\t', "\\t"))?;
        }
        Ok(())
    }
}

fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}
