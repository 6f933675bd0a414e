//! `shotclock serve`, and a client for it.

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::time::Instant;

use rustix::process::Signal;
use serde_json::Value;
use ureq::http::{HeaderMap, Request, Response};

use crate::{Ran, Running, Scratch, TIMEOUT, eventually};

/// The operator's token of every server that a test starts.
pub const TOKEN: &str = "made-up-operator-token";

/// A running server. It dereferences to a client that has the operator's token.
pub struct Served<'a> {
    scratch: &'a Scratch,
    flags: Vec<String>,
    pub process: Running<'a>,
    api: Api,
}

impl Scratch {
    /// Starts a server on a free port, with [`TOKEN`].
    pub fn serve(&self, flags: &[&str]) -> Served<'_> {
        Served::start(self, "127.0.0.1:0", flags.iter().map(|flag| flag.to_string()).collect())
    }
}

impl<'a> Served<'a> {
    fn start(scratch: &'a Scratch, address: &str, flags: Vec<String>) -> Self {
        let launch = || {
            let mut command = scratch.command(&["serve", "--listen", address]);
            command.args(&flags).env("SHOTCLOCK_TOKEN", TOKEN);
            let process = scratch.spawn(command);
            eventually("the server has said something", || process.stderr_so_far().contains('\n'));
            process
        };
        let mut process = launch();
        // After a kill, a child that the old server had just forked, or another test, may hold the port for a while.
        eventually("the port is free", || {
            let is_taken = process.stderr_so_far().contains("Address already in use");
            if is_taken {
                std::mem::replace(&mut process, launch()).output();
            }
            !is_taken
        });
        let said = process.stderr_so_far();
        let url = said
            .lines()
            .find_map(|line| line.strip_prefix("listening on "))
            .unwrap_or_else(|| panic!("{said}"));
        Self { scratch, flags, process, api: Api::new(url) }
    }

    /// Sends SIGKILL, runs `meanwhile`, and starts another server in its place.
    pub fn restart(self, meanwhile: impl FnOnce()) -> Self {
        self.process.signal(Signal::KILL);
        self.process.output();
        meanwhile();
        Self::start(self.scratch, self.api.address(), self.flags)
    }

    pub fn restart_with(self, flags: &[&str]) -> Self {
        Self { flags: flags.iter().map(|flag| flag.to_string()).collect(), ..self }.restart(|| {})
    }

    /// A command of the CLI as this server's client, with no runs of its own.
    pub fn client(&self, args: &[&str]) -> Running<'a> {
        let mut command = self.scratch.command(args);
        command.envs([
            ("SHOTCLOCK_URL", &*self.url),
            ("SHOTCLOCK_TOKEN", TOKEN),
            ("SHOTCLOCK_HOME", "/nonexistent"),
        ]);
        self.scratch.spawn(command)
    }

    pub fn cli(&self, args: &[&str]) -> Ran {
        self.client(args).output()
    }
}

impl Deref for Served<'_> {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// An HTTP client for one server.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    headers: Vec<(String, String)>,
}

/// A whole HTTP response.
#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// The text as JSON, or null.
    pub json: Value,
}

