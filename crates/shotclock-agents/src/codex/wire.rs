//! The parts of Codex's lines that are read. Text stays raw until it is wanted.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use shotclock_core::agent::Failure;
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use crate::json::{Name, NameRef, or_default};
use crate::text::clipped;
use crate::translate::{Retried, failure, reason_of};

/// Details of an error that are longer than this are not parsed.
const MAX_ERROR_INFO_BYTES: usize = 1000;

/// A request, a response or a notification.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Line<'a> {
    pub id: Option<&'a RawValue>,
    pub method: Option<NameRef<'a>>,
    pub params: Params<'a>,
    #[serde(deserialize_with = "or_default")]
    pub result: Option<Box<Response>>,
    pub error: Option<Box<Error<'a>>>,
}

/// The parameters of every method that is read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Params<'a> {
    pub thread_id: NameRef<'a>,
    pub item_id: NameRef<'a>,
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

/// The result of any request of ours.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Response {
    pub user_agent: Name,
    pub thread: Identified,
    pub model: Option<Name>,
}

impl Response {
    /// Codex's version, out of a user agent such as `shotclock/0.177.4 (Linux)`.
    pub fn version(&self) -> Option<&str> {
        self.user_agent.0.split(['/', ' ']).nth(1)
    }
}

/// An object of which only the id is read.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Identified {
    pub id: Name,
}

/// One step of a turn, such as a message or a command, with the fields of every type.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Item<'a> {
    pub r#type: NameRef<'a>,
    pub id: Name,
    pub status: NameRef<'a>,
    pub text: Option<&'a RawValue>,
    pub command: Option<&'a RawValue>,
    pub cwd: NameRef<'a>,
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

impl Item<'_> {
    pub fn has_failed(&self) -> bool {
        matches!(self.status.as_str(), "failed" | "declined") || self.exit_code.is_some_and(|code| code != 0)
    }
}

/// A turn that has started or ended.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Turn<'a> {
    pub id: Name,
    pub status: Name,
    pub error: Option<Error<'a>>,
}

/// The error of a request, of a retry or of a turn.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Error<'a> {
    message: Option<&'a RawValue>,
    additional_details: Option<&'a RawValue>,
    /// A word, or an object with that word as its one key.
    codex_error_info: Option<&'a RawValue>,
}

impl Error<'_> {
    pub fn message(&self) -> String {
        let parts = self.message.iter().chain(&self.additional_details);
        parts.map(|part| clipped(part)).collect::<Vec<_>>().join(": ")
    }

    pub fn failure(&self, retried: Retried) -> Failure {
        let info = match self.codex_error_info.map(RawValue::get) {
            Some(json) if json.len() < MAX_ERROR_INFO_BYTES => serde_json::from_str(json).unwrap_or_default(),
            _ => Value::Null,
        };
        let reason = match (info.as_str(), status_in(&info)) {
            (_, Some(status)) => reason_of(status, retried),
            (Some("unauthorized"), _) => Reason::Auth,
            (Some("usageLimitExceeded"), _) => Reason::Quota,
            (Some("internalServerError" | "serverOverloaded" | "rateLimitExceeded"), _) => Reason::Provider,
            (None, _) if info.is_object() => Reason::Provider,
            _ => Reason::Failed,
        };
        failure(reason, &self.message())
    }
}

/// The HTTP status in details such as `{"httpConnectionFailed": {"httpStatusCode": 401}}`.
fn status_in(info: &Value) -> Option<u16> {
    let details = info.as_object()?.values().next()?;
    details["httpStatusCode"].as_u64()?.try_into().ok()
}

/// A thread's usage.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct TokenUsage {
    pub total: Tokens,
    /// Of the latest request alone.
    pub last: Tokens,
}

/// Token counts.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Tokens {
    /// Includes the tokens that were read from the cache or written to it.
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
