//! The last thing that the agent said, which is a run's summary unless its report has one.

use std::collections::VecDeque;

/// The record keeps this much of the final text. The journal has all of it.
const KEPT_BYTES: usize = 1 << 20;
const CUT: &str = "[the start of this text is left out; `shotclock logs` has it]\n";

/// The end of the agent's latest stretch of text.
#[derive(Clone, Debug, Default)]
pub(crate) struct FinalText {
    /// A ring, so that a flood is copied once.
    kept: VecDeque<u8>,
    was_cut: bool,
    /// The agent has done something since, so its next words replace these.
    is_finished: bool,
}

impl FinalText {
    /// Has the next words replace these.
    pub fn finish(&mut self) {
        self.is_finished = true;
    }

    pub fn push(&mut self, text: &str) {
        if std::mem::take(&mut self.is_finished) {
            self.kept.clear();
            self.was_cut = false;
        }
        let excess = (self.kept.len() + text.len()).saturating_sub(KEPT_BYTES);
        let dropped = excess.min(self.kept.len());
        self.kept.drain(..dropped);
        self.kept.extend(&text.as_bytes()[excess - dropped..]);
        self.was_cut |= excess > 0;
    }

    pub fn into_text(mut self) -> Option<String> {
        if self.kept.is_empty() {
            return None;
        }
        let kept = &*self.kept.make_contiguous();
        // A cut may have left the continuation bytes of the first character.
        let broken = kept.iter().take_while(|byte| matches!(byte, 0x80..0xc0)).count();
        let text = str::from_utf8(&kept[broken..]).unwrap_or_default();
        Some(if self.was_cut { format!("{CUT}{text}") } else { text.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::tail;

    fn after(pieces: &[&str]) -> Option<String> {
        let mut words = FinalText::default();
        for piece in pieces {
            words.push(piece);
        }
        words.into_text()
    }

    #[test]
    fn a_long_text_keeps_its_end_in_whole_characters_however_it_came() {
        let short = "語".repeat(1000);
        let long = "語".repeat(KEPT_BYTES);
        for end in ["a", "ab", "abc"] {
            let expected = format!("{CUT}{}", tail(&format!("{long}{end}"), KEPT_BYTES));
            assert!(after(&[&long, end]).unwrap() == expected);
            assert!(after(&[vec![&*short; 1000], vec![end]].concat()).unwrap() == expected);
        }
    }

    #[test]
    fn a_text_that_just_fits_is_whole() {
        let half = "a".repeat(KEPT_BYTES / 2);
        assert!(after(&[&half, &half]).unwrap() == half.repeat(2));
        assert_eq!(after(&[""]), None);
    }
}
