//! Colours and lengths, as the style sheet and SVG take them.

use shotclock_core::views::event_line::Tone;
use shotclock_core::views::record::{Record, State};

/// The colour of a run's state.
pub(super) fn tone(record: &Record) -> Tone {
    match record.state {
        State::Queued => Tone::Plain,
        State::Waiting | State::Parked => Tone::Runner,
        State::Running | State::Ended => Tone::of(record.outcome),
    }
}

/// A share of a whole, from 0 to 1, as a percentage.
pub(super) fn percent(share: f64) -> String {
    let share = if share.is_finite() { share.clamp(0.0, 1.0) } else { 0.0 };
    format!("{:.2}%", 100.0 * share)
}
