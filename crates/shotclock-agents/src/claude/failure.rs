//! Naming a failure from the protocol's own fields, never from its text.

use jiff::Timestamp;
use shotclock_core::agent::Failure;
use shotclock_core::outcome::Reason;

use super::wire::TurnResult;
use crate::text::clipped;
use crate::translate::{failure, reason_of};

/// What earlier lines of the turn have said about an API error.
#[derive(Debug, Default)]
pub(super) struct ApiTrouble {
    pub error: String,
    pub was_retried: bool,
    /// A subscription's usage limit was reached, and when it resets.
    pub limit_reached: Option<Option<Timestamp>>,
}

/// The refusal, if any, that an API error stands for.
pub(super) fn refusal(error: &str, status: Option<u16>) -> Option<Reason> {
    match (error, status) {
        ("billing_error", _) | (_, Some(402)) => Some(Reason::Quota),
        (
            "authentication_failed"
            | "oauth_org_not_allowed"
            | "account_on_hold"
            | "verification_required"
            | "cloud_credential_error",
            _,
        )
        | (_, Some(401 | 403)) => Some(Reason::Auth),
        _ => None,
    }
}

pub(super) fn notice(error: &str, status: Option<u16>) -> String {
    match status {
        Some(status) => format!("the model API answered {status} ({error})"),
        None => "the model API could not be reached or did not answer".into(),
    }
}

pub(super) fn of_result(result: &TurnResult<'_>, trouble: &ApiTrouble) -> Option<Failure> {
    // An API error comes labelled `success`, with the flag set.
    if !result.is_error && !result.subtype.0.starts_with("error") {
        return None;
    }
    let status = result.api_error_status;
    let reason = refusal(&trouble.error, status).unwrap_or(match status {
        _ if trouble.limit_reached.is_some() => Reason::Quota,
        Some(status) => reason_of(status, trouble.was_retried),
        None if result.terminal_reason.0 == "api_error" && trouble.error != "max_output_tokens" => {
            Reason::Provider
        }
        _ => Reason::Failed,
    });
    let words = result
        .result
        .into_iter()
        .chain(result.errors.0.iter().copied())
        .map(clipped)
        .find(|words| !words.is_empty());
    let mut failure =
        failure(reason, &words.unwrap_or_else(|| format!("the turn failed ({})", result.subtype.0)));
    if let Some(Some(reset)) = trouble.limit_reached {
        failure.message += &format!(" (the limit resets at {reset})");
        failure.resets = Some(reset);
    }
    Some(failure)
}
