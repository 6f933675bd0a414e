//! The job, the events, the outcomes, and the state machine that holds every rule of a run.
//!
//! Nothing here reads a clock or does I/O.

pub mod agent;
pub mod approval;
pub mod batch;
pub mod change;
pub mod command;
pub mod conclusion;
pub mod fallback;
pub mod follow_up;
pub mod hooks;
pub mod job;
pub mod journal;
pub mod ledger;
pub mod machine;
pub mod outcome;
pub mod project;
pub mod remote;
pub mod resources;
pub mod resumption;
pub mod retention;
pub mod review;
pub mod text;
pub mod time;
pub mod usage;
pub mod views;
