//! What the model's own answers show as they pass the gateway.
//!
//! Some agents give tokens late or in part, and retry a failed request without a word. The answers
//! themselves have the tokens and the status, in the formats of Anthropic, OpenAI and Google.

use jiff::Timestamp;
use memchr::memmem;
use serde::Deserialize;
use shotclock_core::agent::{AgentEvent, Failure};
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use crate::translate::{reason_of, retrying};

/// The last event of a response can repeat all of it.
const LINE_BYTES: usize = 8 << 20;

const BILLING: [&str; 4] =
    ["billing_error", "insufficient_quota", "usage_limit_reached", "credit balance is too low"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Heard {
    Success,
    Error(ApiError),
    /// Tokens that have not been heard of before.
    Tokens(Usage),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ApiError {
    status: u16,
    is_of_billing: bool,
    resets: Option<Timestamp>,
}

impl ApiError {
    /// `body` is its start, and `retry_at` what its `retry-after` header comes to.
    pub fn new(status: u16, body: &[u8], retry_at: Option<Timestamp>) -> Self {
        let resets = || {
            Timestamp::from_second(
                serde_json::from_slice::<serde_json::Value>(body).ok()?["error"]["resets_at"].as_i64()?,
            )
            .ok()
        };
        let is_of_billing =
            status < 500 && BILLING.iter().any(|words| memmem::find(body, words.as_bytes()).is_some());
        Self { status, is_of_billing, resets: retry_at.or_else(resets) }
    }
}

/// Reads the body of one successful response.
#[derive(Debug, Default)]
pub struct Response {
    line: Vec<u8>,
    /// Each mention of usage is a running total.
    so_far: Usage,
}

impl Response {
    pub fn read(&mut self, bytes: &[u8]) -> Option<Heard> {
        let before = self.so_far;
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.line.len() < LINE_BYTES {
                self.line.extend_from_slice(piece);
            }
            // An answer that is not streamed is one document, however many lines it has.
            if piece.ends_with(b"\n") && !self.line.starts_with(b"{") {
                self.finish();
            }
        }
        self.growth_since(before)
    }

    pub fn finish(&mut self) -> Option<Heard> {
        let before = self.so_far;
        self.so_far = before.max(usage_in(&self.line).unwrap_or_default());
        self.line.clear();
        self.growth_since(before)
    }

    fn growth_since(&self, before: Usage) -> Option<Heard> {
        (self.so_far != before).then(|| Heard::Tokens(self.so_far.since(before)))
    }
}

fn usage_in(line: &[u8]) -> Option<Usage> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Event {
        #[serde(alias = "response")]
        message: Option<Box<Event>>,
        #[serde(alias = "usageMetadata")]
        usage: Option<Tokens>,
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
        // Anthropic counts these two apart from the input, and the others count cached tokens in it.
        cache_read_input_tokens: Option<u64>,
        cache_creation_input_tokens: Option<u64>,
        #[serde(alias = "cachedContentTokenCount")]
        cached_tokens: Option<u64>,
        #[serde(alias = "prompt_tokens_details")]
        input_tokens_details: Option<Box<Tokens>>,
    }
    memmem::find(line, b"\"usage")?;
    let Event { message, usage } =
        serde_json::from_slice(line.strip_prefix(b"data:").unwrap_or(line)).ok()?;
    let tokens = usage.or_else(|| message?.usage)?;
    let cached = tokens.cached_tokens.or_else(|| tokens.input_tokens_details?.cached_tokens).unwrap_or(0);
    Some(Usage {
        input_tokens: tokens.input_tokens.unwrap_or(0).saturating_sub(cached),
        output_tokens: tokens.output_tokens.unwrap_or(0).saturating_add(tokens.thought_tokens.unwrap_or(0)),
        cache_read_tokens: tokens.cache_read_input_tokens.unwrap_or(cached),
        cache_write_tokens: tokens.cache_creation_input_tokens.unwrap_or(0),
        cost_usd: None,
    })
}

