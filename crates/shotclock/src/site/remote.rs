//! The runs of a server.

use std::io::{BufRead, BufReader, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use shotclock_client::TOKEN_VARIABLE;
use shotclock_client::api::{
    About, Audit, Batch, Executor, Filter, MAX_PAGE_SIZE, Message, Permission, Resume, Ruling, Runs,
};
use shotclock_client::http::{self, Client, escaped};
use shotclock_client::setting;
use shotclock_core::approval::Decision;
use shotclock_core::batch::Progress;
use shotclock_core::command::{Command, choose_request};
use shotclock_core::job::Draft;
use shotclock_core::resumption::Changes;
use shotclock_core::retention::{Prune, Pruned};
use shotclock_core::views::record::{Record, State};
use shotclock_runner::batch::Options;
use shotclock_runner::offline::{Done, Woken};
use shotclock_store::{RunFolder, seq_of};

use super::packing::{self, FileAccess, PackedBatch};
use super::{Lines, Reach, Site};

const URL_VARIABLE: &str = "SHOTCLOCK_URL";
/// Longer than a held answer, the usual heartbeat, and the audit of a large run.
const READ_TIMEOUT: Duration = Duration::from_secs(120);
/// A server says nothing until it has removed all that it is going to.
const PRUNE_TIMEOUT: Duration = Duration::from_hours(1);
/// How long a command that is waiting for a run goes on trying a server that does not answer.
const MAX_OUTAGE: Duration = Duration::from_secs(120);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const STREAM_BUFFER_BYTES: usize = 128 << 10;

/// A server, as a place that has runs.
#[derive(Clone)]
pub struct Remote {
    client: Client,
}

fn path(run: &str, rest: &str) -> String {
    format!("/v1/runs/{}{rest}", escaped(run))
}

fn batch_path(id: &str, rest: &str) -> String {
    format!("/v1/batches/{}{rest}", escaped(id))
}

/// For a call that is safe to repeat, to a server that has answered before and may be restarting.
fn with_retries<T>(mut call: impl FnMut() -> http::Result<T>) -> http::Result<T> {
    let mut failing_since: Option<Instant> = None;
    loop {
        let error = match call() {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        if error.is_final() || error.status() == Some(500) {
            return Err(error);
        }
        match failing_since {
            Some(since) if since.elapsed() >= MAX_OUTAGE => return Err(error),
            Some(_) => {}
            None => {
                _ = writeln!(std::io::stderr(), "{error}; trying again");
                failing_since = Some(Instant::now());
            }
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}

impl Remote {
    pub fn from_env() -> Result<Option<Self>> {
        Self::with_timeout(READ_TIMEOUT)
    }

    fn with_timeout(timeout: Duration) -> Result<Option<Self>> {
        let Some(url) = setting(URL_VARIABLE) else { return Ok(None) };
        let token = setting(TOKEN_VARIABLE)
            .context(format!("{URL_VARIABLE} is set, so set {TOKEN_VARIABLE} to that server's token"))?;
        let client = Client::new(&url, timeout, None).and_then(|client| client.bearer_token(&token));
        let client = client.map_err(|problem| anyhow!("{URL_VARIABLE}: {problem}"))?;
        Ok(Some(Self { client }))
    }

    pub fn page_of(&self, run: &str) -> String {
        format!("{}/runs/{run}", self.client.url())
    }

    pub fn submit(&self, draft: &Draft, id: Option<&str>) -> Result<Record> {
        let body = serde_json::to_vec(&packing::pack(draft, self.file_access()?)?)?;
        match id {
            Some(id) => self.create(&format!("/v1/runs?id={}", escaped(id)), &body),
            None => self.create("/v1/runs", &body),
        }
    }

    pub fn begin_batch(&self) -> Result<PackedBatch> {
        Ok(PackedBatch::new(self.file_access()?))
    }

    pub fn submit_batch(&self, batch: PackedBatch, options: &Options) -> Result<Batch> {
        self.create("/v1/batches", &batch.into_body(options)?)
    }

    fn file_access(&self) -> Result<FileAccess> {
        let about: About = self.client.get("/v1/server")?;
        let is_on_this_machine = self.client.is_loopback && about.executor == Executor::Local;
        Ok(if is_on_this_machine { FileAccess::Shared } else { FileAccess::Uploaded })
    }

    fn create<T: DeserializeOwned>(&self, path: &str, body: &[u8]) -> Result<T> {
        // The key keeps a retry from making a second one.
        let key = uuid::Uuid::new_v4().to_string();
        let mut client = self.client.clone().header("idempotency-key", &key)?;
        if let Ok(parent) = std::env::var("TRACEPARENT") {
            client = client.header("traceparent", &parent)?;
        }
        Ok(with_retries(|| client.parse(client.call("POST", path, "application/json", body)?))?)
    }

    /// Decides the request `id`, or else the only one that is pending.
    fn decide(&self, run: &str, id: Option<String>, decision: Decision) -> Result<Done> {
        let before = self.record(run)?;
        let id = match id {
            Some(id) => id,
            None => {
                let index = choose_request(&before.approvals, 0, None, &decision)?;
                before.approvals[index].id.clone()
            }
        };
        let ruling = match decision {
            Decision::Allow => Ruling::OnACall { decision: Permission::Allow, reason: None },
            Decision::Answer { answer } => Ruling::OnAQuestion { answer },
            Decision::Deny { reason } => Ruling::OnACall { decision: Permission::Deny, reason },
            Decision::Withdrawn => Ruling::OnACall { decision: Permission::Deny, reason: None },
        };
        self.client.post::<Record>(&path(run, &format!("/approvals/{}", escaped(&id))), &ruling)?;
        Ok(Done { approval: Some(id), woken: (before.state == State::Parked).then_some(Woken::Queued) })
    }
}

impl Site for Remote {
    fn find(&self, wanted: &str) -> Result<String> {
        Ok(self.record(wanted)?.run)
    }

    fn record(&self, run: &str) -> Result<Record> {
        Ok(self.client.get(&path(run, ""))?)
    }

    fn records(&self, filter: &Filter) -> Result<(Vec<Record>, bool)> {
        let mut records = Vec::new();
        let mut page = filter.clone();
        loop {
            page.limit = Some(filter.limit.map_or(MAX_PAGE_SIZE, |limit| limit - records.len()));
            let query = serde_urlencoded::to_string(&page)?;
            let Runs { runs, next } = self.client.get(&format!("/v1/runs?{query}"))?;
            records.extend(runs);
            if next.is_none() || filter.limit == Some(records.len()) {
                return Ok((records, next.is_some()));
            }
            page.cursor = next;
        }
    }

    fn wait(&self, run: &str) -> Result<Record> {
        loop {
            let record: Record = with_retries(|| self.client.get(&path(run, "?wait=25")))?;
            if matches!(record.state, State::Parked | State::Ended) {
                return Ok(record);
            }
        }
    }

    fn journal(&self, run: &str, reach: Reach, lines: Lines<'_>) -> Result<()> {
        let mut has_caught_up = false;
        let mut seq = 0;
        loop {
            let until = if has_caught_up { "rest" } else { "now" };
            let path = path(run, &format!("/events?after={seq}&until={until}"));
            let stream = with_retries(|| self.client.open(&path))?;
            let mut events = BufReader::with_capacity(STREAM_BUFFER_BYTES, stream);
            let mut line = Vec::new();
            // After a failed read, the stream is opened again from the last whole event.
            while let Ok(count) = events.read_until(b'\n', &mut line) {
                if let Some(data) = line.strip_prefix(b"data: ")
                    && data.ends_with(b"\n")
                {
                    lines(data)?;
                    seq = seq_of(data).unwrap_or(seq);
                }
                // A pause on the way to the events so far is no sign that there are no more.
                if events.buffer().is_empty() && (count == 0 || has_caught_up) {
                    lines(&[])?;
                }
                if count == 0 && (has_caught_up || reach == Reach::SoFar) {
                    return Ok(());
                }
                if count == 0 {
                    has_caught_up = true;
                    break;
                }
                line.clear();
            }
        }
    }

    fn page(&self, run: &str) -> Result<String> {
        Ok(std::io::read_to_string(self.client.open(&format!("/runs/{run}?file=true"))?)?)
    }

    fn patch(&self, run: &str, out: &mut dyn Write) -> Result<()> {
        match self.client.open(&path(run, &format!("/files/{}", RunFolder::PATCH))) {
            Err(error) if error.status() == Some(404) => Ok(()),
            patch => Ok(std::io::copy(&mut patch?, out).map(drop)?),
        }
    }

    fn audit(&self, run: &str) -> Result<Audit> {
        Ok(self.client.get(&path(run, "/audit"))?)
    }

    fn command(&self, run: &str, command: Command) -> Result<Done> {
        match command {
            Command::Send { id, text } => {
                self.client.post::<Record>(&path(run, "/messages"), &Message { text, id })?;
                Ok(Done::default())
            }
            Command::Decide { id, decision } => self.decide(run, id, decision),
        }
    }

    fn cancel(&self, run: &str) -> Result<()> {
        self.client.call("POST", &path(run, "/cancel"), "", &[])?;
        Ok(())
    }

    fn resume(&self, run: &str, Changes { extend, message, is_fresh, keys, .. }: Changes) -> Result<Woken> {
        let resume = Resume { extend, prompt: message, fresh: is_fresh, set: keys.into_iter().collect() };
        self.client.post::<Record>(&path(run, "/resume"), &resume)?;
        Ok(Woken::Queued)
    }

    fn remove(&self, run: &str) -> Result<bool> {
        match self.client.call("DELETE", &path(run, ""), "", ()) {
            Ok(_) => Ok(true),
            Err(error) if error.status() == Some(404) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn prune(&self, options: &Prune) -> Result<Pruned> {
        let patient = Self::with_timeout(PRUNE_TIMEOUT)?.unwrap_or_else(|| self.clone());
        match patient.client.post("/v1/prune", options) {
            Err(error) if error.status() == Some(404) => {
                bail!("the server is too old to prune for this client; upgrade it, or prune on its machine")
            }
            pruned => Ok(pruned?),
        }
    }

    fn batch(&self, id: &str) -> Result<Progress> {
        Ok(with_retries(|| self.client.get::<Batch>(&batch_path(id, "?runs=false")))?.progress)
    }

    fn batch_records(&self, id: &str, visit: &mut dyn FnMut(Record) -> Result<()>) -> Result<()> {
        let batch: Batch = with_retries(|| self.client.get(&batch_path(id, "")))?;
        batch.runs.into_iter().flatten().try_for_each(visit)
    }

    fn batch_page(&self, id: &str) -> Result<String> {
        Ok(std::io::read_to_string(self.client.open(&format!("/batches/{}?file=true", escaped(id)))?)?)
    }

    fn cancel_batch(&self, id: &str) -> Result<()> {
        self.client.call("POST", &batch_path(id, "/cancel"), "", &[])?;
        Ok(())
    }
}
