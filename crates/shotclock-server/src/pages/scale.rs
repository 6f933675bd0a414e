//! The horizontal scale of a run's timeline, on which pauses are drawn shorter than they were.

use jiff::Timestamp;
use shotclock_core::views::span::SpanKind;
use shotclock_core::views::timeline::Bar;

/// The kinds of bar during which the run's clock stands still.
pub(super) const PAUSE_KINDS: [SpanKind; 3] = [SpanKind::Person, SpanKind::Quota, SpanKind::Queue];
/// Beside the time on the clock, pauses together take up at most this much, so a night's wait hides nothing.
const MAX_PAUSED_SHARE: f64 = 0.25;
/// A deadline that is further off than this many lengths of the run is left off the scale.
const MAX_DEADLINE_DISTANCE: f64 = 3.0;
/// The scale is this much longer than what it shows, so that a line at its end is not cut off.
const END_MARGIN: f64 = 1.005;

/// Turns times into positions, from 0 to 1.
pub(super) struct Scale {
    /// How many seconds of the run's clock the scale covers.
    pub clock_seconds: f64,
    origin: Timestamp,
    /// In order, and none overlaps another.
    pauses: Vec<Pause>,
    /// The share of a pause's length that is drawn.
    compression: f64,
    /// The whole scale, in seconds as they are drawn.
    length: f64,
}

/// A time in which the clock stood still, in seconds from the origin.
struct Pause {
    start: f64,
    end: f64,
}

/// A bar that is still open ends `now`.
pub(super) fn end_of(bar: &Bar, now: Timestamp) -> Timestamp {
    bar.end.unwrap_or(now).max(bar.start)
}

impl Scale {
    /// `bars` are in the order of their starts.
    pub fn new(origin: Timestamp, bars: &[&Bar], budget_seconds: f64, now: Timestamp) -> Self {
        let mut pauses = Vec::<Pause>::new();
        let mut latest_end = 0.0_f64;
        for bar in bars {
            let start = seconds_between(origin, bar.start);
            let end = seconds_between(origin, end_of(bar, now));
            // Between a run's end and its resumption there is no bar at all.
            if start > latest_end {
                pauses.push(Pause { start: latest_end, end: start });
            }
            let start = start.max(pauses.last().map_or(0.0, |pause| pause.end));
            if PAUSE_KINDS.contains(&bar.kind) && end > start {
                pauses.push(Pause { start, end });
            }
            latest_end = latest_end.max(end);
        }

        let paused = paused_before(&pauses, latest_end);
        let active = (latest_end - paused).max(0.001);
        let shows_deadline = budget_seconds <= MAX_DEADLINE_DISTANCE * active;
        let clock_seconds = if shows_deadline { active.max(budget_seconds) } else { active };
        let compression =
            if paused > 0.0 { (MAX_PAUSED_SHARE * clock_seconds / paused).min(1.0) } else { 1.0 };
        let length = (clock_seconds + paused * compression) * END_MARGIN;
        Self { clock_seconds, origin, pauses, compression, length }
    }

    pub fn position_of_time(&self, time: Timestamp) -> f64 {
        let seconds = seconds_between(self.origin, time);
        let left_out = paused_before(&self.pauses, seconds) * (1.0 - self.compression);
        (seconds - left_out) / self.length
    }

    /// Where the run's clock, which stands still in pauses, read `seconds`.
    pub fn position_of_reading(&self, seconds: f64) -> f64 {
        let mut paused = 0.0;
        for pause in &self.pauses {
            if pause.start - paused < seconds {
                paused += pause.end - pause.start;
            }
        }
        (seconds + paused * self.compression) / self.length
    }
}

fn seconds_between(earlier: Timestamp, later: Timestamp) -> f64 {
    later.duration_since(earlier).as_secs_f64()
}

fn paused_before(pauses: &[Pause], seconds: f64) -> f64 {
    pauses.iter().map(|pause| (seconds.min(pause.end) - pause.start).max(0.0)).sum()
}
