//! Deciding requests, and telling what has become of one.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use shotclock_client::api::{Decided, Pending, Permission, Ruling};
use shotclock_core::approval::Decision;
use shotclock_core::command::Command;
use shotclock_core::journal::Event;
use shotclock_core::text::one_line;
use shotclock_core::views::record::Record;
use shotclock_store::{RunFolder, Tail, entries_of, lines_of};

use super::commands::{check_optional_text, check_text, execute};
use super::runs::read_record;
use crate::blocking::blocking;
use crate::http::extract::{JsonBody, PathParams, RunInPath, header};
use crate::http::problem::{Problem, Result};
use crate::http::state::SharedApp;

/// The pages send the digest of the request that they showed in this header.
const SHOWN_REQUEST: &str = "shotclock-request";
/// How far back in the journal a decision is looked for.
const LOOK_BACK_BYTES: u64 = 16 << 20;
const MAX_WORDS_BYTES: usize = 500;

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
    let decided = execute(app, folder.clone(), Command::Decide { id: Some(approval.into()), decision }).await;
    if decided.as_ref().is_err_and(|problem| problem.code() == StatusCode::CONFLICT)
        && let Some(Decided { description, .. }) = find(folder, approval).await?
    {
        return Err(Problem::conflict(format!(
            "{approval} was already {description}, so this was not applied"
        )));
    }
    decided
}

pub(super) async fn show(RunInPath(folder): RunInPath, params: PathParams) -> Result<Json<Decided>> {
    let approval = params.get("approval");
    let missing =
        || Problem::not_found(format!("the end of the run's journal has no decision on {approval:?}"));
    find(folder, approval).await?.map(Json).ok_or_else(missing)
}

pub(crate) async fn find(folder: RunFolder, approval: &str) -> shotclock_store::Result<Option<Decided>> {
    let approval = approval.to_owned();
    blocking(move || {
        let bytes = Tail::after(&folder, u64::MAX)?.look_back(LOOK_BACK_BYTES)?;
        let lines =
            lines_of(&bytes).filter(|line| memchr::memmem::find(line, b"approval_resolved").is_some());
        Ok(lines.flat_map(entries_of).flatten().find_map(|entry| match entry.event {
            Event::ApprovalResolved { id, decision, .. } if id == approval => {
                let words = one_line(&decision.describe(), MAX_WORDS_BYTES);
                let description = format!("{words} ({})", entry.time.strftime("%Y-%m-%d %H:%M:%S UTC"));
                Some(Decided { decision, time: entry.time, description })
            }
            _ => None,
        }))
    })
    .await
}
