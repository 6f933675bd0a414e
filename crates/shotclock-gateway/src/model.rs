//! The route to the model's API.

use std::fmt;
use std::io::Write;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::{Method, Request, Uri};

use crate::auth::{self, KeySwap, NotForModel};
use crate::hosts::Target;
use crate::signer::{Signed, Signer};

/// Where the agent's requests for its model go, and the key that they get.
#[derive(Clone, Debug)]
pub struct Model {
    base_url: Uri,
    credentials: Credentials,
    pub listener: Option<Arc<dyn ResponseObserver>>,
}

#[derive(Clone, Debug)]
enum Credentials {
    /// Requests keep those that they have.
    Own,
    Key(KeySwap),
    Signed {
        placeholder: String,
        signed: Signed,
    },
}

/// Hears the model's answers before the agent does. It must not block.
pub trait ResponseObserver: fmt::Debug + Send + Sync {
    /// Why a POST to `path` must not be passed on, as when the run may spend no more. The request waits for this.
    fn objection_to<'a>(
        &'a self,
        path: &'a str,
    ) -> Pin<Box<dyn Future<Output = Option<&'static str>> + Send + 'a>>;

    /// Returns where to copy the body of an answer to a POST to `path`.
    fn on_answer(&self, path: &str, status: u16, retry_after: Option<Duration>) -> Box<dyn Write + Send>;
}

/// A URL that cannot be the base of a model's API. The message leaves it out, since it may hold a login.
#[derive(Debug, thiserror::Error)]
#[error("{}", Self::ADVICE)]
pub struct BaseUrlError;

impl BaseUrlError {
    const ADVICE: &str = "give a URL that starts with https:// or http://, with no login or query";
}

impl Model {
    /// The model whose API is at `base_url`. Without a `swap`, requests keep the credentials that they have.
    pub fn new(base_url: &str, swap: Option<KeySwap>) -> Result<Self, BaseUrlError> {
        let base_url: Uri = base_url.trim().parse().map_err(|_| BaseUrlError)?;
        let has_login = base_url.authority().is_some_and(|authority| authority.as_str().contains('@'));
        if Target::of_http_url(&base_url).is_none() || has_login || base_url.query().is_some() {
            return Err(BaseUrlError);
        }
        Ok(Self { base_url, credentials: swap.map_or(Credentials::Own, Credentials::Key), listener: None })
    }

    /// The model at `base_url`, where `signer` signs each request that has `placeholder` as its key or bearer token.
    pub fn signed(base_url: &str, placeholder: &str, signer: Arc<dyn Signer>) -> Result<Self, BaseUrlError> {
        let credentials =
            Credentials::Signed { placeholder: placeholder.into(), signed: Signed::new(signer) };
        Ok(Self { credentials, ..Self::new(base_url, None)? })
    }

    /// Set if a request still has to be signed after [`Self::prepare`].
    pub(crate) fn signing(&self) -> Option<&Signed> {
        match &self.credentials {
            Credentials::Signed { signed, .. } => Some(signed),
            Credentials::Own | Credentials::Key(_) => None,
        }
    }

    /// Whether the route has `path`, which is below the base URL.
    pub(crate) fn has_path(&self, path: &str) -> bool {
        match &self.credentials {
            Credentials::Key(KeySwap { paths: Some(paths), .. }) => paths.contains(&path),
            _ => true,
        }
    }

    /// Addresses `request` to the model's host, whatever host it named, and puts the key in.
    pub(crate) fn prepare<B>(&self, request: &mut Request<B>) -> Result<(), NotForModel> {
        // The answer to TRACE repeats the request, key and all.
        if request.method() == Method::TRACE {
            return Err(NotForModel);
        }
        *request.uri_mut() = self.url_for(request.uri()).ok_or(NotForModel)?;
        match &self.credentials {
            Credentials::Own => Ok(()),
            Credentials::Key(swap) => swap.apply(request.headers_mut()),
            Credentials::Signed { placeholder, .. } => {
                auth::take_placeholder(placeholder, request.headers_mut())
            }
        }
    }

    /// `None` for a path that could lead out of the base URL.
    fn url_for(&self, requested: &Uri) -> Option<Uri> {
        let path_and_query = requested.path_and_query()?.as_str();
        let decoded_path = requested.path().to_ascii_lowercase().replace("%2e", ".");
        if !path_and_query.starts_with('/') || decoded_path.contains("..") {
            return None;
        }
        let base_url = self.base_url.to_string();
        format!("{}{path_and_query}", base_url.trim_end_matches('/')).parse().ok()
    }
}
