//! What Bedrock and Vertex have in common.
//!
//! `host` lends the signing library this machine's files, network and programs, and `crypto` lends it ring. A
//! [`Source`] keeps the credentials fresh.

mod crypto;
mod host;
mod origin;
mod source;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use hyper::body::Bytes;
use hyper::{HeaderMap, Method, Request, Uri};
use shotclock_gateway::{SignError, Signer};

pub(crate) use self::host::{Host, finish};
pub use self::origin::Origin;
pub(crate) use self::source::{Place, Source, sign_error};

/// Only the signer may set these. They choose the identity, the account that pays, or another method.
const RESERVED_HEADERS: [&str; 4] = ["x-amz-", "x-goog-", "x-http-method", "x-method-override"];

/// What a job and its host say about a cloud.
#[derive(Default)]
pub struct Settings {
    /// The host's environment, which a program that prints credentials gets too.
    pub host: BTreeMap<String, String>,
    /// What the job sets for its agent. It may name the region and the project, and no credentials.
    pub job: BTreeMap<String, String>,
    /// The API, in place of the region's own.
    pub base_url: Option<String>,
    pub model: Option<String>,
    /// A key that the job names, in place of all other credentials.
    pub api_key: Option<String>,
}

/// A cloud's API for which there are credentials.
pub struct Connection {
    pub base_url: String,
    /// Whether `base_url` follows from the region alone.
    pub is_regions_own: bool,
    /// The variables that tell Claude Code its region and its project.
    pub variables: Vec<(String, String)>,
    /// The files that the credentials came from.
    pub files: Vec<PathBuf>,
    pub origin: Origin,
    /// The credentials as they are at the start, for the redactor.
    pub secrets: Vec<String>,
    pub signer: Arc<dyn Signer>,
}

/// Why a cloud cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum CloudError {
    #[error("no {what} is set; export {variable}")]
    Unset { what: &'static str, variable: &'static str },
    #[error("{value:?} cannot be a {what}")]
    Invalid { what: &'static str, value: String },
    #[error("{0}")]
    Credentials(String),
}

impl Settings {
    /// The job's value for the first of `names` that it sets, or else the host's.
    pub(crate) fn first_of(&self, names: &[&str]) -> Option<String> {
        [&self.job, &self.host].into_iter().find_map(|variables| {
            names.iter().filter_map(|name| variables.get(*name)).find(|value| !value.is_empty()).cloned()
        })
    }
}

/// A region becomes part of the name of the host that gets the credentials.
pub(crate) fn checked_region(region: String) -> Result<String, CloudError> {
    if region.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-') {
        Ok(region)
    } else {
        Err(CloudError::Invalid { what: "region", value: region })
    }
}

/// The path of `request` below `base_url`. Every call of a model is a POST with no query.
pub(crate) fn path_below<'a>(base_url: &str, request: &'a Request<Bytes>) -> Result<&'a str, SignError> {
    if request.method() != Method::POST || request.uri().query().is_some() {
        return Err(SignError::NotForModel);
    }
    let base_url: Uri = base_url.trim().parse().map_err(|_| SignError::NotForModel)?;
    request.uri().path().strip_prefix(base_url.path().trim_end_matches('/')).ok_or(SignError::NotForModel)
}

pub(crate) fn remove_reserved_headers(headers: &mut HeaderMap) {
    let names: Vec<_> = headers.keys().cloned().collect();
    for name in names {
        if RESERVED_HEADERS.iter().any(|prefix| name.as_str().starts_with(prefix)) {
            headers.remove(name);
        }
    }
}
