//! A login whose token expires, and is traded for a new one that ends the old.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::formats::{Issuer, Layout, LoginFormat};
use crate::json::or_default;
use crate::vendor::{ANTHROPIC, Provider};

/// When the agent is told that its stand-in expires, so that it never tries to renew that.
const NEVER: Timestamp = Timestamp::constant(4_000_000_000, 0);
/// How long a token is taken to last if its issuer does not say.
const USUAL_LIFE: SignedDuration = SignedDuration::from_hours(1);
/// The fields that say which account and plan a login has. Any other might be a secret.
const PUBLIC_FIELDS: [&str; 7] =
    ["type", "scopes", "subscriptionType", "rateLimitTier", "account_id", "accountId", "clientId"];
const ID_TOKEN: &str = "id_token";

/// What is asked of the model's API, after its version. An account's token is good for much more.
const MODEL_PATHS: [&str; 6] =
    ["/messages", "/messages/count_tokens", "/responses", "/responses/compact", "/models", "/alpha/search"];
/// Codex does not start in a workspace whose policies it cannot read. It asks a gateway for them by the first path, and
/// ChatGPT has them at the second.
const POLICY_PATHS: (&str, &str) = ("/api/codex/config/bundle", "/wham/config/bundle");

/// A subscription in a login file. It holds no secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    layout: &'static Layout,
    public: Map<String, Value>,
    /// What the access token and the id token say of the account, if they are JSON Web Tokens.
    access_claims: Option<Map<String, Value>>,
    id_claims: Option<Map<String, Value>>,
}

/// What a login file holds at one moment.
#[derive(Clone)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    pub expires: Option<Timestamp>,
}

/// An issuer's answer. The old refresh token is spent by then, so no odd field may cost the new one.
#[derive(Deserialize)]
pub struct Grant {
    pub access_token: String,
    #[serde(default, deserialize_with = "or_default")]
    refresh_token: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    id_token: Option<String>,
    #[serde(default)]
    expires_in: Value,
}

impl Grant {
    fn life(&self) -> SignedDuration {
        let seconds = self.expires_in.as_f64().or_else(|| self.expires_in.as_str()?.parse().ok());
        match seconds {
            // The cast saturates.
            Some(seconds) if seconds >= 1.0 => SignedDuration::from_secs((seconds as u32).into()),
            _ => USUAL_LIFE,
        }
    }
}

impl Subscription {
    pub(super) fn read(layout: &'static Layout, file: &Value) -> Option<Self> {
        let entry = &file[layout.entry];
        let access = entry[layout.access].as_str()?;
        let mut public = entry.as_object()?.clone();
        public.retain(|name, _| PUBLIC_FIELDS.contains(&name.as_str()));
        let id_claims = entry[ID_TOKEN].as_str().and_then(claims_of);
        Some(Self { layout, public, access_claims: claims_of(access), id_claims })
    }

    pub fn format(&self) -> LoginFormat {
        self.layout.format
    }

    pub fn issuer(&self) -> &'static Issuer {
        self.layout.issuer
    }

    /// The API that the token is for.
    pub fn provider(&self) -> &'static Provider {
        self.layout.provider
    }

    /// One of the public fields, such as the plan.
    pub(crate) fn field(&self, name: &str) -> Option<&str> {
        self.public.get(name)?.as_str()
    }

    /// Where below the base URL of `provider` a request for `path` goes. `None` if the token is not lent for it.
    pub fn route<'a>(provider: &Provider, path: &'a str) -> Option<&'a str> {
        if path == POLICY_PATHS.0 {
            return Some(POLICY_PATHS.1);
        }
        MODEL_PATHS.contains(&path.strip_prefix(provider.version)?).then_some(path)
    }

    /// `None` once the user has signed out.
    pub fn tokens_in(&self, file: &Value) -> Option<Tokens> {
        let entry = &file[self.layout.entry];
        let text = |field: &str| entry[field].as_str().filter(|text| !text.is_empty()).map(String::from);
        let access = text(self.layout.access)?;
        let milliseconds = match self.layout.expires {
            Some(field) => entry[field].as_f64(),
            None => claims_of(&access).and_then(|claims| Some(claims.get("exp")?.as_f64()? * 1000.0)),
        };
        let expires = milliseconds.and_then(|time| Timestamp::from_millisecond(time as i64).ok());
        Some(Tokens { access, refresh: text(self.layout.refresh), expires })
    }

    /// The parameters of the request that trades `refresh_token`.
    pub fn renewal<'a>(&'a self, refresh_token: &'a str) -> Vec<(&'static str, &'a str)> {
        let issuer = self.layout.issuer;
        let mut parameters = vec![
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
            ("client_id", self.field("clientId").unwrap_or(issuer.client_id)),
        ];
        parameters.extend(issuer.resource.map(|resource| ("resource", resource)));
        parameters
    }

    /// Puts `grant` into `file` as the agent would, and leaves the rest.
    pub fn store(&self, grant: &Grant, now: Timestamp, file: &mut Value) {
        let Some(entry) = file.get_mut(self.layout.entry).and_then(Value::as_object_mut) else { return };
        entry.insert(self.layout.access.into(), grant.access_token.as_str().into());
        if let Some(token) = &grant.refresh_token {
            entry.insert(self.layout.refresh.into(), token.as_str().into());
        }
        if let Some(token) = &grant.id_token
            && entry.contains_key(ID_TOKEN)
        {
            entry.insert(ID_TOKEN.into(), token.as_str().into());
        }
        match self.layout.expires {
            Some(field) => {
                entry.insert(field.into(), (now + grant.life()).as_millisecond().into());
            }
            None => file["last_refresh"] = now.to_string().into(),
        }
    }

    /// A token of the shape that the agent expects, which is good for nothing but the gateway.
    pub(crate) fn stand_in_token(&self, placeholder: &str) -> String {
        match &self.access_claims {
            Some(claims) => web_token(claims, placeholder),
            // pi tells a subscription from a key by this prefix.
            None if self.layout.provider.name == ANTHROPIC.name => format!("sk-ant-oat01-{placeholder}"),
            None => placeholder.into(),
        }
    }

    /// A login file with the user's account and plan, and with `placeholder` for its tokens.
    pub(crate) fn stand_in_file(&self, placeholder: &str) -> Value {
        let layout = self.layout;
        let mut file = json!({ layout.entry: self.public });
        file[layout.entry][layout.access] = self.stand_in_token(placeholder).into();
        file[layout.entry][layout.refresh] = "none".into();
        if let Some(claims) = &self.id_claims {
            file[layout.entry][ID_TOKEN] = web_token(claims, placeholder).into();
        }
        match layout.expires {
            Some(field) => file[layout.entry][field] = NEVER.as_millisecond().into(),
            None => file["last_refresh"] = NEVER.to_string().into(),
        }
        file
    }
}

fn claims_of(token: &str) -> Option<Map<String, Value>> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice(&payload).ok()
}

/// A JSON Web Token that has `placeholder` for its signature.
fn web_token(claims: &Map<String, Value>, placeholder: &str) -> String {
    let mut claims = Value::from(claims.clone());
    claims["exp"] = NEVER.as_second().into();
    let [header, payload] =
        [json!({ "alg": "none" }), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    format!("{header}.{payload}.{placeholder}")
}
