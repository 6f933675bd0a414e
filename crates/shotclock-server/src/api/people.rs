//! Messages, decisions, cancels and resumes.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use shotclock_client::control::{self, MESSAGE_BYTES};
use shotclock_core::approval::Decision;
use shotclock_core::command::Command;
use shotclock_core::resumption::Changes;
use shotclock_core::views::record::Record;
use shotclock_runner::offline::{self, Taker};
use shotclock_store::RunFolder;

use super::runs::{record_at_rest, record_of};
use super::{IDEMPOTENCY_KEY, header};
use crate::extract::{Found, JsonBody, Named};
use crate::problem::{Problem, Result};
use crate::{App, Shared, blocking};
use shotclock_client::api::{Approvals, Message, Pending, Permission, Resume, Ruling};

/// Twice the usual `limits.grace`.
const ENDING: Duration = Duration::from_secs(10);
/// The pages send the digest of the request that they showed in this header.
const SHOWN_REQUEST: &str = "shotclock-request";
const KEY_BYTES: usize = 256;

fn check_words(field: &str, text: &str) -> Result<()> {
    match text.len() {
        _ if text.trim().is_empty() => {
            Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format!("`{field}` is empty")))
        }
        ..=MESSAGE_BYTES => Ok(()),
        _ => Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("`{field}` is larger than the limit of {} MiB", MESSAGE_BYTES >> 20),
        )),
    }
}

async fn command(app: Shared, folder: RunFolder, command: Command) -> Result<Json<Record>> {
    blocking(move || {
        offline::command(&app.home, &folder, &command, Taker::Queue)?;
        Ok(Json(control::reconciled_record(&folder)?))
    })
    .await
}

pub(super) async fn send(
    State(app): State<Shared>,
    Found(folder): Found,
    headers: HeaderMap,
    JsonBody(message): JsonBody<Message>,
) -> Result<Json<Record>> {
    check_words("text", &message.text)?;
    let id = message.id.or(header(&headers, IDEMPOTENCY_KEY));
    if id.as_ref().is_some_and(|id| id.len() > KEY_BYTES) {
        return Err(Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            format!("the message's key is longer than {KEY_BYTES} bytes"),
        ));
    }
    command(app, folder, Command::Send { id, text: message.text }).await
}

pub(crate) async fn decide(
    State(app): State<Shared>,
    Found(folder): Found,
    named: Named,
    headers: HeaderMap,
    JsonBody(ruling): JsonBody<Ruling>,
) -> Result<Json<Record>> {
    if let Some(shown) = header(&headers, SHOWN_REQUEST) {
        let record = record_of(folder.clone()).await?;
        let id = named.get("approval");
        if Pending::all_of(record).any(|pending| pending.approval.id == id && pending.digest() != shown) {
            return Err(Problem::conflict(
                "the page showed another request than the one that now waits; read it again",
            ));
        }
    }
    let decision = match ruling {
        Ruling::OnACall { decision: Permission::Allow, .. } => Decision::Allow,
        Ruling::OnACall { decision: Permission::Deny, reason } => {
            let reason = reason.filter(|reason| !reason.trim().is_empty());
            reason.iter().try_for_each(|reason| check_words("reason", reason))?;
            Decision::Deny { reason }
        }
        Ruling::OnAQuestion { answer } => {
            check_words("answer", &answer).map(|()| Decision::Answer { answer })?
        }
    };
    command(app, folder, Command::Decide { id: Some(named.get("approval").into()), decision }).await
}

pub(super) async fn cancel(State(app): State<Shared>, Found(folder): Found) -> Result<Json<Record>> {
    let theirs = folder.clone();
    blocking(move || offline::cancel(&theirs)).await?;
    record_at_rest(&app, folder, ENDING).await.map(Json)
}

pub(super) async fn resume(
    State(app): State<Shared>,
    Found(folder): Found,
    JsonBody(resume): JsonBody<Resume>,
) -> Result<Json<Record>> {
    let words = resume.prompt.filter(|words| !words.trim().is_empty());
    words.iter().try_for_each(|words| check_words("prompt", words))?;
    let (changes, theirs) =
        (Changes { extend: resume.extend, words, keys: resume.set.into_iter().collect() }, folder.clone());
    blocking(move || offline::resume(&app.home, &theirs, &changes, Taker::Queue).map(drop)).await?;
    record_of(folder).await.map(Json)
}

pub(crate) fn pending(app: &App) -> Vec<Pending> {
    let waiting: Vec<_> = app.index.current().unended().filter(|row| row.pending > 0).cloned().collect();
    let records =
        waiting.iter().filter_map(|row| control::reconciled_record(&app.home.get(&row.record.run)?).ok());
    records.flat_map(Pending::all_of).collect()
}

pub(super) async fn approvals(State(app): State<Shared>) -> Json<Approvals> {
    Json(Approvals { approvals: blocking(move || pending(&app)).await })
}
