//! Background tasks: which are running, which the agent has yet to hear about, and whether they work.

use std::time::Duration;

use crate::agent::Task;
use crate::job::Limits;
use crate::ledger::RunTime;
use crate::text::{list_some, one_line};

/// Tasks that use less than a twentieth of a core are waiting, not working.
const QUIET_SHARE: u32 = 20;
const MAX_UNSEEN: usize = 256;
/// Samples are taken often enough to see work within a short limit, and rarely enough that a wait costs nothing.
const MIN_SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
const MAX_SAMPLE_INTERVAL: Duration = Duration::from_secs(5);

/// The background tasks of one agent process.
#[derive(Debug, Default)]
pub struct Background {
    running: Vec<Task>,
    /// Tasks that have ended since the model was last asked anything.
    unseen: Vec<Task>,
    /// When the wait began, or the first of `unseen` ended, whichever is later.
    unseen_since: RunTime,
    /// When the `background` clock last started.
    quiet_since: RunTime,
    /// When the interval before the next sample began.
    sampling_since: RunTime,
    last_sample: Option<Sample>,
}

/// The processor time that the agent's descendants had used at some moment.
#[derive(Clone, Copy, Debug)]
struct Sample {
    at: RunTime,
    cpu: Duration,
}

impl Background {
    pub fn starting(now: RunTime) -> Self {
        Self { unseen_since: now, quiet_since: now, sampling_since: now, ..Self::default() }
    }

    pub fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn any_unseen(&self) -> bool {
        !self.unseen.is_empty()
    }

    /// Since when a task's end has gone unseen, if one has.
    pub fn unseen_since(&self) -> Option<RunTime> {
        self.any_unseen().then_some(self.unseen_since)
    }

    /// Replaces the set of running tasks. Returns whether it changed.
    pub fn update(&mut self, now: RunTime, tasks: &[Task]) -> bool {
        if self.running == tasks {
            return false;
        }
        if self.unseen.is_empty() {
            self.unseen_since = now;
        }
        for old in std::mem::replace(&mut self.running, tasks.to_vec()) {
            if self.unseen.len() < MAX_UNSEEN && tasks.iter().all(|task| task.id != old.id) {
                self.unseen.push(old);
            }
        }
        true
    }

    /// The model's next request will carry the news of the tasks that have ended.
    pub fn mark_seen(&mut self) {
        self.unseen.clear();
    }

    pub fn begin_waiting(&mut self, now: RunTime) {
        self.quiet_since = now;
        self.unseen_since = now;
        self.last_sample = None;
    }

    /// Restarts the `background` clock.
    pub fn note_work(&mut self, now: RunTime) {
        self.quiet_since = now;
    }

    /// When the `background` clock expires.
    pub fn deadline(&self, limits: &Limits) -> Option<RunTime> {
        Some(self.quiet_since + limits.background.0?)
    }

    pub fn on_sample(&mut self, now: RunTime, cpu: Duration) {
        if let Some(last) = self.last_sample.replace(Sample { at: now, cpu })
            && cpu.saturating_sub(last.cpu) > now.since(last.at) / QUIET_SHARE
        {
            self.note_work(now);
        }
    }

    pub fn restart_sampling(&mut self, now: RunTime) {
        self.sampling_since = now;
    }

    pub fn next_sample(&self, limits: &Limits) -> RunTime {
        let interval = match limits.background.0 {
            Some(limit) => (limit / 4).clamp(MIN_SAMPLE_INTERVAL, MAX_SAMPLE_INTERVAL),
            None => MAX_SAMPLE_INTERVAL,
        };
        self.sampling_since + interval
    }

    pub fn name_running(&self) -> String {
        names(&self.running)
    }

    pub fn name_unseen(&self) -> String {
        names(&self.unseen)
    }

    /// Every task whose result the agent will now never see.
    pub fn name_abandoned(&self) -> Option<String> {
        if !self.any_running() && !self.any_unseen() {
            return None;
        }
        Some(names(self.running.iter().chain(&self.unseen)))
    }
}

fn names<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> String {
    list_some(tasks.into_iter().map(|task| format!("\"{}\"", one_line(&task.description, 200))))
}
