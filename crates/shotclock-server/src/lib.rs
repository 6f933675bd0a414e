//! `shotclock serve`: the API, the pages and the queue.
//!
//! The run folders are the only store. Each run is a process of its own, so the server may be killed at
//! any moment, and the next one finds everything as it was.
//!
//! Each folder uses only those after it:
//!
//! - `pages` renders the HTML.
//! - `api` has the JSON routes and the server's end of a link.
//! - `http` accepts connections, reads requests and words errors.
//! - `executor` starts queued runs, on this machine or on Kubernetes.
//! - `mirror` stands in for the runner of a run on another machine.
//! - `index` holds a row for every run, and hears when one changes.

mod access;
mod api;
mod blocking;
mod executor;
mod http;
mod index;
mod logging;
mod mirror;
mod origin;
mod pages;
mod routes;
mod serve;

pub use self::executor::START_QUEUED;
pub use self::executor::kubernetes::Settings as Kubernetes;
pub use self::pages::{standalone_batch_page, standalone_page};
pub use self::serve::{ServeError, Settings, serve};
