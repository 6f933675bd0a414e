//! The parts of Codex's lines that are read. Text stays raw until it is wanted.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use shotclock_core::agent::Failure;
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use crate::json::{Name, Word, or_default};
use crate::text::clipped;
use crate::translate::{failure, reason_of};

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Line<'a> {
    pub id: Option<&'a RawValue>,
    pub method: Option<Word<'a>>,
    pub params: Params<'a>,
    #[serde(deserialize_with = "or_default")]
    pub result: Option<Box<Answer>>,
    pub error: Option<Box<Error<'a>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Params<'a> {
    pub thread_id: Word<'a>,
    pub item_id: Word<'a>,
    pub delta: Option<&'a RawValue>,
    pub item: Option<Box<Item<'a>>>,
    pub turn: Option<Box<Turn<'a>>>,
    #[serde(deserialize_with = "or_default")]
    pub error: Option<Box<Error<'a>>>,
    pub will_retry: bool,
    #[serde(deserialize_with = "or_default")]
    pub token_usage: Option<Box<TokenUsage>>,
    pub questions: Option<&'a RawValue>,
    pub command: Option<String>,
    pub cwd: Option<String>,
    pub message: Option<&'a RawValue>,
    pub request_id: Option<&'a RawValue>,
    pub permissions: Option<&'a RawValue>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Answer {
    pub user_agent: Name,
    pub thread: Identified,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Identified {
    pub id: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Item<'a> {
    pub r#type: Word<'a>,
    pub id: Name,
    pub status: Word<'a>,
    pub text: Option<&'a RawValue>,
    pub command: Option<&'a RawValue>,
    pub cwd: Word<'a>,
    pub process_id: Name,
    #[serde(alias = "result")]
    pub aggregated_output: Option<&'a RawValue>,
    pub exit_code: Option<i64>,
    pub changes: Option<&'a RawValue>,
    pub server: Name,
    pub tool: Name,
    pub arguments: Option<&'a RawValue>,
    pub query: Option<&'a RawValue>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Turn<'a> {
    pub id: Name,
    pub status: Name,
    pub error: Option<Error<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Error<'a> {
    message: Option<&'a RawValue>,
    additional_details: Option<&'a RawValue>,
    /// A word, or an object with that word as its one key.
    codex_error_info: Option<&'a RawValue>,
}

impl Error<'_> {
    pub fn words(&self) -> String {
        let parts = [self.message, self.additional_details].into_iter().flatten().map(clipped);
        parts.collect::<Vec<_>>().join(": ")
    }

    pub fn failure(&self, was_retried: bool) -> Failure {
        let info = self.codex_error_info.map(RawValue::get).filter(|info| info.len() < 1000);
        let info: Value = info.and_then(|info| serde_json::from_str(info).ok()).unwrap_or_default();
        let status = info
            .as_object()
            .and_then(|info| info.values().next()?["httpStatusCode"].as_u64()?.try_into().ok());
        let reason = match (info.as_str(), status) {
            (_, Some(status)) => reason_of(status, was_retried),
            (Some("unauthorized"), _) => Reason::Auth,
            (Some("usageLimitExceeded"), _) => Reason::Quota,
            (Some("internalServerError" | "serverOverloaded" | "rateLimitExceeded"), _) => Reason::Provider,
            (None, _) if info.is_object() => Reason::Provider,
            _ => Reason::Failed,
        };
        failure(reason, &self.words())
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct TokenUsage {
    pub total: Tokens,
    /// Of the latest request alone.
    pub last: Tokens,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Tokens {
    /// With the cached ones.
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
}

impl Tokens {
    pub fn usage(&self) -> Usage {
        Usage {
            input_tokens: self
                .input_tokens
                .saturating_sub(self.cached_input_tokens)
                .saturating_sub(self.cache_write_input_tokens),
            output_tokens: self.output_tokens,
            cache_read_tokens: self.cached_input_tokens,
            cache_write_tokens: self.cache_write_input_tokens,
            cost_usd: None,
        }
    }
}
