//! What a person sees on a terminal or in a CI log.

pub mod batch_summary;
pub mod batch_table;
pub mod github;
pub mod live;
mod next;
pub mod patch;
mod prompt;
pub mod stats;
mod status_line;
pub mod style;
pub mod summary;
pub mod table;
pub mod transcript;

use std::fmt::Display;
use std::io::Write;
use std::os::fd::AsFd;
use std::sync::LazyLock;

use anstream::adapter::strip_str;
use shotclock_core::text::inert;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use self::style::{DIM, WARN, paint};

/// The columns before the text of a labelled row.
const LABEL_WIDTH: usize = 12;
const SEPARATOR: &str = " · ";

/// The columns of a terminal. Any other stream has no limit.
pub fn width_of(stream: impl AsFd) -> usize {
    terminal_size::terminal_size_of(stream).map_or(usize::MAX, |(width, _)| width.0.into())
}

pub fn warn(message: impl Display) {
    _ = writeln!(anstream::stderr(), "{} {message}", paint(WARN, "warning:"));
}

/// An agent's words, with nothing in them that a terminal or a CI log would act on.
pub fn as_text(text: &str) -> String {
    static IS_ON_GITHUB: LazyLock<bool> = LazyLock::new(github::is_actions);
    let text = inert(text);
    if *IS_ON_GITHUB { break_workflow_commands(&text) } else { text }
}

/// GitHub Actions takes `##[` anywhere, and `::` at the start of a line, for a command.
fn break_workflow_commands(text: &str) -> String {
    let mut safe = String::new();
    for line in text.replace("##[", "## [").split_inclusive('\n') {
        if line.trim_start().starts_with("::") {
            safe += &line.replacen("::", ": :", 1);
        } else {
            safe += line;
        }
    }
    safe
}

/// Plain `text` in at most `width` columns.
pub fn fit(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut fitted = String::new();
    // The ellipsis takes one column.
    let Some(mut room) = width.checked_sub(1) else { return fitted };
    for character in text.chars() {
        let Some(left) = room.checked_sub(character.width().unwrap_or(0)) else { break };
        room = left;
        fitted.push(character);
    }
    fitted + "…"
}

/// The columns that `styled` takes, not counting its colour codes.
fn columns(styled: &str) -> usize {
    strip_str(styled).map(UnicodeWidthStr::width).sum()
}

/// `items` after a label, with a new line wherever the next would not fit.
pub fn labelled(label: &str, items: &[String], width: usize) -> String {
    let mut text = paint(DIM, format!("  {label:<0$}", LABEL_WIDTH - 2));
    let mut used = LABEL_WIDTH;
    for item in items {
        if used > LABEL_WIDTH {
            used += SEPARATOR.width();
            if used + columns(item) > width {
                text += &format!("\n{:LABEL_WIDTH$}", "");
                used = LABEL_WIDTH;
            } else {
                text += &paint(DIM, SEPARATOR);
            }
        }
        text += item;
        used += columns(item);
    }
    text + "\n"
}
