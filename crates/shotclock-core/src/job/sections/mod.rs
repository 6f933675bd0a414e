//! The tables of a job file. Each field is a key, and is the one place where that key is described.
//!
//! A field's doc comment is what an editor shows for the key, and a test holds `docs/job-file.md` to it.

pub(super) mod agent;
pub(super) mod approvals;
pub(super) mod deliver;
pub(super) mod env;
pub(super) mod fallback;
pub(super) mod hooks;
pub(super) mod job;
pub(super) mod limits;
pub(super) mod notify;
pub(super) mod other_agent;
pub(super) mod review;
pub(super) mod sandbox;
pub(super) mod setup;
pub(super) mod validate;
