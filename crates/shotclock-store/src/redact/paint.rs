//! Seeing a known value through colour codes, such as `grep --color` puts inside it.

use super::Found;

pub(super) const ESCAPE: u8 = 0x1b;
/// As a transcript has it.
pub(super) const ESCAPE_IN_JSON: &[u8] = br"\u001b";
/// The most between two letters of a value, which bounds what a stream holds back.
const LONGEST_PAINT: usize = 64;

/// The first byte, and those after it up to where a code might begin.
pub(super) fn unpainted_start(bytes: &[u8]) -> &[u8] {
    let code = bytes.iter().skip(1).position(|byte| [ESCAPE, ESCAPE_IN_JSON[0]].contains(byte));
    code.map_or(bytes, |at| &bytes[..=at])
}

/// Whether `bytes` begin with `form`.
pub(super) fn look_at(form: &[u8], bytes: &[u8], is_last: bool) -> Found {
    let mut at = 0;
    for (index, wanted) in form.iter().enumerate() {
        let limit = at + LONGEST_PAINT;
        loop {
            let code = if index > 0 { code_length(&bytes[at..]) } else { Some(0) };
            match (bytes.get(at), code) {
                (_, Some(length @ 1..)) if at + length <= limit => at += length,
                (None, _) | (_, None) if !is_last => return Found::Undecided,
                (Some(byte), _) if byte == wanted => break at += 1,
                _ => return Found::Nothing,
            }
        }
    }
    Found::Secret { bytes: at }
}

/// Of the code that `bytes` begin with, or 0. `None` if that takes more input to tell.
fn code_length(bytes: &[u8]) -> Option<usize> {
    let start = match *bytes.first()? {
        ESCAPE => 1,
        b'\\' if bytes.starts_with(ESCAPE_IN_JSON) => ESCAPE_IN_JSON.len(),
        _ => return (!ESCAPE_IN_JSON.starts_with(bytes)).then_some(0),
    };
    if !b"[(".contains(bytes.get(start)?) {
        return Some(0);
    }
    let parameters =
        bytes[start + 1..].iter().take(LONGEST_PAINT).take_while(|byte| matches!(byte, b' '..=b'?'));
    let last = start + 1 + parameters.count();
    Some(if bytes.get(last)?.is_ascii_alphabetic() { last + 1 } else { 0 })
}
