//! The parts of Claude Code's lines that are read. Text stays raw until it is wanted.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use shotclock_core::usage::Usage;

use crate::json::{Items, Name, or_default};

/// Usage by model that is longer than this is not parsed.
const MAX_TOTALS_BYTES: usize = 1 << 20;

/// The `type` of a line, of a stream event or of a content block.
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

impl Type {
    /// Whether a line of this type is a [`ModelLine`].
    pub fn is_model_line(self) -> bool {
        matches!(self, Self::StreamEvent | Self::Assistant | Self::User)
    }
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

/// An event of the API's stream, as Claude Code passes it on.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct StreamEvent<'a> {
    pub r#type: Type,
    pub delta: Delta<'a>,
    pub message: Option<Box<Message<'a>>>,
    pub usage: Option<Box<Tokens>>,
}

/// The next part of a block.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Delta<'a> {
    pub text: Option<&'a RawValue>,
}

/// A response of the model, or the results of its calls.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Message<'a> {
    pub id: Name,
    pub content: Items<Block<'a>>,
    pub usage: Option<Box<Tokens>>,
}

/// Text, a call, or the result of a call.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Block<'a> {
    pub r#type: Type,
    pub text: Option<&'a RawValue>,
    pub thinking: Option<&'a RawValue>,
    #[serde(alias = "tool_use_id")]
    pub id: Name,
    pub name: Name,
    pub input: Option<&'a RawValue>,
    pub content: Option<&'a RawValue>,
    pub is_error: Option<bool>,
}

/// Token counts, which the API spells one way and Claude Code's own totals another.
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
    let mut total = Usage { cost_usd, ..Usage::default() };
    if let Some(json) = by_model.map(RawValue::get)
        && json.len() < MAX_TOTALS_BYTES
    {
        let by_model: BTreeMap<String, Tokens> = serde_json::from_str(json).unwrap_or_default();
        for tokens in by_model.into_values() {
            total = total.plus(tokens.usage());
        }
    }
    total
}

/// The part that every line has.
#[derive(Debug, Deserialize)]
pub(super) struct Head {
    #[serde(default)]
    pub r#type: Type,
}

/// A `system` line, with the fields of all its subtypes.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct System {
    pub subtype: Name,
    pub session_id: Name,
    pub model: Option<Name>,
    pub claude_code_version: Name,
    pub status: Name,
    pub tasks: Items<Task>,
    pub attempt: u32,
    pub error: Name,
    pub error_status: Option<u16>,
}

/// A background shell or subagent.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Task {
    pub task_id: Name,
    pub description: Name,
    pub ambient: bool,
}

/// The `result` line that ends a turn.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct TurnResult<'a> {
    pub subtype: Name,
    pub is_error: bool,
    pub result: Option<&'a RawValue>,
    pub errors: Items<&'a RawValue>,
    pub terminal_reason: Name,
    pub api_error_status: Option<u16>,
    pub startup_failure_reason: Name,
    /// Set on a turn that no message asked for.
    pub origin: Option<&'a RawValue>,
    pub user_message_uuids: Option<Items<Name>>,
    pub permission_denials: Items<Denial>,
    #[serde(deserialize_with = "or_default")]
    pub total_cost_usd: Option<f64>,
    #[serde(rename = "modelUsage")]
    pub model_usage: Option<&'a RawValue>,
    /// Of this turn alone.
    #[serde(deserialize_with = "or_default")]
    pub usage: Option<Tokens>,
}

/// A call that was denied during the turn.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Denial {
    pub tool_use_id: Name,
    pub tool_name: Name,
}

/// What has become of one of our messages.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Lifecycle {
    pub command_uuid: Name,
    pub state: Name,
}

/// A request of Claude Code's, or its withdrawal.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct ControlRequest<'a> {
    pub request_id: Name,
    pub request: RequestBody<'a>,
}

/// What is asked. For a hook, `input` is a [`HookInput`].
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct RequestBody<'a> {
    pub subtype: Name,
    pub tool_name: Name,
    pub tool_use_id: Option<Name>,
    pub input: Option<&'a RawValue>,
}

/// The call that a pre-tool hook is run for.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct HookInput<'a> {
    pub tool_name: Name,
    pub tool_input: Option<&'a RawValue>,
    pub cwd: Option<String>,
}

impl<'a> HookInput<'a> {
    /// An input that does not parse is a call of no known tool, which still has to be ruled on.
    pub fn of(input: Option<&'a RawValue>) -> Self {
        serde_json::from_str(input.unwrap_or(RawValue::NULL).get()).unwrap_or_default()
    }
}

/// The answer to a control request of ours.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct ControlResponse<'a> {
    pub response: ResponseBody<'a>,
}

/// Which request is answered, and with what.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct ResponseBody<'a> {
    pub request_id: Name,
    pub response: Option<UsageResponse<'a>>,
}

/// The answer to `get_usage`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct UsageResponse<'a> {
    pub session: SessionUsage<'a>,
}

/// The session's running totals.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct SessionUsage<'a> {
    pub total_cost_usd: Option<f64>,
    pub model_usage: Option<&'a RawValue>,
}

/// A change in a subscription's rate limit.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct RateLimitEvent {
    pub rate_limit_info: RateLimit,
}

/// The state of a subscription's rate limit.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RateLimit {
    pub status: Name,
    pub resets_at: Option<i64>,
    pub is_using_overage: bool,
}
