//! The job, the events, the outcomes, and the state machine that holds every rule of a run.
//!
//! Nothing here reads a clock or does I/O.

pub mod agent;
pub mod approval;
pub mod event;
pub mod fields;
mod final_text;
pub mod hooks;
pub mod job;
pub mod machine;
pub mod outcome;
pub mod past;
pub mod record;
pub mod remark;
pub mod resumption;
pub mod span;
pub mod text;
pub mod time;
pub mod timeline;
pub mod usage;
