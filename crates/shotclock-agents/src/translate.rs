//! What several protocols have in common.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, Call, CallResult, Failure, Json, Subject};
use shotclock_core::approval::RuleScope;
use shotclock_core::outcome::Reason;
use shotclock_core::text::one_line;

use crate::json::{Few, as_id, request_id};
use crate::lines::Input;
use crate::text::{clipped, pieces};
use crate::{Emit, Output};

const COMPACTION: &str = "compaction";
const MESSAGE_BYTES: usize = 2000;

pub(crate) fn tell(emit: Emit<'_>, event: AgentEvent) {
    emit(Output::Event(event));
}

pub(crate) fn say(text: &RawValue, parent: Option<String>, emit: Emit<'_>) {
    for text in pieces(text) {
        tell(emit, AgentEvent::Text { text, parent: parent.clone() });
    }
}

/// A block of content, whose text may be inside a `content` of its own.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Part<'a> {
    text: Option<&'a RawValue>,
    /// An image's bytes.
    data: Option<&'a RawValue>,
    content: Option<Box<Part<'a>>>,
}

impl<'a> Part<'a> {
    fn inner(&self) -> &Self {
        self.content.as_deref().filter(|_| self.text.is_none()).unwrap_or(self)
    }

    fn text(&self) -> Option<&'a RawValue> {
        self.inner().text
    }

    pub fn into_text(self) -> Option<&'a RawValue> {
        self.text.or_else(|| self.content?.text)
    }
}

/// What is kept of a call's output, and a digest of the rest.
pub(crate) type Outcome = (String, u64);

/// `content` is a string, or a list of parts.
pub(crate) fn outcome_of(content: &RawValue) -> Outcome {
    let output = match content.get().starts_with('[') {
        true => text_of(&serde_json::from_str::<Few<_>>(content.get()).unwrap_or_default().0),
        false => clipped(content),
    };
    (output, FixedState::default().hash_one(content.get()))
}

pub(crate) fn outcome_of_parts(parts: &[Part<'_>]) -> Outcome {
    let with = |digest: u64, part: &Part<'_>| {
        let whole = part.text().or(part.inner().data).map(RawValue::get);
        FixedState::default().hash_one((digest, whole))
    };
    (text_of(parts), parts.iter().fold(0, with))
}

fn text_of(parts: &[Part<'_>]) -> String {
    let texts = parts.iter().take(8).map(|part| part.text().map_or_else(|| "[not text]".into(), clipped));
    texts.reduce(|all, text| all + "\n" + &text).unwrap_or_default()
}

pub(crate) fn call_result(id: String, failed: bool, content: Option<&RawValue>) -> AgentEvent {
    let (output, digest) = outcome_of(content.unwrap_or(RawValue::NULL));
    AgentEvent::ToolEnded(CallResult { id, failed, output, digest })
}

/// What a call is about, given its `scope`. Agents agree closely enough on the names in a call's input.
pub(crate) fn subject(scope: RuleScope, input: &Json) -> Subject {
    let input: Value = serde_json::from_str(input.as_str()).unwrap_or_default();
    let text = |names: &[&str]| names.iter().find_map(|name| Some(input.get(name)?.as_str()?.to_owned()));
    let path = text(&["file_path", "filePath", "filepath", "notebook_path", "path"]);
    match scope {
        RuleScope::Shell => {
            Subject::Shell { command: text(&["command"]).unwrap_or_default(), dir: text(&["cwd", "workdir"]) }
        }
        RuleScope::Edit => Subject::Edit(path.into_iter().collect()),
        // A search that names no folder is of the workspace.
        RuleScope::Read => {
            Subject::Read(path.or(text(&["pattern"]).map(|_| ".".into())).into_iter().collect())
        }
        RuleScope::Fetch => Subject::Fetch(text(&["url", "query"]).into_iter().collect()),
        RuleScope::Tool => Subject::Other,
    }
}

/// Compaction counts as a call, since the model is at work and says nothing.
pub(crate) fn compaction(has_begun: bool) -> AgentEvent {
    let id = COMPACTION.to_owned();
    if has_begun {
        AgentEvent::ToolStarted(Call { tool: id.clone(), id, input: Json::of(&json!({})), parent: None })
    } else {
        call_result(id, false, None)
    }
}

/// What the last answer of a model's API stands for. An agent retries a 429 unless the wait is a long one.
pub(crate) fn reason_of(status: u16, was_retried: bool) -> Reason {
    match status {
        401 | 403 => Reason::Auth,
        402 => Reason::Quota,
        429 if !was_retried => Reason::Quota,
        408 | 429 | 500.. => Reason::Provider,
        _ => Reason::Failed,
    }
}

pub(crate) fn failure(reason: Reason, words: &str) -> Failure {
    Failure::new(reason, one_line(words, MESSAGE_BYTES))
}

/// The agent is about to try again after `failure`.
pub(crate) fn retrying(failure: Failure) -> AgentEvent {
    if failure.is_refusal() {
        AgentEvent::Refused(failure)
    } else {
        AgentEvent::ProviderWait { notice: failure.message }
    }
}

/// Parses a JSON-RPC line. A request whose parameters make no sense is refused, or it would hold the turn.
pub(crate) fn rpc_line<'a, T: Deserialize<'a>>(text: &'a str, input: &mut Input) -> serde_json::Result<T> {
    #[derive(Deserialize)]
    struct Request<'a> {
        #[serde(borrow)]
        id: &'a RawValue,
        #[serde(rename = "method")]
        _method: IgnoredAny,
    }
    serde_json::from_str(text).inspect_err(|_| {
        serde_json::from_str::<Request<'_>>(text)
            .iter()
            .for_each(|request| refuse(&request_id(request.id), input));
    })
}

/// Left unanswered, a request would hold the turn for ever.
pub(crate) fn refuse(request: &str, input: &mut Input) {
    let error = json!({ "code": -32601, "message": "shotclock does not handle this" });
    input.push(&json!({ "jsonrpc": "2.0", "id": as_id(request), "error": error }));
}

/// For an agent that takes text which begins with a slash for a command.
pub(crate) fn uninterpreted(text: &str) -> String {
    if text.trim_start().starts_with('/') { format!("The task:\n{text}") } else { text.into() }
}
