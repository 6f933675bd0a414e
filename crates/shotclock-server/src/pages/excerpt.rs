//! The start of one of a run's files, shown as prose or as a patch.

use std::io::Read;
use std::path::Path;

use shotclock_core::change::needs_a_look;
use shotclock_core::text::{inert, is_hidden, spell_out_hidden};
use shotclock_store::RunFolder;

const MAX_BYTES: u64 = 256 << 10;

/// As much of a file as a page shows.
pub(super) struct Excerpt {
    pub name: String,
    /// The file goes on after the excerpt.
    pub is_cut: bool,
    text: String,
}

/// One line of a patch.
pub(super) struct PatchLine {
    /// The line's class in the style sheet.
    pub class: &'static str,
    pub pieces: Vec<Piece>,
}

/// A stretch of a line. Hidden characters are marked, to tell them from an escape that the source spells out.
pub(super) struct Piece {
    pub text: String,
    pub is_hidden: bool,
}

impl Excerpt {
    /// `None` if the file is missing or empty.
    pub fn of(folder: &RunFolder, path: &Path) -> Option<Self> {
        let name = folder.name_of(path);
        let mut bytes = Vec::new();
        folder.open_file(&name).ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
        if bytes.is_empty() {
            return None;
        }
        let is_cut = bytes.len() as u64 == MAX_BYTES;
        Some(Self { name, is_cut, text: String::from_utf8_lossy(&bytes).into_owned() })
    }

    pub fn as_prose(&self) -> String {
        inert(self.text.trim_end())
    }

    /// No character of a line is dropped, since the page must show the code that would be applied. The
    /// files that need a look come first.
    pub fn as_patch(&self) -> Vec<PatchLine> {
        let mut first = Vec::new();
        let mut rest = Vec::new();
        let mut lines = &mut rest;
        let mut is_in_hunk = false;
        // `str::lines` would drop a carriage return at the end of a line.
        for line in self.text.split_terminator('\n') {
            let class = if line.starts_with("diff ") {
                is_in_hunk = false;
                lines = if needs_a_look(path_in(line)) { &mut first } else { &mut rest };
                "file"
            } else if line.starts_with("@@") {
                is_in_hunk = true;
                "hunk"
            } else if is_in_hunk {
                class_in_hunk(line)
            } else if ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) {
                continue;
            } else {
                "hunk"
            };
            lines.push(PatchLine { class, pieces: pieces_of(line) });
        }
        first.append(&mut rest);
        first
    }
}

/// The new path in `diff --git a/PATH b/PATH`. Of a path that git quotes, the escapes stay.
fn path_in(heading: &str) -> &Path {
    let path = heading.rsplit_once(" b/").or_else(|| heading.trim_end_matches('"').rsplit_once(" \"b/"));
    Path::new(path.map_or("", |(_, path)| path))
}

fn class_in_hunk(line: &str) -> &'static str {
    match line.bytes().next() {
        Some(b'+') => "added",
        Some(b'-') => "removed",
        _ => "same",
    }
}

fn pieces_of(line: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut rest = line;
    while !rest.is_empty() {
        let starts_hidden = rest.starts_with(is_hidden);
        let end = rest.find(|c| is_hidden(c) != starts_hidden).unwrap_or(rest.len());
        pieces.push(Piece { text: spell_out_hidden(&rest[..end]), is_hidden: starts_hidden });
        rest = &rest[end..];
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_begins_with_the_files_that_need_a_look() {
        let files = [
            "diff --git a/a.py b/a.py",
            "diff --git \"a/\\303/Makefile\" \"b/\\303/Makefile\"",
            "diff --git a/setup.py b/setup.py",
        ];
        let text =
            files.iter().zip(0..).map(|(heading, number)| format!("{heading}\n@@\n+{number}\n")).collect();
        let lines = Excerpt { name: String::new(), is_cut: false, text }.as_patch();
        let added = lines.iter().filter(|line| line.class == "added");
        assert_eq!(Vec::from_iter(added.map(|line| line.pieces[0].text.as_str())), ["+1", "+2", "+0"]);
    }
}
