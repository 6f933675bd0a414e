//! The link: a run dials a server, sends its journal and files, and takes commands.
//!
//! The journal on this side is the queue of what is still to be sent, so a link that is down costs no
//! memory and loses nothing.

pub mod pod;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shotclock_core::journal::{Entry, Event};
use shotclock_store::audit::is_afterword;
use shotclock_store::{Hash, RunFolder, Tail, lines_of};

use crate::follower::{Cue, Follower};
use shotclock_client::TOKEN_VARIABLE;
use shotclock_client::approval_link::ApprovalSigner;
use shotclock_client::control;
use shotclock_client::http::{self, Client, escaped};
use shotclock_client::link::{Afterword, Hello, Orders, Poll, Receipt};
use shotclock_client::secrets;
use shotclock_store::archive;
use shotclock_store::json_file;

/// Longer than the server holds a poll.
const SILENCE: Duration = Duration::from_secs(30);
/// A server that says nothing holds up the start for no longer than this.
const GREETING: Duration = Duration::from_secs(5);
const BATCH_BYTES: u64 = 1 << 20;
const BATCH_INTERVAL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);
/// How long an ended run waits for its server. A pod has the only copy, and waits as long as Kubernetes lets it.
const PATIENCE: Duration = Duration::from_secs(120);
const PATIENCE_OF_A_POD: Duration = Duration::from_hours(24);

/// Kept in the private folder, so that whoever resumes the run goes on reporting it.
#[derive(Debug, Serialize, Deserialize)]
struct Address {
    url: String,
    key: String,
    is_pod: bool,
}

impl Address {
    fn file(folder: &RunFolder) -> PathBuf {
        folder.private.link_address()
    }

    fn save(&self, folder: &RunFolder) -> shotclock_store::Result<()> {
        json_file::write(&Self::file(folder), self)
    }

    fn client(&self, run: &str) -> Result<Client, String> {
        Client::new(&format!("{}/v1/links/{run}", self.url), SILENCE, None)?.with_token(&self.key)
    }
}

pub(crate) struct Link {
    address: Address,
    client: Client,
    folder: RunFolder,
    longest: Duration,
}

fn failed(error: impl ToString) -> http::Error {
    http::Error::Unreachable(error.to_string())
}

impl Link {
    /// Gives a new run a server. One that refuses it is an error, and one that is down is not.
    pub fn establish(folder: &RunFolder, url: &str, longest: Duration) -> Result<(), String> {
        let url = Client::new(url, SILENCE, None)?.url().to_owned();
        token()?;
        Address { url, key: secrets::random(), is_pod: false }
            .save(folder)
            .map_err(|error| error.to_string())?;
        let greeted = Self::of(folder, longest)?.map_or(Ok(()), |link| link.greet());
        greeted.or_else(|error| if error.is_final() { Err(error.to_string()) } else { Ok(()) })
    }

    /// `None` for a run that is not reported.
    pub fn of(folder: &RunFolder, longest: Duration) -> Result<Option<Self>, String> {
        let Some(address) =
            json_file::read::<Address>(&Address::file(folder)).map_err(|error| error.to_string())?
        else {
            return Ok(None);
        };
        Ok(Some(Self { client: address.client(&folder.id)?, address, folder: folder.clone(), longest }))
    }

    pub fn start(self) -> Follower {
        // So that not even an agent with no sandbox can read the token from our `/proc` entry.
        _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        let (client, folder) = (self.client.clone(), self.folder.clone());
        std::thread::spawn(move || take_orders(&client, &folder));
        let patience = if self.address.is_pod { PATIENCE_OF_A_POD } else { PATIENCE };
        Follower::start("the server's copy of the run is incomplete", patience, move |cue| {
            while let Err(error) = self.follow(cue) {
                cue.set_trouble(Some(error.to_string()));
                if error.is_final() {
                    return;
                }
                cue.pause(RETRY);
            }
        })
    }

    /// Until the run's end, or a failure.
    fn follow(&self, cue: &Cue) -> http::Result<()> {
        let mut tail = self.connect()?;
        cue.set_trouble(None);
        loop {
            let is_last = cue.is_last();
            self.send_all(&mut tail)?;
            if is_last {
                return self.send_afterword();
            }
            cue.await_more(BATCH_INTERVAL, || tail.has_more());
        }
    }

    fn catch_up(&self) -> http::Result<()> {
        self.send_all(&mut self.connect()?)
    }

    /// Finds where the server has got to.
    fn connect(&self) -> http::Result<Tail> {
        let receipt = match self.post(&[]) {
            Err(error) if error.status() == Some(401) && !self.address.is_pod => {
                self.greet().and_then(|()| self.post(&[]))
            }
            receipt => receipt,
        }?;
        self.keep(receipt.linker)?;
        let tail = Tail::after(&self.folder, receipt.seq).map_err(failed)?;
        if Hash::of(&tail.look_back(0).map_err(failed)?).to_string() != receipt.head {
            let detail =
                "the server has ended its copy, as it does for a run that stays silent or parked too long";
            return Err(http::Error::Refused { status: 409, detail: detail.into() });
        }
        Ok(tail)
    }

