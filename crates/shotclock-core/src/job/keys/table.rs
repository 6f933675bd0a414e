//! Reading, editing and checking a TOML table by the shape that it should have.

use bytesize::ByteSize;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::{Table, Value};

use super::key::{Key, Setting, Shape, join};
use super::suggest;
use crate::job::error::{Cause, KeyError};
use crate::job::kind::Kind;
use crate::time::Allowance;

pub(in crate::job) fn get<'a>(table: &'a Table, path: &str) -> Option<&'a Value> {
    let mut names = path.split('.');
    let first = table.get(names.next()?)?;
    names.try_fold(first, |value, name| match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        _ => value.get(name),
    })
}

pub(in crate::job) fn remove(table: &mut Table, path: &str) -> Option<Value> {
    match path.split_once('.') {
        Some((name, rest)) => remove(table.get_mut(name)?.as_table_mut()?, rest),
        None => table.remove(path),
    }
}

/// Sets `path`, making the tables on the way. In an array of tables, the index just past the end adds one.
pub(in crate::job) fn insert(table: &mut Table, shape: Shape, path: &str, value: Value) {
    // The names in a map of strings may hold dots.
    let split = path.split_once('.').filter(|_| !matches!(shape, Shape::Map(Shape::Text)));
    let Some((name, rest)) = split else {
        table.insert(path.into(), value);
        return;
    };
    let shape = shape.child(name).unwrap_or(Shape::Opaque);
    let slot = table.entry(name).or_insert_with(|| empty(shape));
    insert_below(slot, shape, rest, value);
}

fn insert_below(slot: &mut Value, shape: Shape, path: &str, value: Value) {
    match (&mut *slot, shape) {
        (Value::Table(table), Shape::Table(_) | Shape::Map(_)) => insert(table, shape, path, value),
        // No shape is left to follow. Splitting further would let a long path nest without bound.
        (Value::Table(table), _) => {
            table.insert(path.into(), value);
        }
        (Value::Array(items), Shape::Array(&item_shape)) => {
            let (index, rest) = path.split_once('.').unwrap_or((path, ""));
            match index.parse::<usize>() {
                Ok(index) if item_shape.is_table() && index <= items.len() => {
                    if index == items.len() {
                        items.push(empty(item_shape));
                    }
                    if rest.is_empty() {
                        items[index] = value;
                    } else {
                        insert_below(&mut items[index], item_shape, rest, value);
                    }
                }
                // A table where an array belongs is refused when the job is read, so the value is not lost in silence.
                _ => *slot = Table::from_iter([(path.to_owned(), value)]).into(),
            }
        }
        // Any other value is the file's own mistake, and is reported as such.
        _ => {}
    }
}

fn empty(shape: Shape) -> Value {
    match shape {
        Shape::Array(_) => Value::Array(Vec::new()),
        _ => Value::Table(Table::new()),
    }
}

/// Reads a value for `path` that was typed outside a file, where a string needs no quotes.
pub(in crate::job) fn parse_value(root: Shape, path: &str, text: &str) -> Value {
    let wants_string = root.at(path).is_none_or(Shape::is_string);
    match text.parse::<Value>() {
        Ok(value) if value.is_str() || !wants_string => value,
        _ => text.into(),
    }
}

/// A copy of `table` with its words in lower case, or the first key in it that is not understood.
pub(in crate::job) fn normalize(table: &Table, root: Shape) -> Result<Table, KeyError> {
    let mut table = table.clone();
    Normalizer { root }.table(&mut table, root, "")?;
    Ok(table)
}

/// The walk of [`normalize`]. Suggestions come from the whole of `root`.
struct Normalizer {
    root: Shape,
}

impl Normalizer {
    fn table(&self, table: &mut Table, shape: Shape, path: &str) -> Result<(), KeyError> {
        for (name, value) in table.iter_mut() {
            let path = join(path, name);
            // A real path in quotes, such as `"limits.idle"`, is found here and refused by serde, since
            // suggesting the same path again would not help.
            let Some(child) = shape.child(name) else {
                let nearest = suggest::nearest(self.root, &path);
                return Err(KeyError::new(path, Cause::UnknownKey { nearest }));
            };
            self.value(value, child, &path)?;
        }
        Ok(())
    }

