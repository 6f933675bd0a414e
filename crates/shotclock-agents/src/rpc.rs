//! What the protocols that are built on JSON-RPC have in common.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use shotclock_core::text::head;

use crate::json::MAX_NAME_BYTES;
use crate::lines::Input;

pub(crate) const PARSE_ERROR: i64 = -32700;
pub(crate) const INVALID_REQUEST: i64 = -32600;
pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const INVALID_PARAMS: i64 = -32602;

/// The part of a request that is needed to refuse it.
#[derive(Deserialize)]
struct RequestHead<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    #[serde(rename = "method")]
    _method: IgnoredAny,
}

/// Parses a line. If that fails and the line is a request, the request is refused.
pub(crate) fn parse<'a, T: Deserialize<'a>>(line: &'a str, input: &mut Input) -> serde_json::Result<T> {
    let parsed = serde_json::from_str(line);
    if parsed.is_err()
        && let Ok(request) = serde_json::from_str::<RequestHead<'_>>(line)
    {
        refuse(&request_id(request.id), input);
    }
    parsed
}

/// Answers a request with an error. Left unanswered, it would hold the turn for ever.
pub(crate) fn refuse(request: &str, input: &mut Input) {
    let error = json!({ "code": METHOD_NOT_FOUND, "message": "shotclock does not handle this" });
    input.push(&json!({ "jsonrpc": "2.0", "id": response_id(request), "error": error }));
}

/// The id of the agent's request as JSON text, since it may be a number or a string.
pub(crate) fn request_id(id: &RawValue) -> String {
    head(id.get(), MAX_NAME_BYTES).into()
}

/// The inverse of [`request_id`].
pub(crate) fn response_id(request: &str) -> Value {
    serde_json::from_str(request).unwrap_or_default()
}

/// How shotclock names itself in a handshake.
pub(crate) fn client_info() -> Value {
    json!({ "name": "shotclock", "version": env!("CARGO_PKG_VERSION") })
}
