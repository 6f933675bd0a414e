//! Standing in for the runner of a linked run.
//!
//! A mirror holds the run's journal and answers on its control socket, as the runner would if it were
//! here. So nothing else, in the server or the CLI, needs to know where a run is.

mod copy;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use shotclock_client::control::{self, Answer, Request};
use shotclock_client::link::{Orders, Poll};
use shotclock_core::command::{Command, CommandError};
use shotclock_store::RemoteRun;
use shotclock_store::{At, Home, RunFolder};
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::AbortHandle;

pub(crate) use self::copy::Copy;
use crate::problem::{Problem, Result};
use crate::{blocking, log};

/// How long a command waits for the run to take it.
const DELIVERY: Duration = Duration::from_secs(10);
/// A run could not reach a server that was down, so it gets this long to come back to the next one.
const REPRIEVE: Duration = Duration::from_secs(30);

/// How long a run that says it can last `seconds` may stay silent.
pub(crate) fn lease(seconds: u64) -> Duration {
    Duration::from_secs(seconds.min(u32::MAX.into()))
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Mirrors {
    runtime: Handle,
    all: Mutex<HashMap<String, Arc<Mirror>>>,
}

impl Mirrors {
    pub fn new() -> Self {
        Self { runtime: Handle::current(), all: Mutex::default() }
    }

    pub fn of(&self, folder: &RunFolder) -> Arc<Mirror> {
        let new = || {
            Arc::new(Mirror {
                folder: folder.clone(),
                runtime: self.runtime.clone(),
                open: Mutex::default(),
                post: watch::Sender::default(),
            })
        };
        locked(&self.all).entry(folder.id.clone()).or_insert_with(new).clone()
    }

    /// Takes up the linked runs that the last server left live.
    pub fn recover(&self, home: &Home) -> shotclock_store::Result<()> {
        for folder in home.runs()?.iter().filter(|folder| !folder.result().exists()) {
            let remote = match RemoteRun::read(folder) {
                Ok(Some(remote)) => remote,
                Ok(None) => continue,
                Err(error) => {
                    log(error);
                    continue;
                }
            };
            if !folder.is_leased() && remote.fingerprint.is_some() {
                folder.lease_for(REPRIEVE)?;
            }
            _ = self
                .of(folder)
                .with(|_| Ok(()))
                .inspect_err(|problem| log(format!("run {}: {}", folder.id, problem.detail)));
        }
        Ok(())
    }

    /// Lets go of the runs that have been silent too long, which then read as lost.
    pub fn sweep(&self) {
        locked(&self.all).retain(|_, mirror| {
            let Ok(mut open) = mirror.open.try_lock() else { return true };
            open.take_if(|_| !mirror.folder.is_leased());
            open.is_some() || Arc::strong_count(mirror) > 1
        });
    }
}

pub(crate) struct Mirror {
    folder: RunFolder,
    runtime: Handle,
    open: Mutex<Option<(Copy, Listening)>>,
    post: watch::Sender<Post>,
}

struct Listening(AbortHandle);

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// What waits for the run to fetch it.
#[derive(Default)]
struct Post {
    letters: Vec<Letter>,
    cancels: usize,
}

struct Letter {
    id: String,
    command: Command,
    reply: oneshot::Sender<Answer>,
    was_fetched: bool,
}

impl Mirror {
    /// Works on the copy, which stays open only while the run is live. It blocks.
    pub fn with<T>(self: &Arc<Self>, work: impl FnOnce(&mut Copy) -> Result<T>) -> Result<T> {
        let mut open = locked(&self.open);
        let (mut copy, listening) = open.take().map_or_else(|| self.reopen(), Ok)?;
        let done = work(&mut copy);
        let (is_live, cancels) = (copy.is_live(), copy.tether.cancels);
        self.post.send_if_modified(|post| {
            // Their senders look again, and find a run at rest.
            post.letters.retain(|letter| is_live || letter.was_fetched);
            std::mem::replace(&mut post.cancels, cancels * usize::from(is_live)) != post.cancels
        });
        match is_live {
            true => *open = Some((copy, listening)),
            false => copy.lay_to_rest()?,
        }
        done
    }

    fn reopen(self: &Arc<Self>) -> Result<(Copy, Listening)> {
        // Commands hold the lock for a moment, to look.
        for _ in 0..100 {
            if let Some(copy) = Copy::open(&self.folder)? {
                let _in_the_runtime = self.runtime.enter();
                let listener = control::bind(&self.folder.private).and_then(UnixListener::from_std);
                let listening =
                    tokio::spawn(self.clone().listen(listener.at("listen in", self.folder.private.path())?));
                return Ok((copy, Listening(listening.abort_handle())));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("something else holds the journal of {}", self.folder.id),
        ))
    }

    async fn listen(self: Arc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((client, _)) => drop(tokio::spawn(self.clone().serve(client))),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// Closing without an answer tells the client to look again.
    async fn serve(self: Arc<Self>, mut client: UnixStream) -> Option<()> {
        let answer = match control::read_request(&mut client).await.ok()? {
            Request::Record => serde_json::to_vec(&self.peek(Copy::record_now).await?),
            Request::Timeline => serde_json::to_vec(&self.peek(|copy| copy.timeline()).await?),
            Request::Cancel => serde_json::to_vec(&blocking(move || self.with(Copy::cancel)).await.ok()?),
            Request::Command(command) => serde_json::to_vec(&self.deliver(command).await?),
        };
        client.write_all(&answer.ok()?).await.ok()
    }

    /// `None` if the copy is not open.
    async fn peek<T: Send + 'static>(self: &Arc<Self>, look: fn(&mut Copy) -> T) -> Option<T> {
        let mirror = self.clone();
        blocking(move || locked(&mirror.open).as_mut().map(|(copy, _)| look(copy))).await
    }

    async fn deliver(self: &Arc<Self>, command: Command) -> Option<Answer> {
        let (id, (reply, answer)) = (uuid::Uuid::new_v4().to_string(), oneshot::channel());
        if self.peek(|copy| copy.awaits_its_pod()).await? {
            return Some(Err(CommandError::PodIsStarting));
        }
        self.post.send_modify(|post| {
            post.letters.push(Letter { id: id.clone(), command, reply, was_fetched: false })
        });
        if let Ok(answer) = tokio::time::timeout(DELIVERY, answer).await {
            return answer.ok();
        }
        let mut was_fetched = false;
        self.post.send_modify(|post| {
            was_fetched =
                post.letters.extract_if(.., |letter| letter.id == id).any(|letter| letter.was_fetched)
        });
        Some(Err(if was_fetched { CommandError::DeliveryUnknown } else { CommandError::NotDelivered }))
    }

    /// Takes the run's answers, and gives it what is new within `hold`.
    pub async fn poll(self: &Arc<Self>, Poll { answers, cancels }: Poll, hold: Duration) -> Orders {
        self.post.send_modify(|post| {
            for (id, answer) in answers {
                let letter = post.letters.extract_if(.., |letter| letter.id == id).next();
                letter.zip(answer).into_iter().for_each(|(letter, answer)| _ = letter.reply.send(answer));
            }
        });
        self.peek(Copy::renew_lease).await;
        let mut post = self.post.subscribe();
        _ = tokio::time::timeout(
            hold,
            post.wait_for(|post| !post.letters.is_empty() || post.cancels != cancels),
        )
        .await;
        let mut orders = Orders::default();
        self.post.send_if_modified(|post| {
            post.letters.iter_mut().for_each(|letter| letter.was_fetched = true);
            let commands = post.letters.iter().map(|letter| (letter.id.clone(), letter.command.clone()));
            orders = Orders { commands: commands.collect(), cancels: post.cancels };
            false
        });
        orders
    }
}
