//! What the gateway reports about the model's API.

use shotclock_core::usage::Usage;

use super::failure::ApiError;

/// Something that an answer of the model's API has shown.
#[derive(Clone, Debug, PartialEq)]
pub enum ApiEvent {
    /// The API has taken the request.
    Accepted,
    /// The model has written something, as opposed to a ping.
    Content,
    /// Tokens that have not been reported before.
    Tokens(Usage),
    /// The estimate has changed of the output tokens that the answer has written and not yet stated.
    Unstated { before: u64, now: u64 },
    /// The answer is an error, or was cut off or refused.
    Failed(ApiError),
    /// The model has ended a streamed answer of its own accord.
    Completed,
    /// The answer is over, and has not stated all of its usage.
    Uncounted,
    /// The answer is over, in whatever way, and has used this much in all.
    Closed(Usage),
}
