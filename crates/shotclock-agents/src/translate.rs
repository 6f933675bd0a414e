//! The translations that several protocols have in common.

use serde_json::value::RawValue;
use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, Call, Failure, Json, Subject};
use shotclock_core::approval::RuleScope;
use shotclock_core::outcome::Reason;
use shotclock_core::text::one_line;
use shotclock_core::usage::Usage;

use crate::adapter::Emit;
use crate::content::CallOutput;
use crate::text::pieces;

/// The id and the tool of the call that stands for compaction.
pub(crate) const COMPACTION: &str = "compaction";
const MAX_MESSAGE_BYTES: usize = 2000;

/// Emits a JSON string as the model's text, in pieces of bounded size.
pub(crate) fn emit_text(text: &RawValue, parent: Option<&str>, emit: Emit<'_>) {
    for text in pieces(text) {
        emit(AgentEvent::Text { text, parent: parent.map(String::from) }.into());
    }
}

/// The same for the model's thinking, which is progress even where its words are withheld.
pub(crate) fn emit_reasoning(text: Option<&RawValue>, parent: Option<&str>, emit: Emit<'_>) {
    emit(AgentEvent::Progress { parent: parent.map(String::from) }.into());
    for text in text.into_iter().flat_map(pieces).filter(|text| !text.is_empty()) {
        emit(AgentEvent::Reasoning { text, parent: parent.map(String::from) }.into());
    }
}

/// Emits `usage` unless it is nothing.
pub(crate) fn emit_usage(usage: Usage, emit: Emit<'_>) {
    if usage != Usage::default() {
        emit(AgentEvent::Usage(usage).into());
    }
}

/// What a call is about, given its `scope`. Agents agree closely enough on the names in a call's input.
pub(crate) fn subject(scope: RuleScope, input: &Json) -> Subject {
    let input: Value = serde_json::from_str(input.as_str()).unwrap_or_default();
    let path = first_string(&input, &["file_path", "filePath", "filepath", "notebook_path", "path"]);
    match scope {
        RuleScope::Shell => Subject::Shell {
            command: first_string(&input, &["command"]).unwrap_or_default(),
            dir: first_string(&input, &["cwd", "workdir"]),
        },
        RuleScope::Edit => Subject::Edit(Vec::from_iter(path)),
        // A search that names no folder is of the workspace.
        RuleScope::Read if path.is_none() && input["pattern"].is_string() => Subject::Read(vec![".".into()]),
        RuleScope::Read => Subject::Read(Vec::from_iter(path)),
        RuleScope::Fetch => Subject::Fetch(Vec::from_iter(first_string(&input, &["url", "query"]))),
        RuleScope::Tool => Subject::Other,
    }
}

/// The value of the first of `keys` that holds a string.
fn first_string(object: &Value, keys: &[&str]) -> Option<String> {
    keys.iter().find_map(|key| object[key].as_str()).map(String::from)
}

/// Compaction counts as a call, since the model is at work and the agent prints nothing.
pub(crate) fn compaction_started() -> AgentEvent {
    let input = Json::of(&json!({}));
    AgentEvent::ToolStarted(Call { id: COMPACTION.into(), tool: COMPACTION.into(), input, parent: None })
}

pub(crate) fn compaction_ended() -> AgentEvent {
    AgentEvent::ToolEnded(CallOutput::from(None).into_result(COMPACTION.into(), false))
}

/// Whether the agent has retried the model request that failed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Retried {
    #[default]
    No,
    Yes,
}

/// What an HTTP status from a model's API stands for.
pub(crate) fn reason_of(status: u16, retried: Retried) -> Reason {
    match status {
        401 | 403 => Reason::Auth,
        402 => Reason::Quota,
        // An agent retries a 429 unless the wait is a long one.
        429 if retried == Retried::No => Reason::Quota,
        408 | 429 | 500.. => Reason::Provider,
        _ => Reason::Failed,
    }
}

/// Whether `status` puts the fault in the request's body, which holds the session's history.
pub(crate) fn rejects_the_request(status: u16) -> bool {
    matches!(status, 400 | 413 | 422)
}

/// A failure whose message may be the agent's, and so is made one line of bounded length.
pub(crate) fn failure(reason: Reason, message: &str) -> Failure {
    Failure::new(reason, short_message(message))
}

pub(crate) fn short_message(message: &str) -> String {
    one_line(message, MAX_MESSAGE_BYTES)
}

/// The event for an agent that is about to try again after `failure`.
pub(crate) fn retrying(failure: Failure) -> AgentEvent {
    if failure.is_refusal() {
        AgentEvent::Refused(failure)
    } else {
        AgentEvent::ProviderWait { notice: failure.message }
    }
}

/// Keeps a message that begins with a slash from being taken for one of the agent's commands.
pub(crate) fn escape_slash_command(text: &str) -> String {
    if text.trim_start().starts_with('/') { format!("The task:\n{text}") } else { text.into() }
}
