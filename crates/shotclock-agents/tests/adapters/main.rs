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
    let (job, _) =
        Draft::from_file(path, "prompt = 'p'\nagent.kind = 'claude'".into()).unwrap().settle().unwrap();
    let setup = Setup {
        job: &job,
        workspace: path,
        home: path,
        task_logs: path,
        shell_hook: path,
        own_program: path,
        sign_in: None,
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

/// Each line of a capture, and whether the agent printed it.
fn capture(name: &str) -> Vec<(bool, Value)> {
    let text = std::fs::read_to_string(format!("{}/tests/captures/{name}.jsonl", env!("CARGO_MANIFEST_DIR")))
        .unwrap();
    let entries = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    entries.map(|entry| (entry["dir"] == "out", entry["line"].clone())).collect()
}

fn turns(events: &[AgentEvent]) -> Vec<&Turn> {
    events
        .iter()
        .filter_map(|event| if let AgentEvent::TurnEnded(turn) = event { Some(turn) } else { None })
        .collect()
}

fn usage(events: &[AgentEvent]) -> Usage {
    let reports = events
        .iter()
        .filter_map(|event| if let AgentEvent::Usage(usage) = event { Some(*usage) } else { None });
    reports.fold(Usage::default(), Usage::plus)
}

fn story(events: &[AgentEvent]) -> Vec<String> {
    let told = events.iter().filter_map(|event| match event {
        AgentEvent::Text { text, parent } => {
            Some(format!("{}{text}", if parent.is_some() { "subagent: " } else { "" }))
        }
        AgentEvent::ToolStarted(call) => Some(format!("call {}", call.tool)),
        AgentEvent::ToolEnded(_) => Some("result".into()),
        AgentEvent::Tasks(tasks) => Some(format!("{} tasks", tasks.len())),
        AgentEvent::TurnEnded(_) => Some("end".into()),
        _ => None,
    });
    told.collect()
}

fn sent(adapter: &mut dyn Adapter) -> Vec<Value> {
    serde_json::Deserializer::from_slice(&adapter.take_input()).into_iter().map(Result::unwrap).collect()
}

fn said(events: &[AgentEvent]) -> String {
    events
        .iter()
        .filter_map(
            |event| if let AgentEvent::Text { text, parent: None } = event { Some(&**text) } else { None },
        )
        .collect()
}

fn inputs(events: &[AgentEvent]) -> Vec<Value> {
    let calls = events
        .iter()
        .filter_map(|event| if let AgentEvent::ToolStarted(call) = event { Some(call) } else { None });
    calls.map(|call| serde_json::from_str(call.input.as_str()).unwrap()).collect()
}
