//! Requests that wait for a person, and decisions that wait for the agent.

use crate::approval::{self, Approval, Decision};

/// The requests of a run. One that is withdrawn, or whose decision is used, is forgotten.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requests {
    asked: usize,
    pending: Vec<Approval>,
    stored: Vec<StoredDecision>,
}

/// A decision that waits for the agent to make its call again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredDecision {
    pub approval: Approval,
    pub decision: Decision,
}

impl Requests {
    /// How many requests the run has had.
    pub fn len(&self) -> usize {
        self.asked
    }

    pub fn is_empty(&self) -> bool {
        self.asked == 0
    }

    /// The undecided requests, oldest first.
    pub(crate) fn pending(&self) -> &[Approval] {
        &self.pending
    }

    pub(crate) fn any_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub(crate) fn stored(&self) -> &[StoredDecision] {
        &self.stored
    }

    /// The newest request, if it was approved while the run was parked and the agent never made it again.
    pub(crate) fn unused_approval(&self) -> Option<&Approval> {
        let newest = approval::id_of(self.asked);
        let stored = self.stored.iter().find(|stored| stored.approval.id == newest)?;
        (stored.decision == Decision::Allow).then_some(&stored.approval)
    }

    pub(super) fn add(&mut self, approval: &Approval) {
        self.asked += 1;
        self.pending.push(approval.clone());
    }

    pub(super) fn take_pending(&mut self, id: &str) -> Option<Approval> {
        let index = self.pending.iter().position(|approval| approval.id == id)?;
        Some(self.pending.remove(index))
    }

    pub(super) fn drop_pending(&mut self) {
        self.pending.clear();
    }

    pub(super) fn store(&mut self, decision: StoredDecision) {
        self.stored.push(decision);
    }

    pub(super) fn forget_decision(&mut self, id: &str) {
        self.stored.retain(|stored| stored.approval.id != id);
    }
}
