//! Reading the parts of a request, within limits.

use std::collections::HashMap;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use bytesize::ByteSize;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use shotclock_client::control::MESSAGE_BYTES;
use shotclock_store::{Error, RunFolder};

use crate::problem::{Problem, Result};
use crate::{Shared, blocking};

/// The longest that a client may stall in the middle of a body.
const STALL: Duration = Duration::from_secs(30);
/// Room for a message in which much is escaped.
const JSON_BYTES: u64 = 4 * MESSAGE_BYTES as u64;

/// A request's body, which is refused as soon as it is known to be too large.
pub(crate) struct Bounded {
    body: Body,
    seen: u64,
    most: u64,
}

impl Bounded {
    pub fn new(body: Body, most: u64) -> Self {
        Self { body, seen: 0, most }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if self.seen.saturating_add(self.body.size_hint().lower()) > self.most {
            let detail = format!("the body is larger than the limit of {}", ByteSize(self.most));
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        let frame = tokio::time::timeout(STALL, self.body.frame()).await;
        let frame =
            frame.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving"))?;
        let bytes = frame.transpose().map_err(Problem::bad_request)?.and_then(|frame| frame.into_data().ok());
        Ok(bytes.inspect(|bytes| self.seen += bytes.len() as u64))
    }

    pub async fn whole(mut self) -> Result<Vec<u8>> {
        let mut whole = Vec::new();
        while let Some(bytes) = self.next().await? {
            whole.extend_from_slice(&bytes);
        }
        Ok(whole)
    }
}

/// A JSON object under any `Content-Type`. No body is an empty object.
pub(crate) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Shared> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &Shared) -> Result<Self> {
        let body = Bounded::new(request.into_body(), JSON_BYTES).whole().await?;
        object(if body.is_empty() { "{}".as_bytes() } else { &body }).map(Self)
    }
}

pub(crate) fn object<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let text = text(body)?;
    // serde would also take a struct's fields as an array.
    if !text.trim_start().starts_with('{') {
        return Err(Problem::bad_request("the body is not a JSON object"));
    }
    serde_json::from_str(&text)
        .map_err(|error| Problem::bad_request(format!("the body is not as expected: {error}")))
}

pub(crate) fn text(body: &[u8]) -> Result<String> {
    shotclock_store::text_file::read_from(body, body.len())
        .map_err(|error| Problem::bad_request(format!("cannot read the body: {error}")))
}

/// The parameters in the path, by name.
pub(crate) struct Named(HashMap<String, String>);

impl Named {
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}

impl FromRequestParts<Shared> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self> {
        let path = Path::from_request_parts(parts, app).await;
        path.map(|Path(named)| Self(named)).map_err(|refusal| Problem::bad_request(refusal.body_text()))
    }
}

/// The run that `{id}` stands for: an id, a unique prefix or `last`.
pub(crate) struct Found(pub RunFolder);

impl FromRequestParts<Shared> for Found {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self> {
        let (id, home) =
            (Named::from_request_parts(parts, app).await?.get("id").to_owned(), app.home.clone());
        match home.get(&id) {
            Some(folder) => Ok(Self(folder)),
            // The command line takes a folder's path here, and a client must not.
            None if id.contains('/') => Err(Error::NoSuchRun(id).into()),
            None => Ok(Self(blocking(move || home.find(&id)).await?)),
        }
    }
}
