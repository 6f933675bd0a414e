//! What surrounds every page, and turning a page into a response.

use std::sync::LazyLock;

use askama::Template;
use axum::http::header::{CONTENT_SECURITY_POLICY, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use base64::prelude::*;
use ring::digest::{SHA256, digest};

use crate::access::{Privilege, Role};
use crate::http::problem::Problem;
use crate::http::state::App;

pub(super) const STYLE: &str = include_str!("../../assets/style.css");
pub(super) const SCRIPT: &str =
    concat!(include_str!("../../assets/vendor/idiomorph.min.js"), include_str!("../../assets/live.js"));
/// The script sends this header when it wants only what may have changed.
const UPDATE_HEADER: &str = "shotclock-update";

/// Under this policy only our own style and script, known by their hashes, can take effect.
pub(super) static CONTENT_POLICY: LazyLock<String> = LazyLock::new(|| {
    let style = BASE64_STANDARD.encode(digest(&SHA256, STYLE.as_bytes()));
    let script = BASE64_STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; \
         connect-src 'self'; form-action 'self'; base-uri 'none'"
    )
});

/// What `frame.html` needs. The default is that of a page for someone who has not signed in.
#[derive(Default)]
pub(super) struct Frame {
    /// `None` on a page that needs no signing in.
    pub role: Option<Role>,
    /// The link of the navigation bar that is marked as current.
    pub section: &'static str,
    /// How many requests wait for a person.
    pub pending: usize,
    /// The script has asked for the page, and has the style and itself already.
    pub is_update: bool,
    /// The page is a file on its own, with no server behind it.
    pub is_file: bool,
}

impl Frame {
    /// The frame for someone who has signed in. It blocks.
    pub fn new(app: &App, role: Role, section: &'static str, headers: &HeaderMap) -> Self {
        Self {
            role: Some(role),
            section,
            pending: app.index.current().pending(),
            is_update: headers.contains_key(UPDATE_HEADER),
            is_file: false,
        }
    }

    pub fn of_a_file() -> Self {
        Self { is_file: true, ..Self::default() }
    }

    pub fn can_operate(&self) -> bool {
        self.role.is_some_and(|role| role.has(Privilege::Operate))
    }
}

/// A page that only says one thing.
#[derive(Template)]
#[template(path = "notice.html")]
struct Notice<'a> {
    frame: Frame,
    title: &'a str,
    text: &'a str,
    /// Whoever sees it may have a token, and so somewhere to go.
    has_way_back: bool,
}

pub(super) fn respond(status: StatusCode, page: &impl Template) -> Response {
    let html = match page.render() {
        Ok(html) => html,
        Err(error) => return Problem::internal(error).into_response(),
    };
    let policy = [(CONTENT_SECURITY_POLICY, format!("{}; frame-ancestors 'none'", *CONTENT_POLICY))];
    let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
    (status, policy, challenge, Html(html)).into_response()
}

/// A page for the holder of an approval link.
pub(super) fn notice(status: StatusCode, title: &str, text: &str) -> Response {
    respond(status, &Notice { frame: Frame::default(), title, text, has_way_back: false })
}

pub(super) fn problem_notice(problem: &Problem) -> Response {
    let text = match problem.code() {
        StatusCode::UNAUTHORIZED => "Sign in to see this.",
        _ => &problem.detail,
    };
    respond(
        problem.code(),
        &Notice { frame: Frame::default(), title: problem.title, text, has_way_back: true },
    )
}
