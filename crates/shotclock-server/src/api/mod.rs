//! The routes. One table makes both the router and the OpenAPI document, so the two cannot differ.

mod events;
mod files;
mod links;
mod openapi;
pub(crate) mod people;
pub(crate) mod runs;
mod submit;

use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use shotclock_core::views::record::Record;

use self::openapi::Operation;
use crate::access::Need::{self, Operate, Review};
use crate::problem::{self, Problem, Result};
use crate::{Shared, blocking, metrics, pages};
use shotclock_client::api::{
    About, Approvals, Audit, Executor, Files, Filter, Message, Naming, Patience, Resume, Resumption, Ruling,
    Runs, SentJob,
};

const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
const LAST_EVENT_ID: &str = "Last-Event-ID";

#[rustfmt::skip]
fn operations() -> Vec<Operation> {
    use Method as M;
    let op = Operation::new;
    vec![
        op(M::POST, "/v1/runs", "createRun", "Queue a job, given as JSON or TOML").needs(Operate).by(submit::create)
            .query::<Naming>().header(IDEMPOTENCY_KEY).header("traceparent").takes::<SentJob>().or_toml().creates::<Record>(),
        op(M::GET, "/v1/runs", "listRuns", "List runs").needs(Review).by(runs::list).query::<Filter>().gives::<Runs>(),
        op(M::GET, "/v1/runs/{id}", "getRun", "Get a run's record").needs(Review).by(runs::show).query::<Patience>().gives::<Record>(),
        op(M::DELETE, "/v1/runs/{id}", "deleteRun", "Delete a run that has ended").needs(Operate).by(runs::delete),
        op(M::GET, "/v1/runs/{id}/events", "streamEvents", "Stream the journal, until the run ends").needs(Review).by(events::stream)
            .query::<Resumption>().header(LAST_EVENT_ID).streams(&[events::MEDIA_TYPE]),
        op(M::POST, "/v1/runs/{id}/messages", "sendMessage", "Give the agent a message").needs(Operate).by(people::send)
            .header(IDEMPOTENCY_KEY).takes::<Message>().gives::<Record>(),
        op(M::POST, "/v1/runs/{id}/cancel", "cancelRun", "End a run").needs(Operate).by(people::cancel).gives::<Record>(),
        op(M::POST, "/v1/runs/{id}/resume", "resumeRun", "Queue a parked or unsuccessful run again").needs(Operate).by(people::resume)
            .may_take::<Resume>().gives::<Record>(),
        op(M::GET, "/v1/approvals", "listApprovals", "List what waits for a person").needs(Review).by(people::approvals).gives::<Approvals>(),
        op(M::POST, "/v1/runs/{id}/approvals/{approval}", "decide", "Decide a request").needs(Review).by(people::decide)
            .takes::<Ruling>().gives::<Record>(),
        op(M::GET, "/v1/runs/{id}/files", "listFiles", "List a run's files").needs(Review).by(files::list).gives::<Files>(),
        op(M::GET, "/v1/runs/{id}/files/{*path}", "getFile", "Get one of a run's files").needs(Review).by(files::get).streams(&files::MEDIA_TYPES),
        op(M::GET, "/v1/runs/{id}/audit", "verifyRun", "Check a run's chain and files").needs(Review).by(runs::audit).gives::<Audit>(),
        op(M::GET, "/v1/server", "getServer", "Get the version and the executor").needs(Review).by(about).gives::<About>(),
        op(M::GET, "/metrics", "getMetrics", "Get Prometheus metrics").needs(Review).by(scrape).streams(&["application/openmetrics-text"]),
        op(M::GET, "/healthz", "getHealth", "See that the server is up").by(|| async { "ok\n" }).streams(&["text/plain"]),
    ]
}

pub(crate) fn router(app: &Shared) -> Router {
    let operations = operations();
    let document = axum::body::Bytes::from(openapi::document(&operations).to_string());
    let document = get(|| async { ([(CONTENT_TYPE, "application/json")], document) });
    let route = |router: Router<Shared>, operation: Operation| match operation.need {
        Some(need) => router.route(operation.path, guarded(app, need, operation.handler)),
        None => router.route(operation.path, operation.handler),
    };
    operations
        .into_iter()
        .fold(Router::new(), route)
        .route("/openapi.json", guarded(app, Review, document))
        .merge(links::router(app))
        .merge(pages::router(app))
        .fallback(unknown)
        .layer(map_response(problem::for_every_error))
        .layer(map_response(harden))
        .with_state(app.clone())
}

fn guarded(app: &Shared, need: Need, handler: MethodRouter<Shared>) -> MethodRouter<Shared> {
    let guard = move |State(app): State<Shared>, request: Request, next: Next| async move {
        app.access.admit(request.method(), request.headers(), need)?;
        Result::Ok(next.run(request).await)
    };
    handler.route_layer(from_fn_with_state(app.clone(), guard))
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in
        [(X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "no-referrer")]
    {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn unknown(State(app): State<Shared>, method: Method, headers: HeaderMap) -> Problem {
    app.access
        .identify(&method, &headers)
        .err()
        .unwrap_or_else(|| Problem::not_found("there is no such route; /openapi.json lists them"))
}

async fn about(State(app): State<Shared>) -> Json<About> {
    let executor = if app.executor.is_some() { Executor::Kubernetes } else { Executor::Local };
    Json(About { version: env!("CARGO_PKG_VERSION").into(), executor })
}

async fn scrape(State(app): State<Shared>) -> impl IntoResponse {
    ([(CONTENT_TYPE, metrics::MEDIA_TYPE)], blocking(move || metrics::render(&app)).await)
}

/// A header that is there and not empty.
fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    headers
        .get(name)
        .filter(|value| !value.is_empty())
        .map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}