    fn greet(&self) -> http::Result<()> {
        let first_line = Tail::after(&self.folder, 0).and_then(|mut tail| tail.read(0)).map_err(failed)?;
        let hello = Hello {
            key: self.address.key.clone(),
            job: std::fs::read_to_string(self.folder.job()).map_err(failed)?,
            first_line: String::from_utf8_lossy(&first_line).into(),
            longest_seconds: self.longest.as_secs() + 1,
        };
        let server =
            token().and_then(|token| Client::new(&self.address.url, GREETING, None)?.with_token(&token));
        let server = server.map_err(|detail| http::Error::Refused { status: 401, detail })?;
        self.keep(server.post::<Receipt>("/v1/links", &hello)?.linker)
    }

    fn keep(&self, linker: Option<ApprovalSigner>) -> http::Result<()> {
        linker
            .iter()
            .try_for_each(|linker| json_file::write(&self.folder.private.approval_signer(), linker))
            .map_err(failed)
    }

    fn post(&self, lines: &[u8]) -> http::Result<Receipt> {
        let path = format!("/events?longest_seconds={}", self.longest.as_secs() + 1);
        self.client.parse(self.client.call("POST", &path, "application/jsonl", lines)?)
    }

    /// What a line speaks of goes ahead of it, so the server's copy is whole at every moment.
    fn send_all(&self, tail: &mut Tail) -> http::Result<()> {
        loop {
            let lines = tail.read(BATCH_BYTES).map_err(failed)?;
            if lines.is_empty() {
                return Ok(());
            }
            let (mut sent, mut seen) = (0, 0);
            for line in lines_of(&lines) {
                let start = seen;
                seen += line.len();
                let event = serde_json::from_slice(line).map(|entry: Entry| entry.event).ok();
                let Some(event) = event
                    .filter(|event| matches!(event, Event::Files { .. }) || self.leaves_a_session(event))
                else {
                    continue;
                };
                // The server takes files only for a run that it knows to be live.
                self.post(&lines[sent..start])?;
                match event {
                    Event::Files { files, .. } => files.keys().try_for_each(|name| self.upload(name))?,
                    _ => self.upload_session()?,
                }
                sent = start;
            }
            self.post(&lines[sent..])?;
        }
    }

    fn leaves_a_session(&self, event: &Event) -> bool {
        let may_be_taken_up = match event {
            Event::RunEnded(ending) => !ending.outcome.is_fine(),
            event => matches!(event, Event::RunParked { .. }),
        };
        self.address.is_pod && may_be_taken_up
    }

    fn send_afterword(&self) -> http::Result<()> {
        let last = self.folder.read_result().and_then(|mut record| record.warnings.pop());
        last.filter(|warning| is_afterword(warning))
            .map_or(Ok(()), |warning| self.client.post("/afterword", &Afterword { warning }))
    }

    fn upload(&self, name: &str) -> http::Result<()> {
        // The job went with the greeting. A file that a later judgement has replaced is listed anew.
        let file =
            self.folder.open_file(name).ok().filter(|_| self.folder.dir.join(name) != self.folder.job());
        let Some(file) = file else { return Ok(()) };
        let path = format!("/files/{}", escaped(name));
        self.client
            .call("PUT", &path, "application/octet-stream", ureq::SendBody::from_owned_reader(file))
            .map(drop)
    }

    /// Without it the run cannot be taken up again, but its record must still arrive.
    fn upload_session(&self) -> http::Result<()> {
        let problem = match archive::of_the_session(&self.folder) {
            Ok(archive) => match self.client.call("PUT", "/session", "application/gzip", archive) {
                Err(error) if error.is_final() => error.to_string(),
                other => return other.map(drop),
            },
            Err(error) => error.to_string(),
        };
        eprintln!("the session was not saved: {problem}");
        Ok(())
    }
}

fn token() -> Result<String, String> {
    shotclock_client::setting(TOKEN_VARIABLE)
        .ok_or(format!("set {TOKEN_VARIABLE} to the server's reporter token"))
}

/// Passes the server's commands to this run's own control socket, until the process exits.
fn take_orders(client: &Client, folder: &RunFolder) {
    let mut poll = Poll::default();
    loop {
        let Ok(Orders { commands, cancels }) = client.post("/orders", &poll) else {
            std::thread::sleep(RETRY);
            continue;
        };
        (poll.cancels..cancels).take(2).for_each(|_| _ = control::cancel(folder));
        let answers = commands.into_iter().map(|(id, command)| (id, control::command(folder, &command).ok()));
        poll = Poll { answers: answers.collect(), cancels };
    }
}
