//! Turning a request into a queued run.

use std::io;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use shotclock_client::api::{CreateQuery, Executor, MAX_JOB_BYTES};
use shotclock_client::{control, secrets};
use shotclock_core::views::record::Record;
use shotclock_runner::queue::{self, Submission};
use shotclock_store::{At, Error as StoreError, RunFolder, write_durably};

use super::sent_job::{draft_from_json, draft_from_toml, take_files};
use crate::blocking::blocking;
use crate::http::extract::{IDEMPOTENCY_KEY, LimitedBody, WholeBody, header};
use crate::http::problem::{Problem, Result};
use crate::http::state::{App, SharedApp};

pub(super) async fn create(
    State(app): State<SharedApp>,
    Query(query): Query<CreateQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    let request = CreateRequest {
        format: JobFormat::of(&headers)?,
        body: LimitedBody::new(body, MAX_JOB_BYTES).read_to_end(&app.body_room).await?,
        id: query.id,
        idempotency_key: header(&headers, IDEMPOTENCY_KEY),
        traceparent: header(&headers, "traceparent"),
    };
    let record = blocking(move || request.submit(&app)).await?;
    let location = format!("/v1/runs/{}", record.run);
    Ok((StatusCode::CREATED, [(LOCATION, location)], Json(record)))
}

/// A request for a new run.
struct CreateRequest {
    format: JobFormat,
    body: WholeBody,
    /// The id that the client has chosen.
    id: Option<String>,
    idempotency_key: Option<String>,
    traceparent: Option<String>,
}

impl CreateRequest {
    fn submit(&self, app: &App) -> Result<Record> {
        let submission = self.parse(app.executor)?;
        check_health(app)?;
        let digest = self.digest();
        let claim = match (app.home.claim(self.run_id().as_deref()), &digest) {
            (Err(StoreError::IdInUse(id)), Some(digest)) => {
                return self.answer_repeat(&app.home.find(&id)?, digest);
            }
            (claim, _) => claim?,
        };
        if let Some(digest) = digest {
            write_durably(&claim.folder.private.request(), digest.as_bytes())?;
        }
        Ok(queue::submit(claim, submission)?)
    }

    fn parse(&self, executor: Executor) -> Result<Submission> {
        let mut draft = match self.format {
            JobFormat::Json => draft_from_json(&self.body)?,
            JobFormat::Toml => draft_from_toml(&self.body)?,
        };
        let files = take_files(&mut draft)?;
        draft.default_limits_from(std::env::vars_os());
        let is_for_a_pod = executor == Executor::Kubernetes;
        Ok(Submission { draft, files, traceparent: self.traceparent.clone(), is_for_a_pod, membership: None })
    }

    /// Without a chosen id the idempotency key gives one, so making the run's folder also records the key.
    fn run_id(&self) -> Option<String> {
        if self.id.is_some() {
            return self.id.clone();
        }
        self.idempotency_key.as_deref().map(id_from_key)
    }

    /// What is the same only for a repeat of this request. `None` without an idempotency key.
    fn digest(&self) -> Option<String> {
        let key = self.idempotency_key.as_ref()?;
        Some(secrets::sign(key, &[&secrets::fingerprint(&self.body)]))
    }

    /// The record of the run in `folder`, if the request that made it had the same `digest`.
    fn answer_repeat(&self, folder: &RunFolder, digest: &str) -> Result<Record> {
        let path = folder.private.request();
        let is_repeat = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            stored => stored.at("read", &path)? == digest,
        };
        if is_repeat {
            return Ok(control::reconciled_record(folder)?);
        }
        let id = &folder.id;
        if self.id.is_some() {
            return Err(StoreError::IdInUse(id.clone()).into());
        }
        Err(Problem::unprocessable(format!(
            "this {IDEMPOTENCY_KEY} made run {id} from another body; use a new key"
        )))
    }
}

/// A run that the index would not notice would never start.
pub(super) fn check_health(app: &App) -> Result<()> {
    app.index
        .check_health()
        .map_err(|error| Problem::unavailable(format!("the server cannot keep runs: {error}")))
}

pub(super) fn id_from_key(idempotency_key: &str) -> String {
    secrets::fingerprint(idempotency_key.as_bytes())[..12].into()
}

/// The language that a job is sent in.
enum JobFormat {
    Json,
    Toml,
}

impl JobFormat {
    fn of(headers: &HeaderMap) -> Result<Self> {
        let content_type = header(headers, "content-type").unwrap_or_default().to_ascii_lowercase();
        match content_type.split(';').next().unwrap_or_default().trim() {
            "application/json" => Ok(Self::Json),
            "application/toml" | "application/x-toml" | "text/toml" | "text/x-toml" => Ok(Self::Toml),
            _ => Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "set Content-Type to application/json or application/toml",
            )),
        }
    }
}
