//! The tokens in the host's login file, which the agent renews as it runs.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use shotclock_store::open_regular;
use shotclock_store::redact::Redactor;

use shotclock_store::text_file;

const FILE_BYTES: usize = 1 << 20;
/// The latest are kept. The older ones have been spent.
const MOST_RENEWED: usize = 12;

/// A run's redactor, with the tokens that have been in the file since the start.
#[derive(Debug)]
pub(super) struct Renewing {
    first: Arc<Redactor>,
    renewed: Vec<String>,
    pub redactor: Arc<Redactor>,
}

impl Renewing {
    pub fn new(first: Arc<Redactor>) -> Self {
        Self { redactor: first.clone(), first, renewed: Vec::new() }
    }

    pub fn learn_from(&mut self, file: &Path) {
        let tokens = tokens_in(file).into_iter().filter(|token| is_plausible(token)).take(MOST_RENEWED);
        let new: Vec<_> = tokens.filter(|token| !self.renewed.contains(token)).collect();
        if !new.is_empty() {
            self.renewed.splice(..0, new);
            self.renewed.truncate(MOST_RENEWED);
            self.redactor = self.first.with(&self.renewed).into();
        }
    }
}

/// The agent writes these. It must not have its commands masked, nor a pattern that is slow to search for.
fn is_plausible(token: &str) -> bool {
    (20..=4096).contains(&token.len())
        && token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte))
        && !token[1..].contains(&token[..8])
}

pub(super) fn tokens_in(file: &Path) -> Vec<String> {
    let text = file
        .canonicalize()
        .and_then(|file| open_regular(&file))
        .and_then(|file| text_file::read_from(file, FILE_BYTES));
    let mut tokens = Vec::new();
    collect(&serde_json::from_str(&text.unwrap_or_default()).unwrap_or_default(), &mut tokens);
    tokens
}

fn collect(login: &Value, tokens: &mut Vec<String>) {
    for (name, value) in login.as_object().into_iter().flatten() {
        let name = name.to_ascii_lowercase();
        let is_named =
            ["token", "secret", "key", "access", "refresh"].iter().any(|word| name.ends_with(word));
        match value.as_str() {
            Some(token) if is_named => tokens.push(token.into()),
            _ => collect(value, tokens),
        }
    }
}
