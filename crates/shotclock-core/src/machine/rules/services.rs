//! What a job's services change about the agent's processes.

use crate::job::Mode;
use crate::machine::Machine;
use crate::machine::parts::Progress;
use crate::machine::phase::{Judgement, Next};

impl Machine {
    /// `first_byte` counts from here, and not from the launch.
    pub(in crate::machine) fn on_services_ready(&mut self) {
        if self.progress.awaits_services() {
            self.progress = Progress::starting(self.now());
        }
    }

    /// Judges the turn that has just ended.
    ///
    /// On the host's loopback, a server of the agent's would take the port of the check's, and answer in its place.
    /// In the user's own folder it would hold the locks and the data of the check's. So the agent's tree is ended first
    /// there, and a retry resumes its session in a new process.
    pub(super) fn judge_attempt(&mut self) {
        let validate = &self.job.validate;
        let check_has_services =
            !self.job.services.is_empty() && (validate.command.is_some() || validate.hidden.is_some());
        let are_kept_apart = self.job.sandbox.mode == Mode::Full && self.job.is_private();
        if check_has_services && !are_kept_apart {
            self.close(Next::Judge(Judgement::Attempt));
        } else {
            self.judge(Judgement::Attempt);
        }
    }
}
