//! The `[agent]` section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::keys::{Setting, Shape, section};
use crate::job::kind::{Ability, Kind};
use crate::outcome::display_as_serialized;
use crate::usage::Usage;

section! {
    /// The `[agent]` section.
    pub struct Agent {
        /// One of the agents, such as `claude`, `codex`, `pi` or `opencode`.
        pub kind: Kind,
        /// The program and its first arguments. A program with a `/` in it is a path; any other is looked up
        /// on `PATH`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[key(only_for(|kind| kind != Kind::Script), defaults_to("the agent's usual program"))]
        pub command: Vec<String>,
        /// Arguments that go after all the others.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[key(only_for(|kind| kind != Kind::Script))]
        pub args: Vec<String>,
        /// The model's name; for `pi` and `opencode`, `provider/model`, which `copilot` and `qwen` take too.
        #[key(needs(Ability::Model), defaults_to("the agent's own"))]
        pub model: Option<String>,
        /// How hard the model thinks: `low`, `medium`, `high`, or another level that the agent takes.
        #[key(needs(Ability::Effort), defaults_to("the agent's own"))]
        pub effort: Option<String>,
        /// The cloud that serves the model: `bedrock` or `vertex`.
        #[key(only_for(|kind| matches!(kind, Kind::Claude | Kind::ClaudeAcp)), defaults_to("Anthropic's own API"))]
        pub provider: Option<CloudProvider>,
        /// The model's API, as the provider's own SDK takes it.
        #[key(needs(Ability::Model), defaults_to("the provider's"))]
        pub base_url: Option<String>,
        /// The host variable that holds the key.
        #[key(
            only_for(|kind| kind.can(Ability::Model) || kind == Kind::Acp),
            defaults_to("the provider's variables")
        )]
        pub api_key_env: Option<String>,
        /// How the agent signs in: `auto`, `key`, `host`, `cloud` or `none`.
        #[key(needs(Ability::Model), defaults_to(r#"`"auto"`"#))]
        pub login: Option<Login>,
        /// The endpoint of a remote agent, in place of `agent.command`.
        #[key(only_for(|kind| kind == Kind::Acp))]
        pub url: Option<String>,
        /// The step file.
        #[key(only_for(|kind| kind == Kind::Script))]
        pub script: Option<PathBuf>,
        /// A file that is added to the system prompt.
        #[key(needs(Ability::Instructions))]
        pub instructions: Option<PathBuf>,
        /// Folders, each with a `SKILL.md`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[key(needs(Ability::Instructions))]
        pub skills: Vec<PathBuf>,
        /// What the agent loads from the workspace: `none`, `instructions` or `all`.
        #[key(needs(Ability::ProjectConfig), defaults_to(r#"`"instructions"`"#))]
        pub project_config: Option<ProjectConfig>,
        /// Dollars for a million tokens: `input` and `output`, and `cache_read` and `cache_write` if they
        /// differ from `input`.
        #[key(needs(Ability::Session))]
        pub prices: Option<Prices>,
        /// MCP servers by name, each with a `command` or a `url`.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        #[key(needs(Ability::Mcp))]
        pub mcp: BTreeMap<String, McpServer>,
    }
}

/// How the agent signs in to its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Login {
    Auto,
    Key,
    Host,
    Cloud,
    None,
}

impl Setting for Login {
    const SHAPE: Shape = Shape::Word;
}

display_as_serialized!(Login);

/// A cloud that serves Claude's models, with credentials of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CloudProvider {
    Bedrock,
    Vertex,
}

impl Setting for CloudProvider {
    const SHAPE: Shape = Shape::Word;
}

display_as_serialized!(CloudProvider);

/// What the agent loads from the workspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProjectConfig {
    None,
    #[default]
    Instructions,
    All,
}

impl Setting for ProjectConfig {
    const SHAPE: Shape = Shape::Word;
}

/// How an MCP server is reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum McpServer {
    Command(Vec<String>),
    Url(String),
}

impl Setting for McpServer {
    const SHAPE: Shape = Shape::Opaque;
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

impl Setting for Prices {
    const SHAPE: Shape = Shape::Opaque;
}

impl Prices {
    pub(in crate::job) fn are_valid(&self) -> bool {
        let prices = [self.input, self.output, self.cache_read(), self.cache_write()];
        prices.iter().all(|price| price.is_finite() && *price >= 0.0)
    }

    /// `usage` with these prices in place of any cost that the agent gave.
    pub fn apply(&self, usage: Usage) -> Usage {
        let cost_of = |tokens: u64, price: f64| tokens as f64 * price / 1e6;
        let cost = cost_of(usage.input_tokens, self.input)
            + cost_of(usage.output_tokens, self.output)
            + cost_of(usage.cache_read_tokens, self.cache_read())
            + cost_of(usage.cache_write_tokens, self.cache_write());
        Usage::default().plus(Usage { cost_usd: Some(cost), ..usage })
    }

    fn cache_read(&self) -> f64 {
        self.cache_read.unwrap_or(self.input)
    }

    fn cache_write(&self) -> f64 {
        self.cache_write.unwrap_or(self.input)
    }
}
