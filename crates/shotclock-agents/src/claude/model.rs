//! The lines that carry the model's work: its text, its calls and their results.

use serde_json::value::RawValue;
use shotclock_core::agent::{AgentEvent, Call};

use super::protocol::Claude;
use super::wire::{Message, ModelLine, StreamEvent, Type};
use crate::json::call_input;
use crate::lines::Input;
use crate::translate::{call_result, say, tell};
use crate::{Emit, Output};

impl Claude {
    pub(super) fn on_model_line(&mut self, line: ModelLine<'_>, input: &mut Input, emit: Emit<'_>) {
        let parent = line.parent_tool_use_id.map(|id| id.0);
        match line.r#type {
            Type::StreamEvent => self.on_stream_event(line.event, parent, input, emit),
            // Claude Code's own account of an error, dressed as the model's.
            Type::Assistant if line.is_api_error_message => {
                if parent.is_none() {
                    self.trouble.error = line.error.0;
                }
            }
            Type::Assistant => self.on_assistant(line.message, parent, input, emit),
            _ => {
                for block in
                    line.message.content.0.into_iter().filter(|block| block.r#type == Type::ToolResult)
                {
                    self.gate.on_call_end(&block.id.0);
                    tell(emit, call_result(block.id.0, block.is_error.unwrap_or(false), block.content));
                }
                if parent.is_some() {
                    self.meter.ask(input);
                }
            }
        }
    }

    /// Pings and stops are not progress: Claude Code invents them for a stream that has stalled.
    fn on_stream_event(
        &mut self,
        event: StreamEvent<'_>,
        parent: Option<String>,
        input: &mut Input,
        emit: Emit<'_>,
    ) {
        match (event.r#type, event.delta.text) {
            (Type::ContentBlockDelta, Some(text)) => {
                self.text_was_streamed = true;
                say(text, parent, emit);
            }
            (Type::ContentBlockStart | Type::ContentBlockDelta, _) => {
                emit(Output::Event(AgentEvent::Progress { parent }))
            }
            (Type::MessageStart, _) => {
                let message = event.message.unwrap_or_default();
                (self.streaming, self.text_was_streamed, self.trouble) =
                    (message.id.0, false, Default::default());
                self.meter.on_response(&self.streaming, message.usage.unwrap_or_default().usage());
                self.meter.report(emit);
            }
            (Type::MessageDelta, _) => {
                self.meter.on_response(&self.streaming, event.usage.unwrap_or_default().usage());
                self.meter.report(emit);
                self.meter.ask(input);
            }
            _ => {}
        }
    }

    fn on_assistant(
        &mut self,
        message: Message<'_>,
        parent: Option<String>,
        input: &mut Input,
        emit: Emit<'_>,
    ) {
        // A subagent's response is not streamed, nor is the retry of a stream that broke.
        let is_streamed = parent.is_none() && (self.streaming.is_empty() || self.streaming == message.id.0);
        for block in message.content.0 {
            match (block.r#type, block.text) {
                (Type::Text, _) if is_streamed && std::mem::take(&mut self.text_was_streamed) => {}
                (Type::Text, Some(text)) => say(text, parent.clone(), emit),
                (Type::ToolUse, _) => emit(Output::Event(AgentEvent::ToolStarted(Call {
                    id: block.id.0,
                    tool: block.name.0,
                    input: call_input(block.input.unwrap_or(RawValue::NULL)),
                    parent: parent.clone(),
                }))),
                _ => emit(Output::Event(AgentEvent::Progress { parent: parent.clone() })),
            }
        }
        if let Some(tokens) = message.usage.filter(|_| self.streaming != message.id.0) {
            self.meter.on_response(&message.id.0, tokens.usage());
            self.meter.report(emit);
            self.meter.ask(input);
        }
    }
}
