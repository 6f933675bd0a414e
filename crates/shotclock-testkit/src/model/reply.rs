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

const CACHE_READ_TOKENS: u64 = 20;
const OUTPUT_TOKENS: u64 = 10;
const THINKING_GAP: Duration = Duration::from_millis(100);
const FOREVER: Duration = Duration::MAX;

/// A value, and how long to wait before it is sent.
type Timed = (Duration, Value);

pub(super) async fn respond(step: Step, request: &Value) -> Response {
    pause(step.delay).await;
    let response = match &step.answer {
        Answer::Hang => pending().await,
        Answer::Error { status, kind, message } => {
            let status = StatusCode::from_u16(*status).expect("a valid HTTP status");
            (status, Json(json!({"type": "error", "error": {"type": kind, "message": message}})))
                .into_response()
        }
        Answer::Message(content) => {
            let message = Message::new(content, &step, &request["model"]);
            if request["stream"] == true { message.streamed() } else { message.whole().await }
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
fn fresh_id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{:06}", NEXT.fetch_add(1, Ordering::Relaxed))
}

struct Message {
    /// The message before any content.
    head: Value,
    blocks: Vec<Block>,
    stop_reason: &'static str,
}

impl Message {
    fn new(content: &Content, step: &Step, model: &Value) -> Self {
        let blocks = match content {
            Content::Text(text) => vec![Block::text(text, step.gap)],
            Content::Tool { name, input } => vec![Block::tool(name, input)],
            Content::Thinking(duration) => vec![Block::thinking(*duration), Block::text("done", step.gap)],
            Content::Stall => vec![Block::text("Working forever", FOREVER)],
        };
        let head = json!({
            "id": fresh_id("msg"), "type": "message", "role": "assistant", "model": model, "content": [],
            "stop_reason": null, "stop_sequence": null,
            "usage": {
                "input_tokens": step.input_tokens, "cache_read_input_tokens": CACHE_READ_TOKENS,
                "cache_creation_input_tokens": 0, "output_tokens": 1,
            },
        });
        let stop_reason = if matches!(content, Content::Tool { .. }) { "tool_use" } else { "end_turn" };
        Self { head, blocks, stop_reason }
    }

    fn streamed(self) -> Response {
        let now = |event| (Duration::ZERO, event);
        let mut events = vec![now(json!({"type": "message_start", "message": self.head}))];
        for (index, block) in self.blocks.into_iter().enumerate() {
            events.push(now(
                json!({"type": "content_block_start", "index": index, "content_block": block.empty}),
            ));
            for (wait, delta) in block.deltas {
                events.push((wait, json!({"type": "content_block_delta", "index": index, "delta": delta})));
            }
            events.push(now(json!({"type": "content_block_stop", "index": index})));
        }
        events.push(now(json!({
            "type": "message_delta",
            "delta": {"stop_reason": self.stop_reason, "stop_sequence": null},
            "usage": {"output_tokens": OUTPUT_TOKENS},
        })));
        events.push(now(json!({"type": "message_stop"})));
        Sse::new(stream::iter(events).then(send)).into_response()
    }

    /// Takes as long as the stream would have.
    async fn whole(self) -> Response {
        for (wait, _) in self.blocks.iter().flat_map(|block| &block.deltas) {
            pause(*wait).await;
        }
        let mut message = self.head;
        message["content"] = self.blocks.into_iter().map(|block| block.full).collect();
        message["stop_reason"] = self.stop_reason.into();
        message["usage"]["output_tokens"] = OUTPUT_TOKENS.into();
        Json(message).into_response()
    }
}

async fn send((wait, event): Timed) -> Result<Event, Infallible> {
    // The connection flushes whenever the body is not ready, so this sends the previous event off.
    tokio::task::yield_now().await;
    pause(wait).await;
    Ok(Event::default().event(event["type"].as_str().unwrap_or_default()).data(event.to_string()))
}

/// A content block: `deltas` turn `empty` into `full`.
struct Block {
    empty: Value,
    deltas: Vec<Timed>,
    full: Value,
}

impl Block {
    fn text(text: &str, gap: Duration) -> Self {
        let waits = std::iter::once(Duration::ZERO).chain(std::iter::repeat(gap));
        let words = text.split_inclusive(' ').map(|word| json!({"type": "text_delta", "text": word}));
        Self {
            empty: json!({"type": "text", "text": ""}),
            deltas: waits.zip(words).collect(),
            full: json!({"type": "text", "text": text}),
        }
    }

    fn tool(name: &str, input: &Value) -> Self {
        let id = fresh_id("toolu");
        let call = |input: &Value| json!({"type": "tool_use", "id": id, "name": name, "input": input});
        let delta = json!({"type": "input_json_delta", "partial_json": input.to_string()});
        Self { empty: call(&json!({})), deltas: vec![(Duration::ZERO, delta)], full: call(input) }
    }

    fn thinking(duration: Duration) -> Self {
        const THOUGHT: &str = "hmm ";
        const SIGNATURE: &str = "scripted";
        let count = duration.div_duration_f64(THINKING_GAP).round() as usize;
        let mut deltas = vec![(THINKING_GAP, json!({"type": "thinking_delta", "thinking": THOUGHT})); count];
        deltas.push((Duration::ZERO, json!({"type": "signature_delta", "signature": SIGNATURE})));
        Self {
            empty: json!({"type": "thinking", "thinking": "", "signature": ""}),
            deltas,
            full: json!({"type": "thinking", "thinking": THOUGHT.repeat(count), "signature": SIGNATURE}),
        }
    }
}
