//! The rules for a run on another machine, as the server that keeps its copy applies them.
//!
//! The run's own machine decides everything that it can. These rules cover the rest: the times at which
//! there is no runner to ask.

use std::time::Duration;

use crate::outcome::{Ending, Reason};
use crate::views::record::State;

/// A link that has been silent for longer is down. The server holds a poll for less than this.
pub const LINK_TIMEOUT: Duration = Duration::from_secs(30);

/// Who provides a remote run's runner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    /// The server, which makes a pod each time the run leaves the queue.
    Pod,
    /// Someone else, who started the run and reports it.
    Reporter,
}

/// What the server knows about a remote run at one moment.
#[derive(Clone, Copy, Debug)]
pub struct RemoteStatus {
    pub host: Host,
    /// The state in the server's copy of the journal.
    pub state: State,
    /// The server still expects to hear from the run.
    pub is_leased: bool,
    /// How often the run has been cancelled since it last came to rest.
    pub cancels: usize,
}

/// What the server does about a cancel.
#[derive(Debug, PartialEq)]
pub enum CancelAction {
    /// The run has parked or ended, so the cancel is not for its runner.
    Refuse,
    /// Store the cancel, for the run to fetch now or when its link comes back.
    Forward,
    /// End the server's copy, since no runner will.
    End(Ending),
}

/// Whether the server has what a later pod needs to take the run up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SavedSession {
    Present,
    Missing,
}

impl RemoteStatus {
    /// A pod is being made for the run, and has not reported yet.
    pub fn is_awaiting_pod(self) -> bool {
        self.host == Host::Pod && self.state == State::Queued && self.is_leased
    }

    pub fn is_live(self) -> bool {
        self.state.has_a_runner() || self.is_awaiting_pod()
    }

    /// A pod has the run only until it comes to rest. A reporter may take it up again.
    pub fn accepts_events(self) -> bool {
        self.host == Host::Reporter || self.is_live()
    }

    /// The pod that had the run has parked it, and so [`Self::ending_after_park`] applies.
    pub fn is_parked_by_pod(self) -> bool {
        self.host == Host::Pod && self.state == State::Parked
    }

    /// `silence` is the time since the run was last heard from.
    pub fn on_cancel(self, silence: Duration) -> CancelAction {
        if !self.is_live() {
            CancelAction::Refuse
        } else if self.is_awaiting_pod() {
            CancelAction::End(cancelled())
        } else if self.cancels > 0 && silence > LINK_TIMEOUT {
            // A second cancel gives up on the link's coming back.
            CancelAction::End(Ending::cancelled("while its link was down, so it may still be running"))
        } else {
            CancelAction::Forward
        }
    }

    /// The ending of a run that its pod has parked, if it cannot stay parked.
    pub fn ending_after_park(self, session: SavedSession) -> Option<Ending> {
        // The park overtook a cancel that the pod had not fetched yet.
        if self.cancels > 0 {
            return Some(cancelled());
        }
        match session {
            SavedSession::Present => None,
            SavedSession::Missing => Some(Ending::runner_error(
                Reason::Storage,
                "the run parked, but its pod could not hand over its session and workspace; they may be too large",
            )),
        }
    }
}

fn cancelled() -> Ending {
    Ending::cancelled("on request")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Outcome;

    const LONG_SILENCE: Duration = Duration::from_secs(31);

    fn status(host: Host, state: State) -> RemoteStatus {
        RemoteStatus { host, state, is_leased: true, cancels: 0 }
    }

    #[test]
    fn a_queued_run_is_live_only_while_its_pod_is_expected() {
        let launched = status(Host::Pod, State::Queued);
        assert!(launched.is_live());
        assert!(!RemoteStatus { is_leased: false, ..launched }.is_live());
        assert!(!status(Host::Reporter, State::Queued).is_live());
    }

    #[test]
    fn only_a_reporter_may_add_to_a_run_at_rest() {
        for state in [State::Parked, State::Ended] {
            assert!(status(Host::Reporter, state).accepts_events());
            assert!(!status(Host::Pod, state).accepts_events());
        }
        for state in [State::Queued, State::Running, State::Waiting] {
            assert!(status(Host::Pod, state).accepts_events());
        }
    }

    #[test]
    fn a_cancel_is_refused_at_rest() {
        for state in [State::Parked, State::Ended] {
            assert_eq!(status(Host::Pod, state).on_cancel(Duration::ZERO), CancelAction::Refuse);
        }
    }

    #[test]
    fn a_cancel_ends_a_run_whose_pod_has_not_started() {
        assert_eq!(
            status(Host::Pod, State::Queued).on_cancel(Duration::ZERO),
            CancelAction::End(cancelled())
        );
    }

    #[test]
    fn the_first_cancel_waits_for_a_link_that_is_down() {
        assert_eq!(status(Host::Reporter, State::Running).on_cancel(LONG_SILENCE), CancelAction::Forward);
    }

    #[test]
    fn a_second_cancel_ends_the_copy_only_if_the_link_is_down() {
        let cancelled_once = RemoteStatus { cancels: 1, ..status(Host::Reporter, State::Running) };
        assert_eq!(cancelled_once.on_cancel(LINK_TIMEOUT), CancelAction::Forward);
        let CancelAction::End(ending) = cancelled_once.on_cancel(LONG_SILENCE) else {
            panic!("the copy was not ended");
        };
        assert_eq!(ending.outcome, Outcome::Cancelled);
        assert!(ending.message.contains("may still be running"));
    }

    #[test]
    fn a_pods_run_stays_parked_only_with_its_session() {
        let parked = status(Host::Pod, State::Parked);
        assert!(parked.is_parked_by_pod());
        assert!(!status(Host::Reporter, State::Parked).is_parked_by_pod());
        assert_eq!(parked.ending_after_park(SavedSession::Present), None);
        assert_eq!(parked.ending_after_park(SavedSession::Missing).unwrap().reason, Some(Reason::Storage));
    }

    #[test]
    fn a_cancel_that_a_park_overtook_still_ends_the_run() {
        let parked = RemoteStatus { cancels: 1, ..status(Host::Pod, State::Parked) };
        for session in [SavedSession::Present, SavedSession::Missing] {
            assert_eq!(parked.ending_after_park(session), Some(cancelled()));
        }
    }
}
