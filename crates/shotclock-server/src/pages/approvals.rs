//! The inbox, and the page behind a single-use link.

use askama::Template;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Form};
use serde::Deserialize;
use shotclock_client::api::{Pending, Permission, Ruling};
use shotclock_client::secrets;
use shotclock_store::RunFolder;

use super::frame::{Frame, notice, problem_notice, respond};
use crate::access::Role;
use crate::api::commands::apply_ruling;
use crate::api::runs::{pending_requests, read_record};
use crate::blocking::blocking;
use crate::http::extract::PathParams;
use crate::http::problem::Problem;
use crate::http::state::{App, SharedApp};

const MAX_REQUESTS_SHOWN: usize = 100;

/// The page of every request that waits.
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
        let mut requests = pending_requests(&app);
        requests.truncate(MAX_REQUESTS_SHOWN);
        let frame = Frame::new(&app, role, "approvals", &headers);
        respond(StatusCode::OK, &Inbox { frame, requests })
    })
    .await
}

/// The page of the one request that a link is for.
#[derive(Template)]
#[template(path = "confirm.html")]
struct Confirmation {
    frame: Frame,
    request: Pending,
}

/// A link whose signature is good, and whose request still waits.
struct ApprovalLink {
    folder: RunFolder,
    request: Pending,
}

/// Why a link decides nothing.
pub(super) enum LinkError {
    Invalid,
    Used,
    Failed(Problem),
}

impl IntoResponse for LinkError {
    fn into_response(self) -> Response {
        match self {
            Self::Invalid => {
                notice(StatusCode::NOT_FOUND, "This link is not valid", "Check that it was copied whole.")
            }
            Self::Used => notice(
                StatusCode::GONE,
                "This link has been used",
                "The request has been decided or withdrawn, or its run has ended.",
            ),
            Self::Failed(problem) => problem_notice(&problem),
        }
    }
}

impl ApprovalLink {
    async fn verify(app: &App, params: &PathParams) -> Result<Self, LinkError> {
        let signer = app.approval_signer.as_ref().ok_or(LinkError::Invalid)?;
        let folder = app.home.get(params.get("id")).ok_or(LinkError::Invalid)?;
        let record = read_record(folder.clone()).await.map_err(|error| {
            LinkError::Failed(Problem::internal_for_guest("the run cannot be read", error))
        })?;
        let approval = params.get("approval");
        if !secrets::are_same(params.get("signature"), &signer.for_run(&record).signature(approval)) {
            return Err(LinkError::Invalid);
        }
        let request =
            Pending::all_of(record).find(|pending| pending.approval.id == approval).ok_or(LinkError::Used)?;
        Ok(Self { folder, request })
    }
}

/// Chat programs open every link that they see, so opening one decides nothing.
pub(super) async fn confirm(State(app): State<SharedApp>, params: PathParams) -> Result<Response, LinkError> {
    let link = ApprovalLink::verify(&app, &params).await?;
    Ok(respond(StatusCode::OK, &Confirmation { frame: Frame::default(), request: link.request }))
}

/// What the forms of `request.html` send.
#[derive(Deserialize)]
pub(super) struct DecisionForm {
    /// `None` for a question.
    decision: Option<Permission>,
    reason: Option<String>,
    #[serde(default)]
    answer: String,
}

pub(super) async fn decide(
    State(app): State<SharedApp>,
    params: PathParams,
    Form(form): Form<DecisionForm>,
) -> Result<Response, LinkError> {
    let link = ApprovalLink::verify(&app, &params).await?;
    let title = match form.decision {
        Some(Permission::Allow) => "Approved",
        Some(Permission::Deny) => "Denied",
        None => "Answered",
    };
    let ruling = match form.decision {
        Some(decision) => Ruling::OnACall { decision, reason: form.reason },
        None => Ruling::OnAQuestion { answer: form.answer },
    };
    apply_ruling(app, link.folder, &link.request.approval.id, ruling).await.map_err(LinkError::Failed)?;
    Ok(notice(StatusCode::OK, title, "The run has your decision. You can close this page."))
}
