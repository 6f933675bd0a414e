//! What a person sees.

mod asking;
pub mod live;
pub mod style;
pub mod summary;
pub mod table;
pub mod transcript;

use std::os::fd::AsFd;
use std::sync::LazyLock;
use std::time::Duration;

use anstream::adapter::strip_str;
use jiff::Timestamp;
use shotclock_core::record::Record;
use shotclock_core::text::inert;
use shotclock_core::time::rough;
use shotclock_core::usage::dollars;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use self::style::{DIM, paint};

const LABEL_WIDTH: usize = 12;

/// The columns of a terminal. Anything else has no edge.
pub fn width_of(stream: impl AsFd) -> usize {
    terminal_size::terminal_size_of(stream).map_or(usize::MAX, |(width, _)| width.0.into())
}

/// An agent's words, with nothing in them that a terminal or a CI log would act on.
pub fn as_text(text: &str) -> String {
    static READS_COMMANDS: LazyLock<bool> = LazyLock::new(|| std::env::var_os("GITHUB_ACTIONS").is_some());
    let text = inert(text);
    if !*READS_COMMANDS {
        return text;
    }
    let defuse = |line: &str| {
        if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line.to_owned() }
    };
    text.replace("##[", "## [").split('\n').map(defuse).collect::<Vec<_>>().join("\n")
}

/// Plain `text` in at most `width` columns.
pub fn fit(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    text.chars().take_while(fits).chain((width > 0).then_some('…')).collect()
}

fn columns(painted: &str) -> usize {
    strip_str(painted).map(UnicodeWidthStr::width).sum()
}

/// `items` after a label, with a new line wherever the next would not fit.
pub fn labelled(label: &str, items: &[String], width: usize) -> String {
    let mut text = paint(DIM, format!("  {label:<0$}", LABEL_WIDTH - 2));
    let mut used = LABEL_WIDTH;
    for item in items {
        if used > LABEL_WIDTH && used + 3 + columns(item) > width {
            text += &format!("\n{:LABEL_WIDTH$}", "");
            used = LABEL_WIDTH;
        } else if used > LABEL_WIDTH {
            text += &paint(DIM, " · ");
            used += 3;
        }
        text += item;
        used += columns(item);
    }
    text + "\n"
}

/// `timed_out/idle`, `succeeded` or `running`.
pub fn verdict(record: &Record) -> String {
    match (record.outcome, record.reason) {
        (Some(outcome), Some(reason)) => format!("{outcome}/{reason}"),
        (Some(outcome), None) => outcome.to_string(),
        (None, _) => record.state.to_string(),
    }
}

/// `340ms`, `2.4s`, `3m 5s`.
pub fn brief(duration: Duration) -> String {
    if (1..10).contains(&duration.as_secs()) {
        format!("{:.1}s", duration.as_secs_f64())
    } else {
        rough(duration)
    }
}

/// `4:05`, `1:04:05`.
pub fn clock(duration: Duration) -> String {
    let (hours, minutes, seconds) =
        (duration.as_secs() / 3600, duration.as_secs() / 60 % 60, duration.as_secs() % 60);
    if hours > 0 { format!("{hours}:{minutes:02}:{seconds:02}") } else { format!("{minutes}:{seconds:02}") }
}

pub fn ago(then: Timestamp, now: Timestamp) -> String {
    let seconds = now.duration_since(then).as_secs().max(0);
    let (size, unit) = [(86_400, "d"), (3600, "h"), (60, "m")]
        .into_iter()
        .find(|(size, _)| seconds >= *size)
        .unwrap_or((1, "s"));
    format!("{}{unit} ago", seconds / size)
}

pub fn cost(amount: Option<f64>) -> String {
    amount.map_or("-".into(), dollars)
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