/// Joins what the gateway has heard to what one process of the agent says.
#[derive(Debug, Default)]
pub struct Witness {
    /// The agent tells of its own tokens and retries in time, so only what an error means is added.
    is_candid: bool,
    /// A login's token can expire, and the agent renews it after the first refusal.
    renews_login: bool,
    has_heard_tokens: bool,
    /// The last answer if it was an error, and how many errors came in a row.
    errors: Option<(ApiError, u32)>,
}

impl Witness {
    pub fn new(is_candid: bool, renews_login: bool) -> Self {
        Self { is_candid, renews_login, ..Self::default() }
    }

    pub fn on_heard(&mut self, heard: Heard) -> Option<AgentEvent> {
        let event = match heard {
            Heard::Tokens(tokens) => {
                self.has_heard_tokens = !self.is_candid;
                AgentEvent::Usage(tokens)
            }
            Heard::Success => self.errors.take().map(|_| AgentEvent::ProviderAnswered)?,
            Heard::Error(error @ ApiError { status, is_of_billing, resets }) => {
                let (_, count) = *self.errors.insert((error, self.errors.map_or(1, |(_, count)| count + 1)));
                let reason =
                    if is_of_billing && resets.is_none() { Reason::Quota } else { reason_of(status, true) };
                let failure = Failure::new(reason, format!("the model API answered {status}"));
                // After a 403 an agent may try another model.
                let is_early = reason == Reason::Auth && count == 1 && (self.renews_login || status == 403);
                (reason != Reason::Failed && !is_early).then(|| retrying(failure))?
            }
        };
        (!self.is_candid).then_some(event)
    }

    pub fn on_said(&mut self, mut event: AgentEvent) -> Option<AgentEvent> {
        match &mut event {
            // Its tokens are those that were heard before, but only the agent knows their cost.
            AgentEvent::Usage(usage) if self.has_heard_tokens => {
                *usage = Usage { cost_usd: Some(usage.cost_usd?), ..Usage::default() };
            }
            // Some tell of their retries as thoughts.
            AgentEvent::Progress { .. }
                if !self.is_candid && self.errors.is_some_and(|(error, _)| error.status >= 429) =>
            {
                return None;
            }
            AgentEvent::TurnEnded(turn) => {
                if let Some((failure, (error, count))) = turn.failure.as_mut().zip(self.errors.take()) {
                    if error.is_of_billing || (error.status == 429 && error.resets.is_some()) {
                        (failure.reason, failure.resets) = (Reason::Quota, failure.resets.or(error.resets));
                    } else if failure.reason == Reason::Failed {
                        failure.reason = reason_of(error.status, count > 1);
                    }
                }
            }
            _ => {}
        }
        Some(event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_api_gives_the_same_tokens_however_its_answer_is_cut() {
        let bodies = [
            "data: {\"message\":{\"usage\":{\"input_tokens\":80,\"cache_read_input_tokens\":20,\"output_tokens\":1}}}\n\ndata: {\"usage\":{\"output_tokens\":10}}\n\n",
            "data: {\"response\":{\"usage\":null}}\r\ndata: {\"response\":{\"usage\":{\"input_tokens\":100,\"input_tokens_details\":{\"cached_tokens\":20},\"output_tokens\":10}}}\r\n",
            "{\n\"usage\":{\"prompt_tokens\":100,\n\"prompt_tokens_details\":{\"cached_tokens\":20},\"completion_tokens\":10}}",
            "data: {\"usageMetadata\":{\"promptTokenCount\":100,\"cachedContentTokenCount\":20,\"candidatesTokenCount\":4,\"thoughtsTokenCount\":6}}\n",
        ];
        for (body, size) in bodies.into_iter().flat_map(|body| [1, 7, 1000].map(|size| (body, size))) {
            let mut response = Response::default();
            let heard: Vec<_> =
                body.as_bytes().chunks(size).filter_map(|bytes| response.read(bytes)).collect();
            let heard = heard.into_iter().chain(response.finish());
            let total = heard.fold(Usage::default(), |total, heard| {
                if let Heard::Tokens(more) = heard { total.plus(more) } else { total }
            });
            assert_eq!(
                total,
                Usage { input_tokens: 80, output_tokens: 10, cache_read_tokens: 20, ..Usage::default() },
                "{body}"
            );
        }
    }
}
