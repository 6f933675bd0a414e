//! The limits on memory, processes and disk. They hold for the checks too, so unlike a cap they stop a judgement.

use crate::machine::parts::Tree;
use crate::machine::phase::Judgement;
use crate::machine::{JudgeScope, Machine};
use crate::outcome::Reason;
use crate::resources::Reading;

impl Machine {
    pub(in crate::machine) fn on_measured(&mut self, reading: &Reading) {
        let Some(ending) = reading.excess(&self.job.limits) else { return };
        let limit = reading.resource.reason();
        let first_excess = self.first_excess.of(reading.resource);
        if first_excess == 0 {
            self.first_excess.raise(reading.resource, reading.amount);
        } else if reading.amount.saturating_sub(first_excess) > first_excess / 10 {
            self.cut_grace_short(limit);
        }
        if !self.may_run_more() {
            return;
        }
        if self.phase.judgement().and_then(Judgement::stop).is_none() {
            self.record_stop(limit);
        }
        if self.phase.is_agents_move() {
            self.warn_of_abandoned_tasks();
        }
        self.abort(ending);
    }

    /// A tree that goes on growing could exhaust the machine within its grace.
    fn cut_grace_short(&mut self, limit: Reason) {
        if matches!(self.agent.tree(), Tree::Terminating { .. }) {
            self.kill();
            self.warn(format!(
                "processes went further past {} after SIGTERM, and were killed",
                limit.limit_key()
            ));
        }
    }

    /// Whether the agent or a check is running, or is yet to. Otherwise the ending is decided, and stands.
    fn may_run_more(&self) -> bool {
        self.phase.will_continue()
            || self.phase.judgement().is_some_and(|judgement| judgement.scope() == JudgeScope::Everything)
    }
}
