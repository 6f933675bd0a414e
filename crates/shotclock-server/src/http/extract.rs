//! Reading the parts of a request, within limits.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use bytesize::ByteSize;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use shotclock_client::api::MAX_JOB_BYTES;
use shotclock_client::control::MESSAGE_BYTES;
use shotclock_store::RunFolder;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::{Problem, Result};
use super::state::SharedApp;
use crate::blocking::blocking;

/// The header that makes repeating a request harmless.
pub(crate) const IDEMPOTENCY_KEY: &str = "Idempotency-Key";

/// The longest that a client may stall in the middle of a body.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// A body up to this size is always taken, so that large ones cannot keep a cancel or a decision out.
const SMALL_BODY_BYTES: u64 = 1 << 20;
/// Room for a message in which much is escaped.
const MAX_JSON_BYTES: u64 = 4 * MESSAGE_BYTES as u64;

/// A request's body, which is refused as soon as it is known to be too large.
pub(crate) struct LimitedBody {
    body: Body,
    bytes_read: u64,
    max_bytes: u64,
}

impl LimitedBody {
    pub fn new(body: Body, max_bytes: u64) -> Self {
        Self { body, bytes_read: 0, max_bytes }
    }

    pub async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        if self.bytes_read.saturating_add(self.body.size_hint().lower()) > self.max_bytes {
            let limit = ByteSize(self.max_bytes);
            return Err(Problem::too_large(format!("the body is larger than the limit of {limit}")));
        }
        let frame = match tokio::time::timeout(BODY_TIMEOUT, self.body.frame()).await {
            Ok(Some(frame)) => frame.map_err(Problem::bad_request)?,
            Ok(None) => return Ok(None),
            Err(_) => return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving")),
        };
        // A frame without data holds the trailers, which come last.
        let Ok(chunk) = frame.into_data() else {
            return Ok(None);
        };
        self.bytes_read += chunk.len() as u64;
        Ok(Some(chunk))
    }

    pub async fn read_to_end(mut self, room: &BodyRoom) -> Result<WholeBody> {
        let mut whole = WholeBody { bytes: Vec::new(), share: None };
        while let Some(chunk) = self.next_chunk().await? {
            if self.bytes_read > SMALL_BODY_BYTES && whole.share.is_none() {
                let length =
                    self.body.size_hint().exact().map_or(self.max_bytes, |rest| self.bytes_read + rest);
                whole.share = Some(room.take(length)?);
                whole.bytes.reserve_exact(length as usize - whole.bytes.len());
            }
            whole.bytes.extend_from_slice(&chunk);
        }
        Ok(whole)
    }
}

/// Bounds the bytes of all large bodies that are in memory at once.
pub(crate) struct BodyRoom(Arc<Semaphore>);

impl Default for BodyRoom {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(2 * MAX_JOB_BYTES as usize)))
    }
}

impl BodyRoom {
    fn take(&self, bytes: u64) -> Result<OwnedSemaphorePermit> {
        let share = self.0.clone().try_acquire_many_owned(bytes as u32);
        share.map_err(|_| Problem::unavailable("the server is taking in other large requests; try again"))
    }
}

/// A body in memory. It has its room until it is dropped.
pub(crate) struct WholeBody {
    bytes: Vec<u8>,
    share: Option<OwnedSemaphorePermit>,
}

impl Deref for WholeBody {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A JSON object under any `Content-Type`. An empty body counts as an empty object.
pub(crate) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<SharedApp> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &SharedApp) -> Result<Self> {
        let body = LimitedBody::new(request.into_body(), MAX_JSON_BYTES).read_to_end(&app.body_room).await?;
        let json = if body.is_empty() { "{}".as_bytes() } else { &body };
        parse_object(json).map(Self)
    }
}

pub(crate) fn parse_object<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let text = decode_text(body)?;
    // serde would also take a struct's fields as an array.
    if !text.trim_start().starts_with('{') {
        return Err(Problem::bad_request("the body is not a JSON object"));
    }
    serde_json::from_str(&text)
        .map_err(|error| Problem::bad_request(format!("the body is not as expected: {error}")))
}

pub(crate) fn decode_text(body: &[u8]) -> Result<String> {
    shotclock_store::text_file::read_from(body, body.len())
        .map_err(|error| Problem::bad_request(format!("cannot read the body: {error}")))
}

/// The value of a header. One that is empty counts as absent.
pub(crate) fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    let value = headers.get(name)?;
    if value.is_empty() {
        return None;
    }
    Some(String::from_utf8_lossy(value.as_bytes()).into())
}

/// The parameters in the path, by name.
pub(crate) struct PathParams(HashMap<String, String>);

impl PathParams {
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}

impl FromRequestParts<SharedApp> for PathParams {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &SharedApp) -> Result<Self> {
        match Path::from_request_parts(parts, app).await {
            Ok(Path(params)) => Ok(Self(params)),
            Err(rejection) => Err(Problem::bad_request(rejection.body_text())),
        }
    }
}

/// The run that `{id}` stands for: an id, a unique prefix or `last`.
pub(crate) struct RunInPath(pub RunFolder);

impl FromRequestParts<SharedApp> for RunInPath {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &SharedApp) -> Result<Self> {
        let id = PathParams::from_request_parts(parts, app).await?.get("id").to_owned();
        if let Some(folder) = app.home.get(&id) {
            return Ok(Self(folder));
        }
        // `Home::find` also takes a folder's path, which a client must not give.
        if id.contains('/') {
            return Err(shotclock_store::Error::NoSuchRun(id).into());
        }
        let home = app.home.clone();
        Ok(Self(blocking(move || home.find(&id)).await?))
    }
}
