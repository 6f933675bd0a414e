//! Putting the model's key into the agent's requests, in place of the placeholder that the agent holds.

use std::fmt;

use hyper::header::{HeaderMap, HeaderValue};

/// The only headers that get the key. A server might repeat any other in its answer.
const KEY_HEADERS: [&str; 4] = ["x-api-key", "authorization", "api-key", "x-goog-api-key"];
const BEARER: &str = "Bearer ";

/// What the agent holds, and the key that it stands for.
#[derive(Clone)]
pub struct KeySwap {
    pub placeholder: String,
    pub key: String,
    /// Where the key goes, in whichever header the agent puts it. `None` leaves it there.
    pub header: Option<KeyHeader>,
    /// The only paths below the base URL that the key is lent for. `None` allows any.
    pub paths: Option<&'static [&'static str]>,
}

/// The two headers in which Anthropic's API takes a credential.
#[derive(Clone, Copy, Debug)]
pub enum KeyHeader {
    /// `Authorization`, as a bearer token.
    Bearer,
    /// `x-api-key`.
    ApiKey,
}

impl fmt::Debug for KeySwap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeySwap").finish_non_exhaustive()
    }
}

/// A request that is not the agent's to its model, and must not be sent there.
#[derive(Debug)]
pub(crate) struct NotForModel;

impl KeySwap {
    /// Replaces the placeholder with the key.
    ///
    /// A request without the placeholder is refused: on the host's loopback it may be anyone's.
    pub(crate) fn apply(&self, headers: &mut HeaderMap) -> Result<(), NotForModel> {
        let mut is_authorized = false;
        for (name, value) in headers.iter_mut() {
            if !KEY_HEADERS.contains(&name.as_str()) {
                continue;
            }
            let text = value.to_str().map_err(|_| NotForModel)?;
            let (scheme, credential) = match text.strip_prefix(BEARER) {
                Some(credential) => (BEARER, credential),
                None => ("", text),
            };
            // A job may also pass the key itself to its agent.
            if credential == self.placeholder || credential == self.key {
                *value = HeaderValue::try_from(format!("{scheme}{}", self.key)).map_err(|_| NotForModel)?;
                is_authorized = true;
            }
        }
        if !is_authorized {
            return Err(NotForModel);
        }
        let (from, to, scheme) = match self.header {
            Some(KeyHeader::Bearer) => ("x-api-key", "authorization", BEARER),
            Some(KeyHeader::ApiKey) => ("authorization", "x-api-key", ""),
            None => return Ok(()),
        };
        headers.remove(from);
        headers.insert(to, HeaderValue::try_from(format!("{scheme}{}", self.key)).map_err(|_| NotForModel)?);
        Ok(())
    }
}

/// Takes every credential out of a request that is to be signed, if one of them holds `placeholder`.
///
/// An agent may need a token of a certain shape, which is then built around the placeholder.
pub(crate) fn take_placeholder(placeholder: &str, headers: &mut HeaderMap) -> Result<(), NotForModel> {
    let credentials = KEY_HEADERS.map(|name| headers.remove(name));
    let mut texts = credentials.iter().flatten().filter_map(|value| value.to_str().ok());
    if texts.any(|text| text.contains(placeholder)) { Ok(()) } else { Err(NotForModel) }
}
