//! The model's work, and which of its commands have become background tasks.
//!
//! A command that takes more than some seconds is handed back to the model with its item still open, and
//! no event says so. It counts as a task once the model has gone on without it.

use std::hash::BuildHasher;
use std::mem::take;

use foldhash::fast::FixedState;
use serde_json::Value;
use serde_json::value::RawValue;
use shotclock_core::agent::{AgentEvent, Call, Json, Task};
use shotclock_core::text::one_line;

use super::shell::shell_input;
use super::wire::Item;
use crate::adapter::Emit;
use crate::content::CallOutput;
use crate::json::call_input;
use crate::tables::Recent;
use crate::translate::{compaction_ended, compaction_started, emit_text};

const MAX_COMMANDS: usize = 256;
const MAX_TASKS: usize = 256;
const MAX_PATCHES: usize = 9;
const MAX_DESCRIPTION_BYTES: usize = 200;

/// The items that have started and not completed, and the background tasks.
#[derive(Debug, Default)]
pub(super) struct Activity {
    foreground: Vec<ForegroundCommand>,
    tasks: Vec<Task>,
    /// The messages whose text is coming in deltas.
    streamed: Recent<()>,
    /// The changes of each patch under way, which its request for permission leaves out.
    patches: Recent<Json, MAX_PATCHES>,
}

/// A command that the model is waiting for.
#[derive(Debug)]
struct ForegroundCommand {
    id: String,
    input: Json,
    /// Codex's own handle for it, which is not a pid.
    process: String,
    /// The subagent that ran it.
    parent: Option<String>,
}

impl Activity {
    pub fn on_delta(&mut self, item: &str, text: &RawValue, parent: Option<&str>, emit: Emit<'_>) {
        self.streamed.set(item, ());
        emit_text(text, parent, emit);
    }

    pub fn on_item_start(&mut self, item: &mut Item<'_>, parent: Option<String>, emit: Emit<'_>) {
        match item.r#type.as_str() {
            "contextCompaction" => emit(compaction_started().into()),
            "agentMessage" | "reasoning" | "plan" => {
                self.move_to_background(parent.as_deref(), emit);
                emit(AgentEvent::Progress { parent }.into());
            }
            _ => {
                if let Some(call) = self.start_call(item, parent) {
                    emit(AgentEvent::ToolStarted(call).into());
                }
            }
        }
    }

    /// `None` for an item that is not a call.
    fn start_call(&mut self, item: &mut Item<'_>, parent: Option<String>) -> Option<Call> {
        let id = take(&mut item.id.0);
        match item.r#type.as_str() {
            "commandExecution" => {
                let input = shell_input(item.command.unwrap_or(RawValue::NULL), &item.cwd.0);
                if self.foreground.len() < MAX_COMMANDS {
                    self.foreground.push(ForegroundCommand {
                        id: id.clone(),
                        input: input.clone(),
                        process: take(&mut item.process_id.0),
                        parent: parent.clone(),
                    });
                }
                Some(Call { id, tool: "shell".into(), input, parent })
            }
            "fileChange" => {
                let input = input_with("changes", item.changes);
                self.patches.set(&id, input.clone());
                Some(Call { id, tool: "apply_patch".into(), input, parent })
            }
            "webSearch" => {
                Some(Call { id, tool: "web_search".into(), input: input_with("query", item.query), parent })
            }
            "mcpToolCall" => {
                let tool = format!("mcp__{}__{}", item.server.0, item.tool.0);
                Some(Call { id, tool, input: call_input(item.arguments), parent })
            }
            "dynamicToolCall" | "collabAgentToolCall" => {
                Some(Call { id, tool: take(&mut item.tool.0), input: call_input(item.arguments), parent })
            }
            _ => None,
        }
    }

    pub fn on_item_end(&mut self, item: &mut Item<'_>, parent: Option<&str>, emit: Emit<'_>) {
        match item.r#type.as_str() {
            "agentMessage" => {
                let was_streamed = self.streamed.remove(&item.id.0).is_some();
                if !was_streamed && let Some(text) = item.text {
                    emit_text(text, parent, emit);
                }
            }
            "reasoning" | "plan" | "userMessage" => {}
            "contextCompaction" => emit(compaction_ended().into()),
            _ => self.end_call(item, emit),
        }
    }

    fn end_call(&mut self, item: &mut Item<'_>, emit: Emit<'_>) {
        let id = take(&mut item.id.0);
        self.foreground.retain(|command| command.id != id);
        let was_task = self.end_task(&id, emit);
        let result = CallOutput::from(item.aggregated_output).into_result(id, item.has_failed());
        let event = if was_task { AgentEvent::TaskEnded(result) } else { AgentEvent::ToolEnded(result) };
        emit(event.into());
    }

    pub fn take_patch(&mut self, item: &str) -> Option<Json> {
        self.patches.remove(item)
    }

    pub fn foreground_processes(&self) -> impl Iterator<Item = &str> {
        self.foreground.iter().map(|command| command.process.as_str())
    }

    /// Makes tasks of the commands of the subagent `parent`, or of the main agent, whose model has gone on.
    pub fn move_to_background(&mut self, parent: Option<&str>, emit: Emit<'_>) {
        let left_running = self.foreground.extract_if(.., |command| command.parent.as_deref() == parent);
        for ForegroundCommand { id, input, .. } in left_running.collect::<Vec<_>>() {
            let output = CallOutput {
                text: "[still running, in the background]".into(),
                // Two such results must not be taken for a repeat.
                digest: FixedState::default().hash_one(&id),
            };
            emit(AgentEvent::ToolEnded(output.into_result(id.clone(), false)).into());

            let input: Value = serde_json::from_str(input.as_str()).unwrap_or_default();
            let description = one_line(input["command"].as_str().unwrap_or_default(), MAX_DESCRIPTION_BYTES);
            self.start_task(Task { id, description }, emit);
        }
    }

    pub fn start_task(&mut self, task: Task, emit: Emit<'_>) {
        if self.tasks.len() < MAX_TASKS && !self.tasks.contains(&task) {
            self.tasks.push(task);
            emit(AgentEvent::Tasks(self.tasks.clone()).into());
        }
    }

    /// Returns whether `id` was a task.
    pub fn end_task(&mut self, id: &str, emit: Emit<'_>) -> bool {
        let count = self.tasks.len();
        self.tasks.retain(|task| task.id != id);
        let was_task = self.tasks.len() < count;
        if was_task {
            emit(AgentEvent::Tasks(self.tasks.clone()).into());
        }
        was_task
    }
}

/// The input `{key: value}`, for a call whose item has no object for its arguments.
fn input_with(key: &str, value: Option<&RawValue>) -> Json {
    let value = value.unwrap_or(RawValue::NULL);
    let object = RawValue::from_string(format!(r#"{{"{key}":{value}}}"#));
    call_input(object.as_deref().ok())
}
