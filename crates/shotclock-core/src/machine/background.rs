//! Background tasks: which are running, which the agent has yet to hear about, and whether they work.

use std::time::Duration;

use crate::agent::Task;
use crate::job::Limits;
use crate::text::{list_some, one_line};

/// Tasks that use less than a twentieth of a core are waiting, not working.
const QUIET_SHARE: u32 = 20;
const MOST_UNSEEN: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Background {
    running: Vec<Task>,
    /// Tasks that have ended since the model was last asked anything.
    unseen: Vec<Task>,
    /// When the wait began, or the first of `unseen` ended, whichever is later.
    pub unseen_since: Duration,
    /// When the `background` clock last started.
    pub quiet_since: Duration,
    pub sampled_at: Duration,
    last_sample: Option<(Duration, Duration)>,
}

impl Background {
    pub fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn any_unseen(&self) -> bool {
        !self.unseen.is_empty()
    }

    /// Replaces the set of running tasks. Returns whether it changed.
    pub fn update(&mut self, now: Duration, tasks: &[Task]) -> bool {
        if self.running == tasks {
            return false;
        }
        if self.unseen.is_empty() {
            self.unseen_since = now;
        }
        let before = std::mem::replace(&mut self.running, tasks.to_vec());
        self.unseen.extend(before.into_iter().filter(|old| tasks.iter().all(|task| task.id != old.id)));
        self.unseen.truncate(MOST_UNSEEN);
        true
    }

    /// The model's next request will carry the news of the tasks that have ended.
    pub fn mark_seen(&mut self) {
        self.unseen.clear();
    }

    pub fn begin_waiting(&mut self, now: Duration) {
        self.quiet_since = now;
        self.unseen_since = now;
        self.last_sample = None;
    }

    pub fn on_sample(&mut self, now: Duration, cpu: Duration) {
        if let Some((then, cpu_then)) = self.last_sample.replace((now, cpu))
            && cpu.saturating_sub(cpu_then) > now.saturating_sub(then) / QUIET_SHARE
        {
            self.quiet_since = now;
        }
    }

    /// Often enough to see work within a short limit, and rarely enough that a waiting run costs nothing.
    pub fn next_sample(&self, limits: &Limits) -> Duration {
        let (least, most) = (Duration::from_millis(250), Duration::from_secs(5));
        self.sampled_at + limits.background.0.map_or(most, |limit| (limit / 4).clamp(least, most))
    }

    pub fn name_running(&self) -> String {
        names(&self.running)
    }

    pub fn name_unseen(&self) -> String {
        names(&self.unseen)
    }

    /// Every task whose result the agent will now never see.
    pub fn name_abandoned(&self) -> Option<String> {
        (self.any_running() || self.any_unseen()).then(|| names(self.running.iter().chain(&self.unseen)))
    }
}

fn names<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> String {
    list_some(tasks.into_iter().map(|task| format!("\"{}\"", one_line(&task.description, 200))))
}
