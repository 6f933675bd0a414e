//! An agent's words, which are most of the bytes that it prints.

use std::borrow::Cow;
use std::cell::Cell;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::json::{PIECE_BYTES, clipped, pieces};

thread_local! {
    /// A derived `Deserialize` has no other way to tell its fields.
    static LINE_IS_SHORT: Cell<bool> = const { Cell::new(false) };
}

/// To be called before each line is parsed.
pub(crate) fn expect_in(line: &str) {
    LINE_IS_SHORT.set(line.len() <= PIECE_BYTES);
}

/// A JSON string. Any other value that `serde_json` can hold says nothing.
#[derive(Debug)]
pub(crate) enum Prose<'a> {
    /// In one pass over the line.
    Decoded(Cow<'a, str>),
    /// It takes three passes to decode this, but a long line is then never copied whole.
    Raw(&'a RawValue),
}

impl<'de: 'a, 'a> Deserialize<'de> for Prose<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Any<'a> {
            Text(#[serde(borrow)] Cow<'a, str>),
            Other(IgnoredAny),
        }
        if !LINE_IS_SHORT.get() {
            return Deserialize::deserialize(deserializer).map(Self::Raw);
        }
        Ok(Self::Decoded(match Any::deserialize(deserializer)? {
            Any::Text(text) => text,
            Any::Other(_) => Cow::default(),
        }))
    }
}

impl Prose<'_> {
    pub fn for_each_piece(self, mut visit: impl FnMut(String)) {
        match self {
            Self::Decoded(text) if text.is_empty() => {}
            Self::Decoded(text) => visit(text.into_owned()),
            Self::Raw(value) => pieces(value).for_each(visit),
        }
    }

    pub fn clipped(&self) -> String {
        match self {
            Self::Decoded(text) => text.to_string(),
            Self::Raw(value) => clipped(value),
        }
    }

    /// The whole of it, decoded or not, for a digest.
    pub fn as_held(&self) -> &str {
        match self {
            Self::Decoded(text) => text,
            Self::Raw(value) => value.get(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_says_the_same_in_a_short_line_and_a_long_one() {
        let cases = [
            (r#""plain""#, "plain"),
            (r#""a\n\"\u00e9\ud83d\ude00""#, "a\n\"é😀"),
            (r#""""#, ""),
            ("7", ""),
            (r#"{"text":["a"]}"#, ""),
        ];
        for (json, text) in cases {
            for is_short in [true, false] {
                let line = json.to_owned() + &" ".repeat(if is_short { 0 } else { PIECE_BYTES });
                expect_in(&line);
                let (prose, mut said) = (serde_json::from_str::<Prose<'_>>(&line).unwrap(), Vec::new());
                assert_eq!(matches!(prose, Prose::Decoded(_)), is_short);
                assert_eq!(prose.clipped(), text);
                prose.for_each_piece(|piece| said.push(piece));
                assert_eq!(said, Vec::from_iter((!text.is_empty()).then_some(text)));
            }
        }
    }
}
