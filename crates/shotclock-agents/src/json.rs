//! Reading untrusted JSON without holding much more than the line that it came in.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::json;
use serde_json::value::RawValue;
use shotclock_core::agent::Json;
use shotclock_core::text::{ELLIPSIS, head};

use crate::text::PIECE_BYTES;

/// Longer than any id or name that an agent really uses.
pub(crate) const MAX_NAME_BYTES: usize = 256;
/// Larger than any input that a model writes.
const MAX_INPUT_BYTES: usize = 4 << 20;
const MAX_ITEMS: usize = 256;

/// A call's input, or the start of its text if it is too large. A missing input is `null`.
pub(crate) fn call_input(value: Option<&RawValue>) -> Json {
    let value = value.unwrap_or(RawValue::NULL);
    let text = value.get();
    if text.len() <= MAX_INPUT_BYTES {
        return value.into();
    }
    let start = format!("{}{ELLIPSIS}", head(text, PIECE_BYTES));
    Json::of(&json!({ "cut": start, "bytes": text.len() }))
}

/// Deserializes a field that is not worth losing its whole line over.
pub(crate) fn or_default<'de, T, D>(field: D) -> Result<T, D::Error>
where
    T: Deserialize<'de> + Default,
    D: Deserializer<'de>,
{
    let value = <&RawValue>::deserialize(field)?;
    Ok(serde_json::from_str(value.get()).unwrap_or_default())
}

/// An id or another short string, cut to [`MAX_NAME_BYTES`]. `null` reads as the empty string.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Name<S = String>(pub S);

/// A [`Name`] that is only compared, and so is borrowed from its line where it can be.
pub(crate) type NameRef<'a> = Name<Cow<'a, str>>;

impl<S: AsRef<str>> Name<S> {
    pub fn as_str(&self) -> &str {
        self.0.as_ref()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for NameRef<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameVisitor).map(Name)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = NameRef::deserialize(deserializer)?;
        Ok(Name(name.0.into_owned()))
    }
}

struct NameVisitor;

impl<'de> Visitor<'de> for NameVisitor {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(shortened(text))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Cow::Owned(shortened(text).into_owned()))
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Cow::default())
    }
}

fn shortened(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_NAME_BYTES {
        return Cow::Borrowed(name);
    }
    Cow::Owned(format!("{}{ELLIPSIS}", head(name, MAX_NAME_BYTES)))
}

/// The first [`MAX_ITEMS`] items of an array.
///
/// An object in the array's place is the only item, and a string or `null` has none.
#[derive(Debug)]
pub(crate) struct Items<T>(pub Vec<T>);

impl<T> Default for Items<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Items<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ItemsVisitor(PhantomData))
    }
}

struct ItemsVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ItemsVisitor<T> {
    type Value = Items<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while items.len() < MAX_ITEMS {
            let Some(item) = seq.next_element()? else { return Ok(Items(items)) };
            items.push(item);
        }
        while seq.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Items(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let item = T::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Items(vec![item]))
    }

    fn visit_str<E>(self, _: &str) -> Result<Self::Value, E> {
        Ok(Items::default())
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Items::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(json: &str) -> String {
        serde_json::from_str::<NameRef<'_>>(json).unwrap().0.into_owned()
    }

    #[test]
    fn a_name_is_the_same_however_it_is_escaped() {
        assert_eq!(name(r#""a/b""#), "a/b");
        assert_eq!(name(r#""a\/b""#), "a/b");
        assert_eq!(name("null"), "");
    }

    #[test]
    fn a_name_is_never_long() {
        for letter in ["a", r"\u0061"] {
            let json = format!("\"{}\"", letter.repeat(1000));
            assert_eq!(name(&json), "a".repeat(MAX_NAME_BYTES) + ELLIPSIS);
        }
    }
}
