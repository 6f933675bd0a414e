//! The last word on a run.
//!
//! The [state machine](crate::machine) names an ending, or parks the run. What the runner finds after that,
//! with the agent gone, can still take it back. These are the rules for that.

use jiff::Timestamp;

use crate::job::Apply;
use crate::journal::Event;
use crate::outcome::{Ending, Outcome, Reason};

/// Why a runner lets go of its run.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    Ended(Ending),
    Parked {
        expires: Timestamp,
        /// The agent has kept its call, and will make it again by itself.
        is_deferred: bool,
    },
}

/// What the runner knows once the agent is gone and its work is saved.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Names a change to the job's own files, or one to git's settings that could not be put right.
    pub tampering: Option<String>,
    /// Says how the run's record differs from what the runner wrote.
    pub audit: Option<String>,
    /// The first failure to write the run's files.
    pub storage_fault: Option<Ending>,
    /// The storage fault, if the run's disk is full now.
    pub full_disk: Option<Ending>,
    /// What the first request to cancel asks for.
    pub cancel: Option<Ending>,
}

impl Halt {
    /// The halt that stands in the light of `findings`.
    pub fn review(self, findings: Findings) -> Self {
        // A journal that could not be written is that fault, and not a forgery.
        if let (Some(finding), None) = (findings.audit, &findings.storage_fault) {
            let message = format!("something changed the run's record while it ran: {finding}");
            return Self::Ended(Ending::runner_error(Reason::Audit, message));
        }
        if let Some(what) = findings.tampering {
            return Self::Ended(Ending::tampered(&what));
        }
        if let Some(fault) = findings.storage_fault.filter(|_| self.needs_its_record()) {
            return Self::Ended(fault);
        }
        if let Some(fault) = findings.full_disk.filter(|_| self.is_a_failure_to_start()) {
            return Self::Ended(fault);
        }
        let can_be_cancelled = self.success().is_some() || matches!(self, Self::Parked { .. });
        match findings.cancel {
            Some(cancel) if can_be_cancelled => Self::Ended(cancel),
            _ => self,
        }
    }

    /// Whether a program could not be started. A full disk causes that too, and its own words would blame something else.
    fn is_a_failure_to_start(&self) -> bool {
        let Self::Ended(ending) = self else { return false };
        matches!(ending.reason, Some(Reason::Spawn | Reason::Sandbox | Reason::Setup | Reason::Validator))
    }

    /// The ending of a run that has succeeded so far, for which `on_success` is to run.
    pub fn success(&self) -> Option<&Ending> {
        match self {
            Self::Ended(ending) if ending.outcome == Outcome::Succeeded => Some(ending),
            _ => None,
        }
    }

    /// Whether a job whose `deliver.apply` is `apply` has its change applied after this halt.
    pub fn is_delivered_under(&self, apply: Apply) -> bool {
        let Self::Ended(ending) = self else { return false };
        match apply {
            Apply::Success => ending.outcome == Outcome::Succeeded,
            Apply::Always => !matches!(ending.reason, Some(Reason::Tampered | Reason::Audit)),
            Apply::Never => false,
        }
    }

    /// Whether this halt holds only if it has been stored. A success that was not stored would be exit 0
    /// with nothing to show for it, and a park would wait for a resume that cannot come. Any other ending
    /// already names a cause, which a later fault must not hide.
    pub fn needs_its_record(&self) -> bool {
        match self {
            Self::Ended(ending) => ending.outcome.is_fine(),
            Self::Parked { .. } => true,
        }
    }

    /// The journal's last event.
    pub fn into_event(self) -> Event {
        match self {
            Self::Ended(ending) => Event::RunEnded(ending),
            Self::Parked { expires, is_deferred } => Event::RunParked { expires, is_deferred },
        }
    }
}

/// The ending of a run whose work is valid, and could not be delivered.
pub fn undelivered(reason: Reason, why: &str) -> Ending {
    Ending::new(Outcome::Undelivered, reason, format!("the change was not applied: {why}"))
}

