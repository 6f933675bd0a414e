//! The loop between the state machine and the world.

mod agent;
mod commands;
mod deadline;
mod driver;
mod preparing;
mod review;
mod services;
mod supervisor;
mod task_logs;
mod wiretap;

pub(crate) use self::commands::{Caller, Commands};
pub(crate) use self::preparing::within_limits;
pub(crate) use self::review::ReviewRequest;
pub(crate) use self::supervisor::{ApprovalHook, ApprovalNotice, Supervised, Supervisor};
