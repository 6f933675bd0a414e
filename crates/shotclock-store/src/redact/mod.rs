//! Taking secrets out of everything that is stored.
//!
//! One fast search finds the places where a secret could begin, and each is then looked at closely.
//! What a place holds depends only on the bytes around it, so the result does not depend on how the
//! input was cut into reads.

mod forms;
mod paint;
mod shapes;
mod speech;
mod stream;

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;
use shotclock_core::agent::Json;
use shotclock_core::journal::Event;
use shotclock_core::journal::Field;
use shotclock_core::text::{ELLIPSIS, GAP};

pub use self::forms::SHORTEST_SECRET;
pub(crate) use self::speech::Speech;
pub use self::stream::{Redacting, Stream};

pub const MASK: &str = "[redacted]";
/// The search looks for this much of each form.
const ANCHOR_BYTES: usize = 8;
/// With this many anchors and AVX2, `aho-corasick` takes a filter that far less ordinary text gets past.
const FEWEST_ANCHORS: usize = 33;
/// Less than this of a secret beside a cut tells nothing, and may be chance.
const SHORTEST_PART: usize = 4;

#[derive(Debug)]
pub struct Redactor {
    /// Every way in which a known secret may be written, in order.
    forms: Vec<Vec<u8>>,
    has_shapes: bool,
    anchors: AhoCorasick,
    /// The bytes that a secret can begin with.
    openers: [bool; 256],
}

/// What begins at one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Found {
    Nothing,
    Secret {
        bytes: usize,
    },
    /// It depends on what comes next.
    Undecided,
}

impl Redactor {
    /// For `secrets`, and for anything that is shaped like a well-known token.
    pub fn new(secrets: &[String]) -> Self {
        Self::of_forms(forms::of(secrets), true)
    }

    /// For `more` too, but only as they are written.
    pub fn with(&self, more: &[String]) -> Self {
        let more =
            more.iter().filter(|secret| secret.len() >= SHORTEST_SECRET).map(|secret| secret.clone().into());
        Self::of_forms(self.forms.iter().cloned().chain(more).collect(), self.has_shapes)
    }

    /// For the known secrets alone: a token in a patch is more likely a test's, and belongs there.
    pub fn without_shapes(&self) -> Self {
        Self::of_forms(self.forms.clone(), false)
    }

    fn of_forms(mut forms: Vec<Vec<u8>>, has_shapes: bool) -> Self {
        forms.sort_unstable();
        forms.dedup();
        let starts = forms.iter().map(Vec::as_slice).chain(shapes::prefixes().filter(|_| has_shapes));
        let mut starts: Vec<_> = starts.map(|start| &start[..start.len().min(ANCHOR_BYTES)]).collect();
        starts.sort_unstable();
        starts.dedup();
        let mut openers = [false; 256];
        starts.iter().for_each(|start| openers[usize::from(start[0])] = true);
        starts.extend((!forms.is_empty()).then_some(paint::ESCAPE_IN_JSON));
        let repeated = starts.iter().cycle().take(starts.len().max(FEWEST_ANCHORS));
        let anchors = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(repeated);
        Self {
            anchors: anchors.expect("anchors are short, and an environment holds few"),
            forms,
            has_shapes,
            openers,
        }
    }

    fn look_at(&self, bytes: &[u8], at: usize, is_masked: bool, is_last: bool) -> Found {
        let rest = &bytes[at..];
        let start = paint::unpainted_start(&rest[..rest.len().min(SHORTEST_SECRET)]);
        let first = self.forms.partition_point(|form| form.as_slice() < start);
        let alike = self.forms[first..].iter().take_while(|form| form.starts_with(start));
        let known = alike.map(|form| match rest.starts_with(form) {
            true => Found::Secret { bytes: form.len() },
            false if !is_last && form.starts_with(rest) => Found::Undecided,
            false => paint::look_at(form, rest, is_last),
        });
        let shaped = (self.has_shapes && !is_masked).then(|| shapes::look_at(&bytes[..at], rest, is_last));
        known.chain(shaped).max().unwrap_or(Found::Nothing)
    }

