//! The link: a run dials a server, sends its journal and files, and takes commands.
//!
//! The journal on this side is the queue of what is still to be sent, so a link that is down costs no
//! memory and loses nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use shotclock_client::approval_link::ApprovalSigner;
use shotclock_client::http::{self, Client, escaped};
use shotclock_client::link::{LateWarning, Receipt, Registration};
use shotclock_client::{TOKEN_VARIABLE, secrets, setting};
use shotclock_core::journal::Event;
use shotclock_core::outcome::Outcome;
use shotclock_sandbox::platform;
use shotclock_store::audit::is_late_warning;
use shotclock_store::{At, Hash, RunFolder, Tail, archive, entries_of, json_file, lines_of};

use super::follower::{Follower, Progress};
use super::orders::take_orders;

/// How long the server may say nothing. It is longer than the server holds a poll.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A server that says nothing holds up the run's start for no longer than this.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
const BATCH_BYTES: u64 = 1 << 20;
const BATCH_INTERVAL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);
/// How long an ended run waits for its server.
const LINGER: Duration = Duration::from_secs(120);
/// A pod has the only copy of its run, so it waits as long as Kubernetes lets it.
const POD_LINGER: Duration = Duration::from_hours(24);

/// Why a run's link does not work.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("set {TOKEN_VARIABLE} to the server's reporter token")]
    NoToken,
    #[error("the server has ended its copy, as it does for a run that stays silent or parked too long")]
    Diverged,
    #[error(transparent)]
    Settings(#[from] http::SetupError),
    #[error(transparent)]
    Http(#[from] http::Error),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
}

impl LinkError {
    /// Whether trying again would fail in the same way.
    pub(crate) fn is_final(&self) -> bool {
        match self {
            Self::NoToken | Self::Diverged | Self::Settings(_) => true,
            Self::Http(error) => error.is_final(),
            Self::Store(_) => false,
        }
    }
}

type Result<T> = std::result::Result<T, LinkError>;

/// The server that a run reports to. It is kept in the private folder, so that whoever resumes the run
/// goes on reporting it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Address {
    pub url: String,
    /// The token that is good for this run alone.
    pub key: String,
    pub is_pod: bool,
}

impl Address {
    pub fn save(&self, folder: &RunFolder) -> shotclock_store::Result<()> {
        json_file::write(&folder.private.link_address(), self)
    }

    /// A client for the paths of one run's link.
    pub fn client(&self, run: &str) -> Result<Client> {
        Ok(Client::new(&format!("{}/v1/links/{run}", self.url), READ_TIMEOUT, None)?
            .bearer_token(&self.key)?)
    }
}

pub(crate) struct Link {
    address: Address,
    client: Client,
    folder: RunFolder,
    /// The longest that the run can take, after which the server may count it as lost.
    longest: Duration,
}

impl Link {
    /// Gives a new run a server. One that refuses the run is an error, and one that is down is not.
    pub fn establish(folder: &RunFolder, url: &str, longest: Duration) -> Result<()> {
        let url = Client::new(url, READ_TIMEOUT, None)?.url().to_owned();
        reporter_token()?;
        let address = Address { url, key: secrets::random(), is_pod: false };
        address.save(folder)?;
        match Self::new(address, folder, longest)?.greet() {
            Err(error) if error.is_final() => Err(error),
            _ => Ok(()),
        }
    }

    /// `None` for a run that is not reported.
    pub fn of(folder: &RunFolder, longest: Duration) -> Result<Option<Self>> {
        match json_file::read(&folder.private.link_address())? {
            Some(address) => Ok(Some(Self::new(address, folder, longest)?)),
            None => Ok(None),
        }
    }

    fn new(address: Address, folder: &RunFolder, longest: Duration) -> Result<Self> {
        Ok(Self { client: address.client(&folder.id)?, address, folder: folder.clone(), longest })
    }

    /// Sends all that the journal has now.
    pub fn catch_up(&self) -> Result<()> {
        self.send_all(&mut self.connect()?)
    }

    pub(super) fn start(self) -> Follower {
        // Not even an agent with no sandbox may read the token from this process's entry in `/proc`.
        _ = platform::forbid_inspection();
        let client = self.client.clone();
        let folder = self.folder.clone();
        std::thread::spawn(move || take_orders(&client, &folder));

        let linger = if self.address.is_pod { POD_LINGER } else { LINGER };
        Follower::start("the server's copy of the run is incomplete", linger, move |progress| {
            while let Err(error) = self.follow(progress) {
                progress.fail(&error);
                if error.is_final() {
                    return;
                }
                progress.sleep(RETRY);
            }
        })
    }

    /// Sends the journal until the run's end, or a failure.
    fn follow(&self, progress: &Progress) -> Result<()> {
        let mut tail = self.connect()?;
        progress.recover();
        loop {
            let is_complete = progress.journal_is_complete();
            self.send_all(&mut tail)?;
            if is_complete {
                return self.send_late_warning();
            }
            progress.wait_for_more(BATCH_INTERVAL, || tail.has_more());
        }
    }

