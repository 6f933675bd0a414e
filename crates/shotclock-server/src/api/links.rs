//! The server's end of a link. These routes are between two copies of shotclock, and no part of the API.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde::Deserialize;
use shotclock_client::api::MAX_JOB_BYTES;
use shotclock_client::link::{LateWarning, Orders, Poll, Receipt, Registration, Spent};
use shotclock_client::secrets;
use shotclock_core::batch::{Balance, Membership};
use shotclock_core::journal::{Entry, Event, FORMAT};
use shotclock_core::views::record::Record;
use shotclock_runner::offline::announce;
use shotclock_store::audit::is_late_warning;
use shotclock_store::{At, Claim, Error as StoreError, RemoteRun, RunFolder, Tip};
use shotclock_store::{archive, create_private_dir, json_file, lines_of, stays_inside, sync_dir};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;

use super::files::download;
use super::guard::require;
use crate::access::{Privilege, bearer_token};
use crate::blocking::blocking;
use crate::http::extract::{JsonBody, LimitedBody, PathParams, parse_object};
use crate::http::problem::{Problem, Result};
use crate::http::state::{App, SharedApp};
use crate::mirror::MirrorError;

const MAX_UPLOAD_BYTES: u64 = 4 << 30;
const ARCHIVE_MEDIA_TYPE: &str = "application/gzip";
/// How long a poll is held. It is shorter than the silence that the link and most proxies put up with.
const POLL_HOLD: Duration = Duration::from_secs(20);

pub(super) fn router(app: &SharedApp) -> Router<SharedApp> {
    Router::new()
        .route("/v1/links", require(app, Privilege::Report, post(register)))
        .route("/v1/links/{id}/events", post(receive_events))
        .route("/v1/links/{id}/orders", post(poll_orders))
        .route("/v1/links/{id}/files/{*path}", put(receive_file))
        .route("/v1/links/{id}/afterword", post(receive_final_warning))
        .route("/v1/links/{id}/spending", post(receive_cost))
        .route("/v1/links/{id}/parcel", get(send_job_archive))
        .route("/v1/links/{id}/session", get(send_session).put(receive_session))
}

/// A linked run whose own token the request has.
struct Link {
    folder: RunFolder,
    remote: RemoteRun,
}

impl Link {
    /// `None` unless `token` is that of the run `id`.
    fn authenticate(app: &App, id: &str, token: &str) -> shotclock_store::Result<Option<Self>> {
        let Some(folder) = app.home.get(id) else {
            return Ok(None);
        };
        let Some(remote) = RemoteRun::read(&folder)? else {
            return Ok(None);
        };
        let given = secrets::fingerprint(token.as_bytes());
        let is_valid = remote.fingerprint.as_ref().is_some_and(|known| secrets::are_same(&given, known));
        Ok(is_valid.then_some(Self { folder, remote }))
    }

    fn require_live(self) -> Result<RunFolder> {
        if !self.folder.is_leased() {
            return Err(Problem::conflict("the run has ended or parked on the server"));
        }
        Ok(self.folder)
    }

    /// Only the server's own pods may fetch or store anything private.
    fn require_live_pod(self) -> Result<RunFolder> {
        if !self.remote.is_ours {
            return Err(Problem::new(StatusCode::FORBIDDEN, "this is only for the server's own pods"));
        }
        self.require_live()
    }
}

impl FromRequestParts<SharedApp> for Link {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &SharedApp) -> Result<Self> {
        let params = PathParams::from_request_parts(parts, app).await?;
        let link = match bearer_token(&parts.headers) {
            // A run gives its link up on a 401, but tries again after a 500.
            Some(token) => Self::authenticate(app, params.get("id"), token).map_err(|error| {
                Problem::internal_for_guest("the run's tether.json cannot be read", error)
            })?,
            None => None,
        };
        link.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "the token is not that of this run's link"))
    }
}

/// How long a run may stay silent, if it says that it can last `seconds`.
fn lease_of(seconds: u64) -> Duration {
    // A larger number could overflow the time at which the lease ends.
    Duration::from_secs(seconds.min(u32::MAX.into()))
}

