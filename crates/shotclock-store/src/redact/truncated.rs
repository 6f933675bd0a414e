//! Masking what is left of a secret where a text was truncated in the middle of it.

use shotclock_core::text::GAP;

use super::buffer::MASK;

/// A shorter part of a secret tells nothing, and may be there by chance.
const MIN_PART_BYTES: usize = 4;

/// Masks the part of one of `forms` that is on either side of each truncation `mark` in `text`.
pub(super) fn mask_parts(forms: &[Vec<u8>], text: &str, mark: &str) -> String {
    let mut out = String::new();
    let mut pieces = text.split(mark).enumerate().peekable();
    while let Some((index, mut piece)) = pieces.next() {
        // Only a gap has more of the same text after it.
        if index > 0
            && mark == GAP
            && let Some(bytes) = longest_part(forms, piece, starts_with_end_of)
        {
            out += MASK;
            piece = &piece[piece.ceil_char_boundary(bytes)..];
        }
        if pieces.peek().is_none() {
            out += piece;
            break;
        }
        if let Some(bytes) = longest_part(forms, piece, ends_with_start_of) {
            out += &piece[..piece.floor_char_boundary(piece.len() - bytes)];
            out += MASK;
        } else {
            out += piece;
        }
        out += mark;
    }
    out
}

fn starts_with_end_of(piece: &[u8], form: &[u8], bytes: usize) -> bool {
    form.ends_with(&piece[..bytes])
}

fn ends_with_start_of(piece: &[u8], form: &[u8], bytes: usize) -> bool {
    piece.ends_with(&form[..bytes])
}

/// The most bytes, short of a whole form, by which `piece` `overlaps` one of `forms`.
fn longest_part(forms: &[Vec<u8>], piece: &str, overlaps: fn(&[u8], &[u8], usize) -> bool) -> Option<usize> {
    let mut longest = None;
    for form in forms {
        let mut lengths = MIN_PART_BYTES..form.len().min(piece.len() + 1);
        longest = longest.max(lengths.rfind(|bytes| overlaps(piece.as_bytes(), form, *bytes)));
    }
    longest
}
