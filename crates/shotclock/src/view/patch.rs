//! A patch for a person to read: whole, or as a count of its lines.

use std::io::{self, Write};
use std::path::Path;

use anstyle::Style;
use shotclock_core::change::needs_a_look;
use shotclock_core::journal::{Changes, FileStat};
use shotclock_core::text::{path_on_one_line, spell_out_hidden};
use shotclock_core::views::patch::{Line, path_in};

use super::style::{BAD, BOLD, GOOD, PLAIN, TOOL, paint};

/// A longer line is handled in pieces.
const MAX_PIECE_BYTES: usize = 64 << 10;

fn style_of(kind: Line) -> Style {
    match kind {
        Line::FileStart | Line::Header => BOLD,
        Line::HunkStart => TOOL,
        Line::Added => GOOD,
        Line::Removed => BAD,
        Line::Context => PLAIN,
    }
}

/// Takes a patch's lines.
pub trait PatchView {
    /// A line, or the start of a long one.
    fn line(&mut self, kind: Line, text: &str) -> io::Result<()>;
    /// More of a long line.
    fn rest(&mut self, kind: Line, text: &str) -> io::Result<()>;
}

/// Splits the patch that is written to it into lines for a view. Flush it at the end.
pub struct PatchLines<V> {
    pub view: V,
    piece: Vec<u8>,
    kind: Line,
    is_mid_line: bool,
}

impl<V: PatchView> PatchLines<V> {
    pub fn new(view: V) -> Self {
        Self { view, piece: Vec::new(), kind: Line::Header, is_mid_line: false }
    }
}

impl<V: PatchView> Write for PatchLines<V> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.piece.extend_from_slice(part);
            if part.ends_with(b"\n") || self.piece.len() >= MAX_PIECE_BYTES {
                self.flush()?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.piece.is_empty() {
            return Ok(());
        }
        let text = String::from_utf8_lossy(&self.piece);
        if self.is_mid_line {
            self.view.rest(self.kind, &text)?;
        } else {
            self.kind = self.kind.after(&self.piece);
            self.view.line(self.kind, &text)?;
        }
        self.is_mid_line = !self.piece.ends_with(b"\n");
        self.piece.clear();
        Ok(())
    }
}

/// The whole patch in colour, with each character spelt out that a terminal would act on or not show.
pub struct OnTerminal<W>(pub W);

impl<W: Write> PatchView for OnTerminal<W> {
    fn line(&mut self, kind: Line, text: &str) -> io::Result<()> {
        self.rest(kind, text)
    }

    fn rest(&mut self, kind: Line, text: &str) -> io::Result<()> {
        let end = if text.ends_with('\n') { "\n" } else { "" };
        write!(self.0, "{}{end}", paint(style_of(kind), spell_out_hidden(text.trim_end_matches('\n'))))
    }
}

/// The lines that each file has gained and lost.
#[derive(Default)]
pub struct Diffstat(Vec<FileStat>);

impl PatchView for Diffstat {
    fn line(&mut self, kind: Line, text: &str) -> io::Result<()> {
        match (kind, self.0.last_mut()) {
            (Line::FileStart, last) => {
                let path = path_in(text);
                // A file that becomes a link is removed and then added.
                if last.is_none_or(|last| last.path != path) {
                    self.0.push(FileStat { path, added: 0, removed: 0 });
                }
            }
            (Line::Added, Some(file)) => file.added += 1,
            (Line::Removed, Some(file)) => file.removed += 1,
            _ => {}
        }
        Ok(())
    }

    fn rest(&mut self, _: Line, _: &str) -> io::Result<()> {
        Ok(())
    }
}

impl Diffstat {
    /// A line for each file, beginning with those that need a look, and one for the total.
    pub fn render(mut self) -> String {
        self.0.sort_by_key(|file| !needs_a_look(Path::new(&file.path)));
        let mut text = String::new();
        for FileStat { path, added, removed } in &self.0 {
            let added = paint(GOOD, format_args!("{:>7}", format!("+{added}")));
            let removed = paint(BAD, format_args!("{:>7}", format!("-{removed}")));
            text += &format!("{added} {removed}  {}\n", path_on_one_line(path));
        }
        text + &Changes::new(self.0, []).diffstat() + "\n"
    }
}

#[cfg(test)]
mod tests {
    use anstream::adapter::strip_str;

    use super::*;

    const PATCH: &str = "diff --git a/x b/y b/x b/y\n--- a/x b/y\n+++ b/x b/y\n@@ -1 +1,2 @@\n--- old\n+++ new\n+\x1b[2J\n\
        diff --git a/old \"b/new\\t\"\nrename from old\ndiff --git a/Makefile b/Makefile\n@@ -1 +0,0 @@\n-all:";

    fn shown<V: PatchView>(view: V) -> V {
        let mut lines = PatchLines::new(view);
        for byte in PATCH.bytes() {
            lines.write_all(&[byte]).unwrap();
        }
        lines.flush().unwrap();
        lines.view
    }

    #[test]
    fn a_diffstat_tells_headers_from_lines_that_look_like_them() {
        let expected =
            "     +0      -1  Makefile\n     +2      -1  x b/y\n     +0      -0  new\\t\n3 files, +2 -2\n";
        assert_eq!(strip_str(&shown(Diffstat::default()).render()).to_string(), expected);
    }

    #[test]
    fn a_terminal_is_shown_an_escape_and_does_not_act_on_it() {
        let text = String::from_utf8(shown(OnTerminal(Vec::new())).0).unwrap();
        assert_eq!(strip_str(&text).to_string(), PATCH.replace('\x1b', "\\u{1b}"));
    }
}
