//! The table of subscriptions: where each agent keeps one, and who renews it.

use std::path::{Path, PathBuf};

use super::PI_CHATGPT;
use crate::vendor::{ANTHROPIC, OPENAI, Provider};

/// Whose login file it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoginFormat {
    Claude,
    Codex,
    Pi,
    Opencode,
}

/// An OAuth server that trades a refresh token for new tokens.
#[derive(Debug, PartialEq)]
pub struct Issuer {
    pub url: &'static str,
    pub encoding: Encoding,
    /// The client that the tokens were issued to, unless the login names its own.
    pub(super) client_id: &'static str,
    pub(super) resource: Option<&'static str>,
}

/// How an [`Issuer`] takes its parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Json,
    Form,
}

/// Where one subscription is in a login file.
#[derive(Debug, PartialEq)]
pub(super) struct Layout {
    pub format: LoginFormat,
    /// The object in the file that has the fields below.
    pub entry: &'static str,
    pub access: &'static str,
    pub refresh: &'static str,
    /// In milliseconds since 1970. Without this field, the access token itself says when it expires.
    pub expires: Option<&'static str>,
    pub issuer: &'static Issuer,
    pub provider: &'static Provider,
}

const CLAUDE_ISSUER: Issuer = Issuer {
    url: "https://platform.claude.com/v1/oauth/token",
    encoding: Encoding::Json,
    client_id: "9d1c250a-e61b-44d9-88ed-5944d1962f5e",
    resource: None,
};

const CHATGPT_ISSUER: Issuer = Issuer {
    url: "https://auth.openai.com/oauth/token",
    encoding: Encoding::Form,
    client_id: "app_EMoamEEZ73f0CkXaXp7hrann",
    resource: None,
};

/// "Sign in with ChatGPT", whose tokens are for OpenAI's public API.
const OPENAI_ISSUER: Issuer = Issuer {
    url: "https://auth.openai.com/api/accounts/oauth/token",
    resource: OPENAI.base_url,
    ..CHATGPT_ISSUER
};

/// The API behind a ChatGPT plan. Given a URL that ends in `/backend-api/codex`, Codex would look for the account's own server and
/// go there. So the gateway has the first part, and the agent the second.
const CHATGPT: Provider =
    Provider { base_url: Some("https://chatgpt.com/backend-api"), version: "/codex", ..OPENAI };

const PI_ANTHROPIC: Layout = Layout {
    format: LoginFormat::Pi,
    entry: ANTHROPIC.name,
    access: "access",
    refresh: "refresh",
    expires: Some("expires"),
    issuer: &CLAUDE_ISSUER,
    provider: &ANTHROPIC,
};

const LAYOUTS: [Layout; 6] = [
    Layout {
        format: LoginFormat::Claude,
        entry: "claudeAiOauth",
        access: "accessToken",
        refresh: "refreshToken",
        expires: Some("expiresAt"),
        issuer: &CLAUDE_ISSUER,
        provider: &ANTHROPIC,
    },
    Layout {
        format: LoginFormat::Codex,
        entry: "tokens",
        access: "access_token",
        refresh: "refresh_token",
        expires: None,
        issuer: &Issuer { encoding: Encoding::Json, ..CHATGPT_ISSUER },
        provider: &CHATGPT,
    },
    PI_ANTHROPIC,
    Layout { entry: OPENAI.name, issuer: &OPENAI_ISSUER, provider: &OPENAI, ..PI_ANTHROPIC },
    Layout {
        entry: PI_CHATGPT,
        issuer: &CHATGPT_ISSUER,
        provider: &Provider { name: PI_CHATGPT, ..CHATGPT },
        ..PI_ANTHROPIC
    },
    Layout {
        format: LoginFormat::Opencode,
        entry: OPENAI.name,
        issuer: &CHATGPT_ISSUER,
        provider: &CHATGPT,
        ..PI_ANTHROPIC
    },
];

impl LoginFormat {
    pub(super) fn layout_for(self, provider: &str) -> Option<&'static Layout> {
        LAYOUTS.iter().find(|layout| layout.format == self && layout.provider.name == provider)
    }

    /// The folders that the agent makes, in this order, to keep others from renewing the login in `file` while it does.
    pub fn locks(self, file: &Path) -> Vec<PathBuf> {
        let folder = file.parent().unwrap_or(file);
        match self {
            Self::Claude => vec![folder.join(".oauth_refresh.lock"), folder.with_added_extension("lock")],
            Self::Pi => vec![file.with_added_extension("lock")],
            Self::Codex | Self::Opencode => Vec::new(),
        }
    }
}
