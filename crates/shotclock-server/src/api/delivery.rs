//! Applying a run's change on the server's machine, and taking it back.

use axum::Json;
use axum::extract::State;
use shotclock_client::api::{Applied, Apply, Undo};
use shotclock_client::control;
use shotclock_runner::offline::delivery::{self, ApplyError, Delivered};
use shotclock_store::{Home, RunFolder};

use super::runs::recover_deliveries;
use crate::blocking::blocking;
use crate::http::extract::{JsonBody, RunInPath};
use crate::http::problem::{Problem, Result};
use crate::http::state::SharedApp;

pub(super) async fn apply(
    State(app): State<SharedApp>,
    RunInPath(folder): RunInPath,
    JsonBody(Apply { branch, chain_head }): JsonBody<Apply>,
) -> Result<Json<Applied>> {
    let act = move |home: &Home, folder: &RunFolder| match branch {
        Some(name) => delivery::make_branch(home, folder, &name),
        None => delivery::apply(home, folder, None),
    };
    blocking(move || deliver(&app.home, &folder, chain_head, act)).await
}

pub(super) async fn undo(
    State(app): State<SharedApp>,
    RunInPath(folder): RunInPath,
    JsonBody(Undo { chain_head }): JsonBody<Undo>,
) -> Result<Json<Applied>> {
    blocking(move || deliver(&app.home, &folder, chain_head, delivery::undo)).await
}

fn deliver(
    home: &Home,
    folder: &RunFolder,
    read_head: Option<String>,
    act: impl FnOnce(&Home, &RunFolder) -> std::result::Result<Delivered, ApplyError>,
) -> Result<Json<Applied>> {
    recover_deliveries(home);
    if read_head.is_some() && read_head != control::reconciled_record(folder)?.chain_head {
        return Err(Problem::conflict(
            "the run has moved on since it was read, so nothing was done; look at it again",
        ));
    }
    let Delivered { record, warnings, .. } = act(home, folder)?;
    Ok(Json(Applied { record, warnings }))
}
