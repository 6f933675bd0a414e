//! What the adapter and the bridge to a remote agent agree on.

/// The hidden subcommand that carries the protocol over HTTP.
pub const BRIDGE: &str = "acp-bridge";
/// The variable that holds the remote agent's endpoint.
pub const URL_VARIABLE: &str = "SHOTCLOCK_AGENT_URL";
/// The variable that holds the bearer token for that endpoint.
pub const TOKEN_VARIABLE: &str = "SHOTCLOCK_AGENT_TOKEN";
/// The bridge's own notification that something was lost, with a `message`.
pub const BRIDGE_WARNING: &str = "_shotclock/warning";
/// The bridge's own notification that a request has timed out, with a `message`.
pub const BRIDGE_TIMEOUT: &str = "_shotclock/timeout";

/// Splits a URL into the server, and the path and query on it.
pub fn split_url(url: &str) -> (&str, &str) {
    let host_start = match url.find("://") {
        Some(scheme_end) => scheme_end + "://".len(),
        None => 0,
    };
    match url[host_start..].find('/') {
        Some(host_length) => url.split_at(host_start + host_length),
        None => (url, ""),
    }
}
