//! What the agents keep in their login files.
//!
//! The runner holds the logins that are known here, so that runs can share one and no token is in the sandbox. Any other
//! login is left to the agent, which gets the file itself.

mod formats;
mod subscription;

use serde_json::Value;

pub use self::formats::{Encoding, Issuer, LoginFormat};
pub use self::subscription::{Grant, Subscription, Tokens};
use crate::vendor::Provider;

/// The entry of pi's login file for ChatGPT's own API, and the provider's name in a model's.
const PI_CHATGPT: &str = "openai-codex";

/// A login that the runner can hold.
#[derive(Debug, PartialEq)]
pub enum Stored {
    Key(String),
    Subscription(Subscription),
}

impl LoginFormat {
    /// The login in `file`. For an agent of many providers it is the one for the provider `name`.
    pub fn read(self, file: &Value, name: &str) -> Option<Stored> {
        if let Some(key) = self.key_in(file, name) {
            return Some(Stored::Key(key.into()));
        }
        Subscription::read(self.layout_for(name)?, file).map(Stored::Subscription)
    }

    /// Whether `file` may have a login for the provider `name`, be it one that only the agent can read.
    pub fn has_entry(self, file: &Value, name: &str) -> bool {
        let mut entries = file.as_object().into_iter().flatten().map(|(entry, _)| entry);
        match self {
            // The logins to MCP servers outlast the user's own.
            Self::Claude => entries.any(|entry| !entry.starts_with("mcp")),
            Self::Codex => true,
            Self::Pi | Self::Opencode => entries.any(|entry| entry == name),
        }
    }

    fn key_in<'a>(self, file: &'a Value, name: &str) -> Option<&'a str> {
        let entry = &file[name];
        match self {
            Self::Codex if file["auth_mode"].as_str().is_none_or(|mode| mode == "apikey") => {
                file["OPENAI_API_KEY"].as_str()
            }
            // pi takes a key with one of these characters for a command or a variable.
            Self::Pi if entry["type"] == "api_key" => {
                entry["key"].as_str().filter(|key| !key.contains(['!', '$']))
            }
            Self::Opencode if entry["type"] == "api" => entry["key"].as_str(),
            _ => None,
        }
    }
}

/// The name of the first known provider in the login file of pi or opencode, which has an entry for each.
pub fn first_provider(file: &Value) -> Option<&'static str> {
    let mut names = Provider::KNOWN.into_iter().map(|provider| provider.name).chain([PI_CHATGPT]);
    names.find(|name| file.get(name).is_some())
}