/// Starts a copy of a run that someone else has started.
async fn register(State(app): State<SharedApp>, body: Body) -> Result<Json<Receipt>> {
    let body = LimitedBody::new(body, MAX_JOB_BYTES).read_to_end(&app.body_room).await?;
    blocking(move || {
        let registration: Registration = parse_object(&body)?;
        let Some(id) = run_started_by(&registration.first_line) else {
            return Err(Problem::bad_request(
                "this is not the start of a journal that the server can read; is its shotclock older?",
            ));
        };
        let folder = match app.home.claim(Some(&id)) {
            // The same run registers again if the first answer was lost.
            Err(StoreError::IdInUse(id)) => {
                Link::authenticate(&app, &id, &registration.key)?.ok_or(StoreError::IdInUse(id))?.folder
            }
            claim => create_copy(claim?, &registration)?,
        };
        append(&app, &folder, &[], lease_of(registration.longest_seconds))
    })
    .await
}

/// The run's id, if `line` is the whole first line of a journal that this release can read.
fn run_started_by(line: &str) -> Option<String> {
    let bytes = line.as_bytes();
    if !Tip::START.is_followed_by(bytes) || lines_of(bytes).next() != Some(bytes) {
        return None;
    }
    match serde_json::from_str(line) {
        Ok(Entry { event: Event::RunStarted(start), .. }) if (1..=FORMAT).contains(&start.format) => {
            Some(start.run)
        }
        _ => None,
    }
}

fn create_copy(claim: Claim, registration: &Registration) -> shotclock_store::Result<RunFolder> {
    let folder = claim.folder.clone();
    let fingerprint = secrets::fingerprint(registration.key.as_bytes());
    RemoteRun { fingerprint: Some(fingerprint), ..RemoteRun::default() }.save(&folder)?;
    folder.lease_for(lease_of(registration.longest_seconds))?;
    claim.create_copy(&registration.job, &registration.first_line)?;
    Ok(folder)
}

fn append(app: &App, folder: &RunFolder, lines: &[u8], lease: Duration) -> Result<Json<Receipt>> {
    let receipt = app.mirrors.of(folder).with(|run| {
        let known: Vec<_> = run.record().approvals.iter().map(|request| request.id.clone()).collect();
        let tip = run.receive(lines, lease)?;
        post_new_requests(app, folder, run.record(), &known);
        let signer = app.approval_signer.as_ref().map(|signer| signer.for_run(run.record()));
        Ok(Receipt { seq: tip.lines, head: tip.head.to_string(), signer })
    })?;
    Ok(Json(receipt))
}

/// Tells the job's webhook of a pod's requests. A reported copy has none here.
fn post_new_requests(app: &App, folder: &RunFolder, record: &Record, known: &[String]) {
    let pending = record.approvals.iter().map(|request| request.id.clone());
    let ids: Vec<_> = pending.filter(|id| !known.contains(id)).collect();
    if ids.is_empty() {
        return;
    }
    let (home, folder, record) = (app.home.clone(), folder.clone(), record.clone());
    tokio::spawn(async move {
        let posted = announce::post_requests(&home, &folder, &record, &ids).await;
        for warning in posted.unwrap_or_else(|error| vec![error.to_string()]) {
            tracing::warn!("run {}: {warning}", folder.id);
        }
    });
}

/// The query of a batch of events.
#[derive(Deserialize)]
struct LeaseQuery {
    longest_seconds: u64,
}

async fn receive_events(
    State(app): State<SharedApp>,
    link: Link,
    Query(query): Query<LeaseQuery>,
    body: Body,
) -> Result<Json<Receipt>> {
    let lines = LimitedBody::new(body, MAX_JOB_BYTES).read_to_end(&app.body_room).await?;
    blocking(move || append(&app, &link.folder, &lines, lease_of(query.longest_seconds))).await
}

async fn poll_orders(
    State(app): State<SharedApp>,
    link: Link,
    JsonBody(poll): JsonBody<Poll>,
) -> Json<Orders> {
    Json(app.mirrors.of(&link.folder).poll(poll, POLL_HOLD).await)
}

async fn receive_cost(
    State(app): State<SharedApp>,
    link: Link,
    JsonBody(Spent { cost_usd }): JsonBody<Spent>,
) -> Result<Json<Balance>> {
    let folder = link.require_live_pod()?;
    blocking(move || {
        let Some(Membership { batch, key, .. }) = json_file::read(&folder.private.membership())? else {
            return Err(Problem::conflict("the run is in no batch"));
        };
        // A pod must not be able to give its batch money.
        Ok(Json(app.home.batch(&batch)?.report_cost(key, cost_usd.max(0.0))?))
    })
    .await
}

