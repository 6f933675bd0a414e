//! Matching a known value through ANSI colour codes, such as `grep --color` puts inside it.

use super::scan::{Found, Input};

pub(super) const ESCAPE: u8 = 0x1b;
/// [`ESCAPE`] as a transcript has it.
pub(super) const ESCAPE_IN_JSON: &[u8] = br"\u001b";
/// The most bytes of codes between two letters of a value. This bounds what a stream holds back.
const MAX_CODE_BYTES: usize = 64;

/// What some bytes begin with.
enum Start {
    Code {
        bytes: usize,
    },
    Text,
    /// More input is needed to tell.
    Unknown,
}

/// The first of `bytes`, and those after it up to where a code might begin.
pub(super) fn before_first_code(bytes: &[u8]) -> &[u8] {
    match bytes.iter().skip(1).position(|byte| [ESCAPE, ESCAPE_IN_JSON[0]].contains(byte)) {
        Some(at) => &bytes[..=at],
        None => bytes,
    }
}

/// Whether `bytes` begin with `form`, when codes between its letters are skipped.
pub(super) fn match_through_codes(form: &[u8], bytes: &[u8], input: Input) -> Found {
    let mut at = 0;
    for (index, wanted) in form.iter().enumerate() {
        // A code before the first letter is no part of the value.
        if index > 0 {
            let Some(skipped) = skip_codes(&bytes[at..], input) else { return Found::Undecided };
            at += skipped;
        }
        match bytes.get(at) {
            Some(byte) if byte == wanted => at += 1,
            Some(_) => return Found::Nothing,
            None => return input.ran_out(),
        }
    }
    Found::Secret { bytes: at }
}

/// The length of the codes that `bytes` begin with. `None` if that depends on input to come.
fn skip_codes(bytes: &[u8], input: Input) -> Option<usize> {
    let mut skipped = 0;
    loop {
        match start_of(&bytes[skipped..]) {
            Start::Code { bytes } if skipped + bytes <= MAX_CODE_BYTES => skipped += bytes,
            Start::Unknown if input == Input::Partial => return None,
            _ => return Some(skipped),
        }
    }
}

/// A code is an escape, `[` or `(`, any parameters, and a letter.
fn start_of(bytes: &[u8]) -> Start {
    let bracket = if bytes.first() == Some(&ESCAPE) {
        1
    } else if bytes.starts_with(ESCAPE_IN_JSON) {
        ESCAPE_IN_JSON.len()
    } else if ESCAPE_IN_JSON.starts_with(bytes) {
        return Start::Unknown;
    } else {
        return Start::Text;
    };
    match bytes.get(bracket) {
        Some(b'[' | b'(') => {}
        Some(_) => return Start::Text,
        None => return Start::Unknown,
    }
    let rest = bytes[bracket + 1..].iter().take(MAX_CODE_BYTES);
    let letter = bracket + 1 + rest.take_while(|byte| matches!(byte, b' '..=b'?')).count();
    match bytes.get(letter) {
        Some(byte) if byte.is_ascii_alphabetic() => Start::Code { bytes: letter + 1 },
        Some(_) => Start::Text,
        None => Start::Unknown,
    }
}
