//! The parts of pi's lines that are read. Text stays raw until it is wanted.

use serde::Deserialize;
use serde_json::value::RawValue;
use shotclock_core::usage::Usage;

use crate::json::{Name, NameRef, or_default};

/// An event or a response, with the fields of every type.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Line<'a> {
    pub r#type: NameRef<'a>,
    pub assistant_message_event: Update<'a>,
    /// An object, or in a dialog a string.
    pub message: Option<&'a RawValue>,
    pub tool_call_id: Name,
    pub tool_name: Name,
    pub args: Option<&'a RawValue>,
    pub result: Option<ResultBody<'a>>,
    pub is_error: bool,
    #[serde(alias = "error")]
    pub error_message: Option<&'a RawValue>,
    pub aborted: bool,
    pub id: Name,
    pub method: Name,
    pub title: Name,
    pub placeholder: Option<&'a RawValue>,
    pub command: Name,
    pub success: bool,
    #[serde(deserialize_with = "or_default")]
    pub data: Option<Box<State>>,
}

/// The next part of the model's response.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Update<'a> {
    pub r#type: NameRef<'a>,
    pub delta: Option<&'a RawValue>,
}

/// A whole message of the conversation.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Message<'a> {
    pub role: Name,
    pub stop_reason: Name,
    pub error_message: Option<&'a RawValue>,
    #[serde(deserialize_with = "or_default")]
    pub usage: Tokens,
}

/// The result of a call, or of compaction.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct ResultBody<'a> {
    pub content: Option<&'a RawValue>,
    #[serde(deserialize_with = "or_default")]
    pub usage: Tokens,
}

/// The data of a response to `get_state` or `prompt`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct State {
    pub session_id: Name,
    pub message_count: u64,
    pub model: Option<Model>,
    pub disposition: Name,
}

/// The model that the session is on.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Model {
    pub provider: Name,
    pub id: Name,
    pub cost: Cost,
}

/// A model's prices, or what a request has cost.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Cost {
    pub output: f64,
    total: f64,
}

/// The usage of one request.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Tokens {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    cost: Cost,
}

impl Tokens {
    pub fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.input,
            output_tokens: self.output,
            cache_read_tokens: self.cache_read,
            cache_write_tokens: self.cache_write,
            // pi gives 0 for a model whose prices it does not know.
            cost_usd: (self.cost.total > 0.0).then_some(self.cost.total),
        }
    }
}
