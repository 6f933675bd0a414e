//! Framing for protocols that put one JSON message on a line.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use memchr::{memchr, memchr_iter, memrchr};
use serde::Serialize;
use shotclock_core::agent::Reply;

use crate::adapter::{Adapter, Emit, Output};
use crate::text::{UNICODE_ESCAPE_BYTES, code_unit_at};

/// The longest line that is read.
pub const MAX_LINE_BYTES: usize = 64 << 20;
/// A buffer that has grown past this is given back after use.
const MAX_KEPT_CAPACITY: usize = 1 << 20;

/// A protocol, one line at a time. [`Lines`] makes an [`Adapter`] of it, whose methods these mirror.
pub(crate) trait Protocol {
    /// Translates one line. An error means that it is no part of the protocol.
    fn read_line(&mut self, line: &str, input: &mut Input, emit: Emit<'_>) -> serde_json::Result<()>;
    fn send(&mut self, id: &str, text: &str, input: &mut Input);
    fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input);
    fn interrupt(&mut self, _: &mut Input) {}
}

/// Lines on their way to the agent.
#[derive(Debug, Default)]
pub(crate) struct Input(Vec<u8>);

impl Input {
    pub fn push(&mut self, message: &impl Serialize) {
        serde_json::to_writer(&mut self.0, message)
            .expect("our messages are JSON, and a Vec takes every write");
        self.0.push(b'\n');
    }
}

/// Splits an agent's stdout into lines of bounded size, for the protocol `P`.
pub(crate) struct Lines<P> {
    protocol: P,
    input: Input,
    /// The start of a line whose end has not arrived.
    partial: Vec<u8>,
    /// The rest of a line that is too long is being dropped.
    is_skipping: bool,
}

impl<P: Protocol> Lines<P> {
    pub fn new(protocol: P, input: Input) -> Self {
        Self { protocol, input, partial: Vec::new(), is_skipping: false }
    }

    fn buffer(&mut self, bytes: &[u8], emit: Emit<'_>) {
        if !self.is_skipping && self.partial.len() + bytes.len() > MAX_LINE_BYTES {
            self.is_skipping = true;
            self.partial = Vec::new();
            emit(Output::Overlong);
        }
        if !self.is_skipping {
            self.partial.extend_from_slice(bytes);
        }
    }

    fn read_buffered(&mut self, emit: Emit<'_>) {
        let mut line = std::mem::take(&mut self.partial);
        self.is_skipping = false;
        self.read_lines(&mut line, emit);
        if line.capacity() <= MAX_KEPT_CAPACITY {
            line.clear();
            self.partial = line;
        }
    }

    /// Translates any number of whole lines.
    fn read_lines(&mut self, bytes: &mut [u8], emit: Emit<'_>) {
        replace_lone_surrogates(bytes);
        let (text, _) = encoding_rs::UTF_8.decode_without_bom_handling(bytes);
        let mut start = 0;
        for end in memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
            let line = text[start..end].trim_start_matches('\u{feff}').trim_ascii();
            start = end + 1;
            if !line.is_empty() {
                self.read_line(line, emit);
            }
        }
    }

    fn read_line(&mut self, line: &str, emit: Emit<'_>) {
        let is_protocol =
            line.starts_with('{') && self.protocol.read_line(line, &mut self.input, emit).is_ok();
        if !is_protocol {
            emit(Output::Stray(line));
        }
    }
}

impl<P: Protocol> Adapter for Lines<P> {
    fn read(&mut self, bytes: &mut [u8], emit: Emit<'_>) {
        let Some(first) = memchr(b'\n', bytes) else {
            self.buffer(bytes, emit);
            return;
        };
        let last = memrchr(b'\n', bytes).unwrap_or(first);
        // Only the lines that span two reads are copied.
        self.buffer(&bytes[..first], emit);
        self.read_buffered(emit);
        self.read_lines(&mut bytes[first..last], emit);
        self.buffer(&bytes[last + 1..], emit);
    }

    fn read_end(&mut self, emit: Emit<'_>) {
        self.read_buffered(emit);
    }

    fn send(&mut self, id: &str, text: &str) {
        self.protocol.send(id, text, &mut self.input);
    }

    fn reply(&mut self, request: &str, reply: &Reply) {
        self.protocol.reply(request, reply, &mut self.input);
    }

    fn interrupt(&mut self) {
        self.protocol.interrupt(&mut self.input);
    }

    fn take_input(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.input.0)
    }
}

/// Turns half of a surrogate pair, which JavaScript leaves when it cuts an emoji, into `\ufffd`.
fn replace_lone_surrogates(bytes: &mut [u8]) {
    static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(br"\u"));
    let mut from = 0;
    while let Some(offset) = ESCAPE.find(&bytes[from..]) {
        let start = from + offset;
        from = start + 2;
        let backslashes_before = bytes[..start].iter().rev().take_while(|byte| **byte == b'\\').count();
        if backslashes_before % 2 == 1 {
            // The backslash is itself escaped.
            continue;
        }
        let end = start + UNICODE_ESCAPE_BYTES;
        match code_unit_at(bytes, start) {
            Some(0xd800..=0xdbff) if matches!(code_unit_at(bytes, end), Some(0xdc00..=0xdfff)) => {
                from = end + UNICODE_ESCAPE_BYTES;
            }
            Some(0xd800..=0xdfff) => bytes[start..end].copy_from_slice(br"\ufffd"),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let mut text = *br"\ud83d\ude00 \ud83d. \uDE00 \\ud83d \\\ud83d \u00e9 \ud8";
        replace_lone_surrogates(&mut text);
        assert_eq!(&text, br"\ud83d\ude00 \ufffd. \ufffd \\ud83d \\\ufffd \u00e9 \ud8");
    }
}
