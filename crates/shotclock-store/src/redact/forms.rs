//! The ways in which programs write a known value.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A shorter value is too likely to be an ordinary word or number.
pub const MIN_SECRET_BYTES: usize = 6;
/// A shorter line of a longer value, such as `  },`, is ordinary text too.
const MIN_LINE_BYTES: usize = 8;
/// Where `openssl` and `base64` wrap their lines.
const WRAP_COLUMNS: [usize; 2] = [64, 76];
const IN_A_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Every form of each of `secrets` that is long enough to look for.
pub(super) fn of(secrets: &[String]) -> Vec<Vec<u8>> {
    let mut forms = Vec::new();
    for secret in secrets {
        let secret = secret.trim();
        if secret.len() < MIN_SECRET_BYTES {
            continue;
        }
        forms.push(secret.to_owned());
        forms.extend(in_json(secret));
        forms.push(utf8_percent_encode(secret, IN_A_URL).to_string());
        forms.extend(in_base64(secret));
        // A diff or a log puts something in front of each line.
        for line in secret.lines().map(str::trim) {
            if line.len() >= MIN_LINE_BYTES {
                forms.push(line.to_owned());
            }
        }
    }
    forms.into_iter().map(String::into_bytes).collect()
}

/// Escaped twice, with escaped slashes, as ASCII only, and escaped once.
fn in_json(secret: &str) -> [String; 4] {
    let escaped = json_escaped(secret);
    [json_escaped(&escaped), escaped.replace('/', "\\/"), as_ascii(&escaped), escaped]
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// Escapes all but ASCII, as Python's `json` does.
fn as_ascii(text: &str) -> String {
    let mut ascii = String::new();
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(char::from(byte)),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii
}

fn in_base64(secret: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for encoded in [STANDARD.encode(secret), STANDARD.encode(format!("{secret}\n"))] {
        for columns in WRAP_COLUMNS {
            let lines = encoded.as_bytes().chunks(columns).filter(|line| line.len() >= MIN_LINE_BYTES);
            forms.extend(lines.map(|line| String::from_utf8_lossy(line).into_owned()));
        }
        forms.push(encoded);
    }
    // Inside longer data a secret can start at three offsets. The letters at its edges depend on the data
    // around it, so they are left out.
    for offset in 0..3 {
        let mut shifted = vec![0; offset];
        shifted.extend_from_slice(secret.as_bytes());
        let first = (offset * 8).div_ceil(6);
        let end = shifted.len() * 8 / 6;
        for alphabet in [STANDARD, URL_SAFE] {
            forms.push(alphabet.encode(&shifted)[first..end].to_owned());
        }
    }
    forms
}
