//! Reading untrusted JSON without holding much more than the line that it came in.

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use shotclock_core::agent::Json;
use shotclock_core::text::{ELLIPSIS, head};

use crate::text::PIECE_BYTES;

const INPUT_BYTES: usize = 4 << 20;
const NAME_BYTES: usize = 256;
const MOST_ITEMS: usize = 256;

/// A call's input, or the start of its text if it is larger than any model writes.
pub(crate) fn call_input(value: &RawValue) -> Json {
    match value.get() {
        text if text.len() > INPUT_BYTES => Json::of(
            &serde_json::json!({ "cut": head(text, PIECE_BYTES).to_owned() + ELLIPSIS, "bytes": text.len() }),
        ),
        _ => value.into(),
    }
}

/// For a field that is not worth losing its whole line over.
pub(crate) fn or_default<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(
    field: D,
) -> Result<T, D::Error> {
    Ok(serde_json::from_str(<&RawValue>::deserialize(field)?.get()).unwrap_or_default())
}

/// The id of a request of the agent's, as the JSON that its answer must repeat.
pub(crate) fn request_id(id: &RawValue) -> String {
    head(id.get(), NAME_BYTES).into()
}

pub(crate) fn as_id(request: &str) -> serde_json::Value {
    serde_json::from_str(request).unwrap_or_default()
}

/// An id or another short string, cut to a length that no honest one has.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Name<S = String>(pub S);

/// A name that is only compared, and so is not worth a copy.
pub(crate) type Word<'a> = Name<Cow<'a, str>>;

impl<'de: 'a, 'a> Deserialize<'de> for Word<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Short;
        impl<'de> Visitor<'de> for Short {
            type Value = Cow<'de, str>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(shortened(text))
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(shortened(text).into_owned().into())
            }

            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(Cow::default())
            }
        }
        deserializer.deserialize_any(Short).map(Name)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Word::deserialize(deserializer).map(|word| Name(word.0.into()))
    }
}

fn shortened(name: &str) -> Cow<'_, str> {
    if name.len() > NAME_BYTES { (head(name, NAME_BYTES).to_owned() + ELLIPSIS).into() } else { name.into() }
}

/// The first items of an array. An object in its place is the only item, and a string or a null has none.
#[derive(Debug)]
pub(crate) struct Few<T>(pub Vec<T>);

impl<T> Default for Few<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Few<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct First<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for First<T> {
            type Value = Few<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Few<T>, A::Error> {
                let mut items = Vec::new();
                while items.len() < MOST_ITEMS {
                    let Some(item) = seq.next_element()? else { return Ok(Few(items)) };
                    items.push(item);
                }
                while seq.next_element::<IgnoredAny>()?.is_some() {}
                Ok(Few(items))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Few<T>, A::Error> {
                Ok(Few(vec![T::deserialize(MapAccessDeserializer::new(map))?]))
            }

            fn visit_str<E>(self, _: &str) -> Result<Few<T>, E> {
                Ok(Few::default())
            }

            fn visit_unit<E>(self) -> Result<Few<T>, E> {
                Ok(Few::default())
            }
        }
        deserializer.deserialize_any(First(PhantomData))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_the_same_however_it_is_escaped_and_is_never_long() {
        let word = |json: &str| serde_json::from_str::<Word<'_>>(json).unwrap().0.into_owned();
        assert_eq!([r#""a/b""#, r#""a\/b""#, "null"].map(word), ["a/b", "a/b", ""]);
        for letter in ["a", r"\u0061"] {
            assert_eq!(word(&format!("\"{}\"", letter.repeat(1000))), "a".repeat(NAME_BYTES) + ELLIPSIS);
        }
    }
}
