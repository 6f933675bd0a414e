//! Keeping callers without the right token from a route.

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::routing::MethodRouter;

use crate::access::Privilege;
use crate::http::problem::Result;
use crate::http::state::SharedApp;

/// Wraps `handler`, so that only a caller with `privilege` reaches it.
pub(super) fn require(
    app: &SharedApp,
    privilege: Privilege,
    handler: MethodRouter<SharedApp>,
) -> MethodRouter<SharedApp> {
    let guard = move |State(app): State<SharedApp>, request: Request, next: Next| async move {
        app.access.authorize(request.method(), request.headers(), privilege)?;
        Result::Ok(next.run(request).await)
    };
    handler.route_layer(from_fn_with_state(app.clone(), guard))
}
