//! Posting to a webhook, signed as the Standard Webhooks scheme says.
//!
//! Whoever knows a webhook's URL can post to it, so no error here holds any part of one.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use ring::hmac;
use serde::{Deserialize, Serialize};
use ureq::http::Uri;

use crate::http::{self, Client};

const SECRET_PREFIX: &str = "whsec_";
/// The least that the scheme allows.
const MIN_KEY_BYTES: usize = 24;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration = Duration::from_secs(15);

/// Why a webhook cannot be used.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("it is not a URL that starts with https:// or http://")]
    Url,
    #[error(
        "the key must be {MIN_KEY_BYTES} bytes or more in Base64; make one with `openssl rand -base64 32`"
    )]
    Secret,
}

/// Why a post has not arrived.
#[derive(Debug, thiserror::Error)]
pub enum PostError {
    #[error("it answered with the status {status}")]
    Refused { status: u16, retry_after: Option<Duration> },
    #[error("{0}")]
    Unreachable(String),
    #[error("it did not answer in time")]
    TimedOut,
}

impl PostError {
    /// How long to wait before the next try. `None` if that would get the same answer.
    fn pause(&self, usual: Duration) -> Option<Duration> {
        match self {
            Self::Refused { status: 408 | 429 | 500.., retry_after } => {
                Some(usual.max(retry_after.unwrap_or_default()))
            }
            Self::Refused { .. } => None,
            Self::Unreachable(_) | Self::TimedOut => Some(usual),
        }
    }
}

/// A place to post to. It has no `Debug`, since all of it is secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Webhook {
    origin: String,
    host: String,
    /// With the query.
    path: String,
    key: Option<Vec<u8>>,
}

impl Webhook {
    pub fn new(url: &str, secret: Option<&str>) -> Result<Self, Invalid> {
        let uri: Uri = url.trim().parse().map_err(|_| Invalid::Url)?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(Invalid::Url);
        };
        let has_bad_port = authority.port().is_none() && !authority.as_str().ends_with(authority.host());
        if authority.host().is_empty() || has_bad_port {
            return Err(Invalid::Url);
        }
        Ok(Self {
            origin: format!("{scheme}://{authority}"),
            host: authority.host().into(),
            path: uri.path_and_query().map_or("/", |path| path.as_str()).into(),
            key: secret.map(key_of).transpose()?,
        })
    }

    /// The path and the query, which is where services put their token.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Posts JSON until it is taken or refused for good, or until no time is left of `limit`.
    ///
    /// A lookup that hangs, or an answer that trickles, can make this block for longer.
    pub fn post(&self, id: &str, body: &[u8], limit: Duration) -> Result<(), PostError> {
        let started = Instant::now();
        let left = || limit.saturating_sub(started.elapsed());
        let mut usual_pause = FIRST_PAUSE;
        loop {
            let Err(error) = self.post_once(id, body, left().min(LONGEST_SILENCE)) else { return Ok(()) };
            match error.pause(usual_pause) {
                Some(pause) if pause < left() => std::thread::sleep(pause),
                _ => return Err(error),
            }
            usual_pause = LONGEST_PAUSE.min(usual_pause * 2);
        }
    }

    fn post_once(&self, id: &str, body: &[u8], silence: Duration) -> Result<(), PostError> {
        let unreachable = |cause: String| PostError::Unreachable(cause.replace(&self.host, "its host"));
        let client = self.client(id, body, silence).map_err(|_| unreachable(Invalid::Url.to_string()))?;
        let answer =
            client.send("POST", &self.path, "application/json", body).map_err(|error| match error {
                http::Error::Transport { cause, .. } => unreachable(cause),
                _ => unreachable("its answer makes no sense".into()),
            })?;
        if answer.status().is_success() {
            return Ok(());
        }
        let seconds = answer.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        Err(PostError::Refused {
            status: answer.status().as_u16(),
            retry_after: seconds.map(Duration::from_secs),
        })
    }

    /// Each try has its own time and signature, since receivers refuse an old one as a replay.
    fn client(&self, id: &str, body: &[u8], silence: Duration) -> Result<Client, http::SetupError> {
        let now = Timestamp::now().as_second();
        let client = Client::new(&self.origin, silence, None)?
            .header("webhook-id", id)?
            .header("webhook-timestamp", &now.to_string())?;
        match &self.key {
            Some(key) => client.header("webhook-signature", &signature(key, id, now, body)),
            None => Ok(client),
        }
    }
}

fn key_of(secret: &str) -> Result<Vec<u8>, Invalid> {
    let secret = secret.trim();
    match BASE64_STANDARD.decode(secret.strip_prefix(SECRET_PREFIX).unwrap_or(secret)) {
        Ok(key) if key.len() >= MIN_KEY_BYTES => Ok(key),
        _ => Err(Invalid::Secret),
    }
}

fn signature(key: &[u8], id: &str, seconds: i64, body: &[u8]) -> String {
    let mut signer = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    signer.update(format!("{id}.{seconds}.").as_bytes());
    signer.update(body);
    format!("v1,{}", BASE64_STANDARD.encode(signer.sign()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_that_of_the_schemes_own_example() {
        let key = key_of("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        assert_eq!(
            signature(&key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, br#"{"test": 2432232314}"#),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
    }
}
