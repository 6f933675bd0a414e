//! The parts of an answer that matter here, under the names of every API.

use serde::Deserialize;
use serde::de::IgnoredAny;
use shotclock_core::usage::Usage;

use crate::json::or_default;

/// A whole answer, or one event of a stream.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Event {
    r#type: Option<String>,
    /// Anthropic's first event and OpenAI's last hold the answer. An error's text goes by the same name.
    #[serde(alias = "response", deserialize_with = "or_default")]
    message: Answer,
    #[serde(alias = "promptFeedback", deserialize_with = "or_default")]
    delta: Ending,
    #[serde(alias = "candidates", deserialize_with = "or_default")]
    choices: Vec<Ending>,
    #[serde(alias = "usageMetadata")]
    usage: Option<Tokens>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    usage: Option<Tokens>,
    incomplete_details: Option<Ending>,
}

/// A part of an event that may say why the answer has ended.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ending {
    #[serde(alias = "stop_reason", alias = "finish_reason", alias = "finishReason", alias = "blockReason")]
    reason: Option<String>,
}

/// How the model has ended an answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stop {
    Completed,
    CutOff,
    Refused,
}

impl Event {
    /// The running total of the answer.
    pub fn usage(&self) -> Option<Usage> {
        self.usage.as_ref().or(self.message.usage.as_ref()).map(Tokens::usage)
    }

    pub fn is_error(&self) -> bool {
        self.error.is_some() || matches!(self.r#type.as_deref(), Some("error" | "response.failed"))
    }

    pub fn stop(&self) -> Option<Stop> {
        if self.r#type.as_deref() == Some("response.completed") {
            return Some(Stop::Completed);
        }
        Some(match self.stop_reason()? {
            "max_tokens"
            | "model_context_window_exceeded"
            | "length"
            | "max_output_tokens"
            | "MAX_TOKENS" => Stop::CutOff,
            "refusal" | "content_filter" | "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT"
            | "SPII" => Stop::Refused,
            _ => Stop::Completed,
        })
    }

    fn stop_reason(&self) -> Option<&str> {
        let endings = [Some(&self.delta), self.choices.first(), self.message.incomplete_details.as_ref()];
        endings
            .into_iter()
            .flatten()
            .find_map(|ending| ending.reason.as_deref().filter(|reason| !reason.is_empty()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    #[serde(alias = "prompt_tokens", alias = "promptTokenCount")]
    input_tokens: Option<u64>,
    #[serde(alias = "completion_tokens", alias = "candidatesTokenCount")]
    output_tokens: Option<u64>,
    #[serde(rename = "thoughtsTokenCount")]
    thought_tokens: Option<u64>,
    // Anthropic counts these two apart from the input, and the others count theirs in it.
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    #[serde(alias = "cachedContentTokenCount")]
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    #[serde(alias = "prompt_tokens_details")]
    input_tokens_details: Option<Box<Tokens>>,
}

impl Tokens {
    fn usage(&self) -> Usage {
        let details = self.input_tokens_details.as_deref();
        let read = self.cached_tokens.or(details.and_then(|details| details.cached_tokens)).unwrap_or(0);
        let written = details.and_then(|details| details.cache_write_tokens).unwrap_or(0);
        Usage {
            input_tokens: self.input_tokens.unwrap_or(0).saturating_sub(read).saturating_sub(written),
            output_tokens: self.output_tokens.unwrap_or(0).saturating_add(self.thought_tokens.unwrap_or(0)),
            cache_read_tokens: self.cache_read_input_tokens.unwrap_or(read),
            cache_write_tokens: self.cache_creation_input_tokens.unwrap_or(written),
            cost_usd: None,
        }
    }
}
