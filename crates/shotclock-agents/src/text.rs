//! Decoding the JSON strings that hold an agent's words, which are most of the bytes that it prints.
//!
//! The wire types borrow such a string from its line as a [`RawValue`], and it is decoded only if it is
//! wanted. `serde_json` would decode it whole and through a scratch buffer, which for a 64 MiB line means two
//! more copies of that size. Here each byte is copied once, into a piece of bounded size.

use memchr::memchr;
use serde_json::value::RawValue;
use shotclock_core::text::{ELLIPSIS, head};

/// Long text is handed on in pieces of at most this size, and a tool's output is cut to it.
pub(crate) const PIECE_BYTES: usize = 256 << 10;

/// The length of `\u0000`.
pub(crate) const UNICODE_ESCAPE_BYTES: usize = 6;

/// The decoded text of a JSON string, piece by piece. Any other value has no pieces.
pub(crate) fn pieces(value: &RawValue) -> Pieces<'_> {
    Pieces { escaped: between_quotes(value).unwrap_or_default() }
}

/// The first piece of a JSON string, with a note if there are more.
pub(crate) fn clipped(value: &RawValue) -> String {
    let text = pieces(value).next().unwrap_or_default();
    let bytes = value.get().len();
    // The two quotes are no part of a piece.
    if bytes <= PIECE_BYTES + 2 {
        return text;
    }
    format!("{text}{ELLIPSIS}\n[cut; {bytes} bytes in all]")
}

/// The text of a JSON string that has exactly one piece.
pub(crate) fn single_piece(value: &RawValue) -> Option<String> {
    Pieces { escaped: still_escaped(value)? }.next()
}

/// What is between the quotes of a JSON string, unless it has more than one piece.
pub(crate) fn still_escaped(value: &RawValue) -> Option<&str> {
    between_quotes(value).filter(|text| text.len() <= PIECE_BYTES)
}

fn between_quotes(value: &RawValue) -> Option<&str> {
    value.get().strip_prefix('"')?.strip_suffix('"')
}

/// The iterator that [`pieces`] returns.
pub(crate) struct Pieces<'a> {
    /// What is left to decode.
    escaped: &'a str,
}

impl Iterator for Pieces<'_> {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        if self.escaped.is_empty() {
            return None;
        }
        // No escape is shorter than its character, so the piece never outgrows the window.
        let window = head(self.escaped, PIECE_BYTES);
        let mut piece = String::with_capacity(window.len());
        let mut done = 0;
        while done < window.len() {
            let rest = &window[done..];
            let plain = memchr(b'\\', rest.as_bytes()).unwrap_or(rest.len());
            piece.push_str(&rest[..plain]);
            done += plain;
            if done == window.len() {
                break;
            }
            let (character, length) = unescape(&self.escaped[done..]);
            if done + length > window.len() {
                // The window ends inside this escape, which then opens the next piece.
                break;
            }
            piece.push(character);
            done += length;
        }
        self.escaped = &self.escaped[done..];
        Some(piece)
    }
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
///
/// A [`RawValue`] is valid JSON, so the escape is whole.
fn unescape(text: &str) -> (char, usize) {
    let character = match text.as_bytes()[1] {
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'u' => return unescape_unicode(text),
        itself => char::from(itself),
    };
    (character, 2)
}

/// A character outside the basic plane takes two escapes. Half of such a pair becomes U+FFFD.
fn unescape_unicode(text: &str) -> (char, usize) {
    let starts = [0, UNICODE_ESCAPE_BYTES].into_iter();
    let units = starts.map_while(|start| code_unit_at(text.as_bytes(), start));
    match char::decode_utf16(units).next() {
        Some(Ok(character)) => (character, character.len_utf16() * UNICODE_ESCAPE_BYTES),
        _ => (char::REPLACEMENT_CHARACTER, UNICODE_ESCAPE_BYTES),
    }
}

/// The value of the `\u` escape at `start`, if there is one.
pub(crate) fn code_unit_at(bytes: &[u8], start: usize) -> Option<u16> {
    let digits = bytes.get(start..start + UNICODE_ESCAPE_BYTES)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn pieces_of(json: &str) -> Vec<String> {
        pieces(serde_json::from_str(json).unwrap()).collect()
    }

    #[test]
    fn a_short_string_is_one_piece_and_any_other_value_is_none() {
        assert_eq!(pieces_of(r#""plain""#), ["plain"]);
        assert_eq!(pieces_of(r#""a\n\"\u00e9\ud83d\ude00""#), ["a\n\"é😀"]);
        for json in [r#""""#, "7", r#"{"text":["a"]}"#] {
            assert!(pieces_of(json).is_empty(), "{json}");
        }
    }

    #[test]
    fn half_of_a_surrogate_pair_is_replaced() {
        assert_eq!(pieces_of(r#""\ude00 \ud83d\u0041 \ud83d""#), ["\u{fffd} \u{fffd}A \u{fffd}"]);
    }

    #[test]
    fn a_long_string_survives_a_cut_anywhere_in_an_escape() {
        let escapes = r#"\ud83d\ude00\\\"é\n"#.repeat(3);
        for padding in 0..24 {
            let json = format!("\"{}{escapes}\"", "x".repeat(PIECE_BYTES - padding));
            let pieces = pieces_of(&json);
            assert_eq!(pieces.concat(), serde_json::from_str::<String>(&json).unwrap(), "{padding}");
            assert!(pieces.iter().all(|piece| piece.len() <= PIECE_BYTES), "{padding}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_string_decodes_as_serde_json_decodes_it(
            escaped in r#"([a-zé😀/ ]|\\["\\/bfnrt]|\\u[0-9a-cA-CeF][0-9a-fA-F]{3}|\\ud83d\\ude[0-9a-f]{2})*"#,
        ) {
            let json = format!("\"{escaped}\"");
            prop_assert_eq!(pieces_of(&json).concat(), serde_json::from_str::<String>(&json).unwrap());
        }
    }
}
