//! The server's end of a link. These routes are between two copies of shotclock, and no part of the API.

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
use shotclock_client::link::{Afterword, Hello, Orders, Poll, Receipt};
use shotclock_client::secrets;
use shotclock_core::journal::{Entry, Event, FORMAT};
use shotclock_core::views::record::Record;
use shotclock_store::audit::is_afterword;
use shotclock_store::{At, Error, RunFolder, Tip, lines_of, stays_inside};
use shotclock_store::{RemoteRun, archive};
use tokio::io::AsyncWriteExt;

use super::files::download;
use super::guarded;
use crate::access::{Need, bearer};
use crate::extract::{self, Bounded, JsonBody, Named};
use crate::problem::{Problem, Result};
use crate::{App, Shared, blocking};
use shotclock_client::api::JOB_BYTES;

const FILE_BYTES: u64 = 4 << 30;
const ARCHIVE: &str = "application/gzip";

pub(super) fn router(app: &Shared) -> Router<Shared> {
    Router::new()
        .route("/v1/links", guarded(app, Need::Report, post(greet)))
        .route("/v1/links/{id}/events", post(take_events))
        .route("/v1/links/{id}/orders", post(give_orders))
        .route("/v1/links/{id}/files/{*path}", put(take_file))
        .route("/v1/links/{id}/afterword", post(take_afterword))
        .route("/v1/links/{id}/parcel", get(give_parcel))
        .route("/v1/links/{id}/session", get(give_session).put(take_session))
}

/// The run whose own token a request has.
struct Linked(RunFolder, RemoteRun);

fn linked(app: &App, id: &str, key: &str) -> Option<Linked> {
    let folder = app.home.get(id)?;
    let tether = RemoteRun::read(&folder).ok()??;
    secrets::are_same(&secrets::fingerprint(key.as_bytes()), tether.fingerprint.as_ref()?)
        .then_some(Linked(folder, tether))
}

impl FromRequestParts<Shared> for Linked {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self> {
        let named = Named::from_request_parts(parts, app).await?;
        let found = bearer(&parts.headers).and_then(|key| linked(app, named.get("id"), key));
        found
            .ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "the token is not that of this run's link"))
    }
}

impl Linked {
    fn live(self) -> Result<RunFolder> {
        Some(self.0)
            .filter(RunFolder::is_leased)
            .ok_or_else(|| Problem::conflict("the run has ended or parked on the server"))
    }

    /// Only the server's own pods get or leave anything private.
    fn of_a_pod(self) -> Result<RunFolder> {
        if self.1.is_ours {
            self.live()
        } else {
            Err(Problem::new(StatusCode::FORBIDDEN, "this is only for the server's own pods"))
        }
    }
}

async fn greet(State(app): State<Shared>, body: Body) -> Result<Json<Receipt>> {
    let body = Bounded::new(body, JOB_BYTES).whole().await?;
    blocking(move || {
        let Hello { key, job, first_line, longest_seconds } = extract::object(&body)?;
        let is_first = Tip::START.is_followed_by(first_line.as_bytes())
            && lines_of(first_line.as_bytes()).next() == Some(first_line.as_bytes());
        let id = match serde_json::from_str(&first_line) {
            Ok(Entry { event: Event::RunStarted(start), .. })
                if is_first && (1..=FORMAT).contains(&start.format) =>
            {
                start.run
            }
            _ => {
                return Err(Problem::bad_request(
                    "this is not the start of a journal that the server can read; is its shotclock older?",
                ));
            }
        };
        let folder = match app.home.claim(Some(&id)) {
            // The answer to an earlier greeting was lost.
            Err(Error::IdInUse(id)) => linked(&app, &id, &key).ok_or(Error::IdInUse(id))?.0,
            claim => {
                let claim = claim?;
                let folder = claim.folder.clone();
                RemoteRun { fingerprint: Some(secrets::fingerprint(key.as_bytes())), ..RemoteRun::default() }
                    .save(&folder)?;
                folder.lease_for(crate::mirror::lease(longest_seconds))?;
                claim.create_copy(&job, &first_line).map(|()| folder)?
            }
        };
        receive(&app, &folder, &[], longest_seconds)
    })
    .await
}

