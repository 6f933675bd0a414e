//! What a program printed, in bounded memory.

use std::collections::VecDeque;

use shotclock_core::text::{GAP, one_line, tail};

const HALF_BYTES: usize = 32 << 10;
const LAST_WORDS_BYTES: usize = 600;

/// The start and the end of what a program printed.
#[derive(Debug)]
pub(crate) struct Captured {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    has_gap: bool,
    half_bytes: usize,
}

impl Default for Captured {
    fn default() -> Self {
        Self::keeping(HALF_BYTES)
    }
}

impl Captured {
    /// Keeps `half_bytes` of the start, and as much of the end.
    pub fn keeping(half_bytes: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), has_gap: false, half_bytes }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let room = self.half_bytes - self.head.len();
        let (head, tail) = bytes.split_at(bytes.len().min(room));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        if self.tail.len() > self.half_bytes {
            self.has_gap = true;
            self.tail.drain(..self.tail.len() - self.half_bytes);
        }
    }

    pub fn text(&self) -> String {
        let mut bytes = self.head.clone();
        if self.has_gap {
            bytes.extend(GAP.as_bytes());
        }
        bytes.extend(&self.tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The end of the text, as one line for a message.
    pub fn last_words(&self) -> String {
        one_line(tail(self.text().trim_end(), LAST_WORDS_BYTES), LAST_WORDS_BYTES)
    }
}
