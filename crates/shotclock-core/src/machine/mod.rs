//! The state machine that holds every rule of a run, from the agent's start to the ending.
//!
//! # Calling it
//!
//! Time is the [`Duration`] since the run's clocks started, and never goes back. After
//! [`Machine::start`], [`Machine::handle_input`] or [`Machine::handle_timeout`], drain
//! [`Machine::poll_action`]. Call `handle_timeout` at [`Machine::poll_timeout`]; an early or repeated
//! call is harmless. The last action is [`Action::Finish`] or [`Action::Park`].

mod approvals;
mod background;
mod budget;
mod calls;
mod judging;
mod messages;
mod pause;
mod people;
mod progress;
mod recovery;
mod resuming;
mod stream;
mod timers;
mod tree;
mod turns;
mod verdict;

use std::collections::VecDeque;
use std::time::Duration;

pub use self::messages::{Briefing, feedback_text};
pub use self::people::check_message;
pub use self::tree::CONFIRMATION;
pub use self::verdict::{JudgeScope, Verdict};
use self::{approvals::Approvals, pause::Watch, recovery::Recovery};
use self::{background::Background, budget::Budget, calls::Calls, progress::Progress, tree::Tree};
use crate::agent::{AgentEvent, Failure, Reply, Turn};
use crate::job::Job;
use crate::journal::{Activity, Event, Purpose, Stop};
use crate::ledger::Inbox;
use crate::outcome::{Ending, Exit, Outcome, Reason};
use crate::usage::Usage;

#[derive(Clone, Debug)]
pub enum Input {
    /// Anything from the adapter but the end of a turn.
    Agent(AgentEvent),
    /// `concluded` says that the agent has written its report or given up.
    TurnEnded {
        turn: Turn,
        concluded: bool,
    },
    /// `last_words` is the end of its stderr.
    AgentExited {
        exit: Exit,
        last_words: String,
    },
    TreeGone,
    /// The answer to [`Action::Notify`].
    Notified,
    /// The answer to [`Action::Judge`].
    Judged(Verdict),
    /// The answer to [`Action::Sample`]: the processor time that the agent's descendants have used.
    Sampled {
        cpu: Duration,
    },
    /// The size of the journal and the logs.
    Wrote {
        bytes: u64,
    },
    /// A cancel, or a fault of the runner's: end the run without judging it.
    Abort(Ending),
    /// Skip what is left of the grace.
    Hurry,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Record(Event),
    /// Record [`Event::Stopped`], adding the live processes.
    RecordStop(Stop),
    /// Announce the deadline, and for a new iteration empty the output folder.
    Announce {
        is_new: bool,
        iteration: u32,
        deadline: Duration,
        budget: Duration,
        limit: Reason,
    },
    Launch {
        resume: Option<String>,
    },
    Send {
        purpose: Purpose,
        text: String,
    },
    Reply {
        request: String,
        reply: Reply,
    },
    /// Run `on_approval`.
    Notify {
        approval: String,
    },
    /// End the turn, and keep the session.
    Interrupt,
    Sample,
    Judge {
        iteration: u32,
        scope: JudgeScope,
    },
    /// Stop the check that is running. The judgement still gives a verdict.
    InterruptJudge,
    Terminate,
    Kill,
    /// `patience` is how much longer people may take.
    Park {
        patience: Duration,
        is_deferred: bool,
    },
    Finish(Ending),
}

#[derive(Debug)]
enum Phase {
    /// A turn is under way, or a message has asked for one.
    Working,
    /// The turn has ended, and background tasks are awaited.
    Awaiting,
    Judging {
        scope: JudgeScope,
        until: Duration,
        interrupted: bool,
    },
    /// The tree is being ended. Every way of stopping comes through here.
    Closing(Next),
    Ended,
}

/// What follows once the tree is gone.
#[derive(Debug)]
enum Next {
    Judge(JudgeScope),
    Retry,
    FreshStart,
    /// The same iteration goes on in a new process, with this message.
    Relaunch(String),
    Park {
        is_deferred: bool,
    },
    Finish(Ending),
}

/// One attempt at valid output.
#[derive(Debug)]
struct Iteration {
    number: u32,
    budget: Budget,
    /// What was wrong with the iteration before.
    feedback: Option<String>,
    wrapped_up: bool,
    asked_for_report: bool,
    last_call: bool,
    /// How the latest turn failed.
    failure: Option<Failure>,
    /// The ending that a limit has brought about, unless a valid report wins.
    stop: Option<Ending>,
    /// The ending that a pass has earned, if the protected paths still hold after the teardown.
    passed: Option<Ending>,
}