fn receive(app: &App, folder: &RunFolder, lines: &[u8], longest_seconds: u64) -> Result<Json<Receipt>> {
    app.mirrors.of(folder).with(|copy| {
        let tip = copy.receive(lines, crate::mirror::lease(longest_seconds))?;
        let linker = app.linker.as_ref().map(|linker| linker.for_run(copy.record()));
        Ok(Json(Receipt { seq: tip.lines, head: tip.head.to_string(), linker }))
    })
}

#[derive(Deserialize)]
struct Longest {
    longest_seconds: u64,
}

async fn take_events(
    State(app): State<Shared>,
    Linked(folder, _): Linked,
    Query(longest): Query<Longest>,
    body: Body,
) -> Result<Json<Receipt>> {
    let lines = Bounded::new(body, JOB_BYTES).whole().await?;
    blocking(move || receive(&app, &folder, &lines, longest.longest_seconds)).await
}

async fn give_orders(
    State(app): State<Shared>,
    Linked(folder, _): Linked,
    JsonBody(poll): JsonBody<Poll>,
) -> Json<Orders> {
    // Shorter than the silence that the link and most proxies put up with.
    const HOLD: Duration = Duration::from_secs(20);
    Json(app.mirrors.of(&folder).poll(poll, HOLD).await)
}

async fn take_afterword(
    Linked(folder, _): Linked,
    JsonBody(Afterword { warning }): JsonBody<Afterword>,
) -> Result<Json<()>> {
    blocking(move || {
        let is_new = |record: &Record| {
            record.ended.is_some() && !record.warnings.last().is_some_and(|last| is_afterword(last))
        };
        if let Some(mut record) =
            folder.read_result().filter(|record| is_new(record) && is_afterword(&warning))
        {
            record.warnings.push(warning);
            folder.write_result(&record)?;
        }
        Ok(Json(()))
    })
    .await
}

async fn take_file(linked: Linked, named: Named, body: Body) -> Result<StatusCode> {
    let (folder, name) = (linked.live()?, Path::new(named.get("path")));
    let is_the_servers =
        [folder.journal(), folder.result()].iter().any(|own| folder.dir.join(name).starts_with(own));
    if !stays_inside(name) || is_the_servers {
        return Err(Problem::bad_request(format!("{name:?} is not a file that a run can send")));
    }
    store(body, &folder, folder.dir.join(name)).await
}

async fn take_session(linked: Linked, body: Body) -> Result<StatusCode> {
    let folder = linked.of_a_pod()?;
    store(body, &folder, folder.private.saved_session()).await
}

/// The file appears whole or not at all.
async fn store(body: Body, folder: &RunFolder, path: PathBuf) -> Result<StatusCode> {
    let (file, draft) =
        tempfile::NamedTempFile::new_in(folder.private.path()).at("write", &path)?.into_parts();
    let (mut body, mut file) = (Bounded::new(body, FILE_BYTES), tokio::fs::File::from(file));
    while let Some(bytes) = body.next().await? {
        file.write_all(&bytes).await.at("write", &path)?;
    }
    file.flush().await.at("write", &path)?;
    file.sync_data().await.at("write", &path)?;
    blocking(move || {
        shotclock_store::create_private_dir(path.parent().unwrap_or(&path))?;
        Ok(draft.persist(&path).at("write", &path).map(|()| StatusCode::NO_CONTENT)?)
    })
    .await
}

async fn give_parcel(State(app): State<Shared>, linked: Linked) -> Result<Response> {
    let folder = linked.of_a_pod()?;
    blocking(move || {
        app.mirrors.of(&folder).with(|copy| match copy.awaits_its_pod() {
            true => download(archive::of_the_job(&folder).at("pack", &folder.dir)?, ARCHIVE),
            false => Err(Problem::conflict("another pod has taken this run")),
        })
    })
    .await
}

async fn give_session(linked: Linked) -> Result<Response> {
    let session = std::fs::File::open(linked.of_a_pod()?.private.saved_session());
    download(session.map_err(|_| Problem::not_found("the run has no saved session"))?, ARCHIVE)
}
