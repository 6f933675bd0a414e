//! Messages, cancels and resumes.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use shotclock_client::api::{Message, Resume};
use shotclock_client::control::MESSAGE_BYTES;
use shotclock_core::command::Command;
use shotclock_core::resumption::Changes;
use shotclock_core::views::record::Record;
use shotclock_runner::offline::{self, Taker};
use shotclock_store::RunFolder;

use super::runs::{read_record, wait_for_rest};
use crate::access::PAGE_HEADER;
use crate::blocking::blocking;
use crate::http::extract::{IDEMPOTENCY_KEY, JsonBody, RunInPath, header};
use crate::http::problem::{Problem, Result};
use crate::http::state::SharedApp;

/// How long a cancel waits for the run's end: twice the usual `limits.grace`.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_KEY_BYTES: usize = 256;

pub(super) async fn send(
    State(app): State<SharedApp>,
    RunInPath(folder): RunInPath,
    headers: HeaderMap,
    JsonBody(message): JsonBody<Message>,
) -> Result<Json<Record>> {
    check_text("text", &message.text)?;
    let id = message.id.or(header(&headers, IDEMPOTENCY_KEY));
    if id.as_ref().is_some_and(|id| id.len() > MAX_KEY_BYTES) {
        return Err(Problem::unprocessable(format!(
            "the message's key is longer than {MAX_KEY_BYTES} bytes"
        )));
    }
    execute(app, folder, Command::Send { id, text: message.text }).await.map(Json)
}

pub(super) async fn cancel(
    State(app): State<SharedApp>,
    RunInPath(folder): RunInPath,
) -> Result<Json<Record>> {
    let cancelled = folder.clone();
    blocking(move || offline::cancel(&cancelled)).await?;
    wait_for_rest(&app, &folder, CANCEL_TIMEOUT).await;
    Ok(Json(read_record(folder).await?))
}

pub(super) async fn resume(
    State(app): State<SharedApp>,
    RunInPath(folder): RunInPath,
    headers: HeaderMap,
    JsonBody(resume): JsonBody<Resume>,
) -> Result<Json<Record>> {
    let changes = Changes {
        extend: resume.extend,
        message: check_optional_text("prompt", resume.prompt)?,
        is_fresh: resume.fresh,
        keys: resume.set.into_iter().collect(),
        ..Changes::default()
    };
    let resumed = folder.clone();
    let result =
        blocking(move || offline::resume(&app.home, &resumed, &changes, Taker::Queue).map(drop)).await;
    result.map_err(|error| Problem::of_run(error, headers.contains_key(PAGE_HEADER)))?;
    Ok(Json(read_record(folder).await?))
}

pub(super) async fn execute(app: SharedApp, folder: RunFolder, command: Command) -> Result<Record> {
    let commanded = folder.clone();
    blocking(move || offline::command(&app.home, &commanded, &command, Taker::Queue).map(drop)).await?;
    Ok(read_record(folder).await?)
}

pub(super) fn check_text(field: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Problem::unprocessable(format!("`{field}` is empty")));
    }
    if text.len() > MESSAGE_BYTES {
        let mebibytes = MESSAGE_BYTES >> 20;
        return Err(Problem::too_large(format!("`{field}` is larger than the limit of {mebibytes} MiB")));
    }
    Ok(())
}

/// Blank text counts as none, since a form sends a field that was left empty.
pub(super) fn check_optional_text(field: &str, text: Option<String>) -> Result<Option<String>> {
    match text {
        Some(text) if !text.trim().is_empty() => {
            check_text(field, &text)?;
            Ok(Some(text))
        }
        _ => Ok(None),
    }
}
