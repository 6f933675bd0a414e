//! The `[agent]` section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Kind;
use crate::usage::Usage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub login: Option<Login>,
    pub url: Option<String>,
    pub script: Option<PathBuf>,
    pub instructions: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<PathBuf>,
    pub project_config: Option<ProjectConfig>,
    pub prices: Option<Prices>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub mcp: BTreeMap<String, McpServer>,
}

/// How the agent signs in to its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Login {
    Auto,
    Key,
    Host,
    None,
}

/// What the agent loads from the workspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProjectConfig {
    None,
    #[default]
    Instructions,
    All,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum McpServer {
    Command(Vec<String>),
    Url(String),
}

/// Dollars for a million tokens. Cached tokens cost as much as other input unless they have a price.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Prices {
    fn of_each(&self) -> [f64; 4] {
        [
            self.input,
            self.output,
            self.cache_read.unwrap_or(self.input),
            self.cache_write.unwrap_or(self.input),
        ]
    }

    pub(super) fn are_valid(&self) -> bool {
        self.of_each().iter().all(|price| price.is_finite() && *price >= 0.0)
    }

    /// With these prices in place of any cost that the agent gave.
    pub fn apply(&self, usage: Usage) -> Usage {
        let tokens =
            [usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens];
        let cost =
            tokens.into_iter().zip(self.of_each()).map(|(count, price)| count as f64 * price / 1e6).sum();
        Usage::default().plus(Usage { cost_usd: Some(cost), ..usage })
    }
}
