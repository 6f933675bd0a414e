//! Puts a step on the wire, as server-sent events or as one JSON document.

use std::convert::Infallible;
use std::future::pending;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::step::{Answer, Content, Step};
use super::{anthropic, google, openai};

pub(super) const CACHE_READ_TOKENS: u64 = 20;
pub(super) const OUTPUT_TOKENS: u64 = 10;
const THINKING_GAP: Duration = Duration::from_millis(100);
const FOREVER: Duration = Duration::MAX;

/// A value, and how long to wait before it is sent.
pub(super) type Timed = (Duration, Value);

pub(super) fn now(event: Value) -> Timed {
    (Duration::ZERO, event)
}

#[derive(Clone, Copy)]
pub(super) enum Api {
    Messages,
    Responses,
    Chat,
    Gemini,
}

impl Api {
    pub fn at(path: &str) -> Option<Self> {
        let endings = [
            ("/v1/messages", Self::Messages),
            ("/responses", Self::Responses),
            ("/chat/completions", Self::Chat),
            (":streamGenerateContent", Self::Gemini),
        ];
        endings.into_iter().find_map(|(ending, api)| path.ends_with(ending).then_some(api))
    }
}

pub(super) async fn respond(step: Step, api: Api, request: &Value) -> Response {
    pause(step.delay).await;
    let response = match &step.answer {
        Answer::Hang => pending().await,
        Answer::Error { status, kind, message } => {
            let status = StatusCode::from_u16(*status).expect("a valid HTTP status");
            (status, Json(json!({"type": "error", "error": {"type": kind, "message": message}})))
                .into_response()
        }
        Answer::Message(content) => {
            let message = Message::new(content, &step, request);
            match api {
                Api::Messages if request["stream"] != true => {
                    // It takes as long as the stream would have.
                    for (wait, _) in anthropic::events(&message) {
                        pause(wait).await;
                    }
                    Json(anthropic::whole(&message)).into_response()
                }
                Api::Messages => streamed(anthropic::events(&message)),
                Api::Responses => streamed(openai::responses(&message)),
                Api::Chat => streamed(openai::chat(&message)),
                Api::Gemini => streamed(google::events(&message)),
            }
        }
    };
    (AppendHeaders(step.headers), response).into_response()
}

/// Even a sleep of zero would wait for the timer's next millisecond.
async fn pause(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}

/// Unique across servers too, since one session may be resumed against a second script.
pub(super) fn fresh_id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{:06}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub(super) struct Message {
    pub model: Value,
    pub input_tokens: u64,
    pub parts: Vec<Part>,
}

/// Text comes in pieces, each after its wait.
pub(super) enum Part {
    Text(Vec<(Duration, String)>),
    Thinking(Vec<(Duration, String)>),
    Call { id: String, name: String, input: Value },
}

impl Message {
    fn new(content: &Content, step: &Step, request: &Value) -> Self {
        let text = |text: &str, gap| {
            let waits = std::iter::once(Duration::ZERO).chain(std::iter::repeat(gap));
            Part::Text(waits.zip(text.split_inclusive(' ').map(String::from)).collect())
        };
        let call =
            |(name, input): (&str, Value)| Part::Call { id: fresh_id("toolu"), name: name.into(), input };
        let parts = match content {
            Content::Text(words) => vec![text(words, step.gap)],
            Content::Tool { name, input } => vec![call((name, input.clone()))],
            Content::Shell { command, background } => {
                vec![call(shell_call(command, background.as_deref(), request))]
            }
            Content::Poll => {
                let history = request["input"].to_string();
                let after = history.rsplit("session ID ").next().unwrap_or_default();
                let session =
                    after.split(|c: char| !c.is_ascii_digit()).next().and_then(|id| id.parse::<u64>().ok());
                vec![call((
                    "write_stdin",
                    json!({"session_id": session, "chars": "", "yield_time_ms": 30_000}),
                ))]
            }
            Content::Thinking(duration) => {
                let count = duration.div_duration_f64(THINKING_GAP).round() as usize;
                vec![Part::Thinking(vec![(THINKING_GAP, "hmm ".into()); count]), text("done", step.gap)]
            }
            Content::Stall => vec![text("Working forever", FOREVER)],
        };
        Self { model: request["model"].clone(), input_tokens: step.input_tokens, parts }
    }

    pub fn has_call(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Call { .. }))
    }
}

impl Part {
    pub fn pieces(&self) -> Vec<(Duration, String)> {
        match self {
            Self::Text(pieces) | Self::Thinking(pieces) => pieces.clone(),
            Self::Call { input, .. } => vec![(Duration::ZERO, input.to_string())],
        }
    }

    pub fn text(&self) -> String {
        self.pieces().into_iter().map(|(_, piece)| piece).collect()
    }
}

fn shell_call(command: &str, background: Option<&str>, request: &Value) -> (&'static str, Value) {
    let tools = request["tools"].to_string();
    let offered = ["exec_command", "bash", "run_shell_command"]
        .into_iter()
        .find(|name| tools.contains(&format!("\"name\":\"{name}\"")));
    let name = offered.unwrap_or("Bash");
    let input = match (name, background) {
        ("exec_command", _) => {
            json!({"cmd": command, "yield_time_ms": if background.is_some() { 250 } else { 30_000 }})
        }
        ("Bash", Some(description)) => {
            json!({"command": command, "description": description, "run_in_background": true})
        }
        _ => json!({"command": command}),
    };
    (name, input)
}

fn streamed(events: Vec<Timed>) -> Response {
    Sse::new(stream::iter(events).then(send)).into_response()
}

async fn send((wait, data): Timed) -> Result<Event, Infallible> {
    // The connection flushes whenever the body is not ready, so this sends the previous event off.
    tokio::task::yield_now().await;
    pause(wait).await;
    Ok(data["type"].as_str().into_iter().fold(Event::default(), Event::event).data(data.to_string()))
}
