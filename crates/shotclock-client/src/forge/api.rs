//! Requests to a forge, and what its refusals mean.

use std::time::Duration;

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use shotclock_core::text::one_line;
use shotclock_core::time::brief;
use ureq::http::{HeaderMap, StatusCode};

use super::error::ForgeError;
use crate::http::Client;

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The most that either forge gives on one page.
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 50;
/// How long GitHub asks to be left alone after a secondary rate limit that names no time.
const UNSTATED_WAIT: Duration = Duration::from_secs(60);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub(super) struct Api {
    client: Client,
    token_variable: String,
}

/// `text` as one part of a path or a query.
pub(super) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

impl Api {
    pub fn new(url: &str, token: &str, token_variable: &str) -> Result<Self, ForgeError> {
        let client = Client::new(url, IDLE_TIMEOUT, None)
            .and_then(|client| client.bearer_token(token))
            .and_then(|client| client.header("accept", "application/json"))
            .map_err(|error| ForgeError::Refused(error.to_string()))?;
        Ok(Self { client, token_variable: token_variable.into() })
    }

    pub fn get(&self, path: &str) -> Result<Value, ForgeError> {
        self.answer_to(self.client.send("GET", path, "", ()))
    }

    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, ForgeError> {
        self.answer_to(self.client.send(method, path, "application/json", body.to_string()))
    }

    /// The first item that `is_wanted`, on any page of the list at `path`, which has a query.
    pub fn search(
        &self,
        path: &str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<Option<Value>, ForgeError> {
        for page in 1..=MAX_PAGES {
            let Value::Array(items) = self.get(&format!("{path}&per_page={PAGE_SIZE}&page={page}"))? else {
                return Err(self.not_a_forge());
            };
            let is_last = items.len() < PAGE_SIZE;
            let found = items.into_iter().find(&is_wanted);
            if found.is_some() || is_last {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// The error for a success that is not what the forge would send.
    pub fn not_a_forge(&self) -> ForgeError {
        let url = self.client.url();
        ForgeError::Refused(format!(
            "{url} does not answer as a forge does; check deliver.pull_request.api_url"
        ))
    }

    fn answer_to(
        &self,
        sent: crate::http::Result<ureq::http::Response<ureq::Body>>,
    ) -> Result<Value, ForgeError> {
        let unavailable =
            |error: crate::http::Error| ForgeError::Unavailable { problem: error.to_string(), wait: None };
        let (head, mut body) = sent.map_err(unavailable)?.into_parts();
        let body = body.read_to_vec().map_err(|error| unavailable(self.client.unreachable(error)))?;
        let body = serde_json::from_slice(&body);
        if head.status.is_success() {
            return body.map_err(|_| self.not_a_forge());
        }
        Err(self.refusal(head.status, &head.headers, &words_of(&body.unwrap_or_default())))
    }

    fn refusal(&self, status: StatusCode, headers: &HeaderMap, words: &str) -> ForgeError {
        let mut problem = format!("{} answered {status}", self.client.url());
        if !words.is_empty() {
            problem += &format!(" ({words})");
        }
        let mut wait = stated_wait(headers);
        // GitHub's rate limits come as a 403 too.
        if status == StatusCode::FORBIDDEN && words.contains("rate limit") {
            wait = wait.or(Some(UNSTATED_WAIT));
        }
        let token = &self.token_variable;
        let remedy = match status.as_u16() {
            403 | 408 | 429 | 500.. if status != StatusCode::FORBIDDEN || wait.is_some() => {
                if let Some(wait) = wait {
                    problem += &format!(", and asks for a wait of {}", brief(wait));
                }
                return ForgeError::Unavailable { problem, wait };
            }
            // Another delivery was quicker, and the next search finds its pull request.
            409 | 422 if words.contains("already exists") => {
                return ForgeError::Unavailable { problem, wait };
            }
            300..=399 => "the project may have moved, so check the remote's URL".into(),
            401 => format!("the token in {token} is not valid, or has expired"),
            403 if words.contains("GitHub Actions is not permitted") => {
                "allow that in the repository's settings for Actions, or use another token".into()
            }
            403 | 404 => {
                format!("check that the token in {token} may see the project and write pull requests in it")
            }
            422 if words.contains("Draft") => "set deliver.pull_request.draft = false".into(),
            _ => "check deliver.pull_request".to_owned(),
        };
        ForgeError::Refused(format!("{problem}; {remedy}"))
    }
}

/// GitHub explains in `message` and `errors`. GitLab does in `message`, which may be a list or a table, or in `error`.
fn words_of(body: &Value) -> String {
    let details =
        body["errors"].as_array().into_iter().flatten().map(|error| error.get("message").unwrap_or(error));
    let parts = [&body["message"], &body["error"]].into_iter().chain(details).filter(|part| !part.is_null());
    let parts: Vec<String> =
        parts.map(|part| part.as_str().map_or_else(|| part.to_string(), String::from)).collect();
    one_line(&parts.join(": "), 500)
}

fn stated_wait(headers: &HeaderMap) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let until_reset = || {
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0))?;
        Some(reset.saturating_sub(Timestamp::now().as_second().unsigned_abs()))
    };
    number("retry-after").or_else(until_reset).map(Duration::from_secs)
}
