//! Where agents, their models and their credentials are usually found.

use shotclock_core::job::Agent;

use crate::login::LoginFormat;

/// Where in their home the agents keep their settings and sessions, beside any files at its top.
pub const SESSION_FOLDERS: [&str; 9] = [
    ".claude",
    ".codex",
    ".pi",
    ".gemini",
    ".copilot",
    ".qwen",
    ".config/opencode",
    ".local/share/opencode",
    ".local/state/opencode",
];

/// An agent that is one product, with a program and a login of its own.
#[derive(Debug)]
pub struct Vendor {
    pub program: &'static str,
    /// The name of its package on npm.
    pub package: &'static str,
    pub tested_version: &'static str,
    /// The provider of a model whose name has none. `None` for an agent that needs `provider/model`.
    pub provider: Option<&'static Provider>,
    pub login: Option<HostLogin>,
}

/// Where an agent keeps the login that a person made with it.
#[derive(Debug)]
pub struct HostLogin {
    /// The variable that moves the folder.
    pub variable: Option<&'static str>,
    /// The folder's usual place in the home.
    pub folder: &'static str,
    pub file: &'static str,
    pub format: LoginFormat,
}

/// A model API.
#[derive(Debug, PartialEq)]
pub struct Provider {
    pub name: &'static str,
    /// The variables that can hold a key, the usual one first.
    pub key_variables: &'static [&'static str],
    pub base_url_variable: Option<&'static str>,
    /// The usual base URL, as the provider's own SDK takes it.
    pub base_url: Option<&'static str>,
    /// The path that other clients want after the base URL.
    pub(crate) version: &'static str,
    /// Where an agent that holds its own login renews the token, and looks the account up.
    pub login_hosts: &'static [&'static str],
}

pub(crate) const ANTHROPIC: Provider = Provider {
    name: "anthropic",
    key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
    base_url_variable: Some("ANTHROPIC_BASE_URL"),
    base_url: Some("https://api.anthropic.com"),
    version: "/v1",
    login_hosts: &["platform.claude.com", "api.anthropic.com"],
};

pub(crate) const OPENAI: Provider = Provider {
    name: "openai",
    key_variables: &["OPENAI_API_KEY", "CODEX_API_KEY"],
    base_url_variable: Some("OPENAI_BASE_URL"),
    base_url: Some("https://api.openai.com/v1"),
    version: "",
    login_hosts: &["auth.openai.com", "chatgpt.com"],
};

pub(crate) const GOOGLE: Provider = Provider {
    name: "google",
    key_variables: &["GEMINI_API_KEY"],
    base_url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
    base_url: Some("https://generativelanguage.googleapis.com"),
    version: "/v1beta",
    login_hosts: &[],
};

const OPENROUTER: Provider = Provider {
    name: "openrouter",
    key_variables: &["OPENROUTER_API_KEY"],
    base_url: Some("https://openrouter.ai/api/v1"),
    ..Provider::OTHER
};

pub(crate) const GITHUB: Provider = Provider {
    name: "github",
    key_variables: &["COPILOT_GITHUB_TOKEN"],
    base_url: Some("https://api.githubcopilot.com"),
    ..Provider::OTHER
};

pub(crate) const DASHSCOPE: Provider = Provider {
    name: "dashscope",
    key_variables: &["DASHSCOPE_API_KEY"],
    base_url: Some("https://dashscope.aliyuncs.com/compatible-mode/v1"),
    ..Provider::OTHER
};

/// What Copilot asks of its API for a model. The same host serves GitHub's MCP server and the account's cloud agents.
#[rustfmt::skip]
const COPILOT_PATHS: &[&str] = &[
    "/models", "/models/session", "/models/session/intent", "/auto", "/embeddings",
    "/chat/completions", "/responses", "/responses/compact", "/v1/messages", "/v1/messages/count_tokens",
];
const CLAUDE_PATHS: &[&str] = &["/v1/models", "/v1/messages", "/v1/messages/count_tokens"];

impl Provider {
    /// Any other server, taken to speak OpenAI's chat completions, as most do.
    pub const OTHER: Self = Self {
        name: "other",
        key_variables: &["MODEL_API_KEY"],
        base_url_variable: None,
        base_url: None,
        version: "",
        login_hosts: &[],
    };

    pub const KNOWN: [&Self; 4] = [&ANTHROPIC, &OPENAI, &GOOGLE, &OPENROUTER];

    /// [`Self::OTHER`] for a name that is not known.
    pub fn named(name: &str) -> &'static Self {
        Self::KNOWN.into_iter().find(|known| known.name == name).unwrap_or(&Self::OTHER)
    }

    /// The only paths that the key from `variable` is lent for, if it is an account's token and good for more.
    pub fn paths_for_key(variable: &str) -> Option<&'static [&'static str]> {
        match variable {
            "COPILOT_GITHUB_TOKEN" => Some(COPILOT_PATHS),
            "CLAUDE_CODE_OAUTH_TOKEN" => Some(CLAUDE_PATHS),
            _ => None,
        }
    }

    /// How a key must begin for the agent to use it.
    pub fn key_prefix(&self) -> &'static str {
        if *self == GITHUB { "github_pat_" } else { "" }
    }
}

impl Vendor {
    /// The command that installs the agent.
    pub fn install(&self) -> String {
        // From version 12, npm skips the script with which some agents put their binary in place.
        format!("npm install -g --allow-scripts={0} {0}", self.package)
    }

    /// `None` if neither the agent nor the job's model says.
    pub fn provider_of(&self, agent: &Agent) -> Option<&'static Provider> {
        let named = agent.model.as_ref().and_then(|model| model.split_once('/'));
        match named {
            Some((name, _)) if agent.kind.takes_any_provider() => {
                Some(self.provider.filter(|own| own.name == name).unwrap_or(Provider::named(name)))
            }
            _ => self.provider,
        }
    }
}
