//! The parts of an ACP agent's lines that are read. Text stays raw until it is wanted.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use shotclock_core::agent::{Failure, Json};
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use crate::content::ContentBlock;
use crate::json::{Items, Name, NameRef, call_input, or_default};
use crate::rpc;
use crate::text::clipped;
use crate::translate::{Retried, failure, reason_of};

/// The id of the session setting that holds the model.
pub(super) const MODEL_OPTION: &str = "model";
/// The id of the one that holds the effort.
pub(super) const EFFORT_OPTION: &str = "effort";
/// The error code with which an agent asks for a sign-in.
const AUTH_REQUIRED: i64 = -32000;

/// A request, a response or a notification.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Line<'a> {
    pub id: Option<&'a RawValue>,
    pub method: Option<NameRef<'a>>,
    pub params: Option<Params<'a>>,
    #[serde(deserialize_with = "or_default")]
    pub result: Option<Box<Response>>,
    pub error: Option<Error<'a>>,
}

/// The parameters of every method that is read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Params<'a> {
    pub session_id: NameRef<'a>,
    #[serde(alias = "toolCall")]
    pub update: Update<'a>,
    pub options: Items<PermissionOption>,
    pub request_id: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    /// The type of one of Copilot's events.
    #[serde(rename = "type")]
    pub event_type: Option<&'a RawValue>,
    pub data: Option<&'a RawValue>,
}

impl Params<'_> {
    /// The text of one of the bridge's notifications.
    pub fn message(&self) -> String {
        self.message.map(clipped).unwrap_or_default()
    }
}

/// An update of the session, or the call that a request for permission is about.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Update<'a> {
    pub session_update: NameRef<'a>,
    /// One block in a message's chunk, and a list of them in a call.
    pub content: Items<ContentBlock<'a>>,
    pub tool_call_id: Name,
    pub status: NameRef<'a>,
    pub name: NameRef<'a>,
    pub kind: NameRef<'a>,
    pub title: Option<&'a RawValue>,
    pub locations: Items<Location>,
    pub raw_input: Option<&'a RawValue>,
    pub raw_output: Option<&'a RawValue>,
    #[serde(deserialize_with = "or_default")]
    pub cost: Option<Cost>,
    #[serde(rename = "_meta")]
    meta: Option<&'a RawValue>,
}

/// What Qwen Code adds to an update.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Meta {
    tool_name: Name,
    /// It is `preparing` while the model writes a call's input.
    pub phase: Name,
    /// The usage of one answer, whose input includes the cached tokens.
    pub usage: Tokens,
}

impl Update<'_> {
    pub fn meta(&self) -> Meta {
        self.meta.and_then(|meta| serde_json::from_str(meta.get()).ok()).unwrap_or_default()
    }

    /// The name of the call's tool, or else its kind.
    pub fn tool(&self) -> String {
        let meta = self.meta();
        let names = [self.name.as_str(), meta.tool_name.as_str(), self.kind.as_str()];
        names.into_iter().find(|name| !name.is_empty()).unwrap_or("other").into()
    }

    /// The call's input, or one made of its title for an agent that gives no more.
    pub fn input(&self) -> Json {
        if self.raw_input.is_some() {
            return call_input(self.raw_input);
        }
        let key = if self.kind.0 == "execute" { "command" } else { "description" };
        Json::of(&json!({ key: self.title.map(clipped) }))
    }

    pub fn ends_call(&self) -> bool {
        matches!(self.status.as_str(), "completed" | "failed")
    }
}

/// What the whole session has cost.
#[derive(Debug, Deserialize)]
pub(super) struct Cost {
    pub amount: f64,
    pub currency: Name,
}

/// One of the replies that a request for permission offers.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PermissionOption {
    pub option_id: Name,
    pub kind: Name,
}

/// The result of any request of ours.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Response {
    pub protocol_version: Option<u32>,
    pub agent_capabilities: Capabilities,
    pub agent_info: Option<Info>,
    pub session_id: Name,
    pub modes: Option<Modes>,
    #[serde(deserialize_with = "or_default")]
    config_options: Items<ConfigOption>,
    pub stop_reason: Name,
    #[serde(deserialize_with = "or_default")]
    pub usage: Tokens,
}

impl Response {
    /// The model that the session is on, if the agent says.
    pub fn model(&self) -> Option<&str> {
        let option = self.config_options.0.iter().find(|option| option.id.0 == MODEL_OPTION)?;
        Some(&option.current_value.0)
    }
}

/// A setting of a session.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConfigOption {
    id: Name,
    /// Other settings than the model may have a boolean here.
    #[serde(deserialize_with = "or_default")]
    current_value: Name,
}

/// What the agent says that it can do.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Capabilities {
    pub load_session: bool,
    pub session_capabilities: SessionCapabilities,
    pub mcp_capabilities: McpCapabilities,
}

/// The ways to reach an MCP server that the agent has, beside starting it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct McpCapabilities {
    pub http: bool,
}

/// The optional methods on a session that the agent has.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct SessionCapabilities {
    pub resume: Option<serde::de::IgnoredAny>,
}

/// What the agent says about itself.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Info {
    pub version: Name,
}

/// The error of a request of ours.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Error<'a> {
    code: i64,
    message: Option<&'a RawValue>,
    data: Option<&'a RawValue>,
}

/// The `data` of an error, in which some agents say what an "Internal error" was.
#[derive(Debug, Deserialize)]
struct ErrorData<'a> {
    #[serde(borrow)]
    details: &'a RawValue,
}

impl Error<'_> {
    pub fn failure(&self) -> Failure {
        let reason = match self.code {
            AUTH_REQUIRED => Reason::Auth,
            // Some agents give the model's HTTP status as the code.
            status @ 400..600 => reason_of(status as u16, Retried::No),
            rpc::PARSE_ERROR | rpc::INVALID_REQUEST | rpc::METHOD_NOT_FOUND | rpc::INVALID_PARAMS => {
                Reason::Protocol
            }
            _ => Reason::Failed,
        };
        let mut message = self.message.map(clipped).unwrap_or_default();
        if let Some(data) = self.data
            && let Ok(ErrorData { details }) = serde_json::from_str(data.get())
        {
            message = format!("{message}: {}", clipped(details));
        }
        failure(reason, &message)
    }
}

/// The usage of a turn.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
    cached_read_tokens: Option<u64>,
    cached_write_tokens: Option<u64>,
}

impl Tokens {
    pub fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.input_tokens,
            output_tokens: self.output_tokens,
            cache_read_tokens: self.cached_read_tokens.unwrap_or(0),
            cache_write_tokens: self.cached_write_tokens.unwrap_or(0),
            cost_usd: None,
        }
    }

    /// The usage, for an agent that counts the cached tokens as input too.
    pub fn usage_with_cached_input(&self) -> Usage {
        let usage = self.usage();
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        Usage { input_tokens: usage.input_tokens.saturating_sub(cached), ..usage }
    }
}

/// The session's permission modes.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Modes {
    current_mode_id: Name,
    available_modes: Items<Mode>,
}

/// One permission mode.
#[derive(Debug, Deserialize)]
struct Mode {
    id: Name,
}

impl Modes {
    pub fn can_change_to(&self, wanted: &str) -> bool {
        self.current_mode_id.0 != wanted && self.available_modes.0.iter().any(|mode| mode.id.0 == wanted)
    }
}

/// A file that a call touches.
#[derive(Debug, Deserialize)]
pub(super) struct Location {
    pub path: String,
}
