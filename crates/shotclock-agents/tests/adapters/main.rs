//! The adapters, on streams that were recorded from the real agents with a scripted model.

mod claude;
mod long_sessions;
mod others;

use std::path::Path;

use serde_json::Value;
use shotclock_agents::{Adapter, Output, Setup, profile};
use shotclock_core::agent::{AgentEvent, Turn};
use shotclock_core::job::{Draft, Kind};
use shotclock_core::usage::Usage;

fn adapter_for(kind: Kind, resume: Option<&str>) -> Box<dyn Adapter> {
    let path = Path::new("/x");
    let job =
        Draft::from_file(path, "prompt = 'p'\nagent.kind = 'claude'".into()).unwrap().resolve().unwrap().job;
    let setup = Setup {
        job: &job,
        workspace: path,
        home: path,
        task_logs: path,
        shell_hook: path,
        own_program: path,
        sign_in: None,
        managed_settings: None,
        instructions: None,
        resume,
        cost_before: 0.0,
    };
    (profile(kind).launch)(&setup).adapter
}

fn read(adapter: &mut dyn Adapter, bytes: impl Into<Vec<u8>>) -> Vec<AgentEvent> {
    let mut events = Vec::new();
    adapter.read(&mut bytes.into(), &mut |output| {
        if let Output::Event(event) = output {
            events.push(event);
        }
    });
    events
}

/// One line of a recorded stream.
struct Captured {
    /// Whether the agent printed it, as opposed to being sent it.
    is_printed: bool,
    line: Value,
}

impl Captured {
    fn printed(line: Value) -> Self {
        Self { is_printed: true, line }
    }

    fn sent(line: Value) -> Self {
        Self { is_printed: false, line }
    }
}

fn capture(name: &str) -> Vec<Captured> {
    let path = format!("{}/tests/captures/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let mut lines = Vec::new();
    for text in std::fs::read_to_string(path).unwrap().lines() {
        let mut entry: Value = serde_json::from_str(text).unwrap();
        lines.push(Captured { is_printed: entry["dir"] == "out", line: entry["line"].take() });
    }
    lines
}

fn turns(events: &[AgentEvent]) -> Vec<&Turn> {
    let mut turns = Vec::new();
    for event in events {
        if let AgentEvent::TurnEnded(turn) = event {
            turns.push(turn);
        }
    }
    turns
}

fn usage(events: &[AgentEvent]) -> Usage {
    let mut total = Usage::default();
    for event in events {
        if let AgentEvent::Usage(usage) = event {
            total = total.plus(*usage);
        }
    }
    total
}

/// One short line for each event that a person would be shown.
fn outline(events: &[AgentEvent]) -> Vec<String> {
    events.iter().filter_map(describe).collect()
}

fn describe(event: &AgentEvent) -> Option<String> {
    match event {
        AgentEvent::Text { text, parent: None } => Some(text.clone()),
        AgentEvent::Text { text, parent: Some(_) } => Some(format!("subagent: {text}")),
        AgentEvent::ToolStarted(call) => Some(format!("call {}", call.tool)),
        AgentEvent::ToolEnded(_) => Some("result".into()),
        AgentEvent::Tasks(tasks) => Some(format!("{} tasks", tasks.len())),
        AgentEvent::TurnEnded(_) => Some("end".into()),
        _ => None,
    }
}

/// The lines that the adapter has queued for the agent since the last call.
fn sent(adapter: &mut dyn Adapter) -> Vec<Value> {
    serde_json::Deserializer::from_slice(&adapter.take_input()).into_iter().map(Result::unwrap).collect()
}

/// The main agent's text.
fn text_of(events: &[AgentEvent]) -> String {
    let mut all = String::new();
    for event in events {
        if let AgentEvent::Text { text, parent: None } = event {
            all.push_str(text);
        }
    }
    all
}

/// The input of each call.
fn inputs(events: &[AgentEvent]) -> Vec<Value> {
    let mut inputs = Vec::new();
    for event in events {
        if let AgentEvent::ToolStarted(call) = event {
            inputs.push(serde_json::from_str(call.input.as_str()).unwrap());
        }
    }
    inputs
}
