//! Credentials that change during a run. Each is a [`Signer`](shotclock_gateway::Signer) in the runner, so that
//! the agent holds only a placeholder.

pub mod bedrock;
mod cloud;
pub mod login;
pub mod vertex;

pub use self::cloud::{CloudError, Connection, Origin, Settings};
