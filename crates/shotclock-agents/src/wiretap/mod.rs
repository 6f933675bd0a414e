//! What the model's own answers show as they pass the gateway.
//!
//! Some agents give tokens late or in part, retry a failed request silently, or name a failure in a way of their
//! own, and none knows what its tools ask of the model. The answers themselves have all that, in the formats of
//! Anthropic, OpenAI and Google, or in Bedrock's frames around Anthropic's.
//!
//! An [`AnswerReader`] turns one answer into [`ApiEvent`]s, with `wire` for the formats and `failure` for what an
//! error means. Until an answer states its usage, `length` estimates it. The [`Reconciler`] joins all that to the agent's
//! own events, and its `meter` keeps the count.

mod answer;
mod billing;
mod event;
mod event_stream;
mod failure;
mod json_array;
mod length;
mod meter;
mod reconciler;
#[cfg(test)]
mod tests;
mod wire;

pub use self::answer::AnswerReader;
pub use self::billing::Billing;
pub use self::event::ApiEvent;
pub use self::reconciler::Reconciler;