#[derive(Debug)]
pub struct Machine {
    job: Job,
    briefing: Briefing,
    watch: Watch,
    /// What the watch shows.
    now: Duration,
    phase: Phase,
    iteration: Iteration,
    tree: Tree,
    session: Session,
    progress: Progress,
    calls: Calls,
    background: Background,
    approvals: Approvals,
    recovery: Recovery,
    inbox: Inbox,
    /// Messages that the agent cannot take yet.
    held: VecDeque<(Purpose, String)>,
    /// The turn has ended, with or without a report, and what follows waits for a person.
    turn_to_follow_up: Option<bool>,
    /// What a resumed session was told, which a fresh one must be told in its place.
    postscript: Option<String>,
    earlier_iterations: u32,
    usage: Usage,
    denied: Vec<String>,
    /// The run has written all that it may.
    muted: bool,
    activity: Option<Activity>,
    actions: VecDeque<Action>,
}

#[derive(Debug, Default)]
struct Session {
    id: Option<String>,
    /// The process was asked to resume `id`, and has not yet said that it did.
    unconfirmed: bool,
    in_turn: bool,
}

impl Iteration {
    fn new(number: u32, budget: Budget, feedback: Option<String>) -> Self {
        let (failure, stop, passed) = (None, None, None);
        Self {
            number,
            budget,
            feedback,
            wrapped_up: false,
            asked_for_report: false,
            last_call: false,
            failure,
            stop,
            passed,
        }
    }
}

impl Machine {
    pub fn start(job: Job, briefing: Briefing) -> Self {
        let mut machine = Self::unstarted(job, briefing);
        machine.announce(true);
        machine.start_fresh();
        machine.settle();
        machine
    }

    fn unstarted(job: Job, briefing: Briefing) -> Self {
        let now = Duration::ZERO;
        Self {
            iteration: Iteration::new(1, Budget::starting(now, &job.limits), None),
            job,
            briefing,
            watch: Watch::default(),
            now,
            phase: Phase::Working,
            tree: Tree::Gone,
            session: Session::default(),
            progress: Progress::starting(now),
            calls: Calls::default(),
            background: Background::default(),
            approvals: Approvals::default(),
            recovery: Recovery::default(),
            inbox: Inbox::default(),
            held: VecDeque::new(),
            turn_to_follow_up: None,
            postscript: None,
            earlier_iterations: 0,
            usage: Usage::default(),
            denied: Vec::new(),
            muted: false,
            activity: None,
            actions: VecDeque::new(),
        }
    }

    pub fn handle_input(&mut self, now: Duration, input: Input) {
        if matches!(self.phase, Phase::Ended) {
            return;
        }
        self.set_time(now);
        if !self.needs_samples() {
            self.background.sampled_at = self.now;
        }
        match input {
            Input::Agent(event) => self.on_agent_event(event),
            Input::TurnEnded { turn, concluded } => self.on_turn_end(turn, concluded),
            Input::AgentExited { exit, last_words } => self.on_exit(exit, &last_words),
            Input::TreeGone => self.on_tree_gone(),
            Input::Notified => self.approvals.notifying = self.approvals.notifying.saturating_sub(1),
            Input::Judged(verdict) => self.on_verdict(verdict),
            Input::Sampled { cpu } => self.background.on_sample(self.now, cpu),
            Input::Wrote { bytes } => self.on_wrote(bytes),
            Input::Abort(ending) => self.abort(ending),
            Input::Hurry => self.kill(),
        }
        self.settle();
    }

    pub fn handle_timeout(&mut self, now: Duration) {
        self.set_time(now);
        while let Some((_, timer)) = self.next_timer().filter(|(at, _)| *at <= now) {
            self.on_timer(timer);
            self.settle();
        }
    }

    fn set_time(&mut self, real: Duration) {
        self.watch.real = real;
        self.now = self.watch.now();
    }

    /// Does what the last change has made possible.
    fn settle(&mut self) {
        self.keep_time();
        if !self.held.is_empty() {
            self.deliver_held();
        }
        if matches!(self.phase, Phase::Awaiting) && !self.has_unfinished_business() {
            // What was approved meanwhile gets to run.
            let concluded =
                self.turn_to_follow_up.take().map(|concluded| concluded && !self.background.any_running());
            concluded.into_iter().for_each(|concluded| self.follow_up_turn(concluded));
        }
        self.note_activity();
    }

