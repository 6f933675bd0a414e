//! What tells one run of a batch from the others.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{cut_middle, head, one_line};

/// The start of the variable that holds a column's value.
pub(super) const VARIABLE_PREFIX: &str = "SHOTCLOCK_ITEM_";
/// A batch's id begins those of its runs, which have room for 64 bytes.
pub const MAX_ID_BYTES: usize = 48;
/// Linux starts no program that has a variable of more than 128 KiB.
pub(super) const MAX_VARIABLE_BYTES: usize = 100 << 10;
pub(super) const MAX_COLUMNS: usize = 256;
/// The longest name of a column. Anything longer between braces is code.
pub(super) const MAX_NAME_BYTES: usize = 100;
const MAX_RECORDED_BYTES: usize = 1 << 10;
const MAX_LABEL_BYTES: usize = 200;

/// One row, under one variation, in one repeat.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Item {
    /// The row's place among the rows, from 1. It is 0 in a batch that has none.
    pub row: u32,
    /// The row's values, by column.
    pub values: BTreeMap<String, String>,
    /// The value of each key that is varied.
    pub vary: BTreeMap<String, String>,
    /// Which of the repeats this is, from 1.
    pub repeat: u32,
}

impl Item {
    /// Checks an item that has not come from a file of rows.
    pub fn check(&self) -> Result<(), &'static str> {
        if self.values.values().any(|value| value.contains('\0')) {
            return Err("a value holds a NUL, which no variable can; remove it");
        }
        let mut names = self.values.keys().chain(self.vary.keys());
        if self.values.len() + self.vary.len() > 2 * MAX_COLUMNS
            || names.any(|name| name.len() > MAX_NAME_BYTES)
        {
            return Err("it has too many values, or a name of more than 100 bytes");
        }
        Ok(())
    }

    /// The row's values as variables, less those that are too long for one.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let values = self
            .values
            .iter()
            .filter(|(column, value)| has_a_variable(column) && value.len() <= MAX_VARIABLE_BYTES);
        values.map(|(column, value)| (variable_of(column), value.clone()))
    }

    /// The item as a record has it. A value may be a whole prompt, which the run's job has already.
    pub fn shortened(&self) -> Self {
        let mut item = self.clone();
        for value in item.values.values_mut().chain(item.vary.values_mut()) {
            *value = cut_middle(value, MAX_RECORDED_BYTES).into_owned();
        }
        item
    }

    /// What stays the same when rows are moved, or an empty column is added.
    pub fn identity(&self) -> impl Serialize {
        let values: Vec<_> = self.values.iter().filter(|(_, value)| !value.is_empty()).collect();
        (values, &self.vary, self.repeat)
    }

    /// Such as `codex · #2 · api`.
    pub fn label(&self) -> String {
        let repeat = if self.repeat > 1 { format!("#{}", self.repeat) } else { String::new() };
        join([&self.variation_label(), &repeat, &self.row_label()])
    }

    pub fn variation_label(&self) -> String {
        join(self.vary.values())
    }

    pub fn row_label(&self) -> String {
        let mut values = Vec::from_iter(self.values.values());
        // A narrow table cuts the end off, and a short word is the likeliest to be a name.
        values.sort_by_key(|value| (!value.starts_with(char::is_alphabetic), value.len()));
        join(values)
    }
}

fn join<'a>(parts: impl IntoIterator<Item = &'a String>) -> String {
    let parts = parts.into_iter().filter(|part| !part.is_empty()).map(|part| head(part, MAX_LABEL_BYTES + 1));
    one_line(&Vec::from_iter(parts).join(" · "), MAX_LABEL_BYTES)
}

/// What a run of a batch knows of that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Membership {
    pub batch: String,
    pub key: RunKey,
    pub item: Item,
    pub has_budget: bool,
}

/// A name in another script would leave nothing but underscores.
pub(super) fn has_a_variable(column: &str) -> bool {
    column.contains(|c: char| c.is_ascii_alphanumeric())
}

/// `checkout.url` is `SHOTCLOCK_ITEM_CHECKOUT_URL`.
pub(super) fn variable_of(column: &str) -> String {
    let name = column.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{VARIABLE_PREFIX}{}", name.to_ascii_uppercase())
}

/// Which of its batch's runs one is. The run's id follows from this, so no run can be made twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunKey {
    /// The item's number, from 1. It keeps that when the batch is carried on with other rows.
    pub item: u32,
    /// Which of the item's runs this is, from 1.
    pub run: u32,
}

impl RunKey {
    /// `trial-7`, and for the item's next run `trial-7.2`.
    pub fn id_in(self, batch: &str) -> String {
        match self.run {
            1 => format!("{batch}-{}", self.item),
            run => format!("{batch}-{}.{run}", self.item),
        }
    }

    pub fn from_id(batch: &str, id: &str) -> Option<Self> {
        let numbers = id.strip_prefix(batch)?.strip_prefix('-')?;
        let (item, run) = numbers.split_once('.').unwrap_or((numbers, "1"));
        let key = Self { item: item.parse().ok()?, run: run.parse().ok()? };
        (key.id_in(batch) == id).then_some(key)
    }
}
