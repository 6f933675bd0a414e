//! Standing in for the runner of a linked run.
//!
//! A mirror holds the run's journal and answers on its control socket, as the runner would if it were
//! here. So nothing else, in the server or the CLI, needs to know where a run is.

mod error;
mod linked_run;
mod outbox;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use shotclock_client::control::{self, Answer, Request};
use shotclock_client::link::{Orders, Poll};
use shotclock_core::command::{Command, CommandError};
use shotclock_store::{At, Home, RunFolder};
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

pub(crate) use self::error::MirrorError;
use self::error::Result;
pub(crate) use self::linked_run::LinkedRun;
use self::outbox::Outbox;
use crate::blocking::{blocking, lock};

/// A run could not reach a server that was down, so it gets this long to come back to the next one.
const RECONNECT_GRACE: Duration = Duration::from_secs(30);
/// Other commands hold a journal's lock for a moment to read it, so taking it is tried this often.
const MAX_LOCK_ATTEMPTS: u32 = 100;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(5);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// The mirrors of the linked runs that are live or in use, by the run's id.
pub(crate) struct Mirrors {
    runtime: Handle,
    by_id: Mutex<HashMap<String, Arc<Mirror>>>,
}

impl Mirrors {
    pub fn new() -> Self {
        Self { runtime: Handle::current(), by_id: Mutex::default() }
    }

    pub fn of(&self, folder: &RunFolder) -> Arc<Mirror> {
        let mut by_id = lock(&self.by_id);
        let mirror = by_id.entry(folder.id.clone()).or_insert_with(|| Mirror::new(folder, &self.runtime));
        mirror.clone()
    }

    /// Takes up the linked runs that the last server left live. Returns those that it could not, by id.
    pub fn recover(&self, home: &Home) -> shotclock_store::Result<BTreeMap<String, MirrorError>> {
        let mut failures = BTreeMap::new();
        for folder in home.runs()? {
            if folder.result().exists() {
                continue;
            }
            match self.of(&folder).with(|run| run.extend_expired_lease(RECONNECT_GRACE)) {
                Ok(()) | Err(MirrorError::NotLinked { .. }) => {}
                Err(error) => {
                    failures.insert(folder.id, error);
                }
            }
        }
        Ok(failures)
    }

    /// Lets go of the runs that have been removed, and of those that have been silent too long, which then
    /// read as lost.
    pub fn release_expired(&self) {
        lock(&self.by_id).retain(|_, mirror| {
            let Ok(mut open) = mirror.open.try_lock() else {
                return true;
            };
            if !mirror.folder.is_leased() || !mirror.folder.dir.exists() {
                *open = None;
            }
            open.is_some() || Arc::strong_count(mirror) > 1
        });
    }
}

/// The stand-in for one run's runner.
pub(crate) struct Mirror {
    folder: RunFolder,
    runtime: Handle,
    /// `None` while the run is not live.
    open: Mutex<Option<OpenRun>>,
    outbox: Outbox,
}

/// A run whose journal is held and whose control socket is served.
struct OpenRun {
    run: LinkedRun,
    _listener: AbortOnDrop,
}

/// Ends a task with its owner.
struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Mirror {
    fn new(folder: &RunFolder, runtime: &Handle) -> Arc<Self> {
        Arc::new(Self {
            folder: folder.clone(),
            runtime: runtime.clone(),
            open: Mutex::default(),
            outbox: Outbox::default(),
        })
    }

    /// Works on the run, which stays open afterwards only if it is live. It blocks.
    pub fn with<T>(self: &Arc<Self>, work: impl FnOnce(&mut LinkedRun) -> Result<T>) -> Result<T> {
        let mut slot = lock(&self.open);
        let mut open = match slot.take() {
            Some(open) => open,
            None => self.open_run()?,
        };
        let result = work(&mut open.run);
        let status = open.run.status();
        self.outbox.update(status);
        if status.is_live() {
            *slot = Some(open);
        } else {
            open.run.close()?;
        }
        result
    }

    /// Fails for a run that this server must not write to, such as one of a later release. It blocks.
    pub fn check_writable(self: &Arc<Self>) -> Result<()> {
        // Taking the journal is what checks it.
        self.with(|_| Ok(()))
    }

    /// Takes the run's answers, and gives it whatever is new within `hold`.
    pub async fn poll(self: &Arc<Self>, poll: Poll, hold: Duration) -> Orders {
        for (id, answer) in poll.answers {
            self.outbox.resolve(&id, answer);
        }
        self.if_open(LinkedRun::renew_lease).await;
        self.outbox.fetch(poll.cancels, hold).await
    }

    fn open_run(self: &Arc<Self>) -> Result<OpenRun> {
        for _ in 0..MAX_LOCK_ATTEMPTS {
            if let Some(run) = LinkedRun::open(&self.folder)? {
                return Ok(OpenRun { run, _listener: self.spawn_listener()? });
            }
            std::thread::sleep(LOCK_RETRY_DELAY);
        }
        Err(MirrorError::JournalLocked { run: self.folder.id.clone() })
    }

    fn spawn_listener(self: &Arc<Self>) -> Result<AbortOnDrop> {
        let _runtime = self.runtime.enter();
        let private = &self.folder.private;
        let listener =
            control::bind(private).and_then(UnixListener::from_std).at("listen in", private.path())?;
        Ok(AbortOnDrop(tokio::spawn(self.clone().listen(listener)).abort_handle()))
    }

    async fn listen(self: Arc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((client, _)) => {
                    tokio::spawn(self.clone().serve(client));
                }
                Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
            }
        }
    }

    /// Closing the socket without an answer tells the client to look at the run again.
    async fn serve(self: Arc<Self>, mut client: UnixStream) {
        if let Ok(request) = control::read_request(&mut client).await
            && let Some(answer) = self.answer(request).await
        {
            _ = client.write_all(&answer).await;
        }
    }

    async fn answer(self: Arc<Self>, request: Request) -> Option<Vec<u8>> {
        let json = match request {
            Request::Record => serde_json::to_vec(&self.if_open(LinkedRun::current_record).await?),
            Request::Timeline => serde_json::to_vec(&self.if_open(|run| run.timeline()).await?),
            Request::Processes => return None,
            Request::Cancel => {
                serde_json::to_vec(&blocking(move || self.with(LinkedRun::cancel)).await.ok()?)
            }
            Request::Command(command) => serde_json::to_vec(&self.deliver(command).await?),
        };
        json.ok()
    }

    async fn deliver(self: &Arc<Self>, command: Command) -> Option<Answer> {
        if self.if_open(|run| run.status()).await?.is_awaiting_pod() {
            return Some(Err(CommandError::PodIsStarting));
        }
        self.outbox.send(command).await
    }

    /// Applies `work` to the run. `None` if it is not open.
    async fn if_open<T: Send + 'static>(self: &Arc<Self>, work: fn(&mut LinkedRun) -> T) -> Option<T> {
        let mirror = self.clone();
        blocking(move || lock(&mirror.open).as_mut().map(|open| work(&mut open.run))).await
    }
}
