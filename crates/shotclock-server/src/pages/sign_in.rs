//! Trading a token for a cookie.

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::{Frame, show};
use crate::access::Privilege;
use crate::http::state::SharedApp;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct Page {
    frame: Frame,
    next: String,
    error: Option<&'static str>,
}

#[derive(Deserialize)]
pub(super) struct Filled {
    token: String,
    #[serde(default)]
    next: String,
}

pub(super) fn form(status: StatusCode, next: String, error: Option<&'static str>) -> Response {
    show(status, &Page { frame: Frame::default(), next, error })
}

pub(super) async fn page() -> Response {
    form(StatusCode::OK, "/".into(), None)
}

pub(super) async fn submit(
    State(app): State<SharedApp>,
    Form(Filled { token, next }): Form<Filled>,
) -> Response {
    // Anything else could send the browser to another site.
    let is_ours = next.bytes().all(|byte| byte.is_ascii_graphic())
        && ["/runs/", "/approvals", "/?"].iter().any(|start| next.starts_with(start));
    let (token, next) = (token.trim(), if is_ours { next } else { "/".into() });
    match app.access.role_of_token(token) {
        Some(role) if role.has(Privilege::Review) => {
            ([(SET_COOKIE, app.access.sign_in_cookie(token))], Redirect::to(&next)).into_response()
        }
        _ => {
            form(StatusCode::UNAUTHORIZED, next, Some("That is not the operator's token or the reviewer's."))
        }
    }
}

pub(super) async fn sign_out(State(app): State<SharedApp>) -> impl IntoResponse {
    (StatusCode::NO_CONTENT, [(SET_COOKIE, app.access.sign_out_cookie())])
}
