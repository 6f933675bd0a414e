//! The ways in which programs write a known value.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A shorter value is too likely to be an ordinary word or number.
pub const SHORTEST_SECRET: usize = 6;
/// A shorter line of a longer value, such as `  },`, is ordinary text too.
const SHORTEST_LINE: usize = 8;
/// Where `openssl` and `base64` wrap their lines.
const WRAP_COLUMNS: [usize; 2] = [64, 76];
const IN_A_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) fn of(secrets: &[String]) -> Vec<Vec<u8>> {
    let mut forms = Vec::new();
    for secret in secrets.iter().map(|secret| secret.trim()).filter(|secret| secret.len() >= SHORTEST_SECRET)
    {
        let escaped = json_escaped(secret);
        forms.extend([
            secret.into(),
            json_escaped(&escaped),
            escaped.replace('/', "\\/"),
            as_ascii(&escaped),
            escaped,
        ]);
        forms.push(utf8_percent_encode(secret, IN_A_URL).to_string());
        // A diff or a log puts something in front of each line.
        forms.extend(
            secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE).map(String::from),
        );
        forms.extend(in_base64(secret));
    }
    forms.into_iter().map(String::into_bytes).collect()
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// As Python writes JSON.
fn as_ascii(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x80) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escape).collect()
}

fn in_base64(secret: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for alone in [STANDARD.encode(secret), STANDARD.encode(format!("{secret}\n"))] {
        for columns in WRAP_COLUMNS {
            let lines = alone.as_bytes().chunks(columns).filter(|line| line.len() >= 8);
            forms.extend(lines.map(|line| String::from_utf8_lossy(line).into_owned()));
        }
        forms.push(alone);
    }
    // Inside longer data it can start at three offsets. These are the letters that it alone decides.
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        forms.extend([STANDARD, URL_SAFE].map(|alphabet| alphabet.encode(&shifted)[own.clone()].to_owned()));
    }
    forms
}
