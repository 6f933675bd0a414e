//! The attempt at valid output that is under way, and what the agent has been told in it.

use super::timesheet::RunTime;
use crate::journal::Purpose;

/// The latest iteration. Its number is 0 before the first.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Iteration {
    number: u32,
    /// The iterations that do not count against `max_iterations`, because the run ended after them.
    uncounted: u32,
    began: RunTime,
    /// What was wrong with the iteration before.
    feedback: Option<String>,
    /// What was wrong with this one, which becomes the feedback of the next.
    defect: Option<String>,
    wrap_up: Option<RunTime>,
    asked_for_report: bool,
    had_last_call: bool,
}

impl Iteration {
    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn uncounted(&self) -> u32 {
        self.uncounted
    }

    /// How many iterations count against `max_iterations`, this one included.
    pub fn attempts(&self) -> u32 {
        self.number.saturating_sub(self.uncounted)
    }

    pub fn began(&self) -> RunTime {
        self.began
    }

    pub fn feedback(&self) -> Option<&str> {
        self.feedback.as_deref()
    }

    /// When the agent was told to wrap up, or when the run was last resumed after that.
    ///
    /// A resume may have added time, so the message stands only if it would still be due at this moment.
    pub fn wrap_up(&self) -> Option<RunTime> {
        self.wrap_up
    }

    pub fn asked_for_report(&self) -> bool {
        self.asked_for_report
    }

    pub fn had_last_call(&self) -> bool {
        self.had_last_call
    }

    /// A deadline is also announced when a pause has moved it, so only a new number begins an iteration.
    pub(super) fn on_announced(&mut self, number: u32, now: RunTime) {
        if number != self.number {
            let feedback = self.defect.take();
            *self = Self { number, uncounted: self.uncounted, began: now, feedback, ..Self::default() };
        }
    }

    pub(super) fn on_judged(&mut self, defect: Option<&str>) {
        self.defect = defect.map(str::to_owned);
    }

    pub(super) fn on_message_sent(&mut self, purpose: Purpose, now: RunTime) {
        match purpose {
            Purpose::WrapUp => self.wrap_up = Some(now),
            Purpose::ReportRequest => self.asked_for_report = true,
            Purpose::LastCall => self.had_last_call = true,
            _ => {}
        }
    }

    pub(super) fn on_run_ended(&mut self) {
        self.uncounted = self.number;
        // A resumed agent is told the ending's message, which has the defect in it.
        self.defect = None;
    }

    pub(super) fn on_taken_up(&mut self, now: RunTime) {
        if self.wrap_up.is_some() {
            self.wrap_up = Some(now);
        }
    }
}
