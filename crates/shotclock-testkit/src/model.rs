//! A scripted model on loopback, for driving real agents. It speaks the APIs of Anthropic, OpenAI and Google.
//!
//! Each request for a message takes the next [`Step`]. With none left, the answer is the text "done".

mod anthropic;
mod google;
mod openai;
mod reply;
mod step;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use serde_json::Value;
use tokio::sync::oneshot;

pub use step::Step;

/// A running server. Dropping it closes every connection, hung ones included.
pub struct Model {
    address: SocketAddr,
    script: Shared,
    server: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Model {
    pub fn start(steps: impl IntoIterator<Item = Step>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port on loopback");
        let address = listener.local_addr().expect("a bound socket has an address");
        let script = Script { steps: steps.into_iter().collect(), requests: Vec::new() };
        let script = Shared(Arc::new(Mutex::new(script)));
        let (stop, stopped) = oneshot::channel();
        let served = script.clone();
        let thread = thread::spawn(move || serve(listener, served, stopped).expect("the model's server"));
        Self { address, script, server: Some((stop, thread)) }
    }

    /// The base URL, without `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request for a message so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.script.lock().requests.clone()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.server.take() {
            drop(stop);
            // A panic there is already printed, and a second one here would abort the tests.
            thread.join().ok();
        }
    }
}

/// A request as the model received it.
#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    /// With the query, as in `/v1/messages?beta=true`.
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    /// Null unless the body is JSON.
    pub body: Value,
}

impl Request {
    /// Whether some string inside the body contains `text`.
    pub fn contains(&self, text: &str) -> bool {
        holds(&self.body, text)
    }

    fn opens_with(&self, text: &str) -> bool {
        let mut messages = self.body["messages"].as_array().into_iter().flatten();
        messages.find(|message| message["role"] == "user").is_some_and(|first| holds(&first["content"], text))
    }
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(fields) => fields.values().any(|field| holds(field, text)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

struct Script {
    steps: Vec<Step>,
    requests: Vec<Request>,
}

impl Script {
    /// A step addressed to this conversation goes ahead of those that any request may take.
    fn take_step(&mut self, request: &Request) -> Step {
        self.steps.retain(|step| step.times > 0);
        let addressed = |step: &Step| step.when.as_ref().is_some_and(|text| request.opens_with(text));
        let open = || self.steps.iter().position(|step| step.when.is_none());
        let Some(index) = self.steps.iter().position(addressed).or_else(open) else {
            return Step::text("done");
        };
        self.steps[index].times -= 1;
        self.steps[index].clone()
    }
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Script>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Script> {
        self.0.lock().expect("nothing panics while it holds the script")
    }
}

fn serve(listener: TcpListener, script: Shared, stopped: oneshot::Receiver<()>) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    let app = Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(script);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // Nagle's algorithm would add 40 ms to the very gaps that tests and benchmarks measure.
        let listener = tokio::net::TcpListener::from_std(listener)?
            .tap_io(|stream| stream.set_nodelay(true).expect("TCP_NODELAY on a TCP socket"));
        tokio::select! {
            result = axum::serve(listener, app) => result,
            _ = stopped => Ok(()),
        }
    })
}

async fn answer(State(script): State<Shared>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let request = Request {
        at: Instant::now(),
        path: uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
        headers: headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
            .collect(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    };
    // Requests on the side, as a ping or one for the session's title, come at any moment.
    let is_aside = request.body.get("system").is_some() && request.body["tools"][0].is_null();
    let Some(api) = reply::Api::at(uri.path()).filter(|_| !is_aside) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let step = {
        let mut script = script.lock();
        script.requests.push(request.clone());
        script.take_step(&request)
    };
    reply::respond(step, api, &request.body).await
}

#[cfg(test)]
mod tests;
