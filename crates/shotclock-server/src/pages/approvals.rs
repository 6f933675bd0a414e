//! The inbox, and the page behind a single-use link.

use askama::Template;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::{Extension, Form};
use serde::Deserialize;
use shotclock_client::secrets;
use shotclock_store::RunFolder;

use super::{Frame, notice, show};
use crate::access::Role;
use crate::api::commands::apply_ruling;
use crate::api::runs::{pending_requests, read_record};
use crate::blocking::blocking;
use crate::http::extract::PathParams;
use crate::http::problem::Problem;
use crate::http::state::{App, SharedApp};
use shotclock_client::api::{Pending, Permission, Ruling};

const MOST_SHOWN: usize = 100;

#[derive(Template)]
#[template(path = "approvals.html")]
struct Inbox {
    frame: Frame,
    requests: Vec<Pending>,
}

pub(super) async fn inbox(
    State(app): State<SharedApp>,
    Extension(role): Extension<Role>,
    headers: HeaderMap,
) -> Response {
    blocking(move || {
        let requests = pending_requests(&app).into_iter().take(MOST_SHOWN).collect();
        show(StatusCode::OK, &Inbox { frame: Frame::new(&app, role, "approvals", &headers), requests })
    })
    .await
}

#[derive(Template)]
#[template(path = "confirm.html")]
struct Confirmation {
    frame: Frame,
    request: Pending,
}

/// The request that a link is for, or the page that says why there is none.
async fn linked(app: &App, named: &PathParams) -> Result<(RunFolder, Pending), Response> {
    let unknown =
        || notice(StatusCode::NOT_FOUND, "This link is not valid", "Check that it was copied whole.");
    let (folder, id) = (app.home.get(named.get("id")).ok_or_else(unknown)?, named.get("approval"));
    let record = read_record(folder.clone()).await.map_err(|error| {
        let problem = Problem::internal_for_guest("the run cannot be read", error);
        notice(problem.code(), problem.title, &problem.detail)
    })?;
    let signature = app.approval_signer.as_ref().map(|linker| linker.for_run(&record).signature(id));
    if !signature.is_some_and(|signature| secrets::are_same(named.get("signature"), &signature)) {
        return Err(unknown());
    }
    let spent = || {
        notice(
            StatusCode::GONE,
            "This link has been used",
            "The request has been decided or withdrawn, or its run has ended.",
        )
    };
    Ok((folder, Pending::all_of(record).find(|pending| pending.approval.id == id).ok_or_else(spent)?))
}

/// Chat programs open every link that they see, so this decides nothing.
pub(super) async fn confirm(State(app): State<SharedApp>, named: PathParams) -> Result<Response, Response> {
    let (_, request) = linked(&app, &named).await?;
    Ok(show(StatusCode::OK, &Confirmation { frame: Frame::default(), request }))
}

#[derive(Deserialize)]
pub(super) struct Filled {
    decision: Option<Permission>,
    reason: Option<String>,
    #[serde(default)]
    answer: String,
}

pub(super) async fn decide(
    State(app): State<SharedApp>,
    named: PathParams,
    Form(filled): Form<Filled>,
) -> Result<Response, Response> {
    let (folder, _) = linked(&app, &named).await?;
    let (title, ruling) = match filled.decision {
        Some(Permission::Allow) => {
            ("Approved", Ruling::OnACall { decision: Permission::Allow, reason: None })
        }
        Some(Permission::Deny) => {
            ("Denied", Ruling::OnACall { decision: Permission::Deny, reason: filled.reason })
        }
        None => ("Answered", Ruling::OnAQuestion { answer: filled.answer }),
    };
    Ok(match apply_ruling(app, folder, named.get("approval"), ruling).await {
        Ok(_) => notice(StatusCode::OK, title, "The run has your decision. You can close this page."),
        Err(problem) => notice(problem.code(), problem.title, &problem.detail),
    })
}
