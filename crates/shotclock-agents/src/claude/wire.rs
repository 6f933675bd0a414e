//! The parts of Claude Code's lines that are read. Text stays raw until it is wanted.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use shotclock_core::usage::Usage;

use crate::json::{Few, Name, or_default};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Type {
    // Lines.
    StreamEvent,
    Assistant,
    User,
    System,
    Result,
    CommandLifecycle,
    ControlRequest,
    ControlCancelRequest,
    ControlResponse,
    RateLimitEvent,
    // Stream events.
    MessageStart,
    ContentBlockStart,
    ContentBlockDelta,
    MessageDelta,
    // Content blocks.
    Text,
    ToolUse,
    ToolResult,
    #[default]
    #[serde(other)]
    Other,
}

/// The lines that carry the model's work, which are nearly all of them.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct ModelLine<'a> {
    pub r#type: Type,
    pub event: StreamEvent<'a>,
    pub message: Message<'a>,
    pub parent_tool_use_id: Option<Name>,
    pub is_api_error_message: bool,
    pub error: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct StreamEvent<'a> {
    pub r#type: Type,
    pub delta: Delta<'a>,
    pub message: Option<Box<Message<'a>>>,
    pub usage: Option<Box<Tokens>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Delta<'a> {
    pub text: Option<&'a RawValue>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Message<'a> {
    pub id: Name,
    pub content: Few<Block<'a>>,
    pub usage: Option<Box<Tokens>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Block<'a> {
    pub r#type: Type,
    pub text: Option<&'a RawValue>,
    #[serde(alias = "tool_use_id")]
    pub id: Name,
    pub name: Name,
    pub input: Option<&'a RawValue>,
    pub content: Option<&'a RawValue>,
    pub is_error: Option<bool>,
}

/// The API spells these one way, and Claude Code's own totals another.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Tokens {
    #[serde(alias = "inputTokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "outputTokens")]
    output_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: Option<u64>,
}

impl Tokens {
    pub fn usage(self) -> Usage {
        Usage {
            input_tokens: self.input_tokens.unwrap_or(0),
            output_tokens: self.output_tokens.unwrap_or(0),
            cache_read_tokens: self.cache_read_input_tokens.unwrap_or(0),
            cache_write_tokens: self.cache_creation_input_tokens.unwrap_or(0),
            cost_usd: None,
        }
    }
}

/// The session's running totals, subagents included.
pub(super) fn totals(cost_usd: Option<f64>, by_model: Option<&RawValue>) -> Usage {
    let by_model = by_model.map(RawValue::get).filter(|text| text.len() < 1 << 20);
    let by_model: BTreeMap<String, Tokens> =
        by_model.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    by_model.into_values().map(Tokens::usage).fold(Usage { cost_usd, ..Usage::default() }, Usage::plus)
}

#[derive(Debug, Deserialize)]
pub(super) struct Head {
    #[serde(default)]
    pub r#type: Type,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct System {
    pub subtype: Name,
    pub session_id: Name,
    pub claude_code_version: Name,
    pub status: Name,
    pub tasks: Few<Task>,
    pub attempt: u32,
    pub error: Name,
    pub error_status: Option<u16>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Task {
    pub task_id: Name,
    pub description: Name,
    pub ambient: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct TurnResult<'a> {
    pub subtype: Name,
    pub is_error: bool,
    pub result: Option<&'a RawValue>,
    pub errors: Few<&'a RawValue>,
    pub terminal_reason: Name,
    pub api_error_status: Option<u16>,
    pub startup_failure_reason: Name,
    /// Set on a turn that no message asked for.
    pub origin: Option<&'a RawValue>,
    pub user_message_uuids: Option<Few<Name>>,
    pub permission_denials: Few<Denial>,
    #[serde(deserialize_with = "or_default")]
    pub total_cost_usd: Option<f64>,
    #[serde(rename = "modelUsage")]
    pub model_usage: Option<&'a RawValue>,
    /// Of this turn alone.
    #[serde(deserialize_with = "or_default")]
    pub usage: Option<Tokens>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Denial {
    pub tool_use_id: Name,
    pub tool_name: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Lifecycle {
    pub command_uuid: Name,
    pub state: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct ControlRequest<'a> {
    pub request_id: Name,
    pub request: Request<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Request<'a> {
    pub subtype: Name,
    pub tool_name: Name,
    pub tool_use_id: Option<Name>,
    pub input: Option<&'a RawValue>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct ControlResponse<'a> {
    pub response: Response<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Response<'a> {
    pub request_id: Name,
    pub response: Option<UsageResponse<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct UsageResponse<'a> {
    pub session: SessionUsage<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct SessionUsage<'a> {
    pub total_cost_usd: Option<f64>,
    pub model_usage: Option<&'a RawValue>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct RateLimitEvent {
    pub rate_limit_info: RateLimit,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RateLimit {
    pub status: Name,
    pub resets_at: Option<i64>,
    pub is_using_overage: bool,
}