    /// Finds the place in the journal that the server has got to.
    fn connect(&self) -> Result<Tail> {
        let receipt = match self.post(&[]) {
            // The server was down when the run began, so it has yet to hear of it.
            Err(error) if error.status() == Some(401) && !self.address.is_pod => {
                self.greet()?;
                self.post(&[])?
            }
            receipt => receipt?,
        };
        self.keep_signer(receipt.signer)?;
        let tail = Tail::after(&self.folder, receipt.seq)?;
        if Hash::of(&tail.look_back(0)?).to_string() != receipt.head {
            return Err(LinkError::Diverged);
        }
        Ok(tail)
    }

    fn greet(&self) -> Result<()> {
        let first_line = Tail::after(&self.folder, 0)?.read(0)?;
        let registration = Registration {
            key: self.address.key.clone(),
            job: std::fs::read_to_string(self.folder.job()).at("read", &self.folder.job())?,
            first_line: String::from_utf8_lossy(&first_line).into(),
            longest_seconds: self.longest_seconds(),
        };
        let server =
            Client::new(&self.address.url, GREETING_TIMEOUT, None)?.bearer_token(&reporter_token()?)?;
        let receipt: Receipt = server.post("/v1/links", &registration)?;
        self.keep_signer(receipt.signer)
    }

    fn keep_signer(&self, signer: Option<ApprovalSigner>) -> Result<()> {
        if let Some(signer) = signer {
            json_file::write(&self.folder.private.approval_signer(), &signer)?;
        }
        Ok(())
    }

    fn longest_seconds(&self) -> u64 {
        self.longest.as_secs() + 1
    }

    fn post(&self, lines: &[u8]) -> http::Result<Receipt> {
        let path = format!("/events?longest_seconds={}", self.longest_seconds());
        self.client.parse(self.client.call("POST", &path, "application/jsonl", lines)?)
    }

    fn send_all(&self, tail: &mut Tail) -> Result<()> {
        loop {
            let lines = tail.read(BATCH_BYTES)?;
            if lines.is_empty() {
                return Ok(());
            }
            self.send_batch(&lines)?;
        }
    }

    /// The files that a line speaks of go ahead of it, so the server's copy is whole at every moment.
    fn send_batch(&self, lines: &[u8]) -> Result<()> {
        let mut sent = 0;
        let mut offset = 0;
        for (line, entry) in lines_of(lines).zip(entries_of(lines)) {
            let event = entry?.event;
            if matches!(event, Event::Files { .. }) || self.leaves_a_session(&event) {
                // The server takes files only for a run that it knows to be live.
                self.post(&lines[sent..offset])?;
                sent = offset;
                self.upload_for(&event)?;
            }
            offset += line.len();
        }
        self.post(&lines[sent..])?;
        Ok(())
    }

    /// Whether `event` brings a pod's run to a rest from which another pod may take it up.
    fn leaves_a_session(&self, event: &Event) -> bool {
        let is_needed = match event {
            Event::RunEnded(ending) => ending.outcome != Outcome::Skipped,
            Event::RunParked { .. } => true,
            _ => false,
        };
        self.address.is_pod && is_needed
    }

    fn upload_for(&self, event: &Event) -> http::Result<()> {
        let Event::Files { files, .. } = event else { return self.upload_session() };
        for name in files.keys() {
            self.upload_file(name)?;
        }
        Ok(())
    }

    fn upload_file(&self, name: &str) -> http::Result<()> {
        // The job went with the greeting.
        if self.folder.dir.join(name) == self.folder.job() {
            return Ok(());
        }
        // A file that a later judgement has removed is no longer listed by then.
        let Ok(file) = self.folder.open_file(name) else { return Ok(()) };
        let path = format!("/files/{}", escaped(name));
        self.client.call(
            "PUT",
            &path,
            "application/octet-stream",
            ureq::SendBody::from_owned_reader(file),
        )?;
        Ok(())
    }

    /// Without its session the run cannot be taken up again, but its record must still arrive. So only a
    /// failure that is worth another try is an error.
    fn upload_session(&self) -> http::Result<()> {
        let problem = match archive::of_the_session(&self.folder) {
            Err(error) => error.to_string(),
            Ok(archive) => match self.client.call("PUT", "/session", "application/gzip", archive) {
                Ok(_) => return Ok(()),
                Err(error) if error.is_final() => error.to_string(),
                Err(error) => return Err(error),
            },
        };
        // A pod's `runner.log` goes with the pod, and its stderr is what the cluster keeps.
        eprintln!("the session was not saved: {problem}");
        Ok(())
    }

    /// Sends the warning that `on_end` may have added after the journal's end.
    fn send_late_warning(&self) -> Result<()> {
        if let Some(mut record) = self.folder.read_result()
            && let Some(warning) = record.warnings.pop()
            && is_late_warning(&warning)
        {
            self.client.post::<()>("/afterword", &LateWarning { warning })?;
        }
        Ok(())
    }
}

fn reporter_token() -> Result<String> {
    setting(TOKEN_VARIABLE).ok_or(LinkError::NoToken)
}
