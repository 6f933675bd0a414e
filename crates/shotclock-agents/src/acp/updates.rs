//! The model's work, as `session/update` tells it.

use std::collections::BTreeMap;

use serde_json::json;
use serde_json::value::RawValue;
use shotclock_core::agent::{AgentEvent, Call, CallResult, Json, Request, Subject};
use shotclock_core::approval::RuleScope;
use shotclock_core::usage::Usage;

use super::wire::Update;
use crate::Emit;
use crate::json::call_input;
use crate::tables::Recent;
use crate::text::clipped;
use crate::translate::{Outcome, Part, outcome_of, outcome_of_parts, say, subject, tell};

const MOST_OUTPUTS: usize = 32;

#[derive(Debug)]
pub(super) struct Updates {
    /// The tools of calls that were announced before the model had written their input.
    untold: Recent<String>,
    /// What open calls have put out so far, which their last update need not repeat.
    outputs: Recent<Outcome, MOST_OUTPUTS>,
    cost: f64,
}

impl Updates {
    pub fn after(cost: f64) -> Self {
        Self { untold: Recent::default(), outputs: Recent::default(), cost }
    }

    pub fn on_update(&mut self, update: Update<'_>, emit: Emit<'_>) {
        match &*update.session_update.0 {
            "agent_message_chunk" => {
                update
                    .content
                    .0
                    .into_iter()
                    .filter_map(Part::into_text)
                    .for_each(|text| say(text, None, emit));
            }
            "agent_thought_chunk" | "plan" => tell(emit, AgentEvent::Progress { parent: None }),
            "tool_call" => {
                let tool = tool_of(&update);
                if is_without_input(&update) {
                    self.untold.insert(update.tool_call_id.0, tool);
                    tell(emit, AgentEvent::Progress { parent: None });
                } else {
                    start(tool, &update, emit);
                    self.end_if_over(update, emit);
                }
            }
            "tool_call_update" => {
                if !is_without_input(&update) {
                    self.start_if_untold(&update, emit);
                }
                self.end_if_over(update, emit);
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
    }

    fn end_if_over(&mut self, update: Update<'_>, emit: Emit<'_>) {
        let ends_call = update.ends_call();
        let id = update.tool_call_id.0;
        let text = update.raw_output.filter(|output| output.get().starts_with('"')).map(outcome_of);
        let outcome =
            text.or_else(|| (!update.content.0.is_empty()).then(|| outcome_of_parts(&update.content.0)));
        if ends_call {
            let outcome = outcome.or(self.outputs.remove(&id)).or_else(|| update.raw_output.map(outcome_of));
            let ((output, digest), failed) = (outcome.unwrap_or_default(), update.status.0 == "failed");
            tell(emit, AgentEvent::ToolEnded(CallResult { id, failed, output, digest }));
        } else if let Some(outcome) = outcome.filter(|(output, _)| !output.is_empty()) {
            self.outputs.insert(id, outcome);
        }
    }

    pub fn start_if_untold(&mut self, update: &Update<'_>, emit: Emit<'_>) {
        self.untold.remove(&update.tool_call_id.0).into_iter().for_each(|tool| start(tool, update, emit));
    }
}

/// An empty input, or one with nothing but the folder, stands in while the real one streams.
fn is_without_input(update: &Update<'_>) -> bool {
    let is_empty = |input: &RawValue| {
        let keys = Some(input.get())
            .filter(|text| {
                text.len() < 4096 && text.split('"').nth(1).is_none_or(|first_key| first_key == "cwd")
            })
            .map(serde_json::from_str::<BTreeMap<&str, &RawValue>>);
        matches!(keys, Some(Ok(keys)) if keys.keys().all(|key| *key == "cwd"))
    };
    // Any other kind of tool may really take nothing.
    let takes_input = !matches!(&*update.kind.0, "other" | "think" | "switch_mode");
    update.status.0 == "pending" && takes_input && update.raw_input.is_some_and(is_empty)
}

fn tool_of(update: &Update<'_>) -> String {
    [&update.name.0, &update.kind.0]
        .into_iter()
        .find(|name| !name.is_empty())
        .map_or("other", |name| name)
        .into()
}

fn input_of(update: &Update<'_>) -> Json {
    let key = if update.kind.0 == "execute" { "command" } else { "description" };
    update.raw_input.map_or_else(|| Json::of(&json!({ key: update.title.map(clipped) })), call_input)
}

fn start(tool: String, update: &Update<'_>, emit: Emit<'_>) {
    tell(
        emit,
        AgentEvent::ToolStarted(Call {
            id: update.tool_call_id.0.clone(),
            tool,
            input: input_of(update),
            parent: None,
        }),
    );
}

pub(super) fn request(id: String, call: Update<'_>) -> Request {
    let (tool, input) = (tool_of(&call), input_of(&call));
    let scope = match &*call.kind.0 {
        "execute" => RuleScope::Shell,
        "edit" | "delete" | "move" => RuleScope::Edit,
        "read" | "search" => RuleScope::Read,
        "fetch" => RuleScope::Fetch,
        // The agent has left the kind out, or does not know it.
        _ if input.as_str().contains("\"command\":") => RuleScope::Shell,
        _ => RuleScope::Tool,
    };
    let mut subject = subject(scope, &input);
    if let Subject::Edit(paths) | Subject::Read(paths) = &mut subject {
        paths.extend(call.locations.0.into_iter().map(|location| location.path));
    }
    Request { id, call: Some(call.tool_call_id.0), tool, input, subject }
}
