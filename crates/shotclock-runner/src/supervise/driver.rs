//! The state machine, with a clock and a journal.

use std::collections::VecDeque;
use std::time::Duration;

use shotclock_client::control::Answer;
use shotclock_core::command::Command;
use shotclock_core::machine::{Action, Input, Machine};
use shotclock_store::Journal;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::budget::SharedBudget;
use crate::process::READ_BYTES;
use crate::recorder::Recorder;

/// This near to `limits.output`, a flood is counted before more of it is read.
const LAST_STRETCH_BYTES: u64 = Journal::max_unwritten_bytes(READ_BYTES);

/// Feeds the machine. Its records go straight to the journal, and its other actions wait for the supervisor.
pub(super) struct Driver<'a> {
    machine: Machine,
    recorder: &'a Recorder,
    started: Instant,
    /// The last reading of the clock, which the inputs of one read share.
    now: Duration,
    actions: VecDeque<Action>,
    max_output_bytes: u64,
    /// The size of the background tasks' own logs, when they were last measured.
    task_log_bytes: u64,
    /// The size of everything, as the machine last heard it.
    reported_bytes: u64,
    budget: Option<&'a SharedBudget>,
    /// The cost, as the run's batch last heard it.
    reported_cost: f64,
}

impl<'a> Driver<'a> {
    /// The machine's time counts from `started`.
    pub fn new(
        machine: Machine,
        started: Instant,
        recorder: &'a Recorder,
        max_output_bytes: u64,
        budget: Option<&'a SharedBudget>,
    ) -> Self {
        Self {
            machine,
            recorder,
            started,
            now: Duration::ZERO,
            actions: VecDeque::new(),
            max_output_bytes,
            task_log_bytes: 0,
            reported_bytes: 0,
            budget,
            reported_cost: 0.0,
        }
    }

    /// The moment at which the machine's clock shows `time`.
    pub fn instant_of(&self, time: Duration) -> Instant {
        self.started + time
    }

    /// Reads the clock for the inputs that follow.
    pub fn tick(&mut self) {
        self.now = self.started.elapsed();
        self.recorder.tick();
    }

    pub fn input(&mut self, input: Input) {
        self.machine.handle_input(self.now, input);
        self.collect();
    }

    pub fn command(&mut self, command: Command) -> Answer {
        let answer = self.machine.handle_command(self.now, command);
        self.collect();
        answer
    }

    pub fn fire_timers(&mut self) {
        self.machine.handle_timeout(self.now);
        self.collect();
    }

    pub fn next_timer(&self) -> Instant {
        self.instant_of(self.machine.poll_timeout().unwrap_or_default())
    }

    pub fn backstop(&self) -> Option<Instant> {
        self.machine.poll_backstop().map(|time| self.instant_of(time))
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn is_within_caps(&self) -> bool {
        self.machine.is_within_caps()
    }

    /// Tells the run's batch what the run has cost, if that is news.
    pub fn report_cost(&mut self) {
        if let Some(budget) = self.budget
            && self.machine.cost_usd() != self.reported_cost
        {
            self.reported_cost = self.machine.cost_usd();
            budget.report(self.reported_cost);
        }
    }

    pub fn ask_batch(&mut self, answer: oneshot::Sender<bool>) {
        self.report_cost();
        if let Some(budget) = self.budget {
            budget.ask(answer);
        }
    }

    pub fn has_actions(&self) -> bool {
        !self.actions.is_empty()
    }

    pub fn set_task_log_bytes(&mut self, bytes: u64) {
        self.task_log_bytes = bytes;
    }

    /// Tells the machine how much has been written. Returns how much more it takes to pass the limit.
    pub fn account(&mut self) -> u64 {
        let bytes = self.recorder.bytes() + self.task_log_bytes;
        if bytes != self.reported_bytes {
            self.reported_bytes = bytes;
            self.input(Input::Wrote { bytes });
        }
        let room = self.max_output_bytes.saturating_add(1).saturating_sub(bytes);
        self.recorder.allow_lag(room > LAST_STRETCH_BYTES);
        room
    }

    fn collect(&mut self) {
        while let Some(action) = self.machine.poll_action() {
            match action {
                // A record must not overtake an action, which may write to the journal too.
                Action::Record(event) if self.actions.is_empty() => self.recorder.push(event),
                action => self.actions.push_back(action),
            }
        }
    }
}