    /// One byte would make a poor anchor, so it has a search of its own.
    fn find_escape(&self, bytes: &[u8]) -> Option<usize> {
        if self.forms.is_empty() { None } else { memchr::memchr(paint::ESCAPE, bytes) }
    }

    /// Redacts a text that is whole, or was cut short and says so.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::from(text);
        if self.anchors.is_match(&*text) || self.find_escape(text.as_bytes()).is_some() {
            text = as_string(&Stream::default().finish(self, text.as_bytes())).into();
        }
        if !self.forms.is_empty() {
            for mark in [ELLIPSIS, GAP] {
                if text.contains(mark) {
                    text = self.beside_cuts(&text, mark).into();
                }
            }
        }
        text
    }

    /// Masks the part of a secret that a cut has left on either side of `mark`.
    fn beside_cuts(&self, text: &str, mark: &str) -> String {
        let longest = |piece: &str, fits: fn(&[u8], &[u8], usize) -> bool| {
            let parts = self.forms.iter().flat_map(|form| {
                (SHORTEST_PART..form.len().min(piece.len() + 1))
                    .rev()
                    .find(|bytes| fits(piece.as_bytes(), form, *bytes))
            });
            parts.max().unwrap_or(0)
        };
        let (mut out, mut pieces) = (String::new(), text.split(mark).enumerate().peekable());
        while let Some((index, mut piece)) = pieces.next() {
            if index > 0 {
                out += mark;
                // Only a gap has more of the same text after it.
                let left = if mark == GAP {
                    longest(piece, |piece, form, bytes| form.ends_with(&piece[..bytes]))
                } else {
                    0
                };
                out += if left > 0 { MASK } else { "" };
                piece = &piece[piece.ceil_char_boundary(left)..];
            }
            let is_cut = pieces.peek().is_some();
            let left =
                if is_cut { longest(piece, |piece, form, bytes| piece.ends_with(&form[..bytes])) } else { 0 };
            out += &piece[..piece.floor_char_boundary(piece.len() - left)];
            out += if left > 0 { MASK } else { "" };
        }
        out
    }

    fn in_place(&self, text: &mut String) -> bool {
        let Cow::Owned(clean) = self.text(text) else { return false };
        std::mem::replace(text, clean) != *text
    }

    /// Redacts every field, except the text of a [`Event::Text`], which is part of a [`Stream`].
    fn event(&self, event: &mut Event) {
        event.for_each_field(&mut |field| match field {
            Field::Text(text) => _ = self.in_place(text),
            Field::Json(json) => self.json(json),
        });
    }

    /// String by string, so that it stays JSON. With nothing to redact it stays as it was written.
    fn json(&self, json: &mut Json) {
        let text = json.as_str();
        let could_hide_a_known_one = || text.contains("\\/") || text.contains(ELLIPSIS);
        if self.anchors.is_match(text)
            || text.contains("\\u")
            || (!self.forms.is_empty() && could_hide_a_known_one())
        {
            // What is nested too deep to parse is kept as one string.
            let mut value = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
            if self.value(&mut value) {
                *json = Json::of(&value);
            }
        }
    }

    /// Returns whether it changed anything.
    pub fn value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.in_place(text),
            Value::Number(number) => {
                let mut text = number.to_string();
                self.in_place(&mut text).then(|| *value = text.into()).is_some()
            }
            Value::Array(items) => items.iter_mut().fold(false, |changed, item| self.value(item) | changed),
            Value::Object(fields) => {
                let mut changed = false;
                let redact = |(mut name, mut field)| {
                    changed |= self.in_place(&mut name) | self.value(&mut field);
                    (name, field)
                };
                *fields = std::mem::take(fields).into_iter().map(redact).collect();
                changed
            }
            Value::Null | Value::Bool(_) => false,
        }
    }
}

/// A secret is whole characters, so taking one out of text leaves text.
fn as_string(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0.into_owned()
}

#[cfg(test)]
mod tests;
