//! Turning a request into a queued run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use base64::prelude::*;
use serde_json::Value;
use serde_json::value::RawValue;
use shotclock_client::{control, secrets};
use shotclock_core::job::Draft;
use shotclock_core::views::record::Record;
use shotclock_runner::queue::{self, SentFile, Submission};
use shotclock_store::{Error, stays_inside, write_durably};

use super::{IDEMPOTENCY_KEY, header};
use crate::extract::{self, Bounded};
use crate::problem::{Problem, Result};
use crate::{App, Shared, blocking};
use shotclock_client::api::{FileContent, JOB_BYTES, MOST_FILES, Naming};

const SETTING_BYTES: usize = 256 << 10;
const LONGEST_NAME: usize = 255;
const LONGEST_PATH: usize = 1024;

pub(super) async fn create(
    State(app): State<Shared>,
    Query(naming): Query<Naming>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    let media_type = header(&headers, "content-type").unwrap_or_default().to_ascii_lowercase();
    let parse = match media_type.split(';').next().unwrap_or_default().trim() {
        "application/json" => from_json,
        "application/toml" | "application/x-toml" | "text/toml" | "text/x-toml" => from_toml,
        _ => {
            return Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "set Content-Type to application/json or application/toml",
            ));
        }
    };
    let body = Bounded::new(body, JOB_BYTES).whole().await?;
    let record = blocking(move || {
        let mut draft = parse(&body)?;
        let files = files_of(&mut draft)?;
        draft.default_limits_from(std::env::vars_os());
        let (traceparent, is_for_a_pod) = (header(&headers, "traceparent"), app.executor.is_some());
        let key = header(&headers, IDEMPOTENCY_KEY);
        once(&app, naming.id, key, &body, Submission { draft, files, traceparent, is_for_a_pod })
    })
    .await?;
    Ok((StatusCode::CREATED, [(LOCATION, format!("/v1/runs/{}", record.run))], Json(record)))
}

/// The key chooses the id, so making the run's folder is also what records the key.
fn once(
    app: &App,
    id: Option<String>,
    key: Option<String>,
    body: &[u8],
    submission: Submission,
) -> Result<Record> {
    let is_named = id.is_some();
    let id = id.or_else(|| Some(secrets::fingerprint(key.as_ref()?.as_bytes())[..12].into()));
    let request = key.map(|key| secrets::sign(&key, &[&secrets::fingerprint(body)]));
    match (app.home.claim(id.as_deref()), request) {
        (Err(Error::IdInUse(id)), Some(request)) => {
            let folder = app.home.find(&id)?;
            match std::fs::read_to_string(folder.private.request()) {
                Ok(earlier) if earlier == request => Ok(control::reconciled_record(&folder)?),
                _ if is_named => Err(Error::IdInUse(id).into()),
                _ => Err(unfit(format!(
                    "this {IDEMPOTENCY_KEY} made run {id} from another body; use a new key"
                ))),
            }
        }
        (claim, request) => {
            let claim = claim?;
            request
                .iter()
                .try_for_each(|request| write_durably(&claim.folder.private.request(), request.as_bytes()))?;
            Ok(queue::submit(claim, submission)?)
        }
    }
}

fn unfit(detail: impl ToString) -> Problem {
    Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
}

fn from_toml(body: &[u8]) -> Result<Draft> {
    Draft::from_file(Path::new("the job"), extract::text(body)?).map_err(Problem::bad_request)
}

fn from_json(body: &[u8]) -> Result<Draft> {
    // As a tree, a setting takes a hundred times the room that it does as text.
    let settings: BTreeMap<String, Box<RawValue>> = extract::object(body)?;
    let mut sizes = settings.iter().map(|(key, value)| (key.as_str(), value.get().len()));
    if let Some((key, _)) =
        sizes.find(|(key, bytes)| !["prompt", "files"].contains(key) && *bytes > SETTING_BYTES)
    {
        return Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("`{key}` is larger than any setting can be"),
        ));
    }
    drop(settings);
    let mut job: Value = extract::object(body)?;
    drop_nulls(&mut job);
    serde_json::from_value(job)
        .map(Draft::from_table)
        .map_err(|error| unfit(format!("the job has a value that TOML cannot hold: {error}")))
}

/// A key that is null is one that is not set.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}

fn files_of(draft: &mut Draft) -> Result<Vec<SentFile>> {
    let files = draft.take("files").map(toml::Value::try_into::<BTreeMap<PathBuf, FileContent>>).transpose();
    let files = files.map_err(|error| unfit(format!("`files`: {}", error.message())))?.unwrap_or_default();
    if files.len() > MOST_FILES {
        return Err(unfit(format!("`files`: there are more than {MOST_FILES}; put them in a [checkout]")));
    }
    let file = |(path, content): (&PathBuf, &FileContent)| {
        let is_short =
            path.as_os_str().len() <= LONGEST_PATH && path.iter().all(|name| name.len() <= LONGEST_NAME);
        let is_in_a_file = path.ancestors().skip(1).any(|folder| files.contains_key(folder));
        if !stays_inside(path) || !is_short || is_in_a_file {
            return Err(unfit(format!(
                "`files`: {path:?} must be a relative path with no `..`, and not lead through a file"
            )));
        }
        let (content, is_executable) = match content {
            FileContent::Text(text) => (text.clone().into(), text.starts_with("#!")),
            FileContent::Bytes { base64, executable } => (
                BASE64_STANDARD
                    .decode(base64)
                    .map_err(|error| unfit(format!("`files`: {path:?} is not base64: {error}")))?,
                *executable,
            ),
        };
        Ok(SentFile { path: path.components().collect(), content, is_executable })
    };
    files.iter().map(file).collect()
}
