//! Redacting what arrives in pieces.

use std::borrow::Cow;
use std::io::{self, Write};

use aho_corasick::Input;

use super::paint::ESCAPE_IN_JSON;
use super::shapes::CONTEXT_BYTES;
use super::{ANCHOR_BYTES, Found, MASK, Redactor};

/// Holds back what may be the start of a secret, until more input settles it.
#[derive(Debug, Default)]
pub struct Stream {
    /// A little of what has been passed on, and then what has not.
    held: Vec<u8>,
    passed_on: usize,
    /// Where in `held` the last secret ends. One that overlaps it shares its mask.
    masked_until: usize,
    masks: u64,
}

impl Stream {
    /// What can be passed on now. If that is borrowed, it is the start of `bytes`.
    pub fn push<'a>(&mut self, redactor: &Redactor, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.advance(redactor, bytes, false)
    }

    /// All that is left, with `bytes` as the end of the input.
    pub fn finish(&mut self, redactor: &Redactor, bytes: &[u8]) -> Vec<u8> {
        self.advance(redactor, bytes, true).into_owned()
    }

    fn advance<'a>(&mut self, redactor: &Redactor, bytes: &'a [u8], is_last: bool) -> Cow<'a, [u8]> {
        let is_only_bytes = self.passed_on == self.held.len();
        self.held.extend_from_slice(bytes);
        let (held, mut out, mut settled) = (&self.held, Vec::new(), self.held.len());
        for at in candidates(redactor, held, self.passed_on) {
            match redactor.look_at(held, at, at < self.masked_until, is_last) {
                Found::Nothing => {}
                Found::Undecided => {
                    settled = at;
                    break;
                }
                Found::Secret { bytes } => {
                    if at >= self.masked_until {
                        out.extend_from_slice(&held[self.passed_on.max(self.masked_until)..at]);
                        out.extend_from_slice(MASK.as_bytes());
                        self.masks += 1;
                    }
                    self.masked_until = self.masked_until.max(at + bytes);
                }
            }
        }
        let rest = held.get(self.passed_on.max(self.masked_until)..settled).unwrap_or_default();
        let out = if is_only_bytes && self.masked_until <= self.passed_on {
            Cow::Borrowed(&bytes[..rest.len()])
        } else {
            out.extend_from_slice(rest);
            Cow::Owned(out)
        };

        let forgotten = if is_last { settled } else { settled.saturating_sub(CONTEXT_BYTES) };
        self.held.drain(..forgotten);
        self.passed_on = settled - forgotten;
        self.masked_until = self.masked_until.saturating_sub(forgotten);
        out
    }
}

/// The places where a secret may begin, from `start` on: at an anchor, or just before one of the two things
/// that can hide its anchor, a colour code and the end of `bytes`.
fn candidates(redactor: &Redactor, bytes: &[u8], start: usize) -> impl Iterator<Item = usize> {
    const REACH: usize = ANCHOR_BYTES + ESCAPE_IN_JSON.len();
    let anchor_from = |from| {
        redactor.anchors.find(Input::new(bytes).range(from..)).map_or(bytes.len(), |anchor| anchor.start())
    };
    let escape_from = |from| redactor.find_escape(&bytes[from..]).map_or(bytes.len(), |at| from + at);
    let (mut from, mut anchor, mut escape) = (start, anchor_from(start), escape_from(start));
    let stretches = std::iter::from_fn(move || {
        anchor = if anchor < from { anchor_from(from) } else { anchor };
        escape = if escape < from { escape_from(from) } else { escape };
        let mark = anchor.min(escape);
        let stretch = from.max(mark.saturating_sub(REACH))..bytes.len().min(mark + 1);
        from = stretch.end;
        (!stretch.is_empty()).then_some(stretch)
    });
    stretches.flatten().filter(|at| redactor.openers[usize::from(bytes[*at])])
}

/// Redacts all that is written to `sink`. It must be finished.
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
        self.sink.flush().map(|()| self.stream.masks > 0)
    }
}

impl<W: Write> Write for Redacting<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write_all(&self.stream.push(self.redactor, bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
