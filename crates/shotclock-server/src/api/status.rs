//! What the server says about itself.

use axum::Json;
use axum::extract::State;
use shotclock_client::api::About;

use crate::blocking::blocking;
use crate::http::problem::{Problem, Result};
use crate::http::state::SharedApp;

pub(super) async fn about(State(app): State<SharedApp>) -> Json<About> {
    Json(About { version: env!("CARGO_PKG_VERSION").into(), executor: app.executor })
}

/// Anyone may ask, so the cause, which has the server's paths, goes only to the log.
pub(super) async fn health(State(app): State<SharedApp>) -> Result<&'static str> {
    if let Err(error) = blocking(move || app.index.check_health()).await {
        tracing::error!("the server cannot keep runs: {error}");
        return Err(Problem::unavailable("the server cannot keep runs; its log says why"));
    }
    Ok("ok\n")
}
