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
    usage: Option<Tokens>,
    #[serde(rename = "usageMetadata")]
    usage_metadata: Option<GoogleTokens>,
    #[serde(deserialize_with = "or_default")]
    timings: Option<Timings>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    usage: Option<Tokens>,
    incomplete_details: Option<Ending>,
}

/// A part of an event that may say why the answer has ended. Some servers give several of these at once.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ending {
    #[serde(alias = "finishReason", alias = "blockReason")]
    finish_reason: Option<String>,
    #[serde(alias = "reason", deserialize_with = "or_default")]
    stop_reason: Option<String>,
}

impl Ending {
    fn reason(&self) -> Option<&str> {
        [&self.finish_reason, &self.stop_reason]
            .into_iter()
            .flatten()
            .map(String::as_str)
            .find(|reason| !reason.is_empty())
    }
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
        let tokens = self.usage.as_ref().or(self.message.usage.as_ref());
        let of_google = self.usage_metadata.as_ref().map(GoogleTokens::usage);
        tokens.map(Tokens::usage).or(of_google).or(self.timings.as_ref().map(Timings::usage))
    }

    /// Google says only in its last event how much of the prompt was cached.
    pub fn has_provisional_usage(&self) -> bool {
        self.usage_metadata.is_some() && self.stop().is_none()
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
        endings.into_iter().flatten().find_map(Ending::reason)
    }
}

/// The counts of Anthropic's API and of OpenAI's two. A proxy may give those of several at once.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<CachedTokens>,
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<CachedTokens>,
    // Anthropic counts these two apart from `input_tokens`, and OpenAI counts its own in the input.
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct CachedTokens {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl Tokens {
    fn usage(&self) -> Usage {
        let details = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let read = details.cached_tokens.max(self.cache_read_input_tokens).unwrap_or(0);
        let written = details.cache_write_tokens.max(self.cache_creation_input_tokens).unwrap_or(0);
        let input = self.input_tokens.max(self.prompt_tokens).unwrap_or(0);
        let includes_cached = self.prompt_tokens > Some(0) || self.input_tokens_details.is_some();
        Usage {
            input_tokens: if includes_cached {
                input.saturating_sub(read).saturating_sub(written)
            } else {
                input
            },
            output_tokens: self.output_tokens.max(self.completion_tokens).unwrap_or(0),
            cache_read_tokens: read,
            cache_write_tokens: written,
            cost_usd: None,
        }
    }
}

/// llama.cpp ends a chat completion with these, also where the request has not asked for usage.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Timings {
    prompt_n: u64,
    cache_n: u64,
    predicted_n: u64,
}

impl Timings {
    fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.prompt_n,
            output_tokens: self.predicted_n,
            cache_read_tokens: self.cache_n,
            ..Usage::default()
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GoogleTokens {
    prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

impl GoogleTokens {
    fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.prompt_token_count.saturating_sub(self.cached_content_token_count),
            output_tokens: self.candidates_token_count.saturating_add(self.thoughts_token_count),
            cache_read_tokens: self.cached_content_token_count,
            ..Usage::default()
        }
    }
}
