//! Tokens that are known by their prefix. Nothing goes by entropy, which would mangle hashes.

use std::ops::RangeInclusive;

use super::scan::{Found, Input};

/// A token is masked up to this length, which bounds what a stream holds back.
const MAX_TOKEN_BYTES: usize = 16 << 10;
/// How much of what precedes a token is looked at.
pub(super) const CONTEXT_BYTES: usize = 3;
const PEM_START: &[u8] = b"-----BEGIN ";
const PEM_LABEL_END: &[u8] = b"PRIVATE KEY-----";
const MAX_PEM_LABEL_BYTES: usize = 32;
/// Prose that only names a key's label has no word this long.
const MIN_PEM_LINE_BYTES: usize = 32;

/// One family of tokens.
struct Shape {
    prefixes: &'static [&'static str],
    /// Whether a byte can follow the prefix.
    is_part: fn(&u8) -> bool,
    /// How many bytes follow the prefix.
    length: RangeInclusive<usize>,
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
        length: 20..=MAX_TOKEN_BYTES,
    },
    // GitHub, npm and Hugging Face.
    Shape {
        prefixes: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "npm_", "hf_"],
        is_part: u8::is_ascii_alphanumeric,
        length: 34..=MAX_TOKEN_BYTES,
    },
    // Stripe.
    Shape {
        prefixes: &["sk_live_", "rk_live_"],
        is_part: u8::is_ascii_alphanumeric,
        length: 20..=MAX_TOKEN_BYTES,
    },
    // AWS.
    Shape {
        prefixes: &["AKIA", "ASIA"],
        is_part: |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit(),
        length: 16..=16,
    },
    // Google.
    Shape { prefixes: &["AIza"], is_part: is_url_safe, length: 35..=35 },
    // A JSON Web Token, which begins with `{"alg":` or `{"typ":`.
    Shape {
        prefixes: &["eyJhbGciOi", "eyJ0eXAiOi"],
        is_part: |byte| is_url_safe(byte) || *byte == b'.',
        length: 40..=MAX_TOKEN_BYTES,
    },
];

/// Every way in which a token or a private key begins.
pub(super) fn prefixes<'a>() -> impl Iterator<Item = &'a [u8]> {
    let tokens = SHAPES.iter().flat_map(|shape| shape.prefixes);
    tokens.map(|prefix| prefix.as_bytes()).chain([PEM_START])
}

/// The token or private key that `rest` begins with, where it follows `before`.
pub(super) fn match_token(before: &[u8], rest: &[u8], input: Input) -> Found {
    if rest.starts_with(PEM_START) {
        return match_private_key(rest, input);
    }
    if PEM_START.starts_with(rest) {
        return input.ran_out();
    }
    if !starts_a_word(before) {
        return Found::Nothing;
    }
    let mut longest = Found::Nothing;
    for shape in SHAPES {
        for prefix in shape.prefixes {
            longest = longest.max(shape.match_prefix(prefix.as_bytes(), rest, input));
        }
    }
    longest
}

impl Shape {
    fn match_prefix(&self, prefix: &[u8], bytes: &[u8], input: Input) -> Found {
        let Some(body) = bytes.strip_prefix(prefix) else {
            return if prefix.starts_with(bytes) { input.ran_out() } else { Found::Nothing };
        };
        // One byte past the longest length shows that a word is too long to be this token.
        let examined = body.iter().take(MAX_TOKEN_BYTES.min(self.length.end() + 1));
        let length = examined.take_while(|byte| (self.is_part)(byte)).count();
        if length == body.len() && input == Input::Partial {
            Found::Undecided
        } else if self.length.contains(&length) {
            Found::Secret { bytes: prefix.len() + length }
        } else {
            Found::Nothing
        }
    }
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

/// The private key at the start of `bytes`: its first line and its lines of base64, also when escaped for JSON.
fn match_private_key(bytes: &[u8], input: Input) -> Found {
    let key = &bytes[PEM_START.len()..];
    let label = &key[..key.len().min(MAX_PEM_LABEL_BYTES)];
    let Some(label_end) = memchr::memmem::find(label, PEM_LABEL_END) else {
        return if label.len() < MAX_PEM_LABEL_BYTES { input.ran_out() } else { Found::Nothing };
    };

    let mut at = label_end + PEM_LABEL_END.len();
    let mut word_bytes = 0;
    let mut found = Found::Nothing;
    while at < MAX_TOKEN_BYTES {
        match &key[at..] {
            [] | [b'\\'] if input == Input::Partial => return Found::Undecided,
            [b'\\', b'n' | b'r', ..] => {
                at += 2;
                word_bytes = 0;
            }
            [byte, ..] if byte.is_ascii_whitespace() => {
                at += 1;
                word_bytes = 0;
            }
            [byte, ..] if byte.is_ascii_alphanumeric() || b"+/=".contains(byte) => {
                at += 1;
                word_bytes += 1;
                // After one full line, a short last line belongs to the key too.
                if word_bytes >= MIN_PEM_LINE_BYTES || found != Found::Nothing {
                    found = Found::Secret { bytes: PEM_START.len() + at };
                }
            }
            _ => break,
        }
    }
    found
}
