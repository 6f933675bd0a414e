//! The lines that carry the model's responses: its text, its calls and their usage.

use std::mem;

use shotclock_core::agent::{AgentEvent, Call};

use super::meter::Meter;
use super::wire::{Message, StreamEvent, Type};
use crate::adapter::Emit;
use crate::json::call_input;
use crate::lines::Input;
use crate::translate::{emit_reasoning, emit_text};

/// Follows the response that is being streamed, whose blocks Claude Code then prints again whole.
#[derive(Debug, Default)]
pub(super) struct ResponseStream {
    /// Empty until a response has been streamed.
    response_id: String,
    /// The text block that is about to be restated has already come in deltas.
    text_was_streamed: bool,
}

impl ResponseStream {
    pub fn on_stream_event(
        &mut self,
        event: StreamEvent<'_>,
        parent: Option<String>,
        meter: &mut Meter,
        input: &mut Input,
        emit: Emit<'_>,
    ) {
        match (event.r#type, event.delta.text) {
            (Type::ContentBlockDelta, Some(text)) => {
                self.text_was_streamed = true;
                emit_text(text, parent.as_deref(), emit);
            }
            (Type::ContentBlockStart | Type::ContentBlockDelta, _) => {
                emit(AgentEvent::Progress { parent }.into());
            }
            (Type::MessageStart, _) => {
                let message = event.message.unwrap_or_default();
                self.response_id = message.id.0;
                self.text_was_streamed = false;
                meter.on_response(&self.response_id, message.usage.unwrap_or_default().usage(), emit);
            }
            (Type::MessageDelta, _) => {
                meter.on_response(&self.response_id, event.usage.unwrap_or_default().usage(), emit);
                meter.request_totals(input);
            }
            // Pings and stops are not progress: Claude Code invents them for a stream that has stalled.
            _ => {}
        }
    }

    /// Translates whole blocks of a response.
    pub fn on_assistant(
        &mut self,
        message: Message<'_>,
        parent: Option<String>,
        meter: &mut Meter,
        input: &mut Input,
        emit: Emit<'_>,
    ) {
        let is_current = self.response_id == message.id.0;
        // A subagent's response is not streamed, nor is the retry of a stream that broke.
        let is_streamed = parent.is_none() && (is_current || self.response_id.is_empty());
        for block in message.content.0 {
            if block.r#type == Type::Text && is_streamed && mem::take(&mut self.text_was_streamed) {
                continue;
            }
            match (block.r#type, block.text) {
                (Type::Text, Some(text)) => emit_text(text, parent.as_deref(), emit),
                (Type::ToolUse, _) => {
                    let call = Call {
                        id: block.id.0,
                        tool: block.name.0,
                        input: call_input(block.input),
                        parent: parent.clone(),
                    };
                    emit(AgentEvent::ToolStarted(call).into());
                }
                _ => emit_reasoning(block.thinking, parent.as_deref(), emit),
            }
        }
        if let Some(tokens) = message.usage
            && !is_current
        {
            meter.on_response(&message.id.0, tokens.usage(), emit);
            meter.request_totals(input);
        }
    }

    pub fn on_turn_end(&mut self) {
        self.text_was_streamed = false;
    }
}
