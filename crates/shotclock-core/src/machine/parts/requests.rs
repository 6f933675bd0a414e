//! The requests that the live agent waits on, and what else keeps a run from parking.

use super::clock::RealTime;
use crate::agent::Request;

/// The live side of the ledger's pending requests. One that is not open here was made by a process that is gone.
#[derive(Debug, Default)]
pub struct OpenRequests {
    open: Vec<OpenRequest>,
    /// The ids of approved calls that have not ended, which parking must not cut short.
    approved_calls: Vec<String>,
    /// When a request was last made or decided.
    last_change: RealTime,
    /// How many runs of `on_approval` are not over. One may yet decide, so the run must not park.
    notifications: usize,
}

/// A request of the agent's, and the id of the approval that will answer it.
#[derive(Debug)]
struct OpenRequest {
    approval: String,
    request: Request,
}

impl OpenRequests {
    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn get(&self, approval: &str) -> Option<&Request> {
        let open = self.open.iter().find(|open| open.approval == approval)?;
        Some(&open.request)
    }

    pub fn open(&mut self, approval: String, request: Request) {
        self.open.push(OpenRequest { approval, request });
    }

    pub fn take(&mut self, approval: &str) -> Option<Request> {
        let index = self.open.iter().position(|open| open.approval == approval)?;
        Some(self.open.remove(index).request)
    }

    /// Closes the requests that `is_gone` picks, and returns the ids of their approvals.
    pub fn close_where(&mut self, is_gone: impl Fn(&Request) -> bool) -> Vec<String> {
        self.open.extract_if(.., |open| is_gone(&open.request)).map(|open| open.approval).collect()
    }

    /// Forgets every open request, and leaves its approval pending.
    pub fn detach_all(&mut self) {
        self.open.clear();
    }

    pub fn approved_calls(&self) -> &[String] {
        &self.approved_calls
    }

    pub fn on_call_approved(&mut self, call: String) {
        self.approved_calls.push(call);
    }

    pub fn on_call_ended(&mut self, call: &str) {
        self.approved_calls.retain(|approved| approved != call);
    }

    pub fn last_change(&self) -> RealTime {
        self.last_change
    }

    pub fn note_change(&mut self, now: RealTime) {
        self.last_change = now;
    }

    pub fn is_notifying(&self) -> bool {
        self.notifications > 0
    }

    pub fn begin_notification(&mut self) {
        self.notifications += 1;
    }

    pub fn end_notification(&mut self) {
        self.notifications = self.notifications.saturating_sub(1);
    }
}
