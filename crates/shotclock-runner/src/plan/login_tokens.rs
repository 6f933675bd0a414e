//! The tokens in the host's login file, which may be renewed during the run.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use shotclock_credentials::login::read_file;
use shotclock_store::redact::Redactor;

/// The latest tokens are kept. The older ones have been spent.
const MAX_TOKENS: usize = 12;
/// A field whose name ends in one of these holds a token.
const TOKEN_WORDS: [&str; 5] = ["token", "secret", "key", "access", "refresh"];

/// A run's redactor, with the tokens that have been in the login file since the start.
#[derive(Debug)]
pub(super) struct RenewedTokens {
    /// The redactor that the run began with.
    base: Arc<Redactor>,
    tokens: Vec<String>,
    current: Arc<Redactor>,
}

impl RenewedTokens {
    pub fn new(base: Arc<Redactor>) -> Self {
        Self { current: base.clone(), base, tokens: Vec::new() }
    }

    pub fn redactor(&self) -> Arc<Redactor> {
        self.current.clone()
    }

    pub fn learn_from(&mut self, file: &Path) {
        let mut found = tokens_in(file);
        found.retain(|token| is_plausible(token));
        found.truncate(MAX_TOKENS);
        found.retain(|token| !self.tokens.contains(token));
        if found.is_empty() {
            return;
        }
        self.tokens.splice(..0, found);
        self.tokens.truncate(MAX_TOKENS);
        self.current = self.base.with(&self.tokens).into();
    }
}

/// The agent writes the login file. It must not get its commands masked that way, nor add a pattern that
/// is slow to search for.
fn is_plausible(token: &str) -> bool {
    (20..=4096).contains(&token.len())
        && token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte))
        && !token[1..].contains(&token[..8])
}

/// There are none in a file that cannot be read, as while the agent is replacing it.
pub(super) fn tokens_in(file: &Path) -> Vec<String> {
    let mut tokens = Vec::new();
    if let Ok(login) = read_file(file) {
        collect_tokens(&login, &mut tokens);
    }
    tokens
}

fn collect_tokens(login: &Value, tokens: &mut Vec<String>) {
    let Some(fields) = login.as_object() else { return };
    for (name, value) in fields {
        let name = name.to_ascii_lowercase();
        match value.as_str() {
            Some(token) if TOKEN_WORDS.iter().any(|word| name.ends_with(word)) => tokens.push(token.into()),
            _ => collect_tokens(value, tokens),
        }
    }
}
