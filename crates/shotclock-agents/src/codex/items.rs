//! The model's work, and which of its commands have become background tasks.
//!
//! A command that takes more than some seconds is handed back to the model with its item still open, and
//! no event says so. It counts as a task once the model has gone on without it.

use std::hash::BuildHasher;
use std::mem::take;

use serde_json::Value;
use serde_json::value::RawValue;
use shotclock_core::agent::{AgentEvent, Call, CallResult, Json, Task};
use shotclock_core::text::one_line;

use super::shell::shell_input;
use super::wire::Item;
use crate::Emit;
use crate::json::call_input;
use crate::tables::Recent;
use crate::translate::{call_result, compaction, say, tell};

const MOST_TRACKED: usize = 256;
const MOST_PATCHES: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Items {
    awaited: Vec<Awaited>,
    tasks: Vec<Task>,
    /// The messages whose text is coming in deltas.
    streamed: Recent<()>,
    /// The changes of each patch under way, which its request for permission leaves out.
    patches: Vec<(String, Json)>,
}

/// A command that the model is waiting for.
#[derive(Debug)]
struct Awaited {
    id: String,
    input: Json,
    process: String,
    /// The subagent that ran it.
    parent: Option<String>,
}

impl Items {
    pub fn on_delta(&mut self, item: &str, text: &RawValue, parent: Option<String>, emit: Emit<'_>) {
        if !self.streamed.contains(item) {
            self.streamed.insert(item.into(), ());
        }
        say(text, parent, emit);
    }

    pub fn on_start(&mut self, item: &mut Item<'_>, parent: Option<String>, emit: Emit<'_>) {
        let wrapped = |key: &str, value: Option<&RawValue>| {
            call_input(
                &RawValue::from_string(format!("{{\"{key}\":{}}}", value.unwrap_or(RawValue::NULL)))
                    .unwrap_or_default(),
            )
        };
        let (tool, input) = match &*item.r#type.0 {
            "commandExecution" => {
                let input = shell_input(item.command.unwrap_or(RawValue::NULL), &item.cwd.0);
                if self.awaited.len() < MOST_TRACKED {
                    let (id, process) = (item.id.0.clone(), take(&mut item.process_id.0));
                    self.awaited.push(Awaited { id, input: input.clone(), process, parent: parent.clone() });
                }
                ("shell".into(), input)
            }
            "fileChange" => {
                let changes = wrapped("changes", item.changes);
                self.patches.drain(..self.patches.len().saturating_sub(MOST_PATCHES));
                self.patches.push((item.id.0.clone(), changes.clone()));
                ("apply_patch".into(), changes)
            }
            "webSearch" => ("web_search".into(), wrapped("query", item.query)),
            "mcpToolCall" => (
                format!("mcp__{}__{}", item.server.0, item.tool.0),
                call_input(item.arguments.unwrap_or(RawValue::NULL)),
            ),
            "dynamicToolCall" | "collabAgentToolCall" => {
                (take(&mut item.tool.0), call_input(item.arguments.unwrap_or(RawValue::NULL)))
            }
            "contextCompaction" => return tell(emit, compaction(true)),
            "agentMessage" | "reasoning" | "plan" => {
                self.on_model_going_on(parent.as_deref(), emit);
                return tell(emit, AgentEvent::Progress { parent });
            }
            _ => return,
        };
        tell(emit, AgentEvent::ToolStarted(Call { id: take(&mut item.id.0), tool, input, parent }));
    }

    pub fn on_end(&mut self, item: &mut Item<'_>, parent: Option<String>, emit: Emit<'_>) {
        match &*item.r#type.0 {
            "agentMessage" if self.streamed.remove(&item.id.0).is_none() => {
                say(item.text.unwrap_or(RawValue::NULL), parent, emit)
            }
            "agentMessage" | "reasoning" | "plan" | "userMessage" => {}
            "contextCompaction" => tell(emit, compaction(false)),
            _ => {
                self.awaited.retain(|awaited| awaited.id != item.id.0);
                let failed = matches!(&*item.status.0, "failed" | "declined")
                    || item.exit_code.is_some_and(|code| code != 0);
                match call_result(take(&mut item.id.0), failed, item.aggregated_output) {
                    AgentEvent::ToolEnded(result) if self.end_task(&result.id, emit) => {
                        tell(emit, AgentEvent::TaskEnded(result))
                    }
                    ended => tell(emit, ended),
                }
            }
        }
    }

    pub fn take_patch(&mut self, item: &str) -> Option<Json> {
        self.patches.extract_if(.., |(id, _)| id == item).next().map(|(_, changes)| changes)
    }

    pub fn awaited_processes(&self) -> impl Iterator<Item = &str> {
        self.awaited.iter().map(|awaited| awaited.process.as_str())
    }

    pub fn on_model_going_on(&mut self, speaker: Option<&str>, emit: Emit<'_>) {
        let left: Vec<_> =
            self.awaited.extract_if(.., |awaited| awaited.parent.as_deref() == speaker).collect();
        for Awaited { id, input, .. } in left {
            let input: Value = serde_json::from_str(input.as_str()).unwrap_or_default();
            let task = Task { id, description: one_line(input["command"].as_str().unwrap_or_default(), 200) };
            // So that two such results do not pass for the same one.
            let digest = foldhash::fast::FixedState::default().hash_one(&task.id);
            let output = "[still running, in the background]".into();
            tell(
                emit,
                AgentEvent::ToolEnded(CallResult { id: task.id.clone(), failed: false, output, digest }),
            );
            self.start_task(task, emit);
        }
    }

    pub fn start_task(&mut self, task: Task, emit: Emit<'_>) {
        if self.tasks.len() < MOST_TRACKED && !self.tasks.contains(&task) {
            self.tasks.push(task);
            tell(emit, AgentEvent::Tasks(self.tasks.clone()));
        }
    }

    /// Returns whether it was one.
    pub fn end_task(&mut self, id: &str, emit: Emit<'_>) -> bool {
        let was_running = self.tasks.extract_if(.., |task| task.id == id).count() > 0;
        if was_running {
            tell(emit, AgentEvent::Tasks(self.tasks.clone()));
        }
        was_running
    }
}
