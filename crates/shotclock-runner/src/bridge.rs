//! ACP over HTTP. The bridge is the agent's process as far as the run can tell: each line on its stdin
//! is posted, and each of the server's events is a line on its stdout. The gateway adds TLS and the token.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, BufWriter, Stdout, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use shotclock_agents::LINE_BYTES;
use shotclock_agents::acp::{BRIDGE_TIMEOUT, BRIDGE_WARNING, TOKEN_VARIABLE, URL_VARIABLE};
use shotclock_core::text::one_line;
use shotclock_core::time::exact;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// An answer overtakes the events before it, so it waits until those have stopped for this long.
const SETTLING: Duration = Duration::from_millis(500);
/// For each of the two requests that end the remote agent. A server may never answer them.
const FAREWELL: Duration = Duration::from_millis(400);
const RECONNECTS: u32 = 5;
const AGENT_EXITED: &[u8] = br#""method":"_adapter/agent_exited""#;

type Problem = Box<dyn std::error::Error + Send + Sync>;

struct Bridge {
    client: Client<HttpConnector, String>,
    url: String,
    limit: Duration,
    stdout: RefCell<BufWriter<Stdout>>,
    session: RefCell<Value>,
    last_id: Cell<Option<u64>>,
    last_heard: Cell<Instant>,
}

