//! The inbox, and the page behind a single-use link.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Form};
use serde::Deserialize;
use shotclock_client::api::{Permission, Ruling};
use shotclock_client::secrets;
use shotclock_core::views::record::{self, Record};
use shotclock_store::RunFolder;

use super::card::Card;
use super::frame::{Frame, notice, respond};
use crate::access::Role;
use crate::api::decisions;
use crate::api::runs::{read_record, waiting_runs};
use crate::blocking::blocking;
use crate::http::extract::PathParams;
use crate::http::problem::Problem;
use crate::http::state::{App, SharedApp};
use crate::index::Row;

const MAX_REQUESTS_SHOWN: usize = 100;
const STALLED: &str = "The run could not start again, and waits for the server's operator.";

/// The page of every request that waits.
#[derive(Template)]
#[template(path = "approvals.html")]
struct Inbox {
    frame: Frame,
    cards: Vec<Card>,
    /// The runs that a decision has not been able to wake.
    stalled: Vec<String>,
}

pub(super) async fn inbox(
    State(app): State<SharedApp>,
    Extension(role): Extension<Role>,
    headers: HeaderMap,
) -> Response {
    blocking(move || {
        let cards_of = |record: Record| Some(Card::all_of(&app.home.get(&record.run)?, &record, false));
        let cards = waiting_runs(&app).filter_map(cards_of).flatten().take(MAX_REQUESTS_SHOWN).collect();
        let is_stalled = |row: &&Arc<Row>| row.record.state == record::State::Parked && row.pending == 0;
        let stalled =
            app.index.current().unended().filter(is_stalled).map(|row| row.record.run.clone()).collect();
        let frame = Frame::new(&app, role, "approvals", &headers);
        respond(StatusCode::OK, &Inbox { frame, cards, stalled })
    })
    .await
}

/// The page of the one request that a link is for.
#[derive(Template)]
#[template(path = "confirm.html")]
struct Confirmation {
    frame: Frame,
    card: Card,
}

/// A link whose signature is good, and whose request still waits.
struct ApprovalLink {
    folder: RunFolder,
    card: Card,
}

/// Why a link decides nothing.
pub(super) enum LinkError {
    Invalid,
    /// With what became of the request, as sentences.
    Used(String),
    Failed(Problem),
}

impl IntoResponse for LinkError {
    fn into_response(self) -> Response {
        match self {
            Self::Invalid => {
                notice(StatusCode::NOT_FOUND, "This link is not valid", "Check that it was copied whole.")
            }
            Self::Used(story) => notice(StatusCode::GONE, "This link has been used", &story),
            Self::Failed(problem) => notice(problem.code(), "Your decision was not applied", &problem.detail),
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
        let is_parked = record.state == record::State::Parked && record.approvals.is_empty();
        let looked_at = folder.clone();
        let cards = blocking(move || Card::all_of(&looked_at, &record, true)).await;
        if let Some(card) = cards.into_iter().find(|card| card.request.approval.id == approval) {
            return Ok(Self { folder, card });
        }
        let story = match decisions::find(folder, approval).await {
            Ok(Some(decided)) => format!("The request was {}.", decided.description),
            _ => "The request has been withdrawn, or its run has ended.".into(),
        };
        Err(LinkError::Used(if is_parked { format!("{story} {STALLED}") } else { story }))
    }
}

/// Chat programs open every link that they see, so opening one decides nothing.
pub(super) async fn confirm(State(app): State<SharedApp>, params: PathParams) -> Result<Response, LinkError> {
    let link = ApprovalLink::verify(&app, &params).await?;
    Ok(respond(StatusCode::OK, &Confirmation { frame: Frame::default(), card: link.card }))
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
    let link = ApprovalLink::verify(&app, &params).await.map_err(|error| match error {
        LinkError::Used(story) => LinkError::Used(format!("{story} Your decision was not applied.")),
        error => error,
    })?;
    let title = match form.decision {
        Some(Permission::Allow) => "Approved",
        Some(Permission::Deny) => "Denied",
        None => "Answered",
    };
    let ruling = match form.decision {
        Some(decision) => Ruling::OnACall { decision, reason: form.reason },
        None => Ruling::OnAQuestion { answer: form.answer },
    };
    let problem = match decisions::apply_ruling(app, link.folder, &link.card.request.approval.id, ruling)
        .await
    {
        Ok(_) => {
            return Ok(notice(StatusCode::OK, title, "The run has your decision. You can close this page."));
        }
        Err(problem) => problem,
    };
    // The details of these have the server's paths and variables, which are not for a guest.
    match problem.code() {
        StatusCode::FAILED_DEPENDENCY => {
            tracing::warn!("run {}: {}", link.card.request.run, problem.detail);
            Ok(notice(StatusCode::OK, title, &format!("Your decision is stored. {STALLED}")))
        }
        StatusCode::INTERNAL_SERVER_ERROR => {
            Err(LinkError::Failed(Problem::internal_for_guest("the server has failed", problem.detail)))
        }
        _ => Err(LinkError::Failed(problem)),
    }
}
