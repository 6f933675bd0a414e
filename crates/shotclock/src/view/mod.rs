//! What a person sees.

mod asking;
pub mod github;
pub mod live;
pub mod style;
pub mod summary;
pub mod table;
pub mod transcript;

use std::os::fd::AsFd;
use std::sync::LazyLock;

use anstream::adapter::strip_str;
use shotclock_core::text::inert;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use self::style::{DIM, paint};

const LABEL_WIDTH: usize = 12;

/// The columns of a terminal. Anything else has no edge.
pub fn width_of(stream: impl AsFd) -> usize {
    terminal_size::terminal_size_of(stream).map_or(usize::MAX, |(width, _)| width.0.into())
}

/// An agent's words, with nothing in them that a terminal or a CI log would act on.
pub fn as_text(text: &str) -> String {
    static READS_COMMANDS: LazyLock<bool> = LazyLock::new(github::is_here);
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