/// The ending of a run whose work is valid, and did not get as far as its branch, its remote or its pull request.
pub fn undelivered_branch(reason: Reason, why: &str) -> Ending {
    let what = match reason {
        Reason::Push => "the change was not pushed",
        Reason::PullRequest => "the change is pushed, but its pull request was not opened or updated",
        _ => "the change is not on its branch",
    };
    Ending::new(Outcome::Undelivered, reason, format!("{what}: {why}"))
}

/// The ending of a run whose agent was not started, since its work could not have been delivered.
pub fn undeliverable(reason: Reason, why: &str) -> Ending {
    Ending::runner_error(
        reason,
        format!("the agent was not started, since its change could not be delivered: {why}"),
    )
}

/// The ending of a queued run whose job can no longer start.
pub fn not_started(reason: Reason, why: &str) -> Ending {
    Ending::runner_error(reason, format!("the job could not start: {why}"))
}

/// The ending of a pod's run on SIGTERM. Nobody has cancelled such a run.
pub fn pod_stopped() -> Ending {
    Ending::runner_error(Reason::Lost, "the pod was told to stop: it was deleted, evicted or preempted")
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARKED: Halt = Halt::Parked { expires: Timestamp::MAX, is_deferred: false };

    fn ended(outcome: Outcome) -> Halt {
        Halt::Ended(Ending::new(outcome, None, ""))
    }

    fn fault() -> Ending {
        Ending::runner_error(Reason::Storage, "the disk is full")
    }

    fn reason(halt: Halt) -> Option<Reason> {
        let Halt::Ended(ending) = halt else { panic!("the run is parked") };
        ending.reason
    }

    #[test]
    fn a_halt_stands_when_nothing_is_found() {
        for halt in [PARKED, ended(Outcome::Succeeded), ended(Outcome::TimedOut)] {
            assert_eq!(halt.clone().review(Findings::default()), halt);
        }
    }

    #[test]
    fn a_storage_fault_takes_back_a_success_a_skip_and_a_park_but_hides_no_cause() {
        let findings = || Findings { storage_fault: Some(fault()), ..Findings::default() };
        for halt in [PARKED, ended(Outcome::Succeeded), ended(Outcome::Skipped)] {
            assert_eq!(halt.review(findings()), Halt::Ended(fault()));
        }
        assert_eq!(ended(Outcome::TimedOut).review(findings()), ended(Outcome::TimedOut));
    }

    #[test]
    fn a_full_disk_explains_a_program_that_could_not_start_and_nothing_else() {
        let findings = || Findings { full_disk: Some(fault()), ..Findings::default() };
        let unconfined = Halt::Ended(Ending::runner_error(Reason::Sandbox, "it needs user namespaces"));
        assert_eq!(unconfined.review(findings()), Halt::Ended(fault()));
        for halt in [PARKED, ended(Outcome::Succeeded), ended(Outcome::TimedOut)] {
            assert_eq!(halt.clone().review(findings()), halt);
        }
    }

    #[test]
    fn a_late_cancel_takes_back_only_a_success_or_a_park() {
        let cancel = Ending::cancelled("by SIGINT");
        let findings = || Findings { cancel: Some(cancel.clone()), ..Findings::default() };
        for halt in [PARKED, ended(Outcome::Succeeded)] {
            assert_eq!(halt.review(findings()), Halt::Ended(cancel.clone()));
        }
        assert_eq!(ended(Outcome::Invalid).review(findings()), ended(Outcome::Invalid));
    }

    #[test]
    fn a_changed_record_outweighs_all_else_unless_a_write_had_failed() {
        let changed = Findings {
            audit: Some("a line is gone".into()),
            tampering: Some(".git/config".into()),
            ..Findings::default()
        };
        assert_eq!(reason(PARKED.review(changed.clone())), Some(Reason::Audit));
        let with_fault = Findings { storage_fault: Some(fault()), ..changed };
        assert_eq!(reason(PARKED.review(with_fault)), Some(Reason::Tampered));
    }
}
