//! Open tool calls: the `tool` clock of each, and the `repeats` rule.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::clock::seconds;
use crate::agent::{Call, CallResult, describe_call};
use crate::job::Limits;
use crate::journal::OpenCall;
use crate::ledger::RunTime;
use crate::text::head;

/// More calls than any agent has open at once. Past it, the oldest is given up.
const MAX_OPEN: usize = 256;
/// Enough of a call's input to describe it.
const INPUT_BYTES: usize = 4096;

/// The calls that have started and not ended.
#[derive(Debug, Default)]
pub struct Calls {
    /// Oldest first.
    open: Vec<TrackedCall>,
    streak: Option<Streak>,
}

/// Who made a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    MainAgent,
    Subagent,
}

/// What is kept of a call while it runs.
#[derive(Debug)]
struct TrackedCall {
    id: String,
    parent: Option<String>,
    tool: String,
    input: String,
    /// Of the tool and its whole input.
    digest: u64,
    opened: RunTime,
    /// When its `tool` clock last started.
    since: RunTime,
}

/// The last finished call, and how often in a row it has given the same result.
#[derive(Debug)]
struct Streak {
    call: TrackedCall,
    /// Of the call and its result.
    digest: u64,
    length: u32,
}

impl Calls {
    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn any_open_by(&self, caller: Caller) -> bool {
        self.open.iter().any(|call| call.caller() == caller)
    }

    pub fn is_open(&self, id: &str) -> bool {
        self.open.iter().any(|call| call.id == id)
    }

    /// The id of the main agent's call, if no other is open.
    pub fn sole_open(&self) -> Option<&str> {
        match &self.open[..] {
            [call] if call.caller() == Caller::MainAgent => Some(&call.id),
            _ => None,
        }
    }

    /// Returns the id of a call that had to make room.
    pub fn open(&mut self, now: RunTime, call: &Call) -> Option<String> {
        self.open.push(TrackedCall {
            id: call.id.clone(),
            parent: call.parent.clone(),
            tool: call.tool.clone(),
            input: head(call.input.as_str(), INPUT_BYTES).to_owned(),
            digest: FixedState::default().hash_one((&call.tool, call.input.as_str())),
            opened: now,
            since: now,
        });
        if self.open.len() > MAX_OPEN { Some(self.open.remove(0).id) } else { None }
    }

    /// Closes a call. Returns who made it, or `None` if it was not open.
    pub fn close(&mut self, now: RunTime, result: &CallResult) -> Option<Caller> {
        let index = self.open.iter().position(|call| call.id == result.id)?;
        let call = self.open.remove(index);
        // The call's later siblings may have been queued behind it.
        for later in &mut self.open[index..] {
            if later.parent == call.parent {
                later.since = now;
            }
        }
        self.restart(now, call.parent.as_deref());

        let caller = call.caller();
        let digest =
            FixedState::default().hash_one((call.digest, result.failed, &result.output, result.digest));
        let length = match &self.streak {
            Some(streak) if streak.digest == digest => streak.length.saturating_add(1),
            _ => 1,
        };
        self.streak = Some(Streak { call, digest, length });
        Some(caller)
    }

    /// Restarts the clock of a call and of those that it is nested in.
    pub fn restart(&mut self, now: RunTime, id: Option<&str>) {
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

    /// Gives up the calls of `callers`, which will never get a result. Returns their ids.
    pub fn abandon(&mut self, callers: &[Caller]) -> Vec<String> {
        self.open.extract_if(.., |call| callers.contains(&call.caller())).map(|call| call.id).collect()
    }

    /// When the first `tool` clock expires.
    pub fn deadline(&self, limits: &Limits) -> Option<RunTime> {
        Some(self.slowest()?.since + limits.tool.0?)
    }

    pub fn describe_slowest(&self) -> String {
        self.slowest().map(TrackedCall::describe).unwrap_or_default()
    }

    /// The call whose clock expires first. A tie goes to a subagent's call, which holds up its parent.
    fn slowest(&self) -> Option<&TrackedCall> {
        self.open.iter().min_by_key(|call| (call.since, call.caller() == Caller::MainAgent))
    }

    /// The call that has given the same result `limit` times in a row. A limit of zero is off.
    pub fn repeated(&self, limit: u32) -> Option<String> {
        match &self.streak {
            Some(streak) if limit > 0 && streak.length >= limit => Some(streak.call.describe()),
            _ => None,
        }
    }

    pub fn describe(&self, now: RunTime) -> Vec<OpenCall> {
        self.open.iter().map(|call| call.snapshot(now)).collect()
    }
}

impl TrackedCall {
    fn caller(&self) -> Caller {
        if self.parent.is_none() { Caller::MainAgent } else { Caller::Subagent }
    }

    fn describe(&self) -> String {
        describe_call(&self.tool, &self.input)
    }

    fn snapshot(&self, now: RunTime) -> OpenCall {
        OpenCall { id: self.id.clone(), call: self.describe(), seconds: seconds(now.since(self.opened)) }
    }
}
