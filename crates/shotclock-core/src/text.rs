//! Making untrusted text safe to show, to store and to quote.

use std::borrow::Cow;

/// How much of a path is shown.
const MAX_PATH_BYTES: usize = 300;

/// Drops terminal sequences, control characters and invisible ones. Keeps newlines and tabs.
pub fn printable(text: &str) -> String {
    let mut text = inert(text);
    text.retain(|c| !is_invisible(c));
    text
}

/// Drops only what a terminal would act on, and so keeps the joiners that some scripts and emoji need.
pub fn inert(text: &str) -> String {
    // Every sequence begins with a control character. The fold has no early exit, so that it vectorises.
    if text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        return text.into();
    }
    let mut kept = String::with_capacity(text.len());
    // Sequences are stripped line by line, so that an unterminated one cannot swallow the lines after it.
    for (index, line) in text.split('\n').enumerate() {
        if index > 0 {
            kept.push('\n');
        }
        let chars = anstream::adapter::strip_str(line).flat_map(str::chars);
        kept.extend(chars.filter(|c| !acts_on_terminal(*c)));
    }
    kept
}

/// Writes each character that would not be seen as its escape, such as `\u{202e}`. Keeps newlines and tabs.
///
/// This is for text that a person approves or applies, where dropping a character would show something
/// other than what runs.
pub fn spell_out_hidden(text: &str) -> String {
    let mut spelt = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) {
            spelt.extend(c.escape_unicode());
        } else {
            spelt.push(c);
        }
    }
    spelt
}

/// Whether `c` leaves no mark of its own: a control character, a bidi override or an invisible one.
pub fn is_hidden(c: char) -> bool {
    acts_on_terminal(c) || is_invisible(c)
}

fn acts_on_terminal(c: char) -> bool {
    let is_bidi_control = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    is_bidi_control || (c.is_control() && c != '\t' && c != '\n')
}

fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}' | '\u{2029}' | '\u{2060}'..='\u{206f}'
        | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}'
        | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// The start of `text`, at most `bytes` long.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The end of `text`, at most `bytes` long.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// What stands where [`cut_middle`] took text out.
pub const GAP: &str = "\n[... cut ...]\n";

/// What ends a text whose rest was cut off.
pub const ELLIPSIS: &str = "…";

/// `text` in at most `bytes`, keeping its head and its tail.
pub fn cut_middle(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let half = bytes.saturating_sub(GAP.len()) / 2;
    format!("{}{GAP}{}", head(text, half), tail(text, half)).into()
}

/// `text` as one printable line of about `bytes` at most.
pub fn one_line(text: &str, bytes: usize) -> String {
    let kept = head(text, bytes);
    let line = printable(kept).split_whitespace().collect::<Vec<_>>().join(" ");
    if kept.len() < text.len() { line + ELLIPSIS } else { line }
}

/// A path on one line, with nothing hidden or dropped, so that it cannot pass for another.
pub fn path_on_one_line(path: &str) -> String {
    let kept = head(path, MAX_PATH_BYTES);
    let line = spell_out_hidden(kept).replace('\n', "\\n").replace('\t', "\\t");
    if kept.len() < path.len() { line + ELLIPSIS } else { line }
}

/// `text` in a Markdown fence that nothing inside it can close.
pub fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

/// The first few of `items`, and how many more there are.
pub fn list_some(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(10).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `number` and `noun`, with an `s` unless there is exactly one.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_can_be_seen_is_printable() {
        let hostile =
            "\x1b[31mred\x1b[0m\x1b]0;title\x07 a\u{202e}b\u{200b}c\u{e0041}\r\0\n\tnaïve \x1b]0;open\nnext";
        assert_eq!(printable(hostile), "red abc\n\tnaïve \nnext");
    }

    #[test]
    fn hidden_characters_are_spelt_out_and_nothing_is_dropped() {
        let spelt = spell_out_hidden("a\r\x1b[2Kb\u{202e}c\u{200b}\u{85}\0\n\tnaïve");
        assert_eq!(spelt, "a\\u{d}\\u{1b}[2Kb\\u{202e}c\\u{200b}\\u{85}\\u{0}\n\tnaïve");
    }

    #[test]
    fn a_cut_keeps_both_ends_on_character_boundaries() {
        let text = format!("first{}last", "é".repeat(1000));
        let cut = cut_middle(&text, 100);
        assert!(cut.len() <= 100, "{cut}");
        assert!(cut.starts_with("first"), "{cut}");
        assert!(cut.ends_with("last"), "{cut}");
    }

    #[test]
    fn fenced_text_cannot_close_its_fence() {
        assert_eq!(fenced("a\n````\nb"), "`````\na\n````\nb\n`````");
    }
}
