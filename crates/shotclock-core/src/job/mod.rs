//! The job: what to run, within which limits, and how to judge it.
//!
//! A [`Draft`] is the job as it was written, and [`Draft::resolve`] checks it and makes a [`Job`].
//!
//! To add a key, add a field to its struct in `sections/` and a row to `docs/job-file.md`. The check for
//! unknown keys, overrides, ability checks and the schema for editors all follow from the field: see [`keys`].

mod abilities;
mod checks;
mod defaults;
mod draft;
mod error;
mod flags;
mod for_batch;
mod isolation;
pub mod keys;
mod kind;
mod resolve;
mod rule;
mod sections;
pub mod template;

pub use self::draft::{Draft, Override};
pub use self::error::{Cause, JobError, Location};
pub use self::for_batch::{TextUse, key_for_column, key_meant_by_column};
pub use self::kind::{Ability, Kind};
pub use self::resolve::Resolved;
pub use self::rule::{Rule, RuleError, RuleScope};
pub use self::sections::agent::{Agent, CloudProvider, Login, McpServer, Prices, ProjectConfig};
pub use self::sections::approvals::{Policy, Stance};
pub use self::sections::deliver::{Apply, Deliver, PullRequest, check_branch_name};
pub use self::sections::env::Env;
pub use self::sections::fallback::{Fallback, Trigger};
pub use self::sections::hooks::Hooks;
pub use self::sections::job::{Checkout, Job, MAX_PROMPT_BYTES, Steer};
pub use self::sections::limits::Limits;
pub use self::sections::notify::{Notify, Occasion};
pub use self::sections::other_agent::OtherAgent;
pub use self::sections::sandbox::{Isolation, Mode, Sandbox};
pub use self::sections::setup::{Service, Setup};
pub use self::sections::validate::{BaselineCheck, Hidden, Report, Validate};

/// How many places the `$ref`s of a report's schema may lead to.
pub const MAX_SCHEMA_REFERENCES: usize = 500;
/// The stack that a thread needs to read or apply a report's schema, whose references are followed by recursion.
pub const SCHEMA_STACK_BYTES: usize = 64 << 20;

#[cfg(test)]
mod tests;
