//! The state machine that holds every rule of a run, from the agent's start to the ending.
//!
//! # Calling it
//!
//! Time is the [`Duration`] since the machine was made, and never goes back. After [`Machine::new`] and each
//! `handle_*` call, drain [`Machine::poll_action`]. Call [`Machine::handle_timeout`] at
//! [`Machine::poll_timeout`]; an early or repeated call is harmless. The last action is [`Action::Finish`] or
//! [`Action::Park`].
//!
//! # Where things are
//!
//! - What must outlive the runner is in the [ledger](crate::ledger), which changes only by an event.
//! - What the run is doing now is its `Phase`.
//! - The rest of the state is in `parts`, each with private fields and no knowledge of the machine.
//! - The rules that move between phases are in `rules`, one subject to a file.

mod handover;
mod interface;
mod messages;
mod parts;
mod phase;
mod rules;

use std::time::Duration;

pub use self::interface::{
    Action, Briefing, Handover, Input, JudgeScope, KILL_TIMEOUT, ReviewBudget, Verdict,
};
pub use self::messages::feedback_text;
use self::parts::{Agent, Background, Budget, Calls, Clock, OpenRequests, Outbox, OutputCap, Progress};
use self::parts::{RealTime, Recorder};
use self::phase::Phase;
use crate::command::{Command, CommandError};
use crate::job::{Ability, Job};
use crate::journal::{Event, ValidReport};
use crate::ledger::{Ledger, RunTime};
use crate::outcome::Ending;
use crate::resources::Peak;

/// The rules of one run, for as long as one runner has it.
#[derive(Debug)]
pub struct Machine {
    job: Job,
    briefing: Briefing,
    phase: Phase,
    clock: Clock,
    recorder: Recorder,
    agent: Agent,
    progress: Progress,
    calls: Calls,
    background: Background,
    requests: OpenRequests,
    outbox: Outbox,
    output: OutputCap,
    /// The first reading of each resource that was past its limit, or zero.
    first_excess: Peak,
    /// The report that has passed the checks, while the review is under way.
    report_under_review: Option<ValidReport>,
    stop_of_batch: Option<Ending>,
}

impl Machine {
    /// Starts a run, or carries it on from where its ledger stands.
    ///
    /// If the run has reached a cap already, no agent starts, and the only action is [`Action::Finish`].
    pub fn new(job: Job, briefing: Briefing, handover: Handover) -> Self {
        let Handover { ledger, message, bytes_written } = handover;
        let clock = Clock::new(briefing.epoch, &ledger.timesheet);
        let mut machine = Self {
            phase: Phase::Working,
            agent: Agent::default(),
            progress: Progress::starting(clock.now()),
            calls: Calls::default(),
            background: Background::starting(clock.now()),
            requests: OpenRequests::default(),
            outbox: Outbox::holding(ledger.inbox.held().count()),
            output: OutputCap::new(job.limits.output, bytes_written),
            first_excess: Peak::default(),
            report_under_review: None,
            stop_of_batch: None,
            recorder: Recorder::new(ledger),
            clock,
            job,
            briefing,
        };
        machine.begin(message);
        machine.settle();
        machine
    }

    /// Starts a run that has no past.
    pub fn start(job: Job, briefing: Briefing) -> Self {
        Self::new(job, briefing, Handover::default())
    }

    pub fn handle_input(&mut self, now: Duration, input: Input) {
        if matches!(self.phase, Phase::Ended) {
            return;
        }
        self.set_time(now);
        if !self.needs_samples() {
            self.background.restart_sampling(self.now());
        }
        match input {
            Input::ServicesReady => self.on_services_ready(),
            Input::Agent(event) => self.on_agent_event(event),
            Input::TurnEnded { turn, concluded } => self.on_turn_end(turn, concluded.into()),
            Input::AgentExited { exit, last_words } => self.on_exit(exit, &last_words),
            Input::TreeGone => self.on_tree_gone(),
            Input::Notified => self.requests.end_notification(),
            Input::Judged(verdict) => self.on_verdict(verdict),
            Input::Reviewer(event) => self.on_reviewer_event(*event),
            Input::Sampled { cpu } => self.background.on_sample(self.now(), cpu),
            Input::Wrote { bytes } => self.on_wrote(bytes),
            Input::Measured(reading) => self.on_measured(&reading),
            Input::BatchStopped(ending) => self.stop_of_batch = Some(ending),
            Input::Abort(ending) => self.abort(ending),
            Input::Hurry => self.kill(),
        }
        self.settle();
    }

    pub fn handle_timeout(&mut self, now: Duration) {
        self.set_time(now);
        while let Some(alarm) = self.next_alarm()
            && alarm.at <= self.clock.real()
        {
            self.on_timer(alarm.timer);
            self.settle();
        }
    }

    /// Returns the id of the request that was decided, if any, or why the command is refused.
    pub fn handle_command(
        &mut self,
        now: Duration,
        command: Command,
    ) -> Result<Option<String>, CommandError> {
        self.handle_timeout(now);
        let answer = self.on_command(command);
        self.settle();
        answer
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.recorder.next_action()
    }

    /// When to call [`Self::handle_timeout`]. `None` only once the run has ended or parked.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.next_alarm().map(|alarm| alarm.at.into())
    }

    /// When the agent's time is up for certain, whatever happens until then. A driver that may be stopped
    /// can have something else end the agent at that time. `None` in a pause, when no time runs out.
    pub fn poll_backstop(&self) -> Option<Duration> {
        if self.is_paused() {
            return None;
        }
        let next_timer = self.next_alarm()?.at;
        let deadline = match self.phase {
            // A check may outlast the iteration, and a retry then needs the same process.
            Phase::Judging { .. } => RunTime::START + self.job.limits.total.0,
            Phase::Closing(_) => return Some(next_timer.into()),
            _ => self.budget().deadline(),
        };
        Some(self.clock.real_time_of(deadline).max(next_timer).into())
    }

    /// Does what the last change has made possible or necessary.
    fn settle(&mut self) {
        self.enforce_caps();
        self.announce_moved_deadline();
        self.deliver_queued();
        self.follow_up_if_unblocked();
        self.note_activity();
    }

    fn set_time(&mut self, now: Duration) {
        self.clock.advance(RealTime::from(now), &self.recorder.ledger().timesheet);
    }

    fn now(&self) -> RunTime {
        self.clock.now()
    }

    fn ledger(&self) -> &Ledger {
        self.recorder.ledger()
    }

    fn budget(&self) -> Budget {
        Budget::starting(self.ledger().iteration.began(), &self.job.limits)
    }

    fn time_left(&self) -> Duration {
        self.budget().left(self.now())
    }

    fn agent_can(&self, ability: Ability) -> bool {
        self.job.agent.kind.can(ability)
    }

    fn act(&mut self, action: Action) {
        self.recorder.push(&self.clock, action);
    }

    fn record(&mut self, event: Event) {
        self.act(Action::Record(event));
    }

    fn warn(&mut self, message: impl Into<String>) {
        self.record(Event::warning(message));
    }
}

#[cfg(test)]
mod tests;
