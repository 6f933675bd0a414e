//! Messages, decisions, cancels and resumes.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use shotclock_client::api::{Message, Pending, Permission, Resume, Ruling};
use shotclock_client::control::MESSAGE_BYTES;
use shotclock_core::approval::Decision;
use shotclock_core::command::Command;
use shotclock_core::resumption::Changes;
use shotclock_core::views::record::Record;
use shotclock_runner::offline::{self, Taker};
use shotclock_store::RunFolder;

use super::runs::{read_record, wait_for_rest};
use crate::blocking::blocking;
use crate::http::extract::{IDEMPOTENCY_KEY, JsonBody, PathParams, RunInPath, header};
use crate::http::problem::{Problem, Result};
use crate::http::state::SharedApp;

/// How long a cancel waits for the run's end: twice the usual `limits.grace`.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_KEY_BYTES: usize = 256;
/// The pages send the digest of the request that they showed in this header.
const SHOWN_REQUEST: &str = "shotclock-request";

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

pub(super) async fn decide(
    State(app): State<SharedApp>,
    RunInPath(folder): RunInPath,
    params: PathParams,
    headers: HeaderMap,
    JsonBody(ruling): JsonBody<Ruling>,
) -> Result<Json<Record>> {
    let approval = params.get("approval");
    if let Some(shown) = header(&headers, SHOWN_REQUEST) {
        let record = read_record(folder.clone()).await?;
        if Pending::all_of(record).any(|pending| pending.approval.id == approval && pending.digest() != shown)
        {
            return Err(Problem::conflict(
                "the page showed another request than the one that now waits; read it again",
            ));
        }
    }
    apply_ruling(app, folder, approval, ruling).await.map(Json)
}

/// Decides the request `approval`, and returns the run's record.
pub(crate) async fn apply_ruling(
    app: SharedApp,
    folder: RunFolder,
    approval: &str,
    ruling: Ruling,
) -> Result<Record> {
    let decision = match ruling {
        Ruling::OnACall { decision: Permission::Allow, .. } => Decision::Allow,
        Ruling::OnACall { decision: Permission::Deny, reason } => {
            Decision::Deny { reason: check_optional_text("reason", reason)? }
        }
        Ruling::OnAQuestion { answer } => {
            check_text("answer", &answer)?;
            Decision::Answer { answer }
        }
    };
    execute(app, folder, Command::Decide { id: Some(approval.into()), decision }).await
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
    blocking(move || offline::resume(&app.home, &resumed, &changes, Taker::Queue).map(drop)).await?;
    Ok(Json(read_record(folder).await?))
}

async fn execute(app: SharedApp, folder: RunFolder, command: Command) -> Result<Record> {
    let commanded = folder.clone();
    blocking(move || offline::command(&app.home, &commanded, &command, Taker::Queue).map(drop)).await?;
    Ok(read_record(folder).await?)
}

fn check_text(field: &str, text: &str) -> Result<()> {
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
fn check_optional_text(field: &str, text: Option<String>) -> Result<Option<String>> {
    match text {
        Some(text) if !text.trim().is_empty() => {
            check_text(field, &text)?;
            Ok(Some(text))
        }
        _ => Ok(None),
    }
}
