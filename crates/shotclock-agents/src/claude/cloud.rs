//! Claude Code on Bedrock or Vertex. It is told to sign nothing, since the gateway does that.

use shotclock_core::job::CloudProvider;

/// Where Claude Code takes the placeholder from.
pub(super) const TOKEN_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";

/// A cloud, as the agent knows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Cloud {
    pub provider: CloudProvider,
    /// The variables that name the region and the project.
    pub variables: Vec<(String, String)>,
    pub placeholder: String,
}

impl Cloud {
    /// The variable that names the API of `provider`.
    pub fn base_url_variable(provider: CloudProvider) -> &'static str {
        match provider {
            CloudProvider::Bedrock => "ANTHROPIC_BEDROCK_BASE_URL",
            CloudProvider::Vertex => "ANTHROPIC_VERTEX_BASE_URL",
        }
    }

    /// The variables with which a job would keep the agent's requests from being signed.
    pub fn reserved_variables(provider: CloudProvider) -> [&'static str; 2] {
        [Self::base_url_variable(provider), TOKEN_VARIABLE]
    }

    /// What sends Claude Code to the gateway at `base_url`. It holds no placeholder, so it may go on a command line.
    pub(super) fn settings_env(&self, base_url: &str) -> Vec<(String, String)> {
        let switches = match self.provider {
            CloudProvider::Bedrock => ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_SKIP_BEDROCK_AUTH"],
            CloudProvider::Vertex => ["CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_SKIP_VERTEX_AUTH"],
        };
        let mut env = self.variables.clone();
        env.extend(switches.map(|switch| (switch.into(), "1".into())));
        env.push((Self::base_url_variable(self.provider).into(), base_url.into()));
        env
    }
}
