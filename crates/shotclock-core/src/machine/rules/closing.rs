//! The one teardown: why it begins, its signals, and what follows when the tree is gone.

use crate::fallback::entry_for;
use crate::journal::{Purpose, Stop};
use crate::machine::parts::Tree;
use crate::machine::phase::{Judgement, Next, Phase};
use crate::machine::{Action, JudgeScope, KILL_TIMEOUT, Machine};
use crate::outcome::{Ending, Reason};
use crate::time::exact;

impl Machine {
    /// A limit has run out. The first to do so is the reason, and the iteration is never retried.
    pub(super) fn stop(&mut self, ending: Ending) {
        let Some(limit) = ending.stopped_by else { return };
        if !self.phase.will_continue() {
            return;
        }
        self.record_stop(limit);
        match &mut self.phase {
            Phase::Judging { judgement, .. } => {
                *judgement = Judgement::AfterStop { stop: ending, scope: judgement.scope() };
                self.terminate();
            }
            // The output has been judged already, and has failed.
            Phase::Closing(Next::Retry) => self.close(Next::Finish(ending)),
            Phase::Closing(_) => self.judge_after_stop(ending),
            _ => {
                self.warn_of_abandoned_tasks();
                self.judge_after_stop(ending);
            }
        }
    }

    pub(super) fn record_stop(&mut self, limit: Reason) {
        self.act(Action::RecordStop(Stop {
            limit,
            open_calls: self.calls.describe(self.now()),
            last_progress: self.progress.describe(self.now()),
            processes: Vec::new(),
        }));
    }

    fn judge_after_stop(&mut self, stop: Ending) {
        // Without a report nothing can win, so the checks would only delay the end.
        let scope = if self.job.report.is_some() { JudgeScope::Everything } else { JudgeScope::KeepOnly };
        self.close(Next::Judge(Judgement::AfterStop { stop, scope }));
    }

    /// Ends the run without a judgement. A cause that is already on record stands.
    pub(in crate::machine) fn abort(&mut self, ending: Ending) {
        if matches!(self.phase, Phase::Closing(Next::Finish(_))) {
            return;
        }
        let stop = self.phase.judgement().and_then(Judgement::stop).cloned();
        self.interrupt_judgement();
        self.close(Next::Finish(stop.unwrap_or(ending)));
    }

    /// Ends the tree, and does `next` once it is gone.
    pub(super) fn close(&mut self, next: Next) {
        self.phase = Phase::Closing(next);
        self.withdraw_requests(|_| true);
        // A pause that ends in a teardown has no agent to tell of the new deadline.
        self.clock.take_stale_deadline();
        self.terminate();
        self.proceed_if_tree_is_gone();
    }

    fn terminate(&mut self) {
        if self.agent.terminate(self.clock.real() + self.job.limits.grace.0) {
            self.act(Action::Terminate);
        }
    }

    pub(super) fn on_grace_spent(&mut self) {
        self.kill();
        let grace = exact(self.job.limits.grace.0);
        self.warn(format!("processes were still running {grace} after SIGTERM, and were killed"));
    }

    pub(in crate::machine) fn kill(&mut self) {
        if self.agent.kill(self.clock.real() + KILL_TIMEOUT) {
            self.act(Action::Kill);
        }
    }

    pub(super) fn on_unkillable(&mut self) {
        let message = format!(
            "a process of the agent's was still there {} after SIGKILL; it may be stuck in the kernel or belong to \
             another user",
            exact(KILL_TIMEOUT)
        );
        self.interrupt_judgement();
        self.finish(Ending::runner_error(Reason::Lost, message));
    }

    pub(in crate::machine) fn on_tree_gone(&mut self) {
        self.agent.on_tree_gone();
        self.abandon_all_calls();
        self.record_held_usage();
        self.proceed_if_tree_is_gone();
    }

    fn proceed_if_tree_is_gone(&mut self) {
        if self.agent.tree() != Tree::Gone {
            return;
        }
        self.enforce_caps();
        match std::mem::replace(&mut self.phase, Phase::Working) {
            Phase::Closing(Next::Judge(judgement)) => self.judge(judgement),
            Phase::Closing(Next::Retry) => self.retry_in_new_process(),
            Phase::Closing(Next::FreshStart) => {
                let postscript = self.agent.take_postscript();
                self.start_fresh(postscript);
            }
            Phase::Closing(Next::Relaunch(text)) => self.relaunch(Purpose::Recovery, text),
            Phase::Closing(Next::Park { is_deferred }) => self.finish_parking(is_deferred),
            Phase::Closing(Next::Finish(ending)) => self.finish(ending),
            phase => self.phase = phase,
        }
    }

    pub(super) fn finish(&mut self, ending: Ending) {
        self.abandon_all_calls();
        self.record_held_usage();
        let has_a_successor = entry_for(&self.job, self.ledger(), &ending).is_some();
        if self.ledger().inbox.held().next().is_some() && !has_a_successor {
            self.warn(
                "the run ended before a message could be delivered; `shotclock resume` would deliver it",
            );
        }
        self.phase = Phase::Ended;
        self.act(Action::Finish(ending));
    }
}
