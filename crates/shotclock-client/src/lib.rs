//! How programs talk to a run, a server or a forge: HTTP, the control socket, and the types that go over them.

pub mod api;
pub mod approval_link;
pub mod control;
pub mod forge;
pub mod http;
pub mod link;
pub mod secrets;
pub mod webhook;

/// The variable that holds a client's token for a server.
pub const TOKEN_VARIABLE: &str = "SHOTCLOCK_TOKEN";

/// A variable's value, trimmed. One that is blank is not set.
pub fn setting(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
