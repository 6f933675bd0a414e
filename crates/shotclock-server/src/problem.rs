//! Errors, as `application/problem+json`.

use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use shotclock_core::command::CommandError;
use shotclock_core::text::cut_middle;
use shotclock_runner::StartError;
use shotclock_runner::offline::OfflineError;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";
const DETAIL_BYTES: usize = 4096;

pub(crate) type Result<T> = std::result::Result<T, Problem>;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Problem {
    pub title: &'static str,
    pub status: u16,
    /// What failed, and what to do about it.
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let detail = cut_middle(&detail.to_string(), DETAIL_BYTES).into();
        Self { title: status.canonical_reason().unwrap_or_default(), status: status.as_u16(), detail }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn conflict(detail: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub fn internal(detail: impl ToString) -> Self {
        crate::log(detail.to_string());
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
    }

    pub fn code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let advice = match self.code() {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(RETRY_AFTER, "1")]),
            _ => None,
        };
        let body = serde_json::to_vec(&self).unwrap_or_default();
        // The pages find it there, to show it their own way.
        (self.code(), advice, [(CONTENT_TYPE, MEDIA_TYPE)], axum::Extension(self), body).into_response()
    }
}

impl From<shotclock_store::Error> for Problem {
    fn from(error: shotclock_store::Error) -> Self {
        use shotclock_store::Error::*;
        match error {
            BadId(_) => Self::bad_request(error),
            NoSuchRun(_) => Self::not_found(error),
            IdInUse(_) | Ambiguous { .. } | NewerFormat { .. } | Diverged { .. } => Self::conflict(error),
            _ => Self::internal(error),
        }
    }
}

impl From<OfflineError> for Problem {
    fn from(refusal: OfflineError) -> Self {
        match refusal {
            OfflineError::Store(error) | OfflineError::Start(StartError::Store(error)) => error.into(),
            OfflineError::Command(CommandError::NoSuchRequest { .. }) => Self::not_found(refusal),
            OfflineError::Because(_)
            | OfflineError::Command(_)
            | OfflineError::Resume(_)
            | OfflineError::Start(_) => Self::conflict(refusal),
            OfflineError::Job(_) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, refusal),
            OfflineError::StaysParked { .. } => Self::new(StatusCode::FAILED_DEPENDENCY, refusal),
        }
    }
}

/// axum's own refusals are plain text, or empty.
pub(crate) async fn for_every_error(response: Response) -> Response {
    let is_plain =
        response.headers().get(CONTENT_TYPE).is_none_or(|found| found.as_bytes().starts_with(b"text/plain"));
    if !(is_plain && response.status().is_client_error()) {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let said = axum::body::to_bytes(body, DETAIL_BYTES).await.ok().filter(|said| !said.is_empty());
    let detail = said.map_or("/openapi.json says what this path takes".into(), |said| {
        String::from_utf8_lossy(&said).into_owned()
    });
    head.headers.remove(CONTENT_LENGTH);
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    let body = Problem::new(head.status, detail).into_response().into_body();
    Response::from_parts(head, body)
}
