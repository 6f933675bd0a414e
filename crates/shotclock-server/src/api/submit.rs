//! Turning a request into a queued run.

use std::collections::BTreeMap;
use std::io;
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
use shotclock_client::api::{CreateQuery, Executor, FileContent, MAX_FILES, MAX_JOB_BYTES};
use shotclock_client::{control, secrets};
use shotclock_core::job::Draft;
use shotclock_core::views::record::Record;
use shotclock_runner::queue::{self, SentFile, Submission};
use shotclock_store::{At, Error as StoreError, RunFolder, stays_inside, write_durably};

use crate::blocking::blocking;
use crate::http::extract::{IDEMPOTENCY_KEY, LimitedBody, decode_text, header, parse_object};
use crate::http::problem::{Problem, Result};
use crate::http::state::{App, SharedApp};

const MAX_SETTING_BYTES: usize = 256 << 10;
const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 1024;

pub(super) async fn create(
    State(app): State<SharedApp>,
    Query(query): Query<CreateQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    let request = CreateRequest {
        format: JobFormat::of(&headers)?,
        body: LimitedBody::new(body, MAX_JOB_BYTES).read_to_end().await?,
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
    body: Vec<u8>,
    /// The id that the client has chosen.
    id: Option<String>,
    idempotency_key: Option<String>,
    traceparent: Option<String>,
}

impl CreateRequest {
    fn submit(&self, app: &App) -> Result<Record> {
        let submission = self.parse(app.executor)?;
        // A run that the index would not notice would never start.
        if let Err(error) = app.index.check_health() {
            return Err(Problem::unavailable(format!("the server cannot keep runs: {error}")));
        }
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
        Ok(Submission { draft, files, traceparent: self.traceparent.clone(), is_for_a_pod })
    }

    /// Without a chosen id the idempotency key gives one, so making the run's folder also records the key.
    fn run_id(&self) -> Option<String> {
        if self.id.is_some() {
            return self.id.clone();
        }
        let key = self.idempotency_key.as_ref()?;
        Some(secrets::fingerprint(key.as_bytes())[..12].into())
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

fn draft_from_toml(body: &[u8]) -> Result<Draft> {
    Draft::from_file(Path::new("the job"), decode_text(body)?).map_err(Problem::bad_request)
}

fn draft_from_json(body: &[u8]) -> Result<Draft> {
    check_setting_sizes(body)?;
    let mut job: Value = parse_object(body)?;
    remove_nulls(&mut job);
    match serde_json::from_value(job) {
        Ok(table) => Ok(Draft::from_table(table)),
        Err(error) => {
            Err(Problem::unprocessable(format!("the job has a value that TOML cannot hold: {error}")))
        }
    }
}

/// Settings are measured as text before they are parsed, since as a tree they take a hundred times the room.
fn check_setting_sizes(body: &[u8]) -> Result<()> {
    let settings: BTreeMap<String, Box<RawValue>> = parse_object(body)?;
    for (key, value) in &settings {
        let may_be_large = key == "prompt" || key == "files";
        if !may_be_large && value.get().len() > MAX_SETTING_BYTES {
            return Err(Problem::too_large(format!("`{key}` is larger than any setting can be")));
        }
    }
    Ok(())
}

/// A key that is null is one that is not set.
fn remove_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        for field in fields.values_mut() {
            remove_nulls(field);
        }
    }
}

/// Takes `files` out of the job, since it is no key of a job file.
fn take_files(draft: &mut Draft) -> Result<Vec<SentFile>> {
    let Some(files) = draft.take("files") else {
        return Ok(Vec::new());
    };
    let files = files
        .try_into::<BTreeMap<PathBuf, FileContent>>()
        .map_err(|error| Problem::unprocessable(format!("`files`: {}", error.message())))?;
    if files.len() > MAX_FILES {
        return Err(Problem::unprocessable(format!(
            "`files`: there are more than {MAX_FILES}; put them in a [checkout]"
        )));
    }
    let mut sent = Vec::new();
    for (path, content) in &files {
        check_path(path, &files)?;
        sent.push(decode_file(path, content)?);
    }
    Ok(sent)
}

fn check_path(path: &Path, files: &BTreeMap<PathBuf, FileContent>) -> Result<()> {
    let is_too_long =
        path.as_os_str().len() > MAX_PATH_BYTES || path.iter().any(|name| name.len() > MAX_NAME_BYTES);
    let leads_through_file = path.ancestors().skip(1).any(|folder| files.contains_key(folder));
    if !stays_inside(path) || is_too_long || leads_through_file {
        return Err(Problem::unprocessable(format!(
            "`files`: {path:?} must be a relative path with no `..`, and not lead through a file"
        )));
    }
    Ok(())
}

fn decode_file(path: &Path, content: &FileContent) -> Result<SentFile> {
    let normalised = path.components().collect();
    match content {
        FileContent::Text(text) => Ok(SentFile {
            path: normalised,
            content: text.clone().into(),
            is_executable: text.starts_with("#!"),
        }),
        FileContent::Bytes { base64, executable } => {
            let content = BASE64_STANDARD.decode(base64).map_err(|error| {
                Problem::unprocessable(format!("`files`: {path:?} is not base64: {error}"))
            })?;
            Ok(SentFile { path: normalised, content, is_executable: *executable })
        }
    }
}
