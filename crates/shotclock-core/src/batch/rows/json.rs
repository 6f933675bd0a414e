//! JSON Lines, and what tools write in their place: an array, or objects that take several lines each.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{MAX_RUNS, Rows, RowsError, at, column_name};

/// The deepest key of a job is four names long.
const MAX_DEPTH: usize = 4;

pub(super) fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    let in_an_array = text.strip_prefix('[').map(str::trim_start);
    in_an_array.unwrap_or(text).starts_with(['{', ']'])
}

pub(super) fn parse(text: &str) -> Result<Rows, RowsError> {
    let objects = objects_in(text)?;
    if let [(line, object)] = objects[..]
        && let Some((name, _)) =
            fields_of(line, object, 1)?.iter().find(|(_, value)| is_a_list_of_objects(value))
    {
        return Err(at(line, format!("this is one row, and {name:?} looks like the rows; save only that")));
    }
    let mut rows = Rows::default();
    for &(line, object) in &objects {
        for (name, _) in fields_of(line, object, 1)? {
            if !rows.columns.contains(&column_name(&name)) {
                rows.add_column(line, &name)?;
            }
        }
    }
    for (line, object) in objects {
        let mut values = vec![None; rows.columns.len()];
        for (name, value) in fields_of(line, object, 1)? {
            let name = column_name(&name);
            let column = rows.columns.iter().position(|column| *column == name);
            if column.is_some_and(|column| values[column].replace(value).is_some()) {
                return Err(at(line, format!("{name:?} is there twice; remove one")));
            }
        }
        let values: Vec<String> = values.into_iter().map(Option::unwrap_or_default).collect();
        if values.iter().any(|value| !value.is_empty()) {
            rows.add_row(line, &values)?;
        }
    }
    Ok(rows)
}

fn is_a_list_of_objects(value: &str) -> bool {
    serde_json::from_str::<Vec<Members<'_>>>(value).is_ok_and(|objects| !objects.is_empty())
}

/// Each row, with the line on which it begins.
fn objects_in(text: &str) -> Result<Vec<(usize, &RawValue)>, RowsError> {
    let mut objects = Vec::new();
    let (mut line, mut counted) = (1, 0);
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.map_err(|error| at(error.line(), format!("it is not JSON: {error}")))?;
        for object in serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]) {
            let start = object.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[counted..start].matches('\n').count();
            counted = start;
            objects.push((line, object));
        }
        if objects.len() > MAX_RUNS {
            return Err(RowsError::TooMany);
        }
    }
    Ok(objects)
}

/// `{"checkout": {"url": "u"}}` has the field `checkout.url`. A number stays as it was written.
fn fields_of(line: usize, object: &RawValue, depth: usize) -> Result<Vec<(String, String)>, RowsError> {
    let Ok(Members(members)) = serde_json::from_str(object.get()) else {
        return Err(at(line, r#"a row is an object, such as {"repo": "api"}"#));
    };
    let mut fields = Vec::new();
    for (name, value) in members {
        match value.get() {
            "null" => fields.push((name, String::new())),
            json if json.starts_with('{') && depth < MAX_DEPTH => {
                let inner = fields_of(line, value, depth + 1)?.into_iter();
                fields.extend(inner.map(|(inner, value)| (format!("{name}.{inner}"), value)));
            }
            json if json.starts_with('"') => {
                let text =
                    serde_json::from_str(json).map_err(|error| at(line, format!("{name:?}: {error}")))?;
                fields.push((name, text));
            }
            json => fields.push((name, json.into())),
        }
    }
    Ok(fields)
}

/// An object's members. A map would keep only the last of two that have one name.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
