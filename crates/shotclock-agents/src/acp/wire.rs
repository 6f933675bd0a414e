//! The parts of an ACP agent's lines that are read. Text stays raw until it is wanted.

use serde::Deserialize;
use serde_json::value::RawValue;
use shotclock_core::usage::Usage;

use crate::json::{Few, Name, Word, or_default};
use crate::translate::Part;

/// The id of the session setting that holds the model.
pub(super) const MODEL_OPTION: &str = "model";

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Line<'a> {
    pub id: Option<&'a RawValue>,
    pub method: Option<Word<'a>>,
    pub params: Option<Params<'a>>,
    #[serde(deserialize_with = "or_default")]
    pub result: Option<Box<Answer>>,
    pub error: Option<Error<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Params<'a> {
    pub session_id: Word<'a>,
    #[serde(alias = "toolCall")]
    pub update: Update<'a>,
    pub options: Few<Choice>,
    pub request_id: Option<&'a RawValue>,
    pub message: Option<&'a RawValue>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Update<'a> {
    pub session_update: Word<'a>,
    /// One block in a message's chunk, and a list of them in a call.
    pub content: Few<Part<'a>>,
    pub tool_call_id: Name,
    pub status: Word<'a>,
    pub name: Word<'a>,
    pub kind: Word<'a>,
    pub title: Option<&'a RawValue>,
    pub locations: Few<Location>,
    pub raw_input: Option<&'a RawValue>,
    pub raw_output: Option<&'a RawValue>,
    #[serde(deserialize_with = "or_default")]
    pub cost: Option<Cost>,
}

impl Update<'_> {
    pub fn ends_call(&self) -> bool {
        matches!(&*self.status.0, "completed" | "failed")
    }
}

/// Of the whole session.
#[derive(Debug, Deserialize)]
pub(super) struct Cost {
    pub amount: f64,
    pub currency: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Choice {
    pub option_id: Name,
    pub kind: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Answer {
    pub protocol_version: Option<u32>,
    pub agent_capabilities: Capabilities,
    pub agent_info: Option<Info>,
    pub session_id: Name,
    pub modes: Option<Modes>,
    #[serde(deserialize_with = "or_default")]
    config_options: Few<ConfigOption>,
    pub stop_reason: Name,
    #[serde(deserialize_with = "or_default")]
    pub usage: Tokens,
}

impl Answer {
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

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Capabilities {
    pub load_session: bool,
    pub session_capabilities: SessionCapabilities,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct SessionCapabilities {
    pub resume: Option<serde::de::IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Info {
    pub version: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Error<'a> {
    pub code: i64,
    pub message: Option<&'a RawValue>,
}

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
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Modes {
    current_mode_id: Name,
    available_modes: Few<Mode>,
}

#[derive(Debug, Deserialize)]
struct Mode {
    id: Name,
}

impl Modes {
    pub fn offer_a_change_to(&self, wanted: &str) -> bool {
        self.current_mode_id.0 != wanted && self.available_modes.0.iter().any(|mode| mode.id.0 == wanted)
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Location {
    pub path: String,
}
