//! Finding where secrets begin, and how long they are.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};

use super::ansi::{self, ESCAPE, ESCAPE_IN_JSON};
use super::forms::MIN_SECRET_BYTES;
use super::scan::{Found, Input};
use super::shapes;

/// An anchor is this much of the start of a form or of a token's prefix. The fast search looks for anchors.
const ANCHOR_BYTES: usize = 8;
/// How far before a colour code or the end of the input a secret can begin with its anchor broken.
const LOOKBEHIND_BYTES: usize = ANCHOR_BYTES + ESCAPE_IN_JSON.len();

/// Which secrets are looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Coverage {
    KnownValues,
    KnownValuesAndTokens,
}

/// The compiled search for a set of secrets.
#[derive(Debug)]
pub(super) struct Matcher {
    /// Every way in which a known secret may be written, sorted.
    forms: Vec<Vec<u8>>,
    coverage: Coverage,
    anchors: AhoCorasick,
    /// For each byte, whether a secret can begin with it.
    is_first_byte: [bool; 256],
}

impl Matcher {
    pub fn new(mut forms: Vec<Vec<u8>>, coverage: Coverage) -> Self {
        forms.sort_unstable();
        forms.dedup();

        let mut anchors: Vec<&[u8]> = forms.iter().map(|form| anchor_of(form)).collect();
        if coverage == Coverage::KnownValuesAndTokens {
            anchors.extend(shapes::prefixes().map(anchor_of));
        }
        anchors.sort_unstable();
        anchors.dedup();

        let mut is_first_byte = [false; 256];
        for anchor in &anchors {
            is_first_byte[usize::from(anchor[0])] = true;
        }
        if !forms.is_empty() {
            anchors.push(ESCAPE_IN_JSON);
        }
        let anchors = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(anchors)
            .expect("anchors are short, and an environment holds few");
        Self { forms, coverage, anchors, is_first_byte }
    }

    pub fn forms(&self) -> &[Vec<u8>] {
        &self.forms
    }

    pub fn coverage(&self) -> Coverage {
        self.coverage
    }

    pub fn has_anchor(&self, bytes: &[u8]) -> bool {
        self.anchors.is_match(bytes)
    }

    /// Finds the start of a colour code. One byte would make a poor anchor, so it has a search of its own.
    pub fn find_escape(&self, bytes: &[u8]) -> Option<usize> {
        if self.forms.is_empty() { None } else { memchr::memchr(ESCAPE, bytes) }
    }

    /// The places where a secret may begin, from `start` on.
    pub fn candidates<'a>(&'a self, bytes: &'a [u8], start: usize) -> impl Iterator<Item = usize> {
        let windows = Windows {
            matcher: self,
            bytes,
            position: start,
            next_anchor: self.next_anchor(bytes, start),
            next_escape: self.next_escape(bytes, start),
        };
        windows.flatten().filter(|at| self.is_first_byte[usize::from(bytes[*at])])
    }

    fn next_anchor(&self, bytes: &[u8], from: usize) -> usize {
        let found = self.anchors.find(aho_corasick::Input::new(bytes).range(from..));
        found.map_or(bytes.len(), |anchor| anchor.start())
    }

    fn next_escape(&self, bytes: &[u8], from: usize) -> usize {
        self.find_escape(&bytes[from..]).map_or(bytes.len(), |at| from + at)
    }

    /// The longest known secret that `bytes` begin with.
    pub fn match_known(&self, bytes: &[u8], input: Input) -> Found {
        let start = ansi::before_first_code(&bytes[..bytes.len().min(MIN_SECRET_BYTES)]);
        let first = self.forms.partition_point(|form| form.as_slice() < start);
        let mut longest = Found::Nothing;
        for form in self.forms[first..].iter().take_while(|form| form.starts_with(start)) {
            let found = if bytes.starts_with(form) {
                Found::Secret { bytes: form.len() }
            } else if input == Input::Partial && form.starts_with(bytes) {
                Found::Undecided
            } else {
                ansi::match_through_codes(form, bytes, input)
            };
            longest = longest.max(found);
        }
        longest
    }

    /// The well-known token that `rest` begins with, where it follows `before`.
    pub fn match_token(&self, before: &[u8], rest: &[u8], input: Input) -> Found {
        match self.coverage {
            Coverage::KnownValues => Found::Nothing,
            Coverage::KnownValuesAndTokens => shapes::match_token(before, rest, input),
        }
    }
}

fn anchor_of(form: &[u8]) -> &[u8] {
    &form[..form.len().min(ANCHOR_BYTES)]
}

/// The ranges in which a secret may begin. Each leads up to an anchor, or to one of the two things that
/// can break an anchor: a colour code, and the end of `bytes`.
struct Windows<'a> {
    matcher: &'a Matcher,
    bytes: &'a [u8],
    /// Where the last range ended.
    position: usize,
    /// The length of `bytes` if there is no other anchor, and likewise for `next_escape`.
    next_anchor: usize,
    next_escape: usize,
}

impl Iterator for Windows<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        if self.next_anchor < self.position {
            self.next_anchor = self.matcher.next_anchor(self.bytes, self.position);
        }
        if self.next_escape < self.position {
            self.next_escape = self.matcher.next_escape(self.bytes, self.position);
        }
        let mark = self.next_anchor.min(self.next_escape);
        let start = self.position.max(mark.saturating_sub(LOOKBEHIND_BYTES));
        let end = self.bytes.len().min(mark + 1);
        self.position = end;
        (start < end).then_some(start..end)
    }
}