    /// Stops the clocks while a person or a quota is awaited, and starts them again afterwards.
    fn keep_time(&mut self) {
        let (is_in_play, real) = (self.is_in_play(), self.watch.real);
        if is_in_play && self.awaits_a_person() {
            self.approvals.waiting_since.get_or_insert(real);
        } else if let Some(since) = self.approvals.waiting_since.take() {
            self.approvals.waited += real - since;
        }
        if self.approvals.waiting_since.is_some() || (is_in_play && self.recovery.quota_until.is_some()) {
            self.watch.stop();
        } else if self.watch.start() && is_in_play {
            self.announce(false);
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When to call [`Self::handle_timeout`]. `None` only once the run has ended.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.next_timer().map(|(at, _)| at)
    }

    /// Whether the agent is still being given its chance: it is not stopped, and nothing is decided.
    fn is_in_play(&self) -> bool {
        match self.phase {
            Phase::Working | Phase::Awaiting => true,
            Phase::Judging { scope, .. } => scope == JudgeScope::Everything && self.iteration.stop.is_none(),
            Phase::Closing(_) | Phase::Ended => false,
        }
    }

    /// A limit has run out. The first to do so is the reason, and the iteration is never retried.
    fn stop(&mut self, ending: Ending) {
        let Some(limit) = ending.stopped_by.filter(|_| self.is_in_play()) else { return };
        let (open_calls, last_progress) = (self.calls.describe(self.now), self.progress.describe(self.now));
        self.actions.push_back(Action::RecordStop(Stop {
            limit,
            open_calls,
            last_progress,
            processes: Vec::new(),
        }));
        self.iteration.stop = Some(ending);
        self.keep_time();
        if matches!(self.phase, Phase::Judging { .. }) {
            self.terminate();
        } else {
            self.warn_of_abandoned_tasks();
            // Without a report nothing can win, so the checks would only delay the end.
            self.close(Next::Judge(if self.job.report.is_some() {
                JudgeScope::Everything
            } else {
                JudgeScope::KeepOnly
            }));
        }
    }

    /// Ends the run without a judgement. A cause that is already on record stands.
    fn abort(&mut self, ending: Ending) {
        match &self.phase {
            Phase::Closing(Next::Finish(first)) if first.outcome != Outcome::Succeeded => return,
            Phase::Judging { .. } => self.actions.push_back(Action::InterruptJudge),
            _ => {}
        }
        let ending = self.iteration.stop.take().unwrap_or(ending);
        self.close(Next::Finish(ending));
    }

    fn close(&mut self, next: Next) {
        self.phase = Phase::Closing(next);
        (self.recovery.interruption, self.recovery.quota_until, self.approvals.deferring_until) =
            (None, None, None);
        self.withdraw(|_| true);
        self.keep_time();
        self.terminate();
        self.proceed();
    }

    fn proceed(&mut self) {
        if self.tree != Tree::Gone {
            return;
        }
        match std::mem::replace(&mut self.phase, Phase::Working) {
            Phase::Closing(Next::Judge(scope)) => self.judge(scope),
            Phase::Closing(Next::Retry) => self.retry_in_new_process(),
            Phase::Closing(Next::FreshStart) => self.start_fresh(),
            Phase::Closing(Next::Relaunch(text)) => self.relaunch(Purpose::Recovery, text),
            // The last decision may have come while the tree was ending.
            Phase::Closing(Next::Park { .. }) if self.approvals.pending.is_empty() => {
                let text = messages::resumed(
                    &self.job,
                    &self.briefing,
                    None,
                    &self.approvals,
                    self.time_left(),
                    None,
                );
                self.announce(false);
                self.relaunch(Purpose::Resume, text);
            }
            Phase::Closing(Next::Park { is_deferred }) => {
                self.phase = Phase::Ended;
                self.actions.push_back(Action::Park { patience: self.patience_left(), is_deferred });
            }
            Phase::Closing(Next::Finish(ending)) => self.finish(ending),
            phase => self.phase = phase,
        }
    }

    fn finish(&mut self, ending: Ending) {
        self.abandon_calls(true, true);
        if self.held.iter().any(|(purpose, _)| *purpose == Purpose::Steer) {
            self.warn(
                "the run ended before a message could be delivered; `shotclock resume` would deliver it"
                    .into(),
            );
        }
        self.phase = Phase::Ended;
        self.actions.push_back(Action::Finish(ending));
    }

    fn record(&mut self, event: Event) {
        self.actions.push_back(Action::Record(event));
    }

    fn warn(&mut self, message: String) {
        self.record(Event::Warning { message });
    }

    fn note_activity(&mut self) {
        let activity = match self.phase {
            Phase::Ended => return,
            Phase::Closing(Next::Park { .. }) => Activity::Waiting,
            _ if self.approvals.waiting_since.is_some() => Activity::Waiting,
            _ if self.watch.is_stopped() => Activity::Quota,
            Phase::Working | Phase::Awaiting if self.progress.awaits_provider() => Activity::Provider,
            Phase::Working => Activity::Working,
            Phase::Awaiting => Activity::Background,
            Phase::Judging { scope: JudgeScope::Everything, .. } => Activity::Validation,
            Phase::Judging { .. } | Phase::Closing(_) => Activity::Stopping,
        };
        if self.activity.replace(activity) != Some(activity) && !self.muted {
            self.record(Event::Activity { activity });
        }
    }
}

#[cfg(test)]
mod tests;
