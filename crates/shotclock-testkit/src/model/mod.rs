//! A scripted model on loopback, for driving real agents. It speaks the APIs of Anthropic, OpenAI and Google,
//! and Anthropic's also as Bedrock and Vertex serve it.
//!
//! Each request for a message takes the next [`Step`]. With none left, the answer is the text "done".

mod anthropic;
mod bedrock;
mod google;
mod message;
mod openai;
mod reply;
mod script;
mod step;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use self::reply::Api;
pub use self::script::Request;
use self::script::Script;
pub use self::step::{Step, Tokens};

/// A running server. Dropping it closes every connection, hung ones included.
pub struct Model {
    address: SocketAddr,
    script: Arc<Script>,
    /// `None` only while the model is dropped.
    server: Option<ServerThread>,
}

/// The thread that serves the script, until `stop` is dropped.
struct ServerThread {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Model {
    pub fn start(steps: impl IntoIterator<Item = Step>) -> Self {
        Self::guarded(steps, |_| None)
    }

    /// A model behind `guard`, which sees each request first. One that it answers is not recorded, and takes no step.
    pub fn guarded(
        steps: impl IntoIterator<Item = Step>,
        guard: impl Fn(&Request) -> Option<Step> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port on loopback");
        let address = listener.local_addr().expect("a bound socket has an address");
        let script = Arc::new(Script::new(steps, Box::new(guard)));
        let (stop, stopped) = oneshot::channel();
        let served = script.clone();
        let thread = thread::spawn(move || serve(listener, served, stopped).expect("the model's server"));
        Self { address, script, server: Some(ServerThread { stop, thread }) }
    }

    /// The base URL, without `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request for a message so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.script.requests()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if let Some(ServerThread { stop, thread }) = self.server.take() {
            drop(stop);
            // The thread's panic is already printed, and a second one here would abort the tests.
            _ = thread.join();
        }
    }
}

fn serve(listener: TcpListener, script: Arc<Script>, stopped: oneshot::Receiver<()>) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let app = Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(script);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        // Nagle's algorithm would add 40 ms to the very gaps that tests and benchmarks measure.
        let listener = tokio::net::TcpListener::from_std(listener)?
            .tap_io(|stream| stream.set_nodelay(true).expect("TCP_NODELAY on a TCP socket"));
        tokio::select! {
            result = axum::serve(listener, app) => result,
            _ = stopped => Ok(()),
        }
    })
}

async fn answer(
    State(script): State<Arc<Script>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut request = Request::new(&method, &uri, &headers, body);
    if let Some(step) = (script.guard)(&request) {
        return reply::respond(step, Api::Messages, &request.body).await;
    }
    if let Some(model) = reply::model_in(uri.path())
        && let Some(fields) = request.body.as_object_mut()
    {
        fields.insert("model".into(), model.into());
    }
    // A ping, or a request for the session's title, can come at any moment and must not take a step.
    match Api::at(uri.path()) {
        Some(api) if !request.is_auxiliary() => {
            reply::respond(script.take_step(&request), api, &request.body).await
        }
        None if uri.path() == "/models" => Json(github_models()).into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

/// The models of a GitHub account. Copilot CLI uses none that is not listed.
fn github_models() -> Value {
    let limits = json!({ "max_prompt_tokens": 128_000, "max_output_tokens": 32_000, "max_context_window_tokens": 160_000 });
    let supports = json!({ "tool_calls": true, "streaming": true });
    json!({ "data": [{
        "id": "claude-sonnet-4.6",
        "name": "Claude Sonnet 4.6",
        "model_picker_enabled": true,
        "policy": { "state": "enabled" },
        "supported_endpoints": ["/v1/messages"],
        "capabilities": { "type": "chat", "family": "claude-sonnet-4.6", "limits": limits, "supports": supports },
    }] })
}
