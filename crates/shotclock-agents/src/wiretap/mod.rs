//! What the model's own answers show as they pass the gateway.
//!
//! Some agents give tokens late or in part, and retry a failed request silently. The answers themselves have
//! the tokens and the status, in the formats of Anthropic, OpenAI and Google.

mod event;
mod reconciler;
mod usage;

pub use self::event::{ApiError, ApiEvent};
pub use self::reconciler::Reconciler;
pub use self::usage::UsageReader;
