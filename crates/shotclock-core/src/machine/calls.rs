//! Open tool calls: the `tool` clock of each, and the `repeats` rule.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::quality::FixedState;

use super::progress::seconds;
use crate::agent::{Call, CallResult, describe_call};
use crate::journal::OpenCall;
use crate::text::head;

/// More calls than any agent has open at once. Past it, the oldest is given up.
const MOST_OPEN: usize = 256;
/// Enough of a call's input to describe it.
const INPUT_BYTES: usize = 4096;

#[derive(Debug)]
struct Open {
    id: String,
    parent: Option<String>,
    tool: String,
    input: String,
    digest: u64,
    opened: Duration,
    /// When its `tool` clock last started.
    since: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Calls {
    /// Oldest first.
    open: Vec<Open>,
    /// The last finished call, a digest of it with its result, and how often that came in a row.
    streak: Option<(Open, u64, u32)>,
}

impl Calls {
    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn is_open(&self, id: &str) -> bool {
        self.open.iter().any(|call| call.id == id)
    }

    pub fn is_only_open(&self, id: Option<&str>) -> bool {
        matches!(&self.open[..], [only] if Some(&*only.id) == id && only.parent.is_none())
    }

    /// Returns the id of a call that had to make room.
    pub fn open(&mut self, now: Duration, call: &Call) -> Option<String> {
        self.open.push(Open {
            id: call.id.clone(),
            parent: call.parent.clone(),
            tool: call.tool.clone(),
            input: head(call.input.as_str(), INPUT_BYTES).to_owned(),
            digest: FixedState::default().hash_one((&call.tool, call.input.as_str())),
            opened: now,
            since: now,
        });
        (self.open.len() > MOST_OPEN).then(|| self.open.remove(0).id)
    }

    /// Closes a call. Returns whether it was the main agent's own, or `None` if it was not open.
    pub fn close(&mut self, now: Duration, result: &CallResult) -> Option<bool> {
        let index = self.open.iter().position(|call| call.id == result.id)?;
        let call = self.open.remove(index);
        // Its later siblings may have been queued behind it.
        for queued in self.open[index..].iter_mut().filter(|later| later.parent == call.parent) {
            queued.since = now;
        }
        self.restart(now, call.parent.as_deref());

        let is_own = call.parent.is_none();
        let digest =
            FixedState::default().hash_one((call.digest, result.failed, &result.output, result.digest));
        let before =
            self.streak.as_ref().filter(|(_, last, _)| *last == digest).map_or(0, |(.., count)| *count);
        self.streak = Some((call, digest, before.saturating_add(1)));
        Some(is_own)
    }

    /// Restarts the clock of a call and of those that it is nested in.
    pub fn restart(&mut self, now: Duration, id: Option<&str>) {
        let Some(mut wanted) = id else { return };
        // A parent opens before its children, so one pass backwards meets them all.
        for call in self.open.iter_mut().rev() {
            if call.id == wanted {
                call.since = now;
                let Some(parent) = &call.parent else { return };
                wanted = parent;
            }
        }
    }

    /// Gives up the calls that will never get a result, and returns their ids: the main agent's own
    /// when its turn has ended, and subagents' when no task is left to be running them.
    pub fn abandon(&mut self, own: bool, nested: bool) -> Vec<String> {
        let lost = |call: &mut Open| if call.parent.is_none() { own } else { nested };
        self.open.extract_if(.., lost).map(|call| call.id).collect()
    }

    pub fn any_own(&self) -> bool {
        self.open.iter().any(|call| call.parent.is_none())
    }

    /// Since when the clock that will expire first has run. Ties go to the innermost call.
    pub fn longest_wait(&self) -> Option<Duration> {
        self.slowest().map(|call| call.since)
    }

    pub fn describe_slowest(&self) -> String {
        self.slowest().map(Open::describe).unwrap_or_default()
    }

    fn slowest(&self) -> Option<&Open> {
        self.open.iter().min_by_key(|call| (call.since, call.parent.is_none()))
    }

    /// The call that has given the same result `limit` times in a row.
    pub fn repeated(&self, limit: u32) -> Option<String> {
        self.streak
            .as_ref()
            .filter(|(.., count)| limit > 0 && *count >= limit)
            .map(|(call, ..)| call.describe())
    }

    pub fn describe(&self, now: Duration) -> Vec<OpenCall> {
        let describe = |call: &Open| OpenCall {
            id: call.id.clone(),
            call: call.describe(),
            seconds: seconds(now.saturating_sub(call.opened)),
        };
        self.open.iter().map(describe).collect()
    }
}

impl Open {
    fn describe(&self) -> String {
        describe_call(&self.tool, &self.input)
    }
}
