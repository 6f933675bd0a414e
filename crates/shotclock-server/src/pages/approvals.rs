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
use crate::api::people;
use crate::api::runs::record_of;
use crate::extract::{Found, JsonBody, Named};
use crate::{App, Shared, blocking};
use shotclock_client::api::{Pending, Permission, Ruling};

const MOST_SHOWN: usize = 100;

#[derive(Template)]
#[template(path = "approvals.html")]
struct Inbox {
    frame: Frame,
    requests: Vec<Pending>,
}

pub(super) async fn inbox(
    State(app): State<Shared>,
    Extension(role): Extension<Role>,
    headers: HeaderMap,
) -> Response {
    blocking(move || {
        let requests = people::pending(&app).into_iter().take(MOST_SHOWN).collect();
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
async fn linked(app: &App, named: &Named) -> Result<(RunFolder, Pending), Response> {
    let unknown =
        || notice(StatusCode::NOT_FOUND, "This link is not valid", "Check that it was copied whole.");
    let (folder, id) = (app.home.get(named.get("id")).ok_or_else(unknown)?, named.get("approval"));
    let record = record_of(folder.clone()).await.map_err(|_| unknown())?;
    let signature = app.linker.as_ref().map(|linker| linker.for_run(&record).signature(id));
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
pub(super) async fn confirm(State(app): State<Shared>, named: Named) -> Result<Response, Response> {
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
    State(app): State<Shared>,
    named: Named,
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
    Ok(match people::decide(State(app), Found(folder), named, HeaderMap::new(), JsonBody(ruling)).await {
        Ok(_) => notice(StatusCode::OK, title, "The run has your decision. You can close this page."),
        Err(problem) => notice(problem.code(), problem.title, &problem.detail),
    })
}
