//! The `[setup]` and `[services]` sections.

use crate::job::keys::section;
use crate::time::Period;

section! {
    /// The `[setup]` section.
    pub struct Setup {
        /// Text for `sh -c` that installs what the project needs. It runs in the sandbox, before the agent.
        pub command: String,
        /// Hosts that it can reach from `full`. `"*"` is any public host.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[key(defaults_to("`sandbox.allow_hosts`"))]
        pub allow_hosts: Option<Vec<String>>,
        /// The time for one run of it.
        #[serde(default = "usual_timeout")]
        #[key(above_zero)]
        pub timeout: Period,
    }
}

fn usual_timeout() -> Period {
    Period::minutes(15)
}

section! {
    /// One table of `[services]`.
    pub struct Service {
        /// Text for `sh -c` that runs a server until it is stopped.
        pub command: String,
        /// Text for `sh -c` that exits 0 once the server can be used.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub ready: Option<String>,
    }
}
