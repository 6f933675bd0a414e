//! The model's work, as `session/update` reports it.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use shotclock_core::agent::{AgentEvent, Call};
use shotclock_core::usage::Usage;

use super::wire::{Cost, Update};
use crate::adapter::Emit;
use crate::content::{CallOutput, ContentBlock};
use crate::tables::Recent;
use crate::translate::{emit_reasoning, emit_text, emit_usage};

const SHELL_ID_LABELS: [&str; 2] = ["Process Group PGID: ", "<shellId: "];
const MAX_PARTIAL_OUTPUTS: usize = 32;
/// An input that is longer than this holds more than a folder's name.
const MAX_PLACEHOLDER_BYTES: usize = 4096;

/// What has to be remembered from one update to the next.
#[derive(Debug)]
pub(super) struct Updates {
    /// The tools of the calls that were announced before the model had written their input.
    awaiting_input: Recent<String>,
    /// What open calls have put out so far, which their last update need not repeat.
    partial_outputs: Recent<CallOutput, MAX_PARTIAL_OUTPUTS>,
    /// What the whole session has cost.
    cost_usd: f64,
}

impl Updates {
    /// `cost_usd` is what the session cost before this process.
    pub fn new(cost_usd: f64) -> Self {
        Self { awaiting_input: Recent::default(), partial_outputs: Recent::default(), cost_usd }
    }

    pub fn on_update(&mut self, update: Update<'_>, emit: Emit<'_>) {
        match update.session_update.as_str() {
            "agent_message_chunk" => {
                for text in update.content.0.iter().filter_map(ContentBlock::text) {
                    emit_text(text, None, emit);
                }
                emit_usage(update.meta().usage.usage_with_cached_input(), emit);
            }
            "agent_thought_chunk" => {
                emit_reasoning(update.content.0.iter().find_map(ContentBlock::text), None, emit)
            }
            "plan" => emit(AgentEvent::Progress { parent: None }.into()),
            "tool_call" if awaits_input(&update) => {
                self.awaiting_input.set(&update.tool_call_id.0, update.tool());
                emit(AgentEvent::Progress { parent: None }.into());
            }
            "tool_call" => {
                start_call(update.tool(), &update, emit);
                self.on_output(update, emit);
            }
            "tool_call_update" => {
                if !awaits_input(&update) {
                    self.on_input(&update, emit);
                }
                self.on_output(update, emit);
            }
            "usage_update" => {
                if let Some(cost) = update.cost {
                    self.on_cost(cost, emit);
                }
            }
            _ => {}
        }
    }

    /// Starts the call, if it was only waiting for the input that `update` has.
    pub fn on_input(&mut self, update: &Update<'_>, emit: Emit<'_>) {
        if let Some(tool) = self.awaiting_input.remove(&update.tool_call_id.0) {
            start_call(tool, update, emit);
        }
    }

    /// Keeps a call's output so far, or ends the call with it.
    fn on_output(&mut self, update: Update<'_>, emit: Emit<'_>) {
        let output = text_output(&update);
        if !update.ends_call() {
            if let Some(output) = output
                && !output.text.is_empty()
            {
                self.partial_outputs.set(&update.tool_call_id.0, output);
            }
            return;
        }
        let id = update.tool_call_id.0;
        let partial = self.partial_outputs.remove(&id);
        let output = output.or(partial).or_else(|| update.raw_output.map(CallOutput::of));
        let result = output.unwrap_or_default().into_result(id, update.status.0 == "failed");
        emit(AgentEvent::ToolEnded(result).into());
    }

    fn on_cost(&mut self, total: Cost, emit: Emit<'_>) {
        if total.currency.0 == "USD" && total.amount > self.cost_usd {
            let growth = Usage { cost_usd: Some(total.amount - self.cost_usd), ..Usage::default() };
            self.cost_usd = total.amount;
            emit(AgentEvent::Usage(growth).into());
        }
    }
}

fn start_call(tool: String, update: &Update<'_>, emit: Emit<'_>) {
    let call = Call { id: update.tool_call_id.0.clone(), tool, input: update.input(), parent: None };
    emit(AgentEvent::ToolStarted(call).into());
}

/// The output in `update`, if it has one as a string or as blocks.
fn text_output(update: &Update<'_>) -> Option<CallOutput> {
    match update.raw_output {
        Some(output) if output.get().starts_with('"') => Some(CallOutput::of(output)),
        _ if update.content.0.is_empty() => None,
        _ if update.content.0.len() == 1 => Some(without_shell_id(CallOutput::of_blocks(&update.content.0))),
        _ => Some(CallOutput::of_blocks(&update.content.0)),
    }
}

/// Qwen Code and Copilot end a command's output with a number for its shell, which would hide every repeat.
fn without_shell_id(mut output: CallOutput) -> CallOutput {
    let last_line = output.text.rfind('\n').map_or(0, |newline| newline + 1);
    if let Some(label) = SHELL_ID_LABELS.iter().find(|label| output.text[last_line..].starts_with(**label)) {
        let start = last_line + label.len();
        let digits = output.text[start..].bytes().take_while(u8::is_ascii_digit).count();
        output.text.replace_range(start..start + digits, "N");
        // A text that still has its last line was not cut, so it tells results apart by itself.
        output.digest = 0;
    }
    output
}

/// Whether the model is still writing the call's input.
fn awaits_input(update: &Update<'_>) -> bool {
    // A tool of these kinds may really take nothing.
    let takes_input = !matches!(update.kind.as_str(), "other" | "think" | "switch_mode");
    update.status.0 == "pending"
        && update.raw_input.is_some_and(is_placeholder)
        && (takes_input || update.meta().phase.0 == "preparing")
}

/// An empty object, or one with nothing but the folder, stands in while the real input streams.
fn is_placeholder(input: &RawValue) -> bool {
    let json = input.get();
    // The length and the first key rule out nearly every real input, with no need to parse it.
    if json.len() >= MAX_PLACEHOLDER_BYTES {
        return false;
    }
    let first_key = json.split('"').nth(1);
    if first_key.is_some_and(|key| key != "cwd") {
        return false;
    }
    let Ok(fields) = serde_json::from_str::<BTreeMap<&str, &RawValue>>(json) else { return false };
    fields.keys().all(|key| *key == "cwd")
}