/// Succeeds only if the server has confirmed that its agent is gone.
pub fn run(limit: Duration) -> io::Result<ExitCode> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let bridge = Rc::new(Bridge {
        client: Client::builder(TokioExecutor::new()).build(connector),
        url: std::env::var(URL_VARIABLE).map_err(io::Error::other)?,
        limit,
        stdout: BufWriter::with_capacity(64 << 10, io::stdout()).into(),
        session: RefCell::default(),
        last_id: Cell::default(),
        last_heard: Instant::now().into(),
    });
    LocalSet::new().block_on(&tokio::runtime::Builder::new_current_thread().enable_all().build()?, async {
        let mut terminate = signal(SignalKind::terminate())?;
        let (sender, lines) = mpsc::unbounded_channel();
        std::thread::spawn(move || {
            io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let carried = tokio::select! {
            carried = bridge.carry(lines) => carried,
            _ = terminate.recv() => Ok(()),
        };
        if let Err(problem) = carried {
            eprintln!("{problem}");
        }
        Ok(if bridge.take_leave().await { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

impl Bridge {
    async fn carry(self: &Rc<Self>, mut lines: mpsc::UnboundedReceiver<String>) -> Result<(), Problem> {
        // The server has no events to give until the first request has started its agent.
        let Some(greeting) = lines.recv().await else { return Ok(()) };
        let (answer, is_accepted) = self.post(greeting).await;
        let events = if is_accepted { Some(self.open_events().await?) } else { None };
        self.print(answer);
        let posting = async {
            while let Some(line) = lines.recv().await {
                let bridge = self.clone();
                spawn_local(async move {
                    let (answer, _) = bridge.post(line).await;
                    sleep(SETTLING).await;
                    while bridge.last_heard.get().elapsed() < SETTLING {
                        sleep_until(bridge.last_heard.get() + SETTLING).await;
                    }
                    // If the events had it too, the adapter ignores this one.
                    bridge.print(answer);
                });
            }
        };
        tokio::select! {
            () = posting => Ok(()),
            Some(problem) = async { Some(self.follow(events?).await) } => Err(problem),
        }
    }

    async fn request(&self, method: Method, body: String) -> Result<Response<Incoming>, Problem> {
        let accepted = if method == Method::GET { "text/event-stream" } else { "application/json" };
        let mut request = Request::builder()
            .method(method)
            .uri(&self.url)
            .header("accept", accepted)
            .header("content-type", "application/json");
        if let Ok(token) = std::env::var(TOKEN_VARIABLE) {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        if let Some(id) = self.last_id.get() {
            request = request.header("last-event-id", id);
        }
        Ok(self.client.request(request.body(body)?).await?)
    }

    /// Returns what the adapter is to be told, and whether the server took the line.
    async fn post(&self, line: String) -> (Option<Value>, bool) {
        let sent: Value = serde_json::from_str(&line).unwrap_or_default();
        if let Some(session) = sent["params"].get("sessionId") {
            self.session.replace(session.clone());
        }
        let posted = Instant::now();
        let exchange = async {
            let (head, body) = self.request(Method::POST, line).await?.into_parts();
            Ok::<_, Problem>((head.status, Limited::new(body, LINE_BYTES).collect().await?.to_bytes()))
        };
        let (status, body) = match timeout(self.limit, exchange).await {
            Ok(answered) => {
                answered.unwrap_or_else(|problem| (StatusCode::BAD_GATEWAY, problem.to_string().into()))
            }
            Err(_) => {
                let message = format!("a request to agent.url had no answer for {}", exact(self.limit));
                return (Some(notice(BRIDGE_TIMEOUT, &message)), false);
            }
        };
        let message =
            format!("agent.url answered {status}: {}", one_line(&String::from_utf8_lossy(&body), 500));
        let code = if matches!(status.as_u16(), 401 | 403) { 401 } else { -32600 };
        let answer = match sent["method"].as_str() {
            _ if status.is_success() => serde_json::from_slice(&body).ok(),
            // The server or a proxy has tired of a long turn. Its answer still comes as an event.
            Some("session/prompt")
                if matches!(status.as_u16(), 502 | 504) && self.last_heard.get() > posted =>
            {
                None
            }
            Some(_) => Some(
                json!({ "jsonrpc": "2.0", "id": sent["id"], "error": { "code": code, "message": message } }),
            ),
            None => Some(notice(BRIDGE_WARNING, &message)),
        };
        (answer, status.is_success())
    }

    async fn open_events(&self) -> Result<Incoming, Problem> {
        let response = self.request(Method::GET, String::new()).await?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            status => Err(format!("agent.url answered {status} when asked for its events").into()),
        }
    }

    /// Passes events on for as long as there can be any.
    async fn follow(&self, first: Incoming) -> Problem {
        let (mut events, mut failures) = (Ok(first), 0);
        loop {
            let (mut has_spoken, mut line, mut id) = (false, Vec::new(), None);
            while let Ok(body) = &mut events
                && let Some(Ok(frame)) = body.frame().await
            {
                for piece in frame
                    .data_ref()
                    .into_iter()
                    .flat_map(|bytes| bytes.split_inclusive(|byte| *byte == b'\n'))
                {
                    line.extend_from_slice(if line.len() <= LINE_BYTES { piece } else { &[] });
                    if piece.ends_with(b"\n")
                        && !self.on_line(std::mem::take(&mut line).trim_ascii(), &mut id)
                    {
                        return "the remote agent exited".into();
                    }
                }
                has_spoken = true;
                self.print(None);
            }
            failures = if has_spoken { 1 } else { failures + 1 };
            if failures > RECONNECTS {
                return events.err().unwrap_or("the events of agent.url keep breaking off".into());
            }
            sleep(Duration::from_millis(50) * 2_u32.pow(failures)).await;
            events = self.open_events().await;
        }
    }

    /// Returns whether the remote agent is still there.
    fn on_line(&self, line: &[u8], id: &mut Option<u64>) -> bool {
        if let Some(text) = line.strip_prefix(b"id:") {
            *id = str::from_utf8(text).ok().and_then(|text| text.trim().parse().ok());
        }
        // Only at its end does an event count as had.
        if let Some(id) = id.take_if(|_| line.is_empty()) {
            // A jump in the ids is the only sign.
            let missed =
                self.last_id.replace(Some(id)).map_or(0, |last| id.saturating_sub(last).saturating_sub(1));
            if missed > 0 {
                self.print(Some(notice(
                    BRIDGE_WARNING,
                    &format!("the server dropped {missed} event(s), so the journal has a gap"),
                )));
            }
        }
        let Some(data) = line.strip_prefix(b"data:") else { return true };
        self.last_heard.set(Instant::now());
        _ = [data, b"\n"].iter().try_for_each(|bytes| self.stdout.borrow_mut().write_all(bytes));
        data.len() > 1000 || !data.windows(AGENT_EXITED.len()).any(|window| window == AGENT_EXITED)
    }

    fn print(&self, message: Option<Value>) {
        let mut stdout = self.stdout.borrow_mut();
        _ = message
            .iter()
            .try_for_each(|message| writeln!(stdout, "{message}"))
            .and_then(|()| stdout.flush());
    }

    async fn take_leave(&self) -> bool {
        let session = self.session.take();
        if !session.is_null() {
            let cancel =
                json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": session } });
            _ = timeout(FAREWELL, self.request(Method::POST, cancel.to_string())).await;
        }
        let deleted = timeout(FAREWELL, self.request(Method::DELETE, String::new())).await;
        matches!(deleted, Ok(Ok(response)) if response.status().is_success())
    }
}

fn notice(method: &str, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": { "message": message } })
}
