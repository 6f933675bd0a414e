//! The slots that event streams hold.
//!
//! A lease runs only while a client leaves data untaken, and is compared with the clock whenever a slot is
//! wanted. So a timer that runs late neither keeps a stalled client in nor throws a healthy one out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::listen::Hangup;

pub(crate) struct Slots {
    most: usize,
    lease: Duration,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    last_id: u64,
    holders: HashMap<u64, Holder>,
}

struct Holder {
    untaken_since: Option<Instant>,
    hangup: Hangup,
}

pub(crate) struct Slot {
    slots: Arc<Slots>,
    id: u64,
}

impl Slots {
    pub fn new(most: usize, lease: Duration) -> Self {
        Self { most, lease, held: Mutex::default() }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn in_use(&self) -> usize {
        self.held().holders.len()
    }

    pub fn evict_stalled(&self, now: Instant) {
        let has_stalled =
            |holder: &Holder| holder.untaken_since.is_some_and(|since| now >= since + self.lease);
        self.held()
            .holders
            .extract_if(|_, holder| has_stalled(holder))
            .for_each(|(_, holder)| holder.hangup.now());
    }

    pub fn take(self: &Arc<Self>, now: Instant, hangup: Hangup) -> Option<Slot> {
        if self.in_use() >= self.most {
            self.evict_stalled(now);
        }
        let mut held = Some(self.held()).filter(|held| held.holders.len() < self.most)?;
        held.last_id += 1;
        let id = held.last_id;
        held.holders.insert(id, Holder { untaken_since: None, hangup });
        Some(Slot { slots: self.clone(), id })
    }
}

impl Slot {
    /// When data was offered to the client, or `None` once there is room for more.
    pub fn set_untaken_since(&self, since: Option<Instant>) {
        self.slots.held().holders.entry(self.id).and_modify(|holder| holder.untaken_since = since);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.held().holders.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_timer_at_all_a_stalled_slot_is_handed_on_and_a_quiet_one_is_not() {
        let (slots, start, second) =
            (Arc::new(Slots::new(2, Duration::from_secs(20))), Instant::now(), Duration::from_secs(1));
        let take = |at| slots.take(start + at * second, Hangup::default());
        let (stalled, _quiet) = (take(0).unwrap(), take(0).unwrap());
        stalled.set_untaken_since(Some(start + 10 * second));
        assert!(take(29).is_none());
        let _heir = take(30).unwrap();
        // The evicted holder frees nothing a second time, and cannot come back.
        stalled.set_untaken_since(None);
        drop(stalled);
        assert!(take(3600).is_none());
    }
}
