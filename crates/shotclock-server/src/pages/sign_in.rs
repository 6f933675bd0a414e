//! Trading a token for a cookie.

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::frame::{Frame, respond};
use crate::access::Privilege;
use crate::blocking::blocking;
use crate::http::problem::Result;
use crate::http::state::SharedApp;

/// The page that asks for a token.
#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    frame: Frame,
    /// Where to go after signing in.
    next: String,
    error: Option<&'static str>,
}

/// What that page sends.
#[derive(Deserialize)]
pub(super) struct SignInForm {
    token: String,
    #[serde(default)]
    next: String,
}

pub(super) fn form(status: StatusCode, next: String, error: Option<&'static str>) -> Response {
    respond(status, &SignInPage { frame: Frame::default(), next, error })
}

pub(super) async fn page() -> Response {
    form(StatusCode::OK, "/".into(), None)
}

pub(super) async fn submit(State(app): State<SharedApp>, Form(sent): Form<SignInForm>) -> Response {
    let token = sent.token.trim();
    let next = if is_own_page(&sent.next) { sent.next } else { "/".into() };
    let may_review = app.access.role_of_token(token).is_some_and(|role| role.has(Privilege::Review));
    if !may_review {
        return form(
            StatusCode::UNAUTHORIZED,
            next,
            Some("That is not the operator's token or the reviewer's."),
        );
    }
    ([(SET_COOKIE, app.access.sign_in_cookie(token))], Redirect::to(&next)).into_response()
}

pub(super) async fn sign_out(State(app): State<SharedApp>, headers: HeaderMap) -> Result<impl IntoResponse> {
    let cookie = blocking(move || app.access.sign_out(&headers)).await?;
    Ok((StatusCode::NO_CONTENT, [(SET_COOKIE, cookie)]))
}

/// A redirect to anything else could send the browser to another site.
fn is_own_page(path: &str) -> bool {
    path.bytes().all(|byte| byte.is_ascii_graphic())
        && ["/runs/", "/batches", "/approvals", "/?"].iter().any(|start| path.starts_with(start))
}
