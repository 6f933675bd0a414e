//! Puts a step on the wire, as server-sent events, as Bedrock's frames or as one JSON document.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::sse::{Event, Sse};
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::message::{Message, Timed};
use super::step::{Answer, Step};
use super::{anthropic, bedrock, google, openai};

/// The API that a request is for.
#[derive(Clone, Copy)]
pub(super) enum Api {
    Messages,
    Responses,
    Chat,
    Gemini,
    BedrockStream,
}

impl Api {
    pub fn at(path: &str) -> Option<Self> {
        let is_vertex =
            model_in(path).is_some_and(|model| model != "count-tokens") && path.ends_with("awPredict");
        if path.ends_with("/v1/messages") || path.ends_with("/invoke") || is_vertex {
            Some(Self::Messages)
        } else if path.ends_with("/invoke-with-response-stream") {
            Some(Self::BedrockStream)
        } else if path.ends_with("/responses") {
            Some(Self::Responses)
        } else if path.ends_with("/chat/completions") {
            Some(Self::Chat)
        } else if path.ends_with(":streamGenerateContent") {
            Some(Self::Gemini)
        } else {
            None
        }
    }
}

/// Bedrock and Vertex take the name of Claude's model from the path.
pub(super) fn model_in(path: &str) -> Option<&str> {
    match path.strip_prefix("/model/") {
        Some(rest) => rest.split('/').next(),
        None => path.split_once("/publishers/anthropic/models/")?.1.split(':').next(),
    }
}

pub(super) async fn respond(step: Step, api: Api, request: &Value) -> Response {
    pause(step.delay).await;
    let response = match &step.answer {
        Answer::Hang => pending().await,
        Answer::Error { status, kind, message } => {
            let status = StatusCode::from_u16(*status).expect("a valid HTTP status");
            let body = json!({"type": "error", "error": {"type": kind, "message": message}});
            (status, Json(body)).into_response()
        }
        Answer::Document { status, body } => {
            (StatusCode::from_u16(*status).expect("a valid HTTP status"), Json(body)).into_response()
        }
        Answer::Raw(body) => body.clone().into_response(),
        Answer::Events(events) => {
            let events = events.iter().cloned().map(Timed::now).collect();
            if matches!(api, Api::BedrockStream) { framed(events) } else { streamed(events) }
        }
        Answer::Message(content) => {
            let message = Message::new(content, &step, request);
            match api {
                Api::Messages if request["stream"] != true => unstreamed(&message).await,
                Api::Messages => streamed(anthropic::events(&message)),
                Api::BedrockStream => framed(anthropic::events(&message)),
                Api::Responses => streamed(openai::responses_events(&message)),
                Api::Chat => streamed(openai::chat_events(&message)),
                Api::Gemini => streamed(google::events(&message)),
            }
        }
    };
    (AppendHeaders(step.headers), response).into_response()
}

/// The whole message at once, after as long as its stream would have taken.
async fn unstreamed(message: &Message) -> Response {
    for event in anthropic::events(message) {
        pause(event.wait).await;
    }
    Json(anthropic::document(message)).into_response()
}

fn streamed(events: Vec<Timed>) -> Response {
    Sse::new(stream::iter(events).then(send)).into_response()
}

fn framed(events: Vec<Timed>) -> Response {
    let frames = stream::iter(events).then(|timed| async move {
        tokio::task::yield_now().await;
        pause(timed.wait).await;
        Ok::<_, Infallible>(bedrock::frame(&timed.value))
    });
    ([(CONTENT_TYPE, bedrock::MEDIA_TYPE)], Body::from_stream(frames)).into_response()
}

async fn send(timed: Timed) -> Result<Event, Infallible> {
    // The connection flushes whenever the body is not ready, so yielding sends the previous event off.
    tokio::task::yield_now().await;
    pause(timed.wait).await;
    let mut event = Event::default();
    if let Some(name) = timed.value["type"].as_str() {
        event = event.event(name);
    }
    Ok(event.data(timed.value.to_string()))
}

async fn pause(duration: Duration) {
    // Even a sleep of zero would wait for the timer's next millisecond.
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}
