//! The text that a summary must be, if no report has one.

use shotclock_core::agent::Json;

const MAX_SUMMARY_BYTES: usize = 1 << 20;
const CUT_MARKER: &str = "[the start of this text is left out; `shotclock logs` has it]\n";

/// What has happened since the agent last spoke.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Break {
    #[default]
    None,
    /// A call whose input a plain parser refuses. 0.1.0 saw it live, and skipped it when it read the journal.
    Skippable,
    Certain,
}

/// The agent's latest stretch of text.
#[derive(Debug, Default)]
pub(super) struct LastWords {
    /// At least the last [`MAX_SUMMARY_BYTES`].
    tail: Vec<u8>,
    length: usize,
    /// Where the text goes on after each [`Break::Skippable`].
    other_starts: Vec<usize>,
    pending: Break,
}

impl LastWords {
    /// Has the next words replace these.
    pub fn finish(&mut self) {
        self.pending = Break::Certain;
    }

    pub fn finish_with_call(&mut self, input: &Json) {
        if self.pending != Break::Certain {
            self.pending = if input.portable() == *input { Break::Certain } else { Break::Skippable };
        }
    }

    pub fn push(&mut self, text: &str) {
        match std::mem::take(&mut self.pending) {
            Break::None => {}
            Break::Skippable => self.other_starts.push(self.length),
            Break::Certain => {
                self.tail.clear();
                self.other_starts.clear();
                self.length = 0;
            }
        }
        self.length += text.len();
        self.tail.extend_from_slice(text.as_bytes());
        if self.tail.len() > 4 * MAX_SUMMARY_BYTES {
            self.tail.drain(..self.tail.len() - MAX_SUMMARY_BYTES);
        }
    }

    pub fn are(&self, summary: Option<&str>) -> bool {
        self.end_in(summary, self.length)
            || self.other_starts.iter().any(|start| self.end_in(summary, self.length - start))
    }

    /// Whether `summary` is what a record keeps of the last `length` bytes.
    fn end_in(&self, summary: Option<&str>, length: usize) -> bool {
        let Some(summary) = summary else { return length == 0 };
        if length <= MAX_SUMMARY_BYTES {
            return length > 0 && summary.len() == length && self.tail.ends_with(summary.as_bytes());
        }
        let Some(kept) = summary.strip_prefix(CUT_MARKER) else { return false };
        // A cut drops what it leaves of a character, and no more.
        let last = &self.tail[self.tail.len() - MAX_SUMMARY_BYTES..];
        last.strip_suffix(kept.as_bytes()).is_some_and(|dropped| dropped.iter().all(is_continuation))
    }
}

fn is_continuation(byte: &u8) -> bool {
    matches!(byte, 0x80..0xc0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn around_a_call(input: &str) -> LastWords {
        let mut words = LastWords::default();
        words.push("Before. ");
        words.finish_with_call(&Json::spliced(&[input]));
        words.push("After.");
        words
    }

    #[test]
    fn only_a_call_that_0_1_0_could_not_read_back_may_leave_the_text_joined() {
        assert!(around_a_call("1").are(Some("After.")));
        assert!(!around_a_call("1").are(Some("Before. After.")));
        assert!(around_a_call("1e999").are(Some("After.")));
        assert!(around_a_call("1e999").are(Some("Before. After.")));
        assert!(!around_a_call("1e999").are(Some("fter.")));
    }
}
