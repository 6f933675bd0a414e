//! Accepting, reading and cancelling batches.

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde_json::value::RawValue;
use shotclock_client::api::{Batch, BatchQuery, Executor, MAX_JOB_BYTES, SentBatch, SentItem};
use shotclock_client::secrets;
use shotclock_core::batch::DEFAULT_JOBS;
use shotclock_runner::batch::{self, BatchError, Intake, Options};
use shotclock_store::{BatchFolder, BatchRequest, BatchSite, Home};

use super::sent_job::{SentFiles, decode_files, draft_from_json, take_files};
use super::submit::{check_health, id_from_key};
use crate::blocking::blocking;
use crate::executor;
use crate::http::extract::{IDEMPOTENCY_KEY, LimitedBody, PathParams, header, parse_object};
use crate::http::problem::{Problem, Result};
use crate::http::state::{App, SharedApp};

pub(super) async fn create(
    State(app): State<SharedApp>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    let body = LimitedBody::new(body, MAX_JOB_BYTES).read_to_end(&app.body_room).await?;
    let idempotency_key = header(&headers, IDEMPOTENCY_KEY);
    let batch = blocking(move || accept(&app, &body, idempotency_key)).await?;
    let location = format!("/v1/batches/{}", batch.progress.batch);
    Ok((StatusCode::CREATED, [(LOCATION, location)], Json(batch)))
}

fn accept(app: &App, body: &[u8], idempotency_key: Option<String>) -> Result<Batch> {
    // A job stays text until its turn comes, since as a tree it takes a hundred times the room.
    let SentBatch::<Box<RawValue>, SentFiles> { id, jobs, budget_usd, files, runs } = parse_object(body)?;
    check_health(app)?;
    let id = id.or(idempotency_key.as_deref().map(id_from_key));
    let request = BatchRequest { digest: secrets::fingerprint(body), idempotency_key };
    if let Some(id) = &id
        && let folder = app.home.batch(id)?
        && is_a_repeat(&folder, &request)?
    {
        return read(&app.home, &folder, false);
    }

    let options = Options {
        id,
        jobs: jobs.unwrap_or(DEFAULT_JOBS),
        budget_usd,
        site: if app.executor == Executor::Kubernetes { BatchSite::Pods } else { BatchSite::Queue },
        request: Some(request),
        files: decode_files(&files.unwrap_or_default())?,
    };
    let mut intake = Intake::begin(&app.home, options)?;
    for (index, run) in runs.into_iter().enumerate() {
        add(&mut intake, run, budget_usd).map_err(|problem| {
            Problem::new(problem.code(), format!("`runs[{index}]`: {}", problem.detail))
        })?;
    }
    let warnings = std::mem::take(&mut intake.checker.warnings).into_iter().collect();
    let driver = intake.finish()?;
    let progress = driver.progress()?;
    executor::batches::drive(app.home.clone(), driver);
    Ok(Batch { progress, runs: None, warnings })
}

/// The same body joins a batch that is running. Once that has ended it would carry it on, unless its key is the same too.
fn is_a_repeat(folder: &BatchFolder, request: &BatchRequest) -> Result<bool> {
    let Some(before) = folder.settings()?.and_then(|settings| settings.request) else { return Ok(false) };
    let has_the_same_key =
        request.idempotency_key.is_some() && request.idempotency_key == before.idempotency_key;
    if has_the_same_key && request.digest != before.digest {
        let id = &folder.id;
        let problem = format!("this {IDEMPOTENCY_KEY} made batch {id} from another body; use a new key");
        return Err(Problem::unprocessable(problem));
    }
    Ok(request.digest == before.digest && (has_the_same_key || folder.is_live()))
}

fn add(intake: &mut Intake, run: SentItem<Box<RawValue>>, budget_usd: Option<f64>) -> Result<()> {
    run.item.check().map_err(|problem| Problem::unprocessable(format!("`item`: {problem}")))?;
    let mut draft = draft_from_json(run.job.get().as_bytes())?;
    let files = take_files(&mut draft)?;
    draft.default_limits_from(std::env::vars_os());
    draft.join_batch(budget_usd.map(|budget| ("budget_usd", budget)));
    Ok(intake.add(run.item, draft, files)?)
}

pub(super) async fn show(
    State(app): State<SharedApp>,
    params: PathParams,
    Query(query): Query<BatchQuery>,
) -> Result<Json<Batch>> {
    let folder = batch::find(&app.home, params.get("id"))?;
    blocking(move || read(&app.home, &folder, query.runs != Some(false))).await.map(Json)
}

pub(super) async fn cancel(State(app): State<SharedApp>, params: PathParams) -> Result<Json<Batch>> {
    let folder = batch::find(&app.home, params.get("id"))?;
    blocking(move || {
        if let Some(driver) = batch::cancel(&app.home, &folder)? {
            executor::batches::drive(app.home.clone(), driver);
        }
        read(&app.home, &folder, false).map(Json)
    })
    .await
}

fn read(home: &Home, folder: &BatchFolder, with_runs: bool) -> Result<Batch> {
    let mut batch = Batch { progress: batch::progress(home, folder)?, runs: None, warnings: Vec::new() };
    if with_runs {
        let runs = batch.runs.insert(Vec::new());
        batch::each_record(home, folder, |record| {
            runs.push(record);
            Ok::<_, BatchError>(())
        })?;
    }
    Ok(batch)
}
