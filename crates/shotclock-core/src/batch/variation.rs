//! A key, and the values that a batch tries for it.

use std::collections::BTreeSet;
use std::str::FromStr;

use toml::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Variation {
    pub key: String,
    pub values: Vec<String>,
}

impl FromStr for Variation {
    type Err = String;

    /// Reads `KEY=A,B`. Values that hold commas are written as TOML: in quotes, brackets or braces.
    fn from_str(text: &str) -> Result<Self, String> {
        let (key, list) = text.split_once('=').ok_or("write KEY=A,B, such as agent.kind=claude,codex")?;
        let values: Vec<String> = if list.trim_start().starts_with(['"', '\'', '[', '{']) {
            let Ok(Value::Array(items)) = format!("[{list}]").parse() else {
                return Err("if one value is in quotes, brackets or braces, write all of them as TOML".into());
            };
            items.iter().map(|item| item.as_str().map_or_else(|| item.to_string(), Into::into)).collect()
        } else {
            list.split(',').map(|value| value.trim().into()).collect()
        };
        if values.iter().any(String::is_empty) {
            return Err("a value is empty; remove its comma".into());
        }
        if BTreeSet::from_iter(&values).len() < values.len() {
            return Err("a value is there twice; ask for repeats instead".into());
        }
        Ok(Self { key: key.trim().into(), values })
    }
}
