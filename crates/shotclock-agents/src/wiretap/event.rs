//! What the gateway reports about the model's API.

use jiff::Timestamp;
use memchr::memmem;
use serde_json::Value;
use shotclock_core::usage::Usage;

/// An error whose body holds one of these is about the account's money or plan.
const BILLING_MARKERS: [&str; 4] =
    ["billing_error", "insufficient_quota", "usage_limit_reached", "credit balance is too low"];

/// Something that an answer of the model's API has shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApiEvent {
    Success,
    Error(ApiError),
    /// Tokens that have not been reported before.
    Tokens(Usage),
}

/// An answer with a status of 400 or above.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ApiError {
    pub(super) status: u16,
    pub(super) is_billing: bool,
    /// When the API says that a request will be taken again.
    pub(super) resets: Option<Timestamp>,
}

impl ApiError {
    /// `body` may be only the start of it, and `retry_at` is what the `retry-after` header comes to.
    pub fn new(status: u16, body: &[u8], retry_at: Option<Timestamp>) -> Self {
        let has_marker = BILLING_MARKERS.iter().any(|marker| memmem::find(body, marker.as_bytes()).is_some());
        Self { status, is_billing: status < 500 && has_marker, resets: retry_at.or_else(|| resets_in(body)) }
    }
}

fn resets_in(body: &[u8]) -> Option<Timestamp> {
    let body: Value = serde_json::from_slice(body).ok()?;
    Timestamp::from_second(body["error"]["resets_at"].as_i64()?).ok()
}