    fn value(&self, value: &mut Value, shape: Shape, path: &str) -> Result<(), KeyError> {
        match (value, shape) {
            (Value::String(word), Shape::Word | Shape::Duration) => *word = word.trim().to_lowercase(),
            (Value::Table(table), Shape::Table(_) | Shape::Map(_)) => self.table(table, shape, path)?,
            (_, Shape::Table(_)) => {
                return Err(KeyError::new(path, Cause::NotATable { section: path.into() }));
            }
            (Value::Array(items), Shape::Array(&item_shape)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(item, item_shape, &format!("{path}.{index}"))?;
                }
            }
            // A value of the wrong type is left for serde to name.
            _ => {}
        }
        Ok(())
    }
}

/// Reads a table that has been through [`normalize`].
pub(in crate::job) fn deserialize<T: Setting + DeserializeOwned>(table: Table) -> Result<T, KeyError> {
    serde_path_to_error::deserialize(table).map_err(|error| {
        let mut path = String::new();
        for segment in error.path() {
            path = match segment {
                Segment::Seq { index } => {
                    // A list of plain values is reported as a whole, by its key.
                    let item = format!("{path}.{index}");
                    if !T::SHAPE.at(&item).is_some_and(Shape::is_table) {
                        break;
                    }
                    item
                }
                _ => join(&path, &segment.to_string()),
            };
        }
        KeyError::new(path, error.inner().message())
    })
}

/// Refuses the first key that asks an agent for what it cannot do.
///
/// A table with a `kind` of its own describes that agent. Every other key is for `kind`.
pub(in crate::job) fn check_support(table: &Table, root: Shape, kind: Kind) -> Result<(), KeyError> {
    for entry in entries(table, root) {
        let kind = entry.kind.unwrap_or(kind);
        if !entry.key.is_honoured_by(kind) && !is_turned_off(entry.value) {
            return Err(KeyError::new(entry.path, Cause::NotHonoured { kind }));
        }
    }
    Ok(())
}

fn is_turned_off(value: &Value) -> bool {
    match value {
        Value::String(word) => word.eq_ignore_ascii_case("off"),
        Value::Integer(number) => *number == 0,
        Value::Array(items) => items.is_empty(),
        Value::Table(table) => table.is_empty(),
        _ => false,
    }
}

/// Refuses the first key that must be above zero and is not.
pub(in crate::job) fn check_above_zero(table: &Table, root: Shape) -> Result<(), KeyError> {
    for entry in entries(table, root) {
        if entry.key.must_be_above_zero && !is_above_zero(entry.value, entry.key.shape) {
            return Err(KeyError::new(entry.path, Cause::NotAboveZero));
        }
    }
    Ok(())
}

fn is_above_zero(value: &Value, shape: Shape) -> bool {
    match (value, shape) {
        (Value::Integer(number), _) => *number > 0,
        (Value::Float(number), _) => *number > 0.0 && number.is_finite(),
        (Value::String(text), Shape::Duration) => text.parse() != Ok(Allowance::ZERO),
        (Value::String(text), Shape::Size) => text.parse() != Ok(ByteSize(0)),
        _ => true,
    }
}

/// A key that is set.
struct Entry<'a> {
    path: String,
    key: &'static Key,
    value: &'a Value,
    /// The `kind` of the nearest table around it that has one.
    kind: Option<Kind>,
}

/// Every key that `table` sets, at any depth, in the order of the fields.
fn entries(table: &Table, root: Shape) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    collect_keys(table, root, "", None, &mut entries);
    entries
}

fn collect_keys<'a>(
    table: &'a Table,
    shape: Shape,
    path: &str,
    outer_kind: Option<Kind>,
    entries: &mut Vec<Entry<'a>>,
) {
    let kind = table.get("kind").and_then(Kind::from_value).or(outer_kind);
    for key in shape.keys() {
        if let Some(value) = table.get(key.name) {
            let path = join(path, key.name);
            entries.push(Entry { path: path.clone(), key, value, kind });
            collect_inside(value, key.shape, &path, kind, entries);
        }
    }
}

fn collect_inside<'a>(
    value: &'a Value,
    shape: Shape,
    path: &str,
    kind: Option<Kind>,
    entries: &mut Vec<Entry<'a>>,
) {
    match (value, shape) {
        (Value::Table(table), Shape::Table(_)) => collect_keys(table, shape, path, kind, entries),
        (Value::Table(table), Shape::Map(&inner)) => {
            for (name, value) in table {
                collect_inside(value, inner, &join(path, name), kind, entries);
            }
        }
        (Value::Array(items), Shape::Array(&inner)) => {
            for (index, item) in items.iter().enumerate() {
                collect_inside(item, inner, &format!("{path}.{index}"), kind, entries);
            }
        }
        _ => {}
    }
}