async fn receive_final_warning(
    State(app): State<SharedApp>,
    link: Link,
    JsonBody(afterword): JsonBody<LateWarning>,
) -> Result<Json<()>> {
    blocking(move || add_final_warning(&app, &link.folder, afterword.warning)).await?;
    Ok(Json(()))
}

/// An ended run's record may gain one warning that its journal lacks, from its `on_end` hook.
fn add_final_warning(app: &App, folder: &RunFolder, warning: String) -> Result<()> {
    let Some(mut record) = folder.read_result() else {
        return Ok(());
    };
    let has_one = record.warnings.last().is_some_and(|last| is_late_warning(last));
    if record.ended.is_none() || has_one || !is_late_warning(&warning) {
        return Ok(());
    }
    app.mirrors.of(folder).check_writable()?;
    record.warnings.push(warning);
    Ok(folder.write_result(&record)?)
}

async fn receive_file(
    State(app): State<SharedApp>,
    link: Link,
    params: PathParams,
    body: Body,
) -> Result<StatusCode> {
    let folder = link.require_live()?;
    let name = Path::new(params.get("path"));
    let path = folder.dir.join(name);
    let is_servers_own = path.starts_with(folder.journal()) || path.starts_with(folder.result());
    if !stays_inside(name) || is_servers_own {
        return Err(Problem::bad_request(format!("{name:?} is not a file that a run can send")));
    }
    store_upload(&app, body, &folder, folder.dir.clone(), path).await
}

async fn receive_session(State(app): State<SharedApp>, link: Link, body: Body) -> Result<StatusCode> {
    let folder = link.require_live_pod()?;
    store_upload(&app, body, &folder, folder.private.path().into(), folder.private.saved_session()).await
}

/// Stores the body as `path`, somewhere below `root`. The file appears whole or not at all, and it is on
/// the disk before the answer goes out, since a pod keeps no copy.
async fn store_upload(
    app: &App,
    body: Body,
    folder: &RunFolder,
    root: PathBuf,
    path: PathBuf,
) -> Result<StatusCode> {
    let mirror = app.mirrors.of(folder);
    blocking(move || mirror.check_writable()).await?;
    let (file, draft) = NamedTempFile::new_in(folder.private.path()).at("write", &path)?.into_parts();
    let mut file = tokio::fs::File::from(file);
    let mut body = LimitedBody::new(body, MAX_UPLOAD_BYTES);
    while let Some(chunk) = body.next_chunk().await? {
        file.write_all(&chunk).await.at("write", &path)?;
    }
    file.flush().await.at("write", &path)?;
    file.sync_data().await.at("write", &path)?;
    blocking(move || rename_durably(draft, &root, &path)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Syncs every folder from the file's up to `root`, since any of those between may be new.
fn rename_durably(draft: TempPath, root: &Path, path: &Path) -> shotclock_store::Result<()> {
    let parent = path.parent().unwrap_or(root);
    create_private_dir(parent)?;
    draft.persist(path).at("write", path)?;
    for dir in parent.ancestors().take_while(|dir| dir.starts_with(root)) {
        sync_dir(dir)?;
    }
    Ok(())
}

async fn send_job_archive(State(app): State<SharedApp>, link: Link) -> Result<Response> {
    let folder = link.require_live_pod()?;
    blocking(move || {
        let archive = app.mirrors.of(&folder).with(|run| {
            if !run.status().is_awaiting_pod() {
                return Err(MirrorError::TakenByAnotherPod);
            }
            Ok(archive::of_the_job(&folder).at("pack", &folder.dir)?)
        })?;
        download(archive, ARCHIVE_MEDIA_TYPE)
    })
    .await
}

async fn send_session(link: Link) -> Result<Response> {
    let path = link.require_live_pod()?.private.saved_session();
    match File::open(&path) {
        // On a 404 the pod goes on without a session, so no other failure may pass for one.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Problem::not_found("the run has no saved session"))
        }
        opened => download(opened.at("read", &path)?, ARCHIVE_MEDIA_TYPE),
    }
}
