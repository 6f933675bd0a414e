//! The runs of a server.

use std::io::{BufRead, BufReader, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use shotclock_client::TOKEN_VARIABLE;
use shotclock_client::api::{
    About, Audit, Executor, LONGEST_PAGE, Message, Permission, Resume, Ruling, Runs,
};
use shotclock_client::http::{self, Client, escaped};
use shotclock_client::setting;
use shotclock_core::approval::{self, Decision};
use shotclock_core::command::Command;
use shotclock_core::job::Draft;
use shotclock_core::resumption::Changes;
use shotclock_core::views::record::{Record, State};
use shotclock_runner::offline::{Done, Woken};
use shotclock_store::seq_of;

use super::{Lines, Reach, Site, packing};

const URL_VARIABLE: &str = "SHOTCLOCK_URL";
/// Longer than a held answer, the usual heartbeat, and the audit of a large run.
const SILENCE: Duration = Duration::from_secs(120);
/// How long a command that is waiting for a run puts up with a server that is away.
const OUTAGE: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Remote(Client);

fn path(run: &str, rest: &str) -> String {
    format!("/v1/runs/{}{rest}", escaped(run))
}

/// For a call that is safe to repeat, to a server that has answered before and may be restarting.
fn patiently<T>(mut call: impl FnMut() -> http::Result<T>) -> http::Result<T> {
    let mut failing_since = None;
    loop {
        match call() {
            Err(error)
                if !error.is_final()
                    && error.status() != Some(500)
                    && failing_since.is_none_or(|since: Instant| since.elapsed() < OUTAGE) =>
            {
                failing_since.get_or_insert_with(|| {
                    _ = writeln!(std::io::stderr(), "{error}; trying again");
                    Instant::now()
                });
                std::thread::sleep(RETRY);
            }
            answered => return answered,
        }
    }
}

impl Remote {
    pub fn from_env() -> Result<Option<Self>> {
        let Some(url) = setting(URL_VARIABLE) else { return Ok(None) };
        let token = setting(TOKEN_VARIABLE)
            .context(format!("{URL_VARIABLE} is set, so set {TOKEN_VARIABLE} to that server's token"))?;
        let client = Client::new(&url, SILENCE, None).and_then(|client| client.with_token(&token));
        Ok(Some(Self(client.map_err(|problem| anyhow!("{URL_VARIABLE}: {problem}"))?)))
    }

    pub fn page_of(&self, run: &str) -> String {
        format!("{}/runs/{run}", self.0.url())
    }

    pub fn submit(&self, draft: &Draft, id: Option<&str>) -> Result<Record> {
        let about: About = self.0.get("/v1/server")?;
        let body = serde_json::to_vec(&packing::pack(
            draft,
            self.0.is_loopback && about.executor == Executor::Local,
        )?)?;
        let headers = [
            Some(("idempotency-key", uuid::Uuid::new_v4().to_string())),
            std::env::var("TRACEPARENT").ok().map(|parent| ("traceparent", parent)),
        ];
        let client = headers
            .iter()
            .flatten()
            .try_fold(self.0.clone(), |client, (name, value)| client.with_header(name, value));
        let (client, query) = (
            client.map_err(anyhow::Error::msg)?,
            id.map(|id| format!("?id={}", escaped(id))).unwrap_or_default(),
        );
        Ok(patiently(|| {
            client.parse(client.call("POST", &format!("/v1/runs{query}"), "application/json", &body)?)
        })?)
    }
}

impl Site for Remote {
    fn find(&self, wanted: &str) -> Result<String> {
        Ok(self.record(wanted)?.run)
    }

    fn record(&self, run: &str) -> Result<Record> {
        Ok(self.0.get(&path(run, ""))?)
    }

    fn records(&self, most: Option<usize>) -> Result<(Vec<Record>, bool)> {
        let (mut records, mut cursor) = (Vec::new(), String::new());
        loop {
            let limit = most.map_or(LONGEST_PAGE, |most| most - records.len());
            let Runs { runs, next } = self.0.get(&format!("/v1/runs?limit={limit}{cursor}"))?;
            records.extend(runs);
            match next {
                Some(next) if most != Some(records.len()) => cursor = format!("&cursor={}", escaped(&next)),
                next => return Ok((records, next.is_some())),
            }
        }
    }

    fn wait(&self, run: &str) -> Result<Record> {
        loop {
            let record: Record = patiently(|| self.0.get(&path(run, "?wait=25")))?;
            if matches!(record.state, State::Parked | State::Ended) {
                return Ok(record);
            }
        }
    }

    fn journal(&self, run: &str, reach: Reach, lines: Lines<'_>) -> Result<()> {
        let (mut seq, until) = (0, if reach == Reach::ToRest { "rest" } else { "now" });
        loop {
            let events =
                patiently(|| self.0.open(&path(run, &format!("/events?after={seq}&until={until}"))))?;
            let (mut events, mut line) = (BufReader::with_capacity(128 << 10, events), Vec::new());
            // A stream that breaks off is taken up where it was.
            while let Ok(count) = events.read_until(b'\n', &mut line) {
                if let Some(data) = line.strip_prefix(b"data: ").filter(|data| data.ends_with(b"\n")) {
                    lines(data)?;
                    seq = seq_of(data).unwrap_or(seq);
                }
                if events.buffer().is_empty() {
                    lines(&[])?;
                }
                if count == 0 {
                    return Ok(());
                }
                line.clear();
            }
        }
    }

    fn page(&self, run: &str) -> Result<String> {
        Ok(std::io::read_to_string(self.0.open(&format!("/runs/{run}?file=true"))?)?)
    }

    fn audit(&self, run: &str) -> Result<Audit> {
        Ok(self.0.get(&path(run, "/audit"))?)
    }

    fn command(&self, run: &str, command: Command) -> Result<Done> {
        let (id, decision) = match command {
            Command::Send { id, text } => {
                return Ok(self
                    .0
                    .post::<Record>(&path(run, "/messages"), &Message { text, id })
                    .map(|_| Done::default())?);
            }
            Command::Decide { id, decision } => (id, decision),
        };
        let before = self.record(run)?;
        let pending: Vec<_> = before.approvals.iter().collect();
        let id = id
            .map_or_else(
                || approval::choose(&pending, 0, None, &decision).map(|index| pending[index].id.clone()),
                Ok,
            )
            .map_err(anyhow::Error::msg)?;
        let ruling = match decision {
            Decision::Allow => Ruling::OnACall { decision: Permission::Allow, reason: None },
            Decision::Answer { answer } => Ruling::OnAQuestion { answer },
            Decision::Deny { reason } => Ruling::OnACall { decision: Permission::Deny, reason },
            Decision::Withdrawn => Ruling::OnACall { decision: Permission::Deny, reason: None },
        };
        self.0.post::<Record>(&path(run, &format!("/approvals/{}", escaped(&id))), &ruling)?;
        Ok(Done { approval: Some(id), woken: (before.state == State::Parked).then_some(Woken::Queued) })
    }

    fn cancel(&self, run: &str) -> Result<()> {
        Ok(self.0.call("POST", &path(run, "/cancel"), "", &[]).map(drop)?)
    }

    fn resume(&self, run: &str, Changes { extend, words, keys }: Changes) -> Result<Woken> {
        self.0.post::<Record>(
            &path(run, "/resume"),
            &Resume { extend, prompt: words, set: keys.into_iter().collect() },
        )?;
        Ok(Woken::Queued)
    }

    fn remove(&self, run: &str) -> Result<bool> {
        match self.0.call("DELETE", &path(run, ""), "", ()) {
            Err(error) if matches!(error.status(), Some(404 | 409)) => Ok(false),
            deleted => Ok(deleted.map(|_| true)?),
        }
    }
}
