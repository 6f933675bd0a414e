//! The JSON Schema that editors check a job file against.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::key::{Key, Setting, Shape};

/// The schema of `T` as people write it in TOML.
///
/// The derived schema describes the API's JSON, which has nulls and one spelling for each value.
pub fn editor_schema<T: Setting + JsonSchema>() -> Value {
    // Draft 7 is the latest that TOML language servers read.
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    adapt(&mut schema, T::SHAPE);
    schema
}

fn adapt(schema: &mut Value, shape: Shape) {
    let Some(keywords) = schema.as_object_mut() else { return };
    remove_null(keywords);
    // `format` holds the name of a Rust type, which no validator knows.
    keywords.remove("format");
    if let Some(Value::String(description)) = keywords.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    match shape {
        Shape::Word => accept_any_case(keywords),
        Shape::Size => schema["type"] = json!(["string", "integer"]),
        Shape::Array(&item) => adapt(&mut schema["items"], item),
        Shape::Map(&value) => adapt(&mut schema["additionalProperties"], value),
        Shape::Table(keys) => {
            // A flag may give what the file leaves out, such as the agent. Each key has its own default.
            keywords.remove("required");
            keywords.remove("default");
            for key in keys {
                adapt_key(&mut schema["properties"][key.name], key);
            }
        }
        Shape::Opaque => {
            if let Some(Value::Object(fields)) = keywords.get_mut("properties") {
                for field in fields.values_mut() {
                    adapt(field, Shape::Opaque);
                }
            }
        }
        Shape::Text | Shape::Duration | Shape::Number => {}
    }
}

fn adapt_key(schema: &mut Value, key: &Key) {
    adapt(schema, key.shape);
    let Some(keywords) = schema.as_object_mut() else { return };
    if key.must_be_above_zero && matches!(key.shape, Shape::Number) {
        keywords.remove("minimum");
        keywords.insert("exclusiveMinimum".into(), 0.into());
    }
    if let Some(default) = key.default_text {
        keywords.remove("default");
        if let Some(Value::String(description)) = keywords.get_mut("description") {
            description.push_str(&format!("\n\nDefault: {default}."));
        }
    }
}

/// TOML has no null: an optional key is left out.
fn remove_null(keywords: &mut Map<String, Value>) {
    if let Some(Value::Array(types)) = keywords.get("type")
        && let [only, null] = types.as_slice()
        && null == "null"
    {
        keywords.insert("type".into(), only.clone());
    }
    if keywords.get("default").is_some_and(Value::is_null) {
        keywords.remove("default");
    }
}

/// Keeps the words as an `enum`, for completion, beside a pattern for their other spellings.
fn accept_any_case(keywords: &mut Map<String, Value>) {
    let mut words = Vec::new();
    collect_words(keywords, &mut words);
    let patterns: Vec<_> = words.iter().map(|word| in_any_case(word)).collect();
    keywords.retain(|keyword, _| keyword == "description" || keyword == "default");
    keywords.insert("type".into(), "string".into());
    keywords.insert(
        "anyOf".into(),
        json!([{ "enum": words }, { "pattern": format!("^ *({}) *$", patterns.join("|")) }]),
    );
}

/// A variant that has a doc comment is a `const` in a branch of its own.
fn collect_words(keywords: &Map<String, Value>, words: &mut Vec<String>) {
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("const", Value::String(word)) => words.push(word.clone()),
            ("enum", Value::Array(values)) => {
                words.extend(values.iter().filter_map(Value::as_str).map(String::from));
            }
            ("oneOf" | "anyOf", Value::Array(branches)) => {
                for branch in branches.iter().filter_map(Value::as_object) {
                    collect_words(branch, words);
                }
            }
            _ => {}
        }
    }
}

/// JSON Schema's patterns have no flag for letter case.
fn in_any_case(word: &str) -> String {
    let mut pattern = String::new();
    for letter in word.chars() {
        if letter.is_ascii_lowercase() {
            pattern.extend(['[', letter, letter.to_ascii_uppercase(), ']']);
        } else {
            pattern.push(letter);
        }
    }
    pattern
}
