//! Tokens that are known by their prefix. Nothing goes by entropy, which would mangle hashes.

use super::Found;

/// A token is masked up to this length, which bounds what a stream holds back.
const LONGEST: usize = 16 << 10;
/// How much of what precedes a token is looked at.
pub(super) const CONTEXT_BYTES: usize = 3;
const PEM_START: &str = "-----BEGIN ";

struct Shape {
    prefixes: &'static [&'static str],
    is_part: fn(&u8) -> bool,
    /// The least and the most that follow the prefix.
    length: (usize, usize),
}

fn is_url_safe(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(byte)
}

const SHAPES: &[Shape] = &[
    // Anthropic, OpenAI, OpenRouter, GitHub, GitLab, PyPI and Slack.
    Shape {
        prefixes: &[
            "sk-ant-",
            "sk-proj-",
            "sk-svcacct-",
            "sk-or-v1-",
            "github_pat_",
            "glpat-",
            "pypi-AgE",
            "xoxb-",
            "xoxp-",
        ],
        is_part: is_url_safe,
        length: (20, LONGEST),
    },
    // GitHub, npm and Hugging Face.
    Shape {
        prefixes: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "npm_", "hf_"],
        is_part: u8::is_ascii_alphanumeric,
        length: (34, LONGEST),
    },
    // Stripe.
    Shape { prefixes: &["sk_live_", "rk_live_"], is_part: u8::is_ascii_alphanumeric, length: (20, LONGEST) },
    // AWS.
    Shape {
        prefixes: &["AKIA", "ASIA"],
        is_part: |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit(),
        length: (16, 16),
    },
    // Google.
    Shape { prefixes: &["AIza"], is_part: is_url_safe, length: (35, 35) },
    // A JSON Web Token, which begins with `{"alg":` or `{"typ":`.
    Shape {
        prefixes: &["eyJhbGciOi", "eyJ0eXAiOi"],
        is_part: |byte| is_url_safe(byte) || *byte == b'.',
        length: (40, LONGEST),
    },
];

pub(super) fn prefixes<'a>() -> impl Iterator<Item = &'a [u8]> {
    SHAPES.iter().flat_map(|shape| shape.prefixes).chain([&PEM_START]).map(|prefix| prefix.as_bytes())
}

pub(super) fn look_at(before: &[u8], rest: &[u8], is_last: bool) -> Found {
    let runs_out = if is_last { Found::Nothing } else { Found::Undecided };
    if let Some(label) = rest.strip_prefix(PEM_START.as_bytes()) {
        return private_key(label, is_last).map_or(runs_out, |bytes| match bytes {
            0 => Found::Nothing,
            _ => Found::Secret { bytes: PEM_START.len() + bytes },
        });
    }
    if PEM_START.as_bytes().starts_with(rest) {
        return runs_out;
    }
    if !starts_a_word(before) {
        return Found::Nothing;
    }
    let candidates =
        SHAPES.iter().flat_map(|shape| shape.prefixes.iter().map(move |prefix| (shape, prefix.as_bytes())));
    let found = candidates.map(|(Shape { is_part, length: (least, most), .. }, prefix)| {
        let Some(body) = rest.strip_prefix(prefix) else {
            return if prefix.starts_with(rest) { runs_out } else { Found::Nothing };
        };
        match body.iter().take(LONGEST.min(most + 1)).take_while(|byte| is_part(byte)).count() {
            bytes if bytes == body.len() && !is_last => Found::Undecided,
            bytes if (*least..=*most).contains(&bytes) => Found::Secret { bytes: prefix.len() + bytes },
            _ => Found::Nothing,
        }
    });
    found.max().unwrap_or(Found::Nothing)
}

/// `task-ant-…` is no token, but one may follow `\n`, `%3D` or a terminal's colour.
fn starts_a_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', _] | [.., b'%', _, _] | [.., b'[', _, b'm'] | [.., b'0'..=b'9', b'0'..=b'9', b'm'] => {
            true
        }
        _ => !before.last().is_some_and(u8::is_ascii_alphanumeric),
    }
}

/// How much of `label` and what follows is a private key: its first line and its lines of base64, also
/// when escaped for JSON. `None` if that takes more input to tell.
fn private_key(label: &[u8], is_last: bool) -> Option<usize> {
    const END_OF_LABEL: &[u8] = b"PRIVATE KEY-----";
    const LONGEST_LABEL: usize = 32;
    let Some(at) = memchr::memmem::find(&label[..label.len().min(LONGEST_LABEL)], END_OF_LABEL) else {
        return (label.len() >= LONGEST_LABEL).then_some(0);
    };
    let (mut at, mut run, mut end) = (at + END_OF_LABEL.len(), 0, 0);
    while at < LONGEST {
        let (step, is_data) = match &label[at..] {
            [] | [b'\\'] => return is_last.then_some(end),
            [b'\\', b'n' | b'r', ..] => (2, false),
            [byte, ..] if byte.is_ascii_whitespace() => (1, false),
            [byte, ..] if byte.is_ascii_alphanumeric() || b"+/=".contains(byte) => (1, true),
            _ => break,
        };
        (at, run) = (at + step, if is_data { run + 1 } else { 0 });
        // Prose that only names the label has no word this long.
        if run >= 32 || (is_data && end > 0) {
            end = at;
        }
    }
    Some(end)
}
