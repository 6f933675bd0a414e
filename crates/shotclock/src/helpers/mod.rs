//! Programs that a run starts as its agent. Each is this binary, under a hidden subcommand.

pub mod bridge;
pub mod script_agent;
