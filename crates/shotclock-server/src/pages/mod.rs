//! The pages. They are rendered here, where every template escapes what it is given, and one small
//! script keeps them current by asking for them again.

mod approvals;
mod batch;
mod card;
mod change;
mod drawing;
mod excerpt;
mod facts;
mod frame;
mod history;
mod list;
mod markdown;
mod results;
mod run;
mod scale;
mod search;
mod sign_in;
mod timeline;
mod transcript;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::ACCEPT;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, post};

pub use self::batch::standalone_batch_page;
pub use self::run::standalone_page;
use crate::access::Privilege;
use crate::http::problem::{Problem, Result};
use crate::http::state::SharedApp;

pub(crate) fn router(app: &SharedApp) -> Router<SharedApp> {
    Router::new()
        .route("/", get(list::page))
        .route("/runs/{id}", get(run::page))
        .route("/runs/{id}/change/{file}", get(change::page_of_file))
        .route("/batches", get(batch::list))
        .route("/batches/{id}", get(batch::page))
        .route("/approvals", get(approvals::inbox))
        .route("/sign-out", post(sign_in::sign_out))
        .route_layer(from_fn_with_state(app.clone(), require_sign_in))
        .route("/sign-in", get(sign_in::page).post(sign_in::submit))
        .route("/decide/{id}/{approval}/{signature}", get(approvals::confirm).post(approvals::decide))
}

/// A browser that is not signed in gets the form in place of the page, and any other client gets a problem.
async fn require_sign_in(State(app): State<SharedApp>, mut request: Request, next: Next) -> Result<Response> {
    let role = match app.access.authorize(request.method(), request.headers(), Privilege::Review) {
        Ok(role) => role,
        Err(_) if is_from_a_browser(&request) => {
            return Ok(sign_in::form(StatusCode::UNAUTHORIZED, request.uri().to_string(), None));
        }
        Err(denial) => return Err(denial.into()),
    };
    request.extensions_mut().insert(role);
    Ok(next.run(request).await)
}

/// Gives a browser a page in the place of any problem, on the API's routes too.
pub(crate) async fn show_problems(request: Request, next: Next) -> Response {
    let is_from_a_browser = is_from_a_browser(&request);
    let response = next.run(request).await;
    match response.extensions().get::<Problem>() {
        Some(problem) if is_from_a_browser => frame::problem_notice(problem),
        _ => response,
    }
}

fn is_from_a_browser(request: &Request) -> bool {
    // Java's own client begins its list so too, and goes on with images.
    let accept = request.headers().get(ACCEPT);
    accept.is_some_and(|accept| {
        accept == "text/html" || accept.as_bytes().starts_with(b"text/html,application/")
    })
}
