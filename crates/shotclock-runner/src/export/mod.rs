//! Sending a run elsewhere as it goes on: its spans to a collector, and all of it to a server.

mod exports;
mod follower;
mod link;
mod orders;
mod trace;

pub(crate) use self::exports::Exports;
pub use self::link::LinkError;
pub(crate) use self::link::{Address, Link};
pub(crate) use self::trace::trace_parent;
