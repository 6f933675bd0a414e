//! The JSON routes. One table makes both the router and the OpenAPI document, so the two cannot differ.

mod batches;
mod commands;
pub(crate) mod decisions;
mod delivery;
mod events;
mod files;
mod guard;
mod links;
mod metrics;
mod openapi;
pub(crate) mod runs;
mod sent_job;
mod status;
mod submit;

use axum::Router;
use axum::body::Bytes;
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use shotclock_client::api::{
    About, Applied, Apply, Approvals, Audit, Batch, BatchQuery, CreateQuery, Decided, EventsQuery, Files,
    Filter, Message, Resume, Ruling, Runs, SentBatch, SentJob, Undo, WaitQuery,
};
use shotclock_core::retention::{Prune, Pruned};
use shotclock_core::views::record::Record;

use self::guard::require;
use self::openapi::Operation;
use self::sent_job::SentFiles;
use crate::access::Privilege::{Operate, Review};
use crate::http::extract::IDEMPOTENCY_KEY;
use crate::http::state::SharedApp;

pub(crate) fn router(app: &SharedApp) -> Router<SharedApp> {
    let operations = operations();
    let document = Bytes::from(openapi::document(&operations).to_string());
    let serve_document = get(|| async { ([(CONTENT_TYPE, "application/json")], document) });

    let mut router = Router::new().route("/openapi.json", require(app, Review, serve_document));
    for operation in operations {
        let handler = match operation.privilege {
            Some(privilege) => require(app, privilege, operation.handler),
            None => operation.handler,
        };
        router = router.route(operation.path, handler);
    }
    router.merge(links::router(app))
}

fn operations() -> Vec<Operation> {
    vec![
        Operation::new(Method::POST, "/v1/runs", submit::create)
            .named("createRun", "Queue a job, given as JSON or TOML")
            .needs(Operate)
            .query::<CreateQuery>()
            .header(IDEMPOTENCY_KEY)
            .header("traceparent")
            .body::<SentJob>()
            .or_toml()
            .creates::<Record>(),
        Operation::new(Method::GET, "/v1/runs", runs::list)
            .named("listRuns", "List runs")
            .needs(Review)
            .query::<Filter>()
            .returns::<Runs>(),
        Operation::new(Method::GET, "/v1/runs/{id}", runs::show)
            .named("getRun", "Get a run's record")
            .needs(Review)
            .query::<WaitQuery>()
            .returns::<Record>(),
        Operation::new(Method::DELETE, "/v1/runs/{id}", runs::delete)
            .named("deleteRun", "Delete a run that has ended")
            .needs(Operate),
        Operation::new(Method::POST, "/v1/prune", runs::prune)
            .named("pruneRuns", "Delete old runs and spare copies")
            .needs(Operate)
            .optional_body::<Prune>()
            .returns::<Pruned>(),
        Operation::new(Method::GET, "/v1/runs/{id}/events", events::stream)
            .named("streamEvents", "Stream the journal, until the run ends")
            .needs(Review)
            .query::<EventsQuery>()
            .header(events::LAST_EVENT_ID)
            .streams(&[events::MEDIA_TYPE]),
        Operation::new(Method::POST, "/v1/runs/{id}/messages", commands::send)
            .named("sendMessage", "Give the agent a message")
            .needs(Operate)
            .header(IDEMPOTENCY_KEY)
            .body::<Message>()
            .returns::<Record>(),
        Operation::new(Method::POST, "/v1/runs/{id}/cancel", commands::cancel)
            .named("cancelRun", "End a run")
            .needs(Operate)
            .returns::<Record>(),
        Operation::new(Method::POST, "/v1/runs/{id}/resume", commands::resume)
            .named("resumeRun", "Queue a run again, or follow up one that succeeded")
            .needs(Operate)
            .optional_body::<Resume>()
            .returns::<Record>(),
        Operation::new(Method::POST, "/v1/batches", batches::create)
            .named("createBatch", "Queue many jobs under one cap, or carry a batch on")
            .needs(Operate)
            .header(IDEMPOTENCY_KEY)
            .body::<SentBatch<SentJob, SentFiles>>()
            .creates::<Batch>(),
        Operation::new(Method::GET, "/v1/batches/{id}", batches::show)
            .named("getBatch", "Get a batch's progress and its runs")
            .needs(Review)
            .query::<BatchQuery>()
            .returns::<Batch>(),
        Operation::new(Method::POST, "/v1/batches/{id}/cancel", batches::cancel)
            .named("cancelBatch", "End a batch's runs, and start no more")
            .needs(Operate)
            .returns::<Batch>(),
        Operation::new(Method::GET, "/v1/approvals", runs::approvals)
            .named("listApprovals", "List what waits for a person")
            .needs(Review)
            .returns::<Approvals>(),
        Operation::new(Method::POST, "/v1/runs/{id}/approvals/{approval}", decisions::decide)
            .named("decide", "Decide a request")
            .needs(Review)
            .body::<Ruling>()
            .returns::<Record>(),
        Operation::new(Method::GET, "/v1/runs/{id}/approvals/{approval}", decisions::show)
            .named("getDecision", "Get what has become of a request")
            .needs(Review)
            .returns::<Decided>(),
        Operation::new(Method::POST, "/v1/runs/{id}/apply", delivery::apply)
            .named(
                "applyRun",
                "Merge a run's change into its folder on the server's machine, or make a branch of it",
            )
            .needs(Operate)
            .optional_body::<Apply>()
            .returns::<Applied>(),
        Operation::new(Method::POST, "/v1/runs/{id}/undo", delivery::undo)
            .named("undoRun", "Take an applied change back out")
            .needs(Operate)
            .optional_body::<Undo>()
            .returns::<Applied>(),
        Operation::new(Method::GET, "/v1/runs/{id}/files", files::list)
            .named("listFiles", "List a run's files")
            .needs(Review)
            .returns::<Files>(),
        Operation::new(Method::GET, "/v1/runs/{id}/files/{*path}", files::get)
            .named("getFile", "Get one of a run's files")
            .needs(Review)
            .streams(&[files::TEXT, files::BINARY]),
        Operation::new(Method::GET, "/v1/runs/{id}/audit", runs::audit)
            .named("verifyRun", "Check a run's chain and files")
            .needs(Review)
            .returns::<Audit>(),
        Operation::new(Method::GET, "/v1/server", status::about)
            .named("getServer", "Get the version and the executor")
            .needs(Review)
            .returns::<About>(),
        Operation::new(Method::GET, "/metrics", metrics::scrape)
            .named("getMetrics", "Get Prometheus metrics")
            .needs(Review)
            .streams(&["application/openmetrics-text"]),
        Operation::new(Method::GET, "/healthz", status::health)
            .named("getHealth", "See that the server is up")
            .streams(&["text/plain"]),
    ]
}
