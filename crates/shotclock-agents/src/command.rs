//! Any program: the prompt goes to its stdin, and its stdout is its text.

use encoding_rs::{Decoder, UTF_8};
use shotclock_core::agent::{AgentEvent, Reply};

use crate::{Adapter, Emit, Launch, Output, Setup};

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let command = Command { decoder: UTF_8.new_decoder_with_bom_removal(), input: Vec::new() };
    Launch::new(setup.job.agent.command.clone(), command).finish(setup)
}

struct Command {
    decoder: Decoder,
    input: Vec<u8>,
}

impl Command {
    fn decode(&mut self, bytes: &[u8], last: bool, emit: Emit<'_>) {
        let mut text =
            String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        _ = self.decoder.decode_to_string(bytes, &mut text, last);
        if !text.is_empty() {
            emit(Output::Event(AgentEvent::Text { text, parent: None }));
        }
    }
}

impl Adapter for Command {
    fn read(&mut self, bytes: &mut [u8], emit: Emit<'_>) {
        self.decode(bytes, false, emit);
    }

    fn read_end(&mut self, emit: Emit<'_>) {
        self.decode(&[], true, emit);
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
