//! The steps that are left, and the requests that took the others.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use ruzstd::decoding::StreamingDecoder;
use serde_json::Value;

use super::step::Step;

/// A request as the model received it.
#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    pub method: String,
    /// With the query, as in `/v1/messages?beta=true`.
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    /// Null unless the body is JSON.
    pub body: Value,
    /// The body as it came.
    pub bytes: Bytes,
}

impl Request {
    pub(super) fn new(method: &Method, uri: &Uri, header_map: &HeaderMap, bytes: Bytes) -> Self {
        let mut headers = BTreeMap::new();
        for (name, value) in header_map {
            headers.insert(name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned());
        }
        let body = match headers.get("content-encoding").map(String::as_str) {
            Some("zstd") => serde_json::from_reader(StreamingDecoder::new(&bytes[..]).expect("a zstd frame")),
            _ => serde_json::from_slice(&bytes),
        };
        Self {
            at: Instant::now(),
            method: method.to_string(),
            path: uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            headers,
            body: body.unwrap_or_default(),
            bytes,
        }
    }

    /// Whether some string inside the body contains `text`.
    pub fn contains(&self, text: &str) -> bool {
        contains(&self.body, text)
    }

    /// Whether the request is one of the agent's chores, which have a system prompt and no tools.
    pub(super) fn is_auxiliary(&self) -> bool {
        self.body.get("system").is_some() && self.body["tools"][0].is_null()
    }

    /// Whether the conversation's first user message contains `text`.
    fn opens_with(&self, text: &str) -> bool {
        let Some(messages) = self.body["messages"].as_array() else { return false };
        let first = messages.iter().find(|message| message["role"] == "user");
        first.is_some_and(|message| contains(&message["content"], text))
    }
}

fn contains(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| contains(item, text)),
        Value::Object(fields) => fields.values().any(|field| contains(field, text)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Sees each request first, and may answer it in place of the script.
pub(super) type Guard = Box<dyn Fn(&Request) -> Option<Step> + Send + Sync>;

/// What the server's thread and the test share.
pub(super) struct Script {
    pub guard: Guard,
    state: Mutex<State>,
}

struct State {
    steps: Vec<Step>,
    requests: Vec<Request>,
}

impl Script {
    pub fn new(steps: impl IntoIterator<Item = Step>, guard: Guard) -> Self {
        Self { guard, state: Mutex::new(State { steps: steps.into_iter().collect(), requests: Vec::new() }) }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.lock().requests.clone()
    }

    /// Records `request`, and returns the step that answers it.
    pub fn take_step(&self, request: &Request) -> Step {
        let mut state = self.lock();
        state.requests.push(request.clone());
        let steps = &mut state.steps;
        steps.retain(|step| step.times > 0);

        // A step that is kept for this conversation goes ahead of those that any request may take.
        let kept =
            steps.iter().position(|step| step.when.as_ref().is_some_and(|text| request.opens_with(text)));
        let Some(index) = kept.or_else(|| steps.iter().position(|step| step.when.is_none())) else {
            return Step::text("done");
        };
        steps[index].times -= 1;
        steps[index].clone()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics while it holds the script")
    }
}
