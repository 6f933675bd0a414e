//! The slots that event streams hold.
//!
//! A client stalls only while it leaves data untaken, and that time is compared with the clock whenever a
//! slot is wanted. So a timer that runs late neither keeps a stalled client in nor throws a healthy one out.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::listen::ConnectionHandle;
use crate::blocking::lock;

const EVICTION_INTERVAL: Duration = Duration::from_secs(1);

/// Bounds how many event streams are open.
pub(crate) struct Slots {
    capacity: usize,
    stall_timeout: Duration,
    table: Mutex<Table>,
}

/// The clients that hold slots, by the slot's id.
#[derive(Default)]
struct Table {
    last_id: u64,
    clients: HashMap<u64, Client>,
}

/// The holder of one slot.
struct Client {
    untaken_since: Option<Instant>,
    connection: ConnectionHandle,
}

/// One stream's slot, which is freed when this is dropped.
pub(crate) struct Slot {
    slots: Arc<Slots>,
    id: u64,
}

impl Slots {
    pub fn new(capacity: usize, stall_timeout: Duration) -> Self {
        Self { capacity, stall_timeout, table: Mutex::default() }
    }

    pub fn in_use(&self) -> usize {
        lock(&self.table).clients.len()
    }

    /// `None` if every slot is held by a client that has not stalled.
    pub fn take(self: &Arc<Self>, now: Instant, connection: ConnectionHandle) -> Option<Slot> {
        if self.in_use() >= self.capacity {
            self.evict_stalled(now);
        }
        let mut table = lock(&self.table);
        if table.clients.len() >= self.capacity {
            return None;
        }
        table.last_id += 1;
        let id = table.last_id;
        table.clients.insert(id, Client { untaken_since: None, connection });
        Some(Slot { slots: self.clone(), id })
    }

    /// Cuts stalled clients off even while nobody wants their slots.
    pub async fn evict_periodically(&self) -> Infallible {
        loop {
            tokio::time::sleep(EVICTION_INTERVAL).await;
            self.evict_stalled(Instant::now());
        }
    }

    fn evict_stalled(&self, now: Instant) {
        let has_stalled =
            |client: &Client| client.untaken_since.is_some_and(|since| now >= since + self.stall_timeout);
        for (_, client) in lock(&self.table).clients.extract_if(|_, client| has_stalled(client)) {
            client.connection.close();
        }
    }
}

impl Slot {
    /// Notes when data was offered to the client, or with `None` that there is room for more.
    pub fn set_untaken_since(&self, since: Option<Instant>) {
        if let Some(client) = lock(&self.slots.table).clients.get_mut(&self.id) {
            client.untaken_since = since;
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.slots.table).clients.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_timer_at_all_a_stalled_slot_is_handed_on_and_a_quiet_one_is_not() {
        let slots = Arc::new(Slots::new(2, Duration::from_secs(20)));
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let take = |seconds| slots.take(at(seconds), ConnectionHandle::default());

        let stalled = take(0).unwrap();
        let _quiet = take(0).unwrap();
        stalled.set_untaken_since(Some(at(10)));
        assert!(take(29).is_none());
        let _successor = take(30).unwrap();

        // The evicted client frees nothing a second time, and cannot come back.
        stalled.set_untaken_since(None);
        drop(stalled);
        assert!(take(3600).is_none());
    }
}
