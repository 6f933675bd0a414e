//! One file's hunks as numbered lines, with the words that differ marked.

use std::ops::Range;

use shotclock_core::text::{head, is_hidden, spell_out_hidden};
use shotclock_core::views::patch::{Line, first_lines_in};
use similar::{Algorithm, DiffTag, capture_diff_slices};

/// The page says how much of a longer line it leaves out.
const MAX_LINE_BYTES: usize = 16 << 10;
/// A line with more hidden characters is marked as a whole, since each mark is an element of the page.
const MAX_HIDDEN_MARKED: usize = 8;
/// Comparing two lines takes time by the square of their words.
const MAX_COMPARED_BYTES: usize = 500;

pub(in crate::pages) struct ShownLine {
    /// The line's class in the style sheet.
    pub class: &'static str,
    pub old: Option<u64>,
    pub new: Option<u64>,
    pub pieces: Vec<Piece>,
    pub bytes_left_out: usize,
}

/// A stretch of a line.
pub(in crate::pages) struct Piece {
    pub text: String,
    /// It is characters that leave no mark, spelt out. The page tells them from an escape that the source spells out.
    pub is_hidden: bool,
    pub is_changed: bool,
}

impl Piece {
    fn spelt_out(self) -> Self {
        if self.is_hidden { Self { text: spell_out_hidden(&self.text), ..self } } else { self }
    }
}

/// No character of a line is dropped in silence, since the page must show the code that would be applied.
pub(super) fn lines_in(hunks: &str) -> Vec<ShownLine> {
    let mut kind = Line::Header;
    // `str::lines` would drop a carriage return at the end of a line.
    let lines = Vec::from_iter(hunks.split_terminator('\n').map(|text| {
        kind = kind.after(text.as_bytes());
        (kind, text)
    }));
    let changed = changed_words(&lines);
    let (mut old, mut new) = (0, 0);
    let mut shown = Vec::new();
    for (&(kind, text), changed) in lines.iter().zip(changed) {
        let (class, has_old, has_new) = match kind {
            Line::Added => ("added", false, true),
            Line::Removed => ("removed", true, false),
            Line::Context if !text.starts_with('\\') => ("same", true, true),
            _ => ("hunk", false, false),
        };
        if kind == Line::HunkStart {
            (old, new) = first_lines_in(text).unwrap_or_default();
        }
        let kept = head(text, MAX_LINE_BYTES);
        shown.push(ShownLine {
            class,
            old: has_old.then_some(old),
            new: has_new.then_some(new),
            pieces: pieces_of(kept, &changed),
            bytes_left_out: text.len() - kept.len(),
        });
        old = old.saturating_add(has_old.into());
        new = new.saturating_add(has_new.into());
    }
    shown
}

/// For each line, the bytes that differ from the line that it replaces or is replaced by.
fn changed_words(lines: &[(Line, &str)]) -> Vec<Vec<Range<usize>>> {
    let mut changed = vec![Vec::new(); lines.len()];
    let run_of = |kind, from: usize| lines[from..].iter().take_while(|line| line.0 == kind).count();
    let mut start = 0;
    while start < lines.len() {
        let removed = run_of(Line::Removed, start);
        let added = run_of(Line::Added, start + removed);
        for old in start..start + removed.min(added) {
            let new = old + removed;
            (changed[old], changed[new]) = compare(lines[old].1, lines[new].1).unwrap_or_default();
        }
        start += (removed + added).max(1);
    }
    changed
}

type Ranges = Vec<Range<usize>>;

/// `None` for lines that have too little in common for marks to help. Each begins with its sign.
fn compare(old: &str, new: &str) -> Option<(Ranges, Ranges)> {
    if old.len().max(new.len()) > MAX_COMPARED_BYTES {
        return None;
    }
    let (old_words, new_words) = (words_in(&old[1..]), words_in(&new[1..]));
    let bytes_of = |words: &[&str], range: Range<usize>| {
        let offset = |index| 1 + words[..index].iter().map(|word| word.len()).sum::<usize>();
        offset(range.start)..offset(range.end)
    };
    let (mut in_old, mut in_new, mut common) = (Vec::new(), Vec::new(), 0);
    for step in capture_diff_slices(Algorithm::Myers, &old_words, &new_words) {
        if step.tag() == DiffTag::Equal {
            common += bytes_of(&old_words, step.old_range()).len();
        } else {
            in_old.push(bytes_of(&old_words, step.old_range()));
            in_new.push(bytes_of(&new_words, step.new_range()));
        }
    }
    (2 * common >= old.len().min(new.len())).then_some((in_old, in_new))
}

/// Each name or number, and each other character.
fn words_in(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let word;
        (word, rest) = rest.split_at(end.max(first.len_utf8()));
        words.push(word);
    }
    words
}

fn pieces_of(line: &str, changed: &[Range<usize>]) -> Vec<Piece> {
    if line.matches(is_hidden).count() > MAX_HIDDEN_MARKED {
        return vec![Piece { text: line.into(), is_hidden: true, is_changed: false }.spelt_out()];
    }
    let mut pieces = Vec::<Piece>::new();
    for (offset, character) in line.char_indices() {
        let (is_hidden, is_changed) =
            (is_hidden(character), changed.iter().any(|range| range.contains(&offset)));
        match pieces.last_mut() {
            Some(last) if (last.is_hidden, last.is_changed) == (is_hidden, is_changed) => {
                last.text.push(character)
            }
            _ => pieces.push(Piece { text: character.into(), is_hidden, is_changed }),
        }
    }
    pieces.into_iter().map(Piece::spelt_out).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_and_only_the_words_that_differ_are_marked() {
        let hunks = "@@ -9,3 +19,3 @@ f\n same\n-let größe = price(1);\n-gone for good\n+let größe = cost(1, 2);\n+x\n\\ No newline\n";
        let describe = |line: &ShownLine| {
            let marked = line.pieces.iter().filter(|piece| piece.is_changed).map(|piece| piece.text.as_str());
            format!(
                "{} {} {}",
                line.old.unwrap_or(0),
                line.new.unwrap_or(0),
                Vec::from_iter(marked).join("|")
            )
        };
        let expected = ["0 0 ", "9 19 ", "10 0 price", "11 0 ", "0 20 cost|, 2", "0 21 ", "0 0 "];
        assert_eq!(Vec::from_iter(lines_in(hunks).iter().map(describe)), expected);
    }
}
