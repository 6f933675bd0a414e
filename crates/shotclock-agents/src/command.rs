//! Any program: the prompt goes to its stdin, and its stdout is its text.

use encoding_rs::{Decoder, UTF_8};
use shotclock_core::agent::{AgentEvent, Reply};

use crate::adapter::{Adapter, Emit};
use crate::launch::{Launch, Setup};

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let command = Command { decoder: UTF_8.new_decoder_with_bom_removal(), input: Vec::new() };
    Launch::new(setup.job.agent.command.clone(), command).finish(setup)
}

/// The adapter for a program that speaks no protocol.
struct Command {
    /// Holds the start of a character whose end has not arrived.
    decoder: Decoder,
    input: Vec<u8>,
}

/// What has been read from the program's stdout.
enum Chunk<'a> {
    Next(&'a [u8]),
    End,
}

impl Command {
    fn decode(&mut self, chunk: Chunk<'_>, emit: Emit<'_>) {
        let bytes = match chunk {
            Chunk::Next(bytes) => bytes,
            Chunk::End => &[],
        };
        let capacity = self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default();
        let mut text = String::with_capacity(capacity);
        // With room for the worst case, the decoder always takes all of `bytes`.
        _ = self.decoder.decode_to_string(bytes, &mut text, matches!(chunk, Chunk::End));
        if !text.is_empty() {
            emit(AgentEvent::Text { text, parent: None }.into());
        }
    }
}

impl Adapter for Command {
    fn read(&mut self, bytes: &mut [u8], emit: Emit<'_>) {
        self.decode(Chunk::Next(bytes), emit);
    }

    fn read_end(&mut self, emit: Emit<'_>) {
        self.decode(Chunk::End, emit);
        self.decoder = UTF_8.new_decoder_without_bom_handling();
    }

    fn stderr_is_progress(&self) -> bool {
        true
    }

    fn send(&mut self, _: &str, text: &str) {
        self.input.extend_from_slice(text.as_bytes());
    }

    fn reply(&mut self, _: &str, _: &Reply) {}

    fn take_input(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.input)
    }

    fn closes_input(&self) -> bool {
        true
    }
}
