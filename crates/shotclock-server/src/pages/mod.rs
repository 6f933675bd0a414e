//! The pages. They are rendered here, where every template escapes what it is given, and one small
//! script keeps them current by asking for them again.

mod approvals;
mod excerpt;
mod history;
mod list;
mod run;
mod sign_in;
mod timeline;
mod transcript;

use std::sync::LazyLock;

use askama::Template;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, CONTENT_SECURITY_POLICY, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use base64::prelude::*;
use ring::digest::{SHA256, digest};
use shotclock_core::views::record::{self, Record};
use shotclock_core::views::remark::Tone;

pub use self::run::standalone_page;
use crate::access::{Privilege, Role};
use crate::http::problem::{Problem, Result};
use crate::http::state::{App, SharedApp};

const STYLE: &str = include_str!("../../assets/style.css");
const SCRIPT: &str = include_str!("../../assets/live.js");
/// The script sends this when it wants only what may have changed.
const UPDATE_HEADER: &str = "shotclock-update";

/// Only our own style and script, known by their hashes, can take effect.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = |text: &str| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes()));
    format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'",
        hash(STYLE),
        hash(SCRIPT)
    )
});

/// What surrounds every page.
#[derive(Default)]
struct Frame {
    /// `None` on a page that needs no signing in.
    role: Option<Role>,
    section: &'static str,
    pending: usize,
    is_update: bool,
    /// A page on its own, with no server behind it.
    is_file: bool,
}

impl Frame {
    /// It blocks.
    fn new(app: &App, role: Role, section: &'static str, headers: &HeaderMap) -> Self {
        Self {
            role: Some(role),
            section,
            pending: app.index.current().pending(),
            is_update: headers.contains_key(UPDATE_HEADER),
            is_file: false,
        }
    }

    fn can_operate(&self) -> bool {
        self.role.is_some_and(|role| role.has(Privilege::Operate))
    }
}

pub(crate) fn router(app: &SharedApp) -> Router<SharedApp> {
    Router::new()
        .route("/", get(list::page))
        .route("/runs/{id}", get(run::page))
        .route("/approvals", get(approvals::inbox))
        .route("/sign-out", post(sign_in::sign_out))
        .route_layer(from_fn_with_state(app.clone(), guard))
        .route("/sign-in", get(sign_in::page).post(sign_in::submit))
        .route("/decide/{id}/{approval}/{signature}", get(approvals::confirm).post(approvals::decide))
}

/// A browser that is not signed in gets the form in place of the page, and anything else gets a problem.
async fn guard(State(app): State<SharedApp>, mut request: Request, next: Next) -> Result<Response> {
    let is_browser =
        request.headers().get(ACCEPT).is_some_and(|accepted| accepted.as_bytes().starts_with(b"text/html"));
    match app.access.authorize(request.method(), request.headers(), Privilege::Review) {
        Ok(role) => _ = request.extensions_mut().insert(role),
        Err(_) if is_browser => {
            return Ok(sign_in::form(StatusCode::UNAUTHORIZED, request.uri().to_string(), None));
        }
        Err(denial) => return Err(denial.into()),
    }
    let response = next.run(request).await;
    Ok(match response.extensions().get::<Problem>() {
        Some(problem) if is_browser => notice(problem.code(), problem.title, &problem.detail),
        _ => response,
    })
}

fn show(status: StatusCode, page: &impl Template) -> Response {
    let policy = [(CONTENT_SECURITY_POLICY, format!("{}; frame-ancestors 'none'", *POLICY))];
    let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
    page.render()
        .map(|html| (status, policy, challenge, Html(html)))
        .map_err(Problem::internal)
        .into_response()
}

fn notice(status: StatusCode, title: &str, text: &str) -> Response {
    #[derive(Template)]
    #[template(path = "notice.html")]
    struct Notice<'a> {
        frame: Frame,
        title: &'a str,
        text: &'a str,
    }
    show(status, &Notice { frame: Frame::default(), title, text })
}

/// The colour of a run's state.
fn tone(record: &Record) -> Tone {
    match record.state {
        record::State::Queued => Tone::Plain,
        record::State::Waiting | record::State::Parked => Tone::Runner,
        record::State::Running | record::State::Ended => Tone::of(record.outcome),
    }
}

/// A share of a whole, as SVG takes it.
fn percent(share: f64) -> String {
    format!("{:.2}%", if share.is_finite() { 100.0 * share.clamp(0.0, 1.0) } else { 0.0 })
}
