//! The one router, over the API and the pages.

use axum::Router;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::middleware::{from_fn, map_response};
use axum::response::Response;

use crate::http::problem::{self, Problem};
use crate::http::state::SharedApp;
use crate::{api, pages};

pub(crate) fn router(app: &SharedApp) -> Router {
    api::router(app)
        .merge(pages::router(app))
        .fallback(no_such_route)
        .layer(map_response(problem::wrap_plain_errors))
        .layer(from_fn(pages::show_problems))
        .layer(map_response(add_security_headers))
        .with_state(app.clone())
}

/// Only a client with a token learns which routes exist.
async fn no_such_route(State(app): State<SharedApp>, method: Method, headers: HeaderMap) -> Problem {
    match app.access.identify(&method, &headers) {
        Ok(_) => Problem::not_found("there is no such route; /openapi.json lists them"),
        Err(denial) => denial.into(),
    }
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
    response
}
