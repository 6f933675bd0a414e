//! Bounded tables for what an agent has under way. The agent chooses the keys, so none may grow freely.

use std::collections::VecDeque;

use shotclock_core::agent::{AgentEvent, Request};

use crate::adapter::Emit;

const MAX_OPEN_REQUESTS: usize = 256;

/// The agent's requests that wait for a reply, each with what is needed to write that reply.
///
/// The state machine never replies to a request that was withdrawn or whose call has ended. An adapter must
/// forget those itself, or they would fill the table.
#[derive(Debug)]
pub(crate) struct OpenRequests<T> {
    requests: Vec<OpenRequest<T>>,
}

#[derive(Debug)]
struct OpenRequest<T> {
    id: String,
    call: Option<String>,
    state: T,
}

impl<T> Default for OpenRequests<T> {
    fn default() -> Self {
        Self { requests: Vec::new() }
    }
}

impl<T> OpenRequests<T> {
    /// Whether a new request has to be refused. Dropping an old one would leave the agent waiting for ever.
    pub fn is_full(&self) -> bool {
        self.requests.len() >= MAX_OPEN_REQUESTS
    }

    pub fn insert(&mut self, request: &Request, state: T) {
        self.remove(&request.id);
        self.requests.push(OpenRequest { id: request.id.clone(), call: request.call.clone(), state });
    }

    /// Forgets a request that the agent has withdrawn, and reports that.
    pub fn withdraw(&mut self, request: String, emit: Emit<'_>) {
        self.remove(&request);
        emit(AgentEvent::Withdrawn { request }.into());
    }

    pub fn remove(&mut self, id: &str) -> Option<T> {
        let index = self.requests.iter().position(|request| request.id == id)?;
        Some(self.requests.remove(index).state)
    }

    /// Forgets the requests about a call that has ended.
    pub fn forget_call(&mut self, call: &str) {
        self.requests.retain(|request| request.call.as_deref() != Some(call));
    }
}

/// The `CAPACITY` entries that were set last.
///
/// For what an agent can begin and never finish, such as a message whose stream breaks.
#[derive(Debug)]
pub(crate) struct Recent<T, const CAPACITY: usize = 256> {
    /// Oldest first. Lookups start at the back, where the key nearly always is.
    entries: VecDeque<(String, T)>,
}

impl<T, const CAPACITY: usize> Default for Recent<T, CAPACITY> {
    fn default() -> Self {
        Self { entries: VecDeque::new() }
    }
}

impl<T, const CAPACITY: usize> Recent<T, CAPACITY> {
    pub fn is_full(&self) -> bool {
        self.entries.len() >= CAPACITY
    }

    pub fn get(&self, key: &str) -> Option<&T> {
        let index = self.index_of(key)?;
        Some(&self.entries[index].1)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.index_of(key).is_some()
    }

    /// Makes `key` the newest entry, and drops the oldest if there is no room.
    pub fn set(&mut self, key: &str, value: T) {
        // A known key is not copied again, since some are set for every delta.
        let key = match self.index_of(key).and_then(|index| self.entries.remove(index)) {
            Some((key, _)) => key,
            None => key.to_owned(),
        };
        if self.is_full() {
            self.entries.pop_front();
        }
        self.entries.push_back((key, value));
    }

    pub fn remove(&mut self, key: &str) -> Option<T> {
        let index = self.index_of(key)?;
        let (_, value) = self.entries.remove(index)?;
        Some(value)
    }

    fn index_of(&self, key: &str) -> Option<usize> {
        self.entries.iter().rposition(|(known, _)| known == key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_that_was_set_longest_ago_makes_room() {
        let mut recent = Recent::<u32, 2>::default();
        recent.set("a", 1);
        recent.set("b", 2);
        recent.set("a", 3);
        recent.set("c", 4);
        assert_eq!(["a", "b", "c"].map(|key| recent.get(key).copied()), [Some(3), None, Some(4)]);
    }
}
