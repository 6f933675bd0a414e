//! Naming a failure from the protocol's own fields, never from its text.

use jiff::Timestamp;
use shotclock_core::agent::Failure;
use shotclock_core::outcome::Reason;

use super::wire::TurnResult;
use crate::text::clipped;
use crate::translate::{Retried, failure, reason_of, rejects_the_request};

/// Claude Code's names for the errors that signing in again could mend.
const AUTH_ERRORS: [&str; 5] = [
    "authentication_failed",
    "oauth_org_not_allowed",
    "account_on_hold",
    "verification_required",
    "cloud_credential_error",
];

/// What earlier lines of the turn have said about an API error.
#[derive(Debug, Default)]
pub(super) struct ErrorContext {
    /// Claude Code's name for the error.
    pub error: String,
    pub retried: Retried,
    /// Set once a subscription's usage limit has been reached.
    pub usage_limit: Option<UsageLimit>,
}

/// A subscription's usage limit that was reached.
#[derive(Clone, Copy, Debug)]
pub(super) struct UsageLimit {
    pub resets: Option<Timestamp>,
}

/// The refusal, if any, that an API error stands for.
pub(super) fn refusal(error: &str, status: Option<u16>) -> Option<Reason> {
    if error == "billing_error" || status == Some(402) {
        Some(Reason::Quota)
    } else if AUTH_ERRORS.contains(&error) || matches!(status, Some(401 | 403)) {
        Some(Reason::Auth)
    } else {
        None
    }
}

pub(super) fn retry_notice(error: &str, status: Option<u16>) -> String {
    match status {
        Some(status) => format!("the model API answered {status} ({error})"),
        None => "the model API could not be reached or did not answer".into(),
    }
}

/// How a turn failed, if it did.
pub(super) fn of_result(result: &TurnResult<'_>, context: &ErrorContext) -> Option<Failure> {
    // An API error comes labelled `success`, with the flag set.
    if !result.is_error && !result.subtype.0.starts_with("error") {
        return None;
    }
    let mut failure = failure(reason_of_result(result, context), &message_of_result(result));
    failure.is_rejected =
        failure.reason == Reason::Failed && result.api_error_status.is_some_and(rejects_the_request);
    if let Some(UsageLimit { resets: Some(resets) }) = context.usage_limit {
        failure.message += &format!(" (the limit resets at {resets})");
        failure.resets = Some(resets);
    }
    Some(failure)
}

fn reason_of_result(result: &TurnResult<'_>, context: &ErrorContext) -> Reason {
    if let Some(reason) = refusal(&context.error, result.api_error_status) {
        return reason;
    }
    if context.usage_limit.is_some() {
        return Reason::Quota;
    }
    if let Some(status) = result.api_error_status {
        return reason_of(status, context.retried);
    }
    if result.terminal_reason.0 == "api_error" && context.error != "max_output_tokens" {
        return Reason::Provider;
    }
    Reason::Failed
}

fn message_of_result(result: &TurnResult<'_>) -> String {
    for candidate in result.result.iter().chain(&result.errors.0) {
        let message = clipped(candidate);
        if !message.is_empty() {
            return message;
        }
    }
    format!("the turn failed ({})", result.subtype.0)
}
