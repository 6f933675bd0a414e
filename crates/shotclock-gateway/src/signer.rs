//! Credentials that are not one fixed key: a signature for each request, or a token that expires.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::HeaderMap;
use hyper::{Request, StatusCode};
use tokio::sync::{Semaphore, SemaphorePermit};

/// The largest request that is signed. The providers' own limits are lower.
const MAX_REQUEST_BYTES: u32 = 48 << 20;
/// How much the requests that wait for their answers may hold together.
const MAX_HELD_BYTES: usize = 96 << 20;

/// The work of a [`Signer`].
pub type Signing<'a> = Pin<Box<dyn Future<Output = Result<(), SignError>> + Send + 'a>>;

/// Adds credentials that the agent never sees. It runs on the gateway's thread, and must not block.
pub trait Signer: fmt::Debug + Send + Sync {
    /// Signs `request`, which has the provider's whole URL, and neither a `Host` nor a credential.
    ///
    /// It may also address the request to another of the provider's hosts.
    fn sign<'a>(&'a self, request: &'a mut Request<Bytes>) -> Signing<'a>;

    /// Whether an answer with this status may mean that the credentials have expired.
    fn is_rejection(&self, status: StatusCode) -> bool {
        status == StatusCode::UNAUTHORIZED
    }

    /// Hears that the request with these headers was rejected. Returns whether it is worth signing once more.
    fn renew(&self, rejected: &HeaderMap) -> bool;
}

/// Why a request was not signed. The agent reads the message, so it must hold no secret.
#[derive(Debug, thiserror::Error)]
pub enum SignError {
    /// The credentials may be good for more than the model, and are not lent for that.
    #[error("the run's credentials are for its model alone")]
    NotForModel,
    /// There are no usable credentials. The run ends as `auth`.
    #[error("{0}")]
    Refused(String),
    /// The service that issues them gave no answer. The agent may try again, under the `provider` clock.
    #[error("{0}")]
    Unavailable(String),
}

/// Why a request's body could not be held.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HoldError {
    #[error("the request is larger than {} MiB", MAX_REQUEST_BYTES >> 20)]
    TooLarge,
    #[error("the request broke off")]
    BrokeOff,
}

/// A signer, and the room for the requests that it signs.
#[derive(Clone, Debug)]
pub(crate) struct Signed {
    pub signer: Arc<dyn Signer>,
    room: Arc<Semaphore>,
}

impl Signed {
    pub fn new(signer: Arc<dyn Signer>) -> Self {
        Self { signer, room: Arc::new(Semaphore::new(MAX_HELD_BYTES)) }
    }

    /// Reads the whole body: a signature covers it, and a second try sends it again.
    pub async fn hold(
        &self,
        request: Request<Incoming>,
    ) -> Result<(Request<Bytes>, SemaphorePermit<'_>), HoldError> {
        let size = request.body().size_hint().exact().unwrap_or(MAX_REQUEST_BYTES.into());
        if size > MAX_REQUEST_BYTES.into() {
            return Err(HoldError::TooLarge);
        }
        let room = self.room.acquire_many(size as u32).await.map_err(|_| HoldError::BrokeOff)?;
        let (head, body) = request.into_parts();
        match Limited::new(body, size as usize).collect().await {
            Ok(body) => Ok((Request::from_parts(head, body.to_bytes()), room)),
            Err(error) if error.is::<LengthLimitError>() => Err(HoldError::TooLarge),
            Err(_) => Err(HoldError::BrokeOff),
        }
    }
}
