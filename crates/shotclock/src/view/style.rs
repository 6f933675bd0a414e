//! Colours. `anstream` strips them again for a pipe or for `NO_COLOR`.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use shotclock_core::outcome::Outcome;
use shotclock_core::views::event_line::Tone;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const MODEL: Style = AnsiColor::Blue.on_default();
pub const TOOL: Style = AnsiColor::Cyan.on_default();
pub const RUNNER: Style = AnsiColor::Magenta.on_default();

/// `text` in `style`, and then a reset.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn of(tone: Tone) -> Style {
    match tone {
        Tone::Plain => PLAIN,
        Tone::Dim => DIM,
        Tone::Good => GOOD,
        Tone::Warn => WARN,
        Tone::Bad => BAD,
        Tone::Busy => TOOL,
        Tone::Runner => RUNNER,
    }
}

pub fn of_outcome(outcome: Option<Outcome>) -> Style {
    of(Tone::of(outcome))
}
