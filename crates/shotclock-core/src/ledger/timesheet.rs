//! Where a run's time has gone: to its budget, to people, or to a usage limit.

use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;

use crate::journal::Activity;

/// A moment on the run's own clock, which stands still during a pause and between runners.
///
/// Every limit on the agent and its checks goes by this clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunTime(Duration);

impl RunTime {
    pub const START: Self = Self(Duration::ZERO);

    /// The time from `earlier` to this moment, or zero if it is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }

    /// The moment `lead` before this one, or the start.
    pub fn before(self, lead: Duration) -> Self {
        Self(self.0.saturating_sub(lead))
    }
}

impl Add<Duration> for RunTime {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

/// The time that a run has spent and waited, counted from its `activity` events.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Timesheet {
    /// Absent while no machine has the run, unless it is parked.
    activity: Option<Activity>,
    /// When `activity` began. `spent` and `waited_for_people` are counted up to here.
    since: Timestamp,
    spent: RunTime,
    waited_for_people: Duration,
    /// A wait counts in full from its start, since it may overlap a wait for a person.
    waited_for_quota: Duration,
    /// When the latest wait for a usage limit ends.
    quota_until: Option<Timestamp>,
}

impl Timesheet {
    pub fn activity(&self) -> Option<Activity> {
        self.activity
    }

    /// What the run's clock shows at `now`.
    pub fn spent(&self, now: Timestamp) -> RunTime {
        match self.activity {
            None | Some(Activity::Waiting | Activity::Quota) => self.spent,
            Some(_) => self.spent + between(self.since, now),
        }
    }

    /// What counts against `approvals.expires` at `now`.
    pub fn waited_for_people(&self, now: Timestamp) -> Duration {
        match self.activity {
            Some(Activity::Waiting) => self.waited_for_people.saturating_add(between(self.since, now)),
            _ => self.waited_for_people,
        }
    }

    /// What counts against `limits.wait_for_quota`.
    pub fn waited_for_quota(&self) -> Duration {
        self.waited_for_quota
    }

    pub(super) fn switch_to(&mut self, now: Timestamp, activity: Option<Activity>) {
        self.spent = self.spent(now);
        self.waited_for_people = self.waited_for_people(now);
        self.activity = activity;
        self.since = now;
    }

    pub(super) fn begin_quota_wait(&mut self, now: Timestamp, until: Timestamp) {
        self.waited_for_quota = self.waited_for_quota.saturating_add(between(now, until));
        self.quota_until = Some(until);
    }

    pub(super) fn on_run_ended(&mut self, now: Timestamp) {
        self.switch_to(now, None);
        // A run that expired and is resumed by hand would otherwise expire again at its first request.
        self.waited_for_people = Duration::ZERO;
        // The part of a wait that the ending cut off was not waited.
        if let Some(until) = self.quota_until.take() {
            self.waited_for_quota = self.waited_for_quota.saturating_sub(between(now, until));
        }
    }
}

/// Zero if the time of day was set back in between.
fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}
