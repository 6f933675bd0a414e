//! Redacting text, JSON, streams and writers.

use std::borrow::Cow;
use std::io::{self, Write};

use serde_json::Value;
use shotclock_core::agent::Json;
use shotclock_core::text::{ELLIPSIS, GAP};

use super::buffer::Buffer;
use super::forms::{self, MIN_SECRET_BYTES};
use super::matcher::{Coverage, Matcher};
use super::scan::Input;
use super::truncated;

/// The secrets of one run, and the means to mask them.
#[derive(Debug)]
pub struct Redactor {
    matcher: Matcher,
}

impl Redactor {
    /// Masks `secrets`, and anything that is shaped like a well-known token.
    pub fn new(secrets: &[String]) -> Self {
        Self { matcher: Matcher::new(forms::of(secrets), Coverage::KnownValuesAndTokens) }
    }

    /// Masks `more` too, but only as they are written.
    pub fn with(&self, more: &[String]) -> Self {
        let mut forms = self.matcher.forms().to_vec();
        for secret in more {
            if secret.len() >= MIN_SECRET_BYTES {
                forms.push(secret.clone().into_bytes());
            }
        }
        Self { matcher: Matcher::new(forms, self.matcher.coverage()) }
    }

    /// Masks the secrets of `other` too.
    pub fn and(&self, other: &Self) -> Self {
        let mut forms = [self.matcher.forms(), other.matcher.forms()].concat();
        forms.sort();
        forms.dedup();
        Self { matcher: Matcher::new(forms, self.matcher.coverage()) }
    }

    /// Masks the known secrets alone: a token in a patch is more likely a test's, and belongs there.
    pub fn without_shapes(&self) -> Self {
        Self { matcher: Matcher::new(self.matcher.forms().to_vec(), Coverage::KnownValues) }
    }

    fn knows_secrets(&self) -> bool {
        !self.matcher.forms().is_empty()
    }

    /// Redacts a text that is whole, or was truncated and has a mark that says so.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let bytes = text.as_bytes();
        let mut text = Cow::from(text);
        if self.matcher.has_anchor(bytes) || self.matcher.find_escape(bytes).is_some() {
            text = as_string(&Stream::default().finish(self, bytes)).into();
        }
        if self.knows_secrets() {
            for mark in [ELLIPSIS, GAP] {
                if text.contains(mark) {
                    text = truncated::mask_parts(self.matcher.forms(), &text, mark).into();
                }
            }
        }
        text
    }

    /// Returns whether it changed `text`.
    pub(super) fn in_place(&self, text: &mut String) -> bool {
        let Cow::Owned(redacted) = self.text(text) else { return false };
        let is_changed = redacted != *text;
        *text = redacted;
        is_changed
    }

    /// Redacts string by string, so that `json` stays JSON. With nothing to redact it stays as it was written.
    pub(super) fn json(&self, json: &mut Json) {
        let text = json.as_str();
        if !self.json_may_hold_secret(text) {
            return;
        }
        // What is nested too deep to parse is kept as one string.
        let mut value = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        if self.value(&mut value) {
            *json = Json::of(&value);
        }
    }

    /// Escapes can hide an anchor from the search, and so can a truncation.
    fn json_may_hold_secret(&self, text: &str) -> bool {
        self.matcher.has_anchor(text.as_bytes())
            || text.contains("\\u")
            || (self.knows_secrets() && (text.contains("\\/") || text.contains(ELLIPSIS)))
    }

    /// Returns whether it changed anything in `value`.
    pub fn value(&self, value: &mut Value) -> bool {
        let mut is_changed = false;
        match value {
            Value::String(text) => is_changed = self.in_place(text),
            Value::Number(number) => {
                let mut text = number.to_string();
                is_changed = self.in_place(&mut text);
                if is_changed {
                    *value = text.into();
                }
            }
            Value::Array(items) => {
                for item in items {
                    is_changed |= self.value(item);
                }
            }
            Value::Object(fields) => {
                for (mut name, mut field) in std::mem::take(fields) {
                    is_changed |= self.in_place(&mut name);
                    is_changed |= self.value(&mut field);
                    fields.insert(name, field);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
        is_changed
    }
}

/// A secret is whole characters, so taking one out of text leaves text.
pub(super) fn as_string(bytes: &[u8]) -> String {
    let (text, _had_errors) = encoding_rs::UTF_8.decode_without_bom_handling(bytes);
    text.into_owned()
}

/// Redacts bytes that arrive in pieces. The redactor may be replaced between pieces.
#[derive(Debug, Default)]
pub struct Stream {
    buffer: Buffer,
}

impl Stream {
    /// Returns what can be passed on now. If that is borrowed, it is the start of `bytes`.
    pub fn push<'a>(&mut self, redactor: &Redactor, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.buffer.advance(&redactor.matcher, bytes, Input::Partial)
    }

    /// Returns all that is left, with `bytes` as the end of the input.
    pub fn finish(&mut self, redactor: &Redactor, bytes: &[u8]) -> Vec<u8> {
        self.buffer.advance(&redactor.matcher, bytes, Input::Complete).into_owned()
    }
}

/// A writer that redacts all that it passes to `sink`. It must be finished.
#[derive(Debug)]
pub struct Redacting<'a, W> {
    redactor: &'a Redactor,
    stream: Stream,
    sink: W,
}

impl<'a, W: Write> Redacting<'a, W> {
    pub fn new(redactor: &'a Redactor, sink: W) -> Self {
        Self { redactor, stream: Stream::default(), sink }
    }

    /// Returns whether anything was masked.
    pub fn finish(mut self) -> io::Result<bool> {
        self.sink.write_all(&self.stream.finish(self.redactor, &[]))?;
        self.sink.flush()?;
        Ok(self.stream.buffer.has_masked())
    }
}

impl<W: Write> Write for Redacting<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write_all(&self.stream.push(self.redactor, bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
