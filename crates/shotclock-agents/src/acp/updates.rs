//! The model's work, as `session/update` tells it.

use std::collections::BTreeMap;

use serde_json::json;
use serde_json::value::RawValue;
use shotclock_core::agent::{AgentEvent, Call, Json};
use shotclock_core::usage::Usage;

use super::wire::{Block, Update};
use crate::Emit;
use crate::json::{call_input, clipped};
use crate::translate::{call_result, say, tell};

const MOST_UNTOLD: usize = 256;

#[derive(Debug)]
pub(super) struct Updates {
    /// The tools of calls that were announced before the model had written their input.
    untold: BTreeMap<String, String>,
    cost: f64,
}

impl Updates {
    pub fn after(cost: f64) -> Self {
        Self { untold: BTreeMap::new(), cost }
    }

    pub fn on_update(&mut self, update: Update<'_>, emit: Emit<'_>) -> serde_json::Result<()> {
        match update.session_update.0.as_str() {
            "agent_message_chunk" => {
                let block: Block<'_> = serde_json::from_str(update.content.map_or("{}", RawValue::get))?;
                say(block.text.unwrap_or(RawValue::NULL), None, emit);
            }
            "agent_thought_chunk" | "plan" => tell(emit, AgentEvent::Progress { parent: None }),
            "tool_call" => {
                let tool = [&update.name.0, &update.kind.0].into_iter().find(|name| !name.is_empty());
                let tool = tool.cloned().unwrap_or("other".into());
                if is_without_input(&update) && self.untold.len() < MOST_UNTOLD {
                    self.untold.insert(update.tool_call_id.0, tool);
                    tell(emit, AgentEvent::Progress { parent: None });
                } else {
                    start(tool, &update, emit);
                    end(update, emit);
                }
            }
            "tool_call_update" => {
                if !is_without_input(&update) {
                    self.start_if_untold(&update, emit);
                }
                end(update, emit);
            }
            "usage_update" => {
                if let Some(total) =
                    update.cost.filter(|cost| cost.currency.0 == "USD" && cost.amount > self.cost)
                {
                    let growth = total.amount - std::mem::replace(&mut self.cost, total.amount);
                    tell(emit, AgentEvent::Usage(Usage { cost_usd: Some(growth), ..Usage::default() }));
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn start_if_untold(&mut self, update: &Update<'_>, emit: Emit<'_>) {
        self.untold.remove(&update.tool_call_id.0).into_iter().for_each(|tool| start(tool, update, emit));
    }
}

/// An empty input, or one with nothing but the folder, stands in while the real one streams.
fn is_without_input(update: &Update<'_>) -> bool {
    let is_empty = |input: &RawValue| {
        let keys = Some(input.get())
            .filter(|text| text.len() < 4096)
            .map(serde_json::from_str::<BTreeMap<&str, &RawValue>>);
        matches!(keys, Some(Ok(keys)) if keys.keys().all(|key| *key == "cwd"))
    };
    update.status.0 == "pending" && update.raw_input.is_some_and(is_empty)
}

fn start(tool: String, update: &Update<'_>, emit: Emit<'_>) {
    let input = update.raw_input.map_or_else(
        || {
            let key = if update.kind.0 == "execute" { "command" } else { "description" };
            Json::of(&json!({ key: update.title.map(clipped) }))
        },
        call_input,
    );
    tell(
        emit,
        AgentEvent::ToolStarted(Call { id: update.tool_call_id.0.clone(), tool, input, parent: None }),
    );
}

fn end(update: Update<'_>, emit: Emit<'_>) {
    if matches!(update.status.0.as_str(), "completed" | "failed") {
        let plain = update.raw_output.filter(|output| output.get().starts_with('"'));
        tell(emit, call_result(update.tool_call_id.0, update.status.0 == "failed", plain.or(update.content)));
    }
}
