//! Masking secrets in bytes that arrive in pieces.

use std::borrow::Cow;

use super::matcher::Matcher;
use super::scan::{Found, Input};
use super::shapes::CONTEXT_BYTES;

/// What a secret is replaced with.
pub const MASK: &str = "[redacted]";

/// Holds back what may be the start of a secret, until more input decides it.
#[derive(Debug, Default)]
pub(super) struct Buffer {
    /// A little of what has been passed on, as context, and then what has not.
    held: Vec<u8>,
    /// How much of `held` has been passed on.
    passed_on: usize,
    /// Where in `held` the last secret ends. A secret that overlaps that one shares its mask.
    masked_until: usize,
    has_masked: bool,
}

impl Buffer {
    /// Whether any secret has been found so far.
    pub fn has_masked(&self) -> bool {
        self.has_masked
    }

    /// Returns what can be passed on now. If that is borrowed, it is the start of `bytes`.
    pub fn advance<'a>(&mut self, matcher: &Matcher, bytes: &'a [u8], input: Input) -> Cow<'a, [u8]> {
        let held_nothing_back = self.passed_on == self.held.len();
        self.held.extend_from_slice(bytes);

        let mut out = Vec::new();
        let decided = self.mask_secrets(matcher, input, &mut out);
        let rest = self.held.get(self.passed_on.max(self.masked_until)..decided).unwrap_or_default();
        let out = if held_nothing_back && self.masked_until <= self.passed_on {
            Cow::Borrowed(&bytes[..rest.len()])
        } else {
            out.extend_from_slice(rest);
            Cow::Owned(out)
        };

        let dropped = match input {
            Input::Partial => decided.saturating_sub(CONTEXT_BYTES),
            Input::Complete => decided,
        };
        self.held.drain(..dropped);
        self.passed_on = decided - dropped;
        self.masked_until = self.masked_until.saturating_sub(dropped);
        out
    }

    /// Writes `held` to `out` as far as its last secret. Returns how much of `held` is decided.
    fn mask_secrets(&mut self, matcher: &Matcher, input: Input, out: &mut Vec<u8>) -> usize {
        for at in matcher.candidates(&self.held, self.passed_on) {
            let (before, rest) = self.held.split_at(at);
            let is_masked = at < self.masked_until;
            let mut found = matcher.match_known(rest, input);
            if !is_masked {
                found = found.max(matcher.match_token(before, rest, input));
            }
            match found {
                Found::Nothing => {}
                Found::Undecided => return at,
                Found::Secret { bytes } => {
                    if !is_masked {
                        out.extend_from_slice(&before[self.passed_on.max(self.masked_until)..]);
                        out.extend_from_slice(MASK.as_bytes());
                        self.has_masked = true;
                    }
                    self.masked_until = self.masked_until.max(at + bytes);
                }
            }
        }
        self.held.len()
    }
}
