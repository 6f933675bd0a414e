//! How many connections the gateway holds, so that none crowds the model out or uses up the runner's descriptors.
//!
//! The model and the proxy share a port, so only a connection's first request shows what it is for. Until it has a
//! slot for that, it waits in the lobby. A full lobby closes those that have waited long, and so the port always
//! goes on accepting.

use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{sleep, timeout};

use crate::routes::Notice;

/// A higher limit on descriptors counts as this one, which bounds the memory of the connections' buffers.
const MAX_DESCRIPTORS: u64 = 2048;
/// How long a connection may stay in a full lobby.
const LOBBY_GRACE: Duration = Duration::from_millis(500);
const EVICTION_INTERVAL: Duration = Duration::from_millis(50);

/// What a connection is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Model,
    Other,
}

/// The connections that all of a run's programs may have.
#[derive(Debug)]
pub(crate) struct Slots {
    lobby: Arc<Semaphore>,
    /// For the model alone, which may also take shared ones.
    reserved: Arc<Semaphore>,
    shared: Arc<Semaphore>,
    shared_count: usize,
    lobby_is_full: Notify,
    notices: mpsc::Sender<Notice>,
    crowding_reported: Once,
}

impl Slots {
    /// Takes three quarters of the descriptors that this process may have.
    pub fn within_limit(notices: mpsc::Sender<Notice>) -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self::new(limit.min(MAX_DESCRIPTORS) as usize, notices)
    }

    /// A connection has one descriptor in the lobby, and two in a slot.
    pub fn new(descriptors: usize, notices: mpsc::Sender<Notice>) -> Self {
        let unit = (descriptors / 32).max(1);
        let shared_count = 10 * unit;
        Self {
            lobby: Arc::new(Semaphore::new(2 * unit)),
            reserved: Arc::new(Semaphore::new(unit)),
            shared: Arc::new(Semaphore::new(shared_count)),
            shared_count,
            lobby_is_full: Notify::new(),
            notices,
            crowding_reported: Once::new(),
        }
    }

    /// Waits for a free slot.
    pub async fn acquire(&self, purpose: Purpose) -> OwnedSemaphorePermit {
        if purpose == Purpose::Model {
            return tokio::select! {
                biased;
                permit = acquire(&self.reserved) => permit,
                permit = acquire(&self.shared) => permit,
            };
        }
        if self.shared.available_permits() == 0 {
            self.report_crowding();
        }
        acquire(&self.shared).await
    }

    /// Makes room in the lobby for a new connection. It takes little more than [`LOBBY_GRACE`].
    pub async fn admit(self: &Arc<Self>) -> Admission {
        let mut entering = std::pin::pin!(acquire(&self.lobby));
        loop {
            if let Ok(permit) = timeout(EVICTION_INTERVAL, &mut entering).await {
                return Admission {
                    slots: self.clone(),
                    place: Mutex::new(Place::Lobby { _permit: permit }),
                };
            }
            self.lobby_is_full.notify_waiters();
        }
    }

    fn report_crowding(&self) {
        let notice = Notice::TooManyConnections { limit: self.shared_count };
        self.crowding_reported.call_once(|| _ = self.notices.try_send(notice));
    }
}

async fn acquire(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("the semaphores are never closed")
}

/// The place of one connection to the gateway's own port. Dropping it frees that.
pub(crate) struct Admission {
    slots: Arc<Slots>,
    place: Mutex<Place>,
}

enum Place {
    Lobby { _permit: OwnedSemaphorePermit },
    Slot { _permit: OwnedSemaphorePermit },
}

impl Admission {
    /// Waits for a slot, unless an earlier request on this connection has got one.
    pub async fn take_slot(&self, purpose: Purpose) {
        if self.is_in_lobby() {
            let permit = self.slots.acquire(purpose).await;
            *self.place() = Place::Slot { _permit: permit };
        }
    }

    /// Returns when the connection has to be closed for a newer one. One that has a slot never has to.
    pub async fn evicted(&self) {
        sleep(LOBBY_GRACE).await;
        self.slots.lobby_is_full.notified().await;
        if !self.is_in_lobby() {
            return std::future::pending().await;
        }
        self.slots.report_crowding();
    }

    fn is_in_lobby(&self) -> bool {
        matches!(*self.place(), Place::Lobby { .. })
    }

    fn place(&self) -> MutexGuard<'_, Place> {
        self.place.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
