//! Words that a later release has added to one of the format's enums.

use std::fmt;
use std::sync::OnceLock;

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use serde::de::{DeserializeOwned, Deserializer};

/// A journal may come from anywhere, so the table of words is bounded.
const MAX_WORDS: usize = 255;
const MAX_WORD_BYTES: usize = 128;

static WORDS: [OnceLock<Box<str>>; MAX_WORDS] = [const { OnceLock::new() }; MAX_WORDS];

/// A word that this release does not know. It is interned, so that the enums which hold one stay small and
/// `Copy`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Word(u8);

impl Word {
    /// Stands for a text that is no word, or for which the table has no room.
    const UNKNOWN: Self = Self(u8::MAX);

    pub fn new(text: &str) -> Self {
        if text.len() > MAX_WORD_BYTES || !text.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
            return Self::UNKNOWN;
        }
        for (index, slot) in (0..u8::MAX).zip(&WORDS) {
            if **slot.get_or_init(|| text.into()) == *text {
                return Self(index);
            }
        }
        Self::UNKNOWN
    }

    pub fn as_str(self) -> &'static str {
        match WORDS.get(usize::from(self.0)).and_then(OnceLock::get) {
            Some(text) => text,
            None => "unknown",
        }
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// The variant of a unit enum that has this name in JSON.
fn variant<T: DeserializeOwned>(name: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(name)).ok()
}

/// Reads a stored word, and keeps an unknown one as it stands. Plain `Deserialize` refuses it, as a job file
/// or a filter should.
pub(crate) fn any<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + From<Word>,
{
    let name = String::deserialize(deserializer)?;
    Ok(variant_or_word(&name))
}

/// [`any`] for a word that may be null.
pub(crate) fn any_or_null<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + From<Word>,
{
    let name = Option::<String>::deserialize(deserializer)?;
    Ok(name.as_deref().map(variant_or_word))
}

fn variant_or_word<T: DeserializeOwned + From<Word>>(name: &str) -> T {
    variant(name).unwrap_or_else(|| Word::new(name).into())
}

/// Reads a stored word of an enum that has no place for an unknown one, which becomes `None`.
pub(crate) fn known<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned,
{
    let name = Option::<String>::deserialize(deserializer)?;
    Ok(name.as_deref().and_then(variant))
}
