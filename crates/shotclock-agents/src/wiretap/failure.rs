//! The one table of what a failed answer means, whichever agent has asked for it.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use shotclock_core::agent::Failure;
use shotclock_core::outcome::Reason;

use crate::translate::{Retried, failure, reason_of, rejects_the_request};

/// A rate limit that lasts longer than this is a usage limit, which no agent retries through.
const LONGEST_RATE_LIMIT: SignedDuration = SignedDuration::from_secs(60);

/// What an error means if its body holds one of these, whatever its status below 500. The first match counts.
const MARKERS: &[(&str, Cause)] = &[
    ("billing_error", Cause::Billing),
    ("credit balance is too low", Cause::Billing),
    ("specified API usage limits", Cause::Billing),
    ("insufficient_quota", Cause::Billing),
    ("usage_limit_reached", Cause::Billing),
    ("usage_not_included", Cause::Billing),
    ("BILLING_DISABLED", Cause::Billing),
    ("INVALID_PAYMENT_INSTRUMENT", Cause::Billing),
    // Bedrock gives the type of an error in a header, so outside a stream only its words tell.
    ("tokens per day", Cause::UsageLimit),
    ("exceeds the service quota", Cause::UsageLimit),
    // The id of one of Google's daily quotas.
    ("PerDay", Cause::UsageLimit),
    ("API_KEY_INVALID", Cause::SignIn),
    ("invalid_api_key", Cause::SignIn),
    ("authentication_error", Cause::SignIn),
    ("organization has been disabled", Cause::SignIn),
    ("prompt is too long", Cause::ContextOverflow),
    ("Prompt is too long", Cause::ContextOverflow),
    ("Input is too long", Cause::ContextOverflow),
    ("context_length_exceeded", Cause::ContextOverflow),
    ("maximum context length", Cause::ContextOverflow),
    ("exceed_context_size_error", Cause::ContextOverflow),
    ("exceeds the maximum number of tokens", Cause::ContextOverflow),
    ("content_policy_violation", Cause::Refused),
    ("invalid_prompt", Cause::Refused),
    ("effort", Cause::Setting),
    ("model_not_found", Cause::Setting),
    ("unsupported_parameter", Cause::Setting),
    ("unsupported_value", Cause::Setting),
    ("model identifier is invalid", Cause::Setting),
    ("with on-demand throughput", Cause::Setting),
    ("not servable in region", Cause::Setting),
    ("invalid_request_error", Cause::Unknown),
    ("validationException", Cause::Unknown),
    ("INVALID_ARGUMENT", Cause::Unknown),
];

/// Why an answer has failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    SignIn,
    /// The account's money or plan, which no other model of the provider gets around.
    Billing,
    UsageLimit,
    /// A passing fault of the provider's, or a brief rate limit.
    Provider,
    ContextOverflow,
    /// The request itself is at fault, and would be again.
    Rejected,
    /// One of the job's settings is at fault, and the session is not.
    Setting,
    CutOff,
    Refused,
    /// Such as a 404, which an agent may well have expected.
    Unknown,
}

/// An answer that is an error, or that the model did not finish.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub(super) cause: Cause,
    /// Below 400 for a failure within a stream.
    pub(super) status: u16,
    /// When the API says that a request will be taken again.
    resets: Option<Timestamp>,
    /// The API's own words.
    message: Option<String>,
}

impl ApiError {
    /// `body` is that of an error, or the event of a stream that tells of one. It may be only the start of it.
    pub(super) fn of_answer(
        status: u16,
        body: &[u8],
        arrived: Timestamp,
        retry_at: Option<Timestamp>,
    ) -> Self {
        let document: Value = serde_json::from_slice(body).unwrap_or_default();
        let candidates = [&document["error"], &document["response"]["error"], &document[0]["error"]];
        let error = candidates.into_iter().find(|error| error.is_object()).unwrap_or(&document);
        let stated_reset = error["resets_at"].as_i64().and_then(|second| Timestamp::from_second(second).ok());
        let resets = retry_at.or(stated_reset);
        let is_long_wait = resets.is_some_and(|resets| resets.duration_since(arrived) > LONGEST_RATE_LIMIT);

        // An event of a stream may repeat the request, whose words mean nothing here.
        let text =
            if error.is_null() { String::from_utf8_lossy(body).into_owned() } else { error.to_string() };
        let marked = MARKERS.iter().find(|(marker, _)| status < 500 && text.contains(marker));
        let cause = match marked.map(|(_, cause)| *cause) {
            Some(Cause::Unknown) if status < 400 => Cause::Rejected,
            Some(Cause::Unknown) | None => cause_of_status(status, is_long_wait),
            Some(cause) => cause,
        };
        let message = error["message"].as_str().or(error["Message"].as_str());
        Self { cause, status, resets, message: message.map(String::from) }
    }

    pub(super) fn cut_off() -> Self {
        Self { cause: Cause::CutOff, status: 200, resets: None, message: None }
    }

    pub(super) fn refused() -> Self {
        Self { cause: Cause::Refused, ..Self::cut_off() }
    }

    pub(super) fn is_within_a_stream(&self) -> bool {
        self.status < 400
    }

    pub(super) fn failure(&self) -> Failure {
        let reason = match self.cause {
            Cause::SignIn => Reason::Auth,
            Cause::Billing | Cause::UsageLimit => Reason::Quota,
            Cause::Provider => Reason::Provider,
            Cause::ContextOverflow
            | Cause::Rejected
            | Cause::Setting
            | Cause::CutOff
            | Cause::Refused
            | Cause::Unknown => Reason::Failed,
        };
        let what = match self.cause {
            Cause::ContextOverflow => "the conversation is too long for the model's context".into(),
            Cause::CutOff => "the model's answer was cut off at its limit of tokens".into(),
            Cause::Refused => "the model refused to answer".into(),
            _ if self.is_within_a_stream() => "the model API's answer broke off with an error".into(),
            _ => format!("the model API answered {}", self.status),
        };
        let message = match &self.message {
            Some(words) => format!("{what}: {words}"),
            None => what,
        };
        Failure {
            resets: self.resets.filter(|_| reason == Reason::Quota),
            is_rejected: matches!(self.cause, Cause::ContextOverflow | Cause::Rejected),
            ..failure(reason, &message)
        }
    }
}

fn cause_of_status(status: u16, is_long_wait: bool) -> Cause {
    match reason_of(status, Retried::Yes) {
        Reason::Auth => Cause::SignIn,
        Reason::Quota => Cause::Billing,
        Reason::Provider if status == 429 && is_long_wait => Cause::UsageLimit,
        Reason::Provider => Cause::Provider,
        // Bedrock answers 424 for a fault of the model.
        _ if status < 400 || status == 424 => Cause::Provider,
        _ if rejects_the_request(status) => Cause::Rejected,
        _ => Cause::Unknown,
    }
}
