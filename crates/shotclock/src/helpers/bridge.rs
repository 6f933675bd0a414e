//! ACP over HTTP. The bridge is the agent's process as far as the run can tell: each line on its stdin
//! is posted, and each of the server's events is a line on its stdout. The gateway adds TLS and the token.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, BufWriter, Stdout, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use shotclock_agents::MAX_LINE_BYTES;
use shotclock_agents::acp::{BRIDGE_TIMEOUT, BRIDGE_WARNING, TOKEN_VARIABLE, URL_VARIABLE};
use shotclock_core::text::one_line;
use shotclock_core::time::exact;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// The answer to a post overtakes the events before it, so it waits until those have stopped for this long.
const SETTLING: Duration = Duration::from_millis(500);
/// The time for each of the two requests that end the remote agent. A server may never answer them.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(400);
const MAX_RECONNECTS: u32 = 5;
const AGENT_EXITED: &[u8] = br#""method":"_adapter/agent_exited""#;
/// The notice that the agent has exited is short, so longer events are not searched for it.
const MAX_NOTICE_BYTES: usize = 1000;

struct Bridge {
    client: Client<HttpConnector, String>,
    url: String,
    /// The longest that one request may take.
    limit: Duration,
    stdout: RefCell<BufWriter<Stdout>>,
    /// The id of the session, or null.
    session: RefCell<Value>,
    last_event_id: Cell<Option<u64>>,
    last_event_at: Cell<Instant>,
}

/// What came of posting one line.
struct Posted {
    /// What the adapter is to be told.
    answer: Option<Value>,
    is_accepted: bool,
}

