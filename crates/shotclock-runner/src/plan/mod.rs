//! From a draft to something that can start: everything that a job names is found and read here, once.

mod checked;
mod cloud;
mod delivery;
mod inputs;
mod isolation;
mod later_runner;
mod login_tokens;
mod network;
mod other_agents;
mod own_login;
mod paths;
mod report;
mod review;
mod secrets;
mod sign_in;
mod trial;
pub(crate) mod variables;
pub(crate) mod webhook;

pub use self::checked::Plan;
pub(crate) use self::inputs::Inputs;
pub(crate) use self::network::GATEWAY_PORT;
pub use self::paths::find_on_path;
pub(crate) use self::report::{ReportRules, SCHEMA_BYTES};
pub(crate) use self::review::ReviewPlan;
pub use self::secrets::redactor;
pub use self::sign_in::{host_key, host_login, usual_provider};