impl Answer {
    /// Asserts the status.
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    /// Asserts a problem document with this status, whose detail contains `hint`.
    #[track_caller]
    pub fn is_problem(self, status: u16, hint: &str) {
        assert_eq!(self.status, status, "{self:.2000?}");
        assert_eq!(self.header("content-type"), "application/problem+json", "{self:.2000?}");
        assert_eq!(self.json["status"], status, "{self:.2000?}");
        let has_hint = self.json["detail"].as_str().is_some_and(|detail| detail.contains(hint));
        assert!(has_hint, "no {hint:?} in {self:.2000?}");
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Api {
    pub fn new(url: &str) -> Self {
        Self { url: url.into(), headers: Vec::new() }
            .with_token(TOKEN)
            .with("content-type", "application/json")
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// The same client with a header changed. An empty value takes it out.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut changed = self.clone();
        changed.headers.retain(|(other, _)| other != name);
        if !value.is_empty() {
            changed.headers.push((name.into(), value.into()));
        }
        changed
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn anonymous(&self) -> Self {
        self.with("authorization", "")
    }

    pub fn open(&self, method: &str, path: &str, body: &str) -> Result<Response<ureq::Body>, ureq::Error> {
        let config = ureq::config::Config::builder().http_status_as_error(false).max_redirects(0).proxy(None);
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let agent = config.timeout_per_read(Some(TIMEOUT)).build().new_agent();
        if matches!(method, "GET" | "DELETE") {
            agent.run(request.body(())?)
        } else {
            agent.run(request.body(body)?)
        }
    }

    /// `None` if the server is away.
    pub fn attempt(&self, method: &str, path: &str, body: &str) -> Option<Answer> {
        let (head, body) = self.open(method, path, body).ok()?.into_parts();
        let text = std::io::read_to_string(body.into_reader()).ok()?;
        Some(Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            json: serde_json::from_str(&text).unwrap_or_default(),
            text,
        })
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &str) -> Answer {
        self.attempt(method, path, body).unwrap_or_else(|| panic!("no answer to {method} {path}"))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path, "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: impl ToString) -> Answer {
        self.call("POST", path, &body.to_string())
    }

    /// The page of the run that started last.
    #[track_caller]
    pub fn last_page(&self) -> Answer {
        self.get(self.get("/runs/last").is(303).header("location")).is(200)
    }

    /// A job for the script agent. Each of `turns` is the inside of a list of steps.
    pub fn job(turns: &[&str]) -> Value {
        let script: String = turns.iter().map(|steps| format!("[[turn]]\nsteps = [{steps}]\n")).collect();
        serde_json::json!({ "prompt": "the task", "agent": { "kind": "script", "script": "agent.toml" }, "files": { "agent.toml": script } })
    }

    /// Returns the path of the new run.
    #[track_caller]
    pub fn submit(&self, job: &Value) -> String {
        self.post("/v1/runs", job).is(201).header("location").into()
    }

    /// The record of the run at `path`, once it is in `state`.
    #[track_caller]
    pub fn await_state(&self, path: &str, state: &str) -> Value {
        let mut record = Value::Null;
        eventually(&format!("{path} is {state}"), || {
            record = self.attempt("GET", path, "").map(|answer| answer.json).unwrap_or_default();
            assert!(record["state"] != "ended" || state == "ended", "it has ended: {record}");
            record["state"] == state
        });
        record
    }

    /// Waits for the run's end, which must be `outcome` or `outcome/reason`, and must pass its audit.
    #[track_caller]
    pub fn ended(&self, path: &str, expected: &str) -> Value {
        self.await_state(path, "ended");
        let record = self.get(&format!("{path}?wait=60")).json;
        let ending: Vec<_> =
            ["outcome", "reason"].iter().filter_map(|field| record[field].as_str()).collect();
        assert_eq!(ending.join("/"), expected, "{record}");
        let audit = self.get(&format!("{path}/audit")).json;
        assert_eq!(audit["head"], record["chain_head"], "{audit}");
        record
    }

    /// The events of a stream as they come. Each must have its `seq` as its id.
    #[track_caller]
    pub fn stream(&self, path: &str) -> impl Iterator<Item = Value> + use<> {
        let response = self.open("GET", path, "").unwrap();
        assert_eq!(response.status(), 200);
        let lines = BufReader::new(response.into_body().into_reader()).lines().map_while(Result::ok);
        let opened = Instant::now();
        let mut id = String::new();
        lines.filter_map(move |line| {
            // Heartbeats keep the read from timing out, so a stream that has nothing else needs a limit.
            if line.starts_with(':') {
                assert!(opened.elapsed() < 2 * TIMEOUT, "gave up on a silent stream");
            }
            if let Some(given) = line.strip_prefix("id: ") {
                id = given.into();
            }
            let event: Value = serde_json::from_str(line.strip_prefix("data: ")?).unwrap();
            assert_eq!(event["seq"].to_string(), id);
            Some(event)
        })
    }

    /// The run's events of one type so far.
    #[track_caller]
    pub fn events(&self, path: &str, kind: &str) -> Vec<Value> {
        self.stream(&format!("{path}/events?until=now")).filter(|event| event["type"] == kind).collect()
    }
}
