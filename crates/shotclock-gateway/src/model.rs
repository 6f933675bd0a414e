//! Requests for the model API, and the key that is added to them.

use std::fmt;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::HeaderValue;
use hyper::{Method, Request, Uri};

/// The only headers that get the key. A server might repeat any other in its answer.
const KEY_HEADERS: [&str; 4] = ["x-api-key", "authorization", "api-key", "x-goog-api-key"];

#[derive(Clone, Debug)]
pub struct Model {
    base: Uri,
    swap: Option<Swap>,
    pub listener: Option<Arc<dyn Listener>>,
}

/// Hears the model's answers before the agent does. It must not block.
pub trait Listener: fmt::Debug + Send + Sync {
    /// Returns where to copy the body of an answer that has this status.
    fn on_answer(&self, status: u16, retry_after: Option<Duration>) -> Box<dyn Write + Send>;
}

/// What the agent holds, and the key that it stands for.
#[derive(Clone)]
pub struct Swap {
    pub placeholder: String,
    pub key: String,
}

impl fmt::Debug for Swap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Swap").finish_non_exhaustive()
    }
}

impl Model {
    pub fn new(base_url: &str, swap: Option<Swap>) -> Result<Self, &'static str> {
        let is_usable = |base: &Uri| {
            let has_login = base.authority().is_some_and(|authority| authority.as_str().contains('@'));
            matches!(base.scheme_str(), Some("http" | "https"))
                && super::Target::of(base).is_some()
                && base.query().is_none()
                && !has_login
        };
        let base = base_url.trim().parse().ok().filter(is_usable);
        Ok(Self {
            base: base.ok_or("give a URL that starts with https:// or http://, with no login or query")?,
            swap,
            listener: None,
        })
    }

    /// Addresses `request` to the model's host, whatever host it named, and puts the key in.
    ///
    /// `None` for a request without the placeholder: on the host's loopback it may be anyone's.
    pub(crate) fn address<B>(&self, request: &mut Request<B>) -> Option<()> {
        let path = request.uri().path_and_query()?.as_str();
        let route = request.uri().path().to_ascii_lowercase().replace("%2e", ".");
        let is_fit = path.starts_with('/') && !route.contains("..") && request.method() != Method::TRACE;
        let uri = format!("{}{path}", self.base.to_string().trim_end_matches('/'));
        *request.uri_mut() = uri.parse().ok().filter(|_| is_fit)?;

        let Some(Swap { placeholder, key }) = &self.swap else { return Some(()) };
        let mut is_ours = false;
        for (_, value) in
            request.headers_mut().iter_mut().filter(|(name, _)| KEY_HEADERS.contains(&name.as_str()))
        {
            let text = value.to_str().ok()?;
            let scheme = if text.starts_with("Bearer ") { "Bearer " } else { "" };
            // A job may also pass the key itself to its agent.
            if [placeholder, key].iter().any(|known| **known == text[scheme.len()..]) {
                *value = HeaderValue::try_from(format!("{scheme}{key}")).ok()?;
                is_ours = true;
            }
        }
        is_ours.then_some(())
    }
}
