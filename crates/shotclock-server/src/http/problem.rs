//! Errors, as `application/problem+json`. This is where each typed error gets its status and its remedy.

use axum::http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use shotclock_core::command::CommandError;
use shotclock_core::resumption::ResumeError;
use shotclock_core::text::cut_middle;
use shotclock_runner::StartError;
use shotclock_runner::batch::BatchError;
use shotclock_runner::offline::OfflineError;
use shotclock_runner::offline::delivery::{ApplyError, BranchError};
use shotclock_store::Error as StoreError;

use crate::access::Denial;
use crate::index::PageError;
use crate::mirror::MirrorError;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";
const MAX_DETAIL_BYTES: usize = 4096;

pub(crate) type Result<T> = std::result::Result<T, Problem>;

/// An error, in the form of RFC 9457.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Problem {
    pub title: &'static str,
    pub status: u16,
    /// What failed, and what to do about it.
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let detail = cut_middle(&detail.to_string(), MAX_DETAIL_BYTES).into();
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

    pub fn too_large(detail: impl ToString) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    }

    pub fn unprocessable(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    /// A fault of the server's own, which is also logged.
    pub fn internal(detail: impl ToString) -> Self {
        let detail = detail.to_string();
        tracing::error!("{detail}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
    }

    /// The same for a caller who has shown no token. Only the log gets `cause`, which has the server's paths.
    pub fn internal_for_guest(detail: &str, cause: impl ToString) -> Self {
        tracing::error!("{}", cause.to_string());
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{detail}; the server's log says why"))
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
        // A client that is turned away must not keep one of the descriptors that the server is short of.
        let close = (self.code() == StatusCode::SERVICE_UNAVAILABLE).then_some([(CONNECTION, "close")]);
        let body = serde_json::to_vec(&self).unwrap_or_default();
        // The pages take the problem from the extension, to show it as HTML.
        (self.code(), advice, close, [(CONTENT_TYPE, MEDIA_TYPE)], axum::Extension(self), body)
            .into_response()
    }
}

impl From<Denial> for Problem {
    fn from(denial: Denial) -> Self {
        let status = match denial {
            Denial::NoToken | Denial::UnknownToken => StatusCode::UNAUTHORIZED,
            Denial::CrossSite | Denial::OnlyReporter | Denial::OnlyReviewer => StatusCode::FORBIDDEN,
        };
        Self::new(status, denial)
    }
}

impl From<PageError> for Problem {
    fn from(error: PageError) -> Self {
        Self::bad_request(error)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::BadId(_) | StoreError::BadBatchId(_) => Self::bad_request(error),
            StoreError::NoSuchRun(_) => Self::not_found(error),
            StoreError::IdInUse(_)
            | StoreError::Ambiguous { .. }
            | StoreError::LaterRelease { .. }
            | StoreError::HalfApplied(_)
            | StoreError::InUse { .. }
            | StoreError::NotARun(_)
            | StoreError::Diverged { .. } => Self::conflict(error),
            _ => Self::internal(error),
        }
    }
}

impl From<MirrorError> for Problem {
    fn from(error: MirrorError) -> Self {
        match error {
            MirrorError::Store(error) => error.into(),
            MirrorError::NotLinked { .. } => Self::not_found(error),
            MirrorError::AtRest | MirrorError::TakenByAnotherPod => Self::conflict(error),
            MirrorError::JournalLocked { .. } => Self::unavailable(error),
        }
    }
}

impl From<ApplyError> for Problem {
    fn from(error: ApplyError) -> Self {
        match error {
            ApplyError::Offline(error) => error.into(),
            ApplyError::Branch(BranchError::BadName(_)) => Self::unprocessable(error),
            _ => Self::conflict(error),
        }
    }
}

impl From<BatchError> for Problem {
    fn from(error: BatchError) -> Self {
        match error {
            BatchError::Store(error) => error.into(),
            BatchError::NoSuchBatch(_) => Self::not_found(error),
            BatchError::StillRunning(_) => Self::conflict(format!("{error}; wait for it, or cancel it")),
            BatchError::BudgetDropped { .. } | BatchError::RowsEdited { .. } => Self::conflict(error),
            BatchError::Job(_) | BatchError::Size | BatchError::Jobs | BatchError::Budget => {
                Self::unprocessable(error)
            }
        }
    }
}

impl From<OfflineError> for Problem {
    fn from(error: OfflineError) -> Self {
        Self::of_run(error, false)
    }
}

impl Problem {
    /// A page has fields of its own, so it is not told those of the API.
    pub fn of_run(error: OfflineError, is_for_a_page: bool) -> Self {
        match error {
            OfflineError::Store(error) | OfflineError::Start(StartError::Store(error)) => error.into(),
            OfflineError::Command(CommandError::NoSuchRequest { .. }) => Self::not_found(error),
            OfflineError::Job(_) => Self::unprocessable(error),
            OfflineError::StaysParked { .. } => Self::new(StatusCode::FAILED_DEPENDENCY, error),
            _ => match remedy(&error) {
                Some((remedy, Some(field))) if !is_for_a_page => {
                    Self::conflict(format!("{error}; {remedy} ({field})"))
                }
                Some((remedy, _)) => Self::conflict(format!("{error}; {remedy}")),
                None => Self::conflict(error),
            },
        }
    }
}

/// What to do about `error`, and with which field. The CLI prints this too, so it uses the words that its flags and the API share.
fn remedy(error: &OfflineError) -> Option<(&'static str, Option<&'static str>)> {
    let remedy = match error {
        OfflineError::Command(CommandError::IsAQuestion { .. }) => ("give it an `answer`", None),
        OfflineError::Command(CommandError::NotAQuestion { .. }) => ("approve or deny it", None),
        OfflineError::Resume(ResumeError::NoRequest { .. }) => ("say what more to do", Some("`prompt`")),
        OfflineError::Resume(ResumeError::NoTimeLeft) => ("give it more time, such as 10m", Some("`extend`")),
        OfflineError::Resume(ResumeError::CostSpent { .. }) => {
            ("raise its cost cap", Some("`limits.cost_usd` in `set`"))
        }
        OfflineError::Resume(ResumeError::TokensSpent { .. }) => {
            ("raise its cap on tokens", Some("`limits.tokens` in `set`"))
        }
        OfflineError::Resume(ResumeError::OutputSpent) => {
            ("raise that limit", Some("`limits.output` in `set`"))
        }
        OfflineError::Start(StartError::Changed(_)) => ("`set` takes that name", None),
        OfflineError::HasEnded { can_resume: true, .. } => ("`resume` can take it up again", None),
        _ => return None,
    };
    Some(remedy)
}

/// Turns axum's own rejections, which are plain text or empty, into problems.
pub(crate) async fn wrap_plain_errors(response: Response) -> Response {
    let media_type = response.headers().get(CONTENT_TYPE);
    let is_plain = media_type.is_none_or(|media_type| media_type.as_bytes().starts_with(b"text/plain"));
    if !is_plain || !response.status().is_client_error() {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let detail = match axum::body::to_bytes(body, MAX_DETAIL_BYTES).await {
        Ok(text) if !text.is_empty() => String::from_utf8_lossy(&text).into_owned(),
        _ => "/openapi.json says what this path takes".to_owned(),
    };
    head.headers.remove(CONTENT_LENGTH);
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    let problem = Problem::new(head.status, detail);
    head.extensions.insert(problem.clone());
    Response::from_parts(head, problem.into_response().into_body())
}