/// Succeeds only if the server has confirmed that its agent is gone.
pub fn run(limit: Duration) -> io::Result<ExitCode> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let bridge = Rc::new(Bridge {
        client: Client::builder(TokioExecutor::new()).build(connector),
        url: std::env::var(URL_VARIABLE).map_err(io::Error::other)?,
        limit,
        stdout: RefCell::new(BufWriter::with_capacity(64 << 10, io::stdout())),
        session: RefCell::default(),
        last_event_id: Cell::default(),
        last_event_at: Cell::new(Instant::now()),
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let mut terminate = signal(SignalKind::terminate())?;
        let relayed = tokio::select! {
            relayed = bridge.relay(stdin_lines()) => relayed,
            _ = terminate.recv() => Ok(()),
        };
        if let Err(error) = relayed {
            eprintln!("{error}");
        }
        Ok(if bridge.end_remote_agent().await { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

fn stdin_lines() -> mpsc::UnboundedReceiver<String> {
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        for line in io::stdin().lock().lines().map_while(Result::ok) {
            if sender.send(line).is_err() {
                break;
            }
        }
    });
    lines
}

impl Bridge {
    async fn relay(self: &Rc<Self>, mut lines: mpsc::UnboundedReceiver<String>) -> Result<()> {
        // The server has no events to give until the first request has started its agent.
        let Some(greeting) = lines.recv().await else { return Ok(()) };
        let posted = self.post(greeting).await;
        let events = if posted.is_accepted { Some(self.open_events().await?) } else { None };
        self.print(posted.answer);

        let posting = async {
            while let Some(line) = lines.recv().await {
                spawn_local(self.clone().post_and_print(line));
            }
        };
        tokio::select! {
            () = posting => Ok(()),
            Some(error) = async { Some(self.follow(events?).await) } => Err(error),
        }
    }

    async fn post_and_print(self: Rc<Self>, line: String) {
        let posted = self.post(line).await;
        sleep(SETTLING).await;
        while self.last_event_at.get().elapsed() < SETTLING {
            sleep_until(self.last_event_at.get() + SETTLING).await;
        }
        // If the events had the answer too, the adapter ignores this copy.
        self.print(posted.answer);
    }

    async fn request(&self, method: Method, body: String) -> Result<Response<Incoming>> {
        let accepted = if method == Method::GET { "text/event-stream" } else { "application/json" };
        let mut request = Request::builder()
            .method(method)
            .uri(&self.url)
            .header("accept", accepted)
            .header("content-type", "application/json");
        if let Ok(token) = std::env::var(TOKEN_VARIABLE) {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        if let Some(id) = self.last_event_id.get() {
            request = request.header("last-event-id", id);
        }
        Ok(self.client.request(request.body(body)?).await?)
    }

    async fn exchange(&self, line: String) -> Result<(StatusCode, Bytes)> {
        let (head, body) = self.request(Method::POST, line).await?.into_parts();
        let body = Limited::new(body, MAX_LINE_BYTES).collect().await.map_err(|error| anyhow!(error))?;
        Ok((head.status, body.to_bytes()))
    }

    async fn post(&self, line: String) -> Posted {
        let sent: Value = serde_json::from_str(&line).unwrap_or_default();
        if let Some(session) = sent["params"].get("sessionId") {
            self.session.replace(session.clone());
        }
        let sent_at = Instant::now();
        let (status, body) = match timeout(self.limit, self.exchange(line)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => (StatusCode::BAD_GATEWAY, error.to_string().into()),
            Err(_) => {
                let message = format!("a request to agent.url had no answer for {}", exact(self.limit));
                return Posted { answer: Some(notice(BRIDGE_TIMEOUT, &message)), is_accepted: false };
            }
        };
        if status.is_success() {
            return Posted { answer: serde_json::from_slice(&body).ok(), is_accepted: true };
        }
        // The server or a proxy has tired of a long turn, whose answer still comes as an event.
        let turn_goes_on = sent["method"] == "session/prompt"
            && matches!(status, StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT)
            && self.last_event_at.get() > sent_at;
        let answer = if turn_goes_on { None } else { Some(refusal(&sent, status, &body)) };
        Posted { answer, is_accepted: false }
    }

    async fn open_events(&self) -> Result<Incoming> {
        let response = self.request(Method::GET, String::new()).await?;
        let status = response.status();
        ensure!(status == StatusCode::OK, "agent.url answered {status} when asked for its events");
        Ok(response.into_body())
    }

    /// Passes events on for as long as there can be any, and returns why there are no more.
    async fn follow(&self, first: Incoming) -> anyhow::Error {
        let mut events = Ok(first);
        let mut failures = 0;
        loop {
            if let Ok(body) = &mut events {
                match self.pass_on(body).await {
                    ControlFlow::Break(()) => return anyhow!("the remote agent exited"),
                    ControlFlow::Continue(0) => {}
                    ControlFlow::Continue(_) => failures = 0,
                }
            }
            failures += 1;
            if failures > MAX_RECONNECTS {
                return events.err().unwrap_or(anyhow!("the events of agent.url keep breaking off"));
            }
            sleep(Duration::from_millis(50) * 2_u32.pow(failures)).await;
            events = self.open_events().await;
        }
    }

    /// Reads one connection to its end, and returns how many frames it had. Breaks if the agent has exited.
    async fn pass_on(&self, body: &mut Incoming) -> ControlFlow<(), usize> {
        let mut frames = 0;
        let mut line = Vec::new();
        let mut id = None;
        while let Some(Ok(frame)) = body.frame().await {
            frames += 1;
            let Some(bytes) = frame.data_ref() else { continue };
            for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                if line.len() <= MAX_LINE_BYTES {
                    line.extend_from_slice(piece);
                }
                if piece.ends_with(b"\n") {
                    self.on_line(std::mem::take(&mut line).trim_ascii(), &mut id)?;
                }
            }
            self.print(None);
        }
        ControlFlow::Continue(frames)
    }

    /// Takes one line of the event stream. `id` is that of the event which it is part of.
    fn on_line(&self, line: &[u8], id: &mut Option<u64>) -> ControlFlow<()> {
        if let Some(text) = line.strip_prefix(b"id:") {
            *id = str::from_utf8(text).ok().and_then(|text| text.trim().parse().ok());
        } else if line.is_empty() {
            // An event counts as received only at its end.
            if let Some(id) = id.take() {
                self.on_event_end(id);
            }
        } else if let Some(data) = line.strip_prefix(b"data:") {
            self.last_event_at.set(Instant::now());
            let mut stdout = self.stdout.borrow_mut();
            _ = stdout.write_all(data).and_then(|()| stdout.write_all(b"\n"));
            if data.len() <= MAX_NOTICE_BYTES
                && data.windows(AGENT_EXITED.len()).any(|window| window == AGENT_EXITED)
            {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    /// A jump in the ids is the only sign that the server has dropped events.
    fn on_event_end(&self, id: u64) {
        let Some(last) = self.last_event_id.replace(Some(id)) else { return };
        let missed = id.saturating_sub(last).saturating_sub(1);
        if missed > 0 {
            let message = format!("the server dropped {missed} event(s), so the journal has a gap");
            self.print(Some(notice(BRIDGE_WARNING, &message)));
        }
    }

    /// Prints `message`, and flushes the events before it.
    fn print(&self, message: Option<Value>) {
        let mut stdout = self.stdout.borrow_mut();
        if let Some(message) = message {
            _ = writeln!(stdout, "{message}");
        }
        _ = stdout.flush();
    }

    /// Returns whether the server has confirmed it.
    async fn end_remote_agent(&self) -> bool {
        let session = self.session.take();
        if !session.is_null() {
            let cancel =
                json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": session } });
            _ = timeout(SHUTDOWN_TIMEOUT, self.request(Method::POST, cancel.to_string())).await;
        }
        let deleted = timeout(SHUTDOWN_TIMEOUT, self.request(Method::DELETE, String::new())).await;
        matches!(deleted, Ok(Ok(response)) if response.status().is_success())
    }
}

/// Tells the adapter that the server has refused `sent`: as the error of a request, or else as a warning.
fn refusal(sent: &Value, status: StatusCode, body: &[u8]) -> Value {
    let message = format!("agent.url answered {status}: {}", one_line(&String::from_utf8_lossy(body), 500));
    if !sent["method"].is_string() {
        return notice(BRIDGE_WARNING, &message);
    }
    let code = if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) { 401 } else { -32600 };
    json!({ "jsonrpc": "2.0", "id": sent["id"], "error": { "code": code, "message": message } })
}

fn notice(method: &str, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": { "message": message } })
}
