//! The line below a live run's transcript: `18:42 left · iteration 1/3 · $0.12 · 0:07 in Bash: cargo test`.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_core::journal::Activity;
use shotclock_core::time::clock;
use shotclock_core::usage::describe_cost;
use shotclock_core::views::record::Record;

use super::style::{PLAIN, WARN, paint};
use super::{SEPARATOR, as_text, fit};

/// The countdown changes colour when less than this is left.
const URGENT: Duration = Duration::from_secs(60);
/// A terminal that is narrower than this gets `1/3` without the word "iteration".
const NARROW_COLUMNS: usize = 60;

/// The parts of a record that the line shows.
#[derive(Clone, Copy, Default)]
pub struct Status {
    iteration: u32,
    /// In seconds since the epoch.
    deadline: Option<i64>,
    cost_usd: Option<f64>,
    cost_is_partial: bool,
    activity: Option<Activity>,
}

/// A tool call that has not ended.
pub struct OpenCall {
    pub id: String,
    pub description: String,
    pub started: Instant,
}

impl Status {
    pub fn of(record: &Record) -> Self {
        Self {
            iteration: record.iterations,
            deadline: record.deadline,
            cost_usd: record.usage.cost_usd,
            cost_is_partial: record.cost_is_partial,
            activity: record.activity,
        }
    }

    /// The line, less whatever does not fit in `width`.
    pub fn render(&self, max_iterations: u32, call: Option<&OpenCall>, width: usize) -> String {
        let is_paused = matches!(self.activity, Some(Activity::Waiting | Activity::Quota));
        let (style, countdown) = match self.time_left() {
            _ if is_paused => (PLAIN, "paused".into()),
            Some(left) => (if left < URGENT { WARN } else { PLAIN }, format!("{} left", clock(left))),
            None => (PLAIN, "starting".into()),
        };
        let countdown = fit(&format!("{countdown:>11}"), width);

        let mut rest = String::new();
        if self.iteration > 0 {
            let word = if width < NARROW_COLUMNS { "" } else { "iteration " };
            rest += &format!("{SEPARATOR}{word}{}/{max_iterations}", self.iteration);
        }
        if let Some(cost) = self.cost_usd {
            rest += &format!("{SEPARATOR}{}", describe_cost(cost, self.cost_is_partial));
        }
        if let Some(activity) = self.activity {
            rest += &format!("{SEPARATOR}{}", describe(activity, call));
        }
        paint(style.bold(), &countdown) + &fit(&as_text(&rest), width.saturating_sub(countdown.len()))
    }

    fn time_left(&self) -> Option<Duration> {
        let seconds = self.deadline?.saturating_sub(Timestamp::now().as_second());
        Some(Duration::from_secs(seconds.try_into().unwrap_or(0)))
    }
}

fn describe(activity: Activity, call: Option<&OpenCall>) -> String {
    match activity {
        Activity::Working => match call {
            Some(call) => format!("{} in {}", clock(call.started.elapsed()), call.description),
            None => "waiting for the model".into(),
        },
        Activity::Background => "waiting for background tasks".into(),
        Activity::Provider => "waiting for the provider".into(),
        Activity::Validation => "checking the output".into(),
        Activity::Waiting => "waiting for a person".into(),
        Activity::Quota => "waiting for the usage limit to reset".into(),
        Activity::Stopping => "finishing".into(),
    }
}
