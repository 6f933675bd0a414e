//! The `[env]` section.

use std::collections::BTreeMap;

use crate::job::keys::section;

section! {
    /// The `[env]` section.
    pub struct Env {
        /// Host variables to hand to the agent and `validate.command` as they are. Each must be set.
        pub pass: Vec<String> = Vec::new(),
        /// Host variables whose values are redacted. Each must be set. Naming one here does not pass it on.
        pub secrets: Vec<String> = Vec::new(),
        /// Variables to set for the agent and `validate.command`.
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        pub agent: BTreeMap<String, String> = BTreeMap::new(),
        /// Variables to set for the hooks and `validate.script`.
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        pub host: BTreeMap<String, String> = BTreeMap::new(),
    }
}

impl Env {
    /// Whether the job gives its agent the variable `name`.
    pub fn gives(&self, name: &str) -> bool {
        self.agent.contains_key(name) || self.pass.iter().any(|passed| passed == name)
    }
}
