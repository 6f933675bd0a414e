//! Launch plans: the program, the variables and the files that start an agent.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use shotclock_core::job::{Job, Login, McpServer, ProjectConfig};

use crate::adapter::Adapter;
use crate::claude::Cloud;
use crate::login::Subscription;
use crate::vendor::{Provider, Vendor};

/// What a launch plan is made from.
#[derive(Clone, Copy, Debug)]
pub struct Setup<'a> {
    pub job: &'a Job,
    pub workspace: &'a Path,
    /// A private folder for the agent's settings and sessions.
    pub home: &'a Path,
    /// A private folder for the output of its background tasks.
    pub task_logs: &'a Path,
    /// A shell file that sets the current deadline, for tool shells to source.
    pub shell_hook: &'a Path,
    /// The shotclock binary.
    pub own_program: &'a Path,
    pub sign_in: Option<&'a SignIn>,
    /// What the user's organisation has set for Claude Code.
    pub managed_settings: Option<&'a Value>,
    /// The text of `agent.instructions`.
    pub instructions: Option<&'a str>,
    /// The id of the session to go on with.
    pub resume: Option<&'a str>,
    /// What the session that is resumed has cost so far, as far as the agent has said.
    pub cost_before: f64,
}

/// How an agent reaches its model.
#[derive(Clone, Debug, PartialEq)]
pub struct SignIn {
    pub provider: &'static Provider,
    pub base_url: Option<String>,
    /// The requests end up at the provider's own API, whatever `base_url` they are sent to.
    pub is_providers_api: bool,
    pub credential: Credential,
    /// The host's own login, if the credential is from there.
    pub login_file: Option<PathBuf>,
}

/// What an agent signs in with.
#[derive(Clone, Debug, PartialEq)]
pub enum Credential {
    /// A secret, and the variable that the agent reads it from.
    Key { variable: &'static str, value: String },
    /// The host's own login, which the runner holds and renews. `placeholder` is empty until the agent is started.
    Subscription { subscription: Subscription, placeholder: String },
    /// The folder of a login of the host's that only the agent can read.
    Host(PathBuf),
    /// A cloud's credentials, which the gateway signs with.
    Cloud(Cloud),
    /// Whatever `[env]` provides.
    None,
}

impl SignIn {
    /// The base URL, or else the provider's usual one. It is empty if there is neither.
    pub fn url(&self) -> &str {
        self.base_url.as_deref().or(self.provider.base_url).unwrap_or_default()
    }

    pub fn login(&self) -> Login {
        match self.credential {
            Credential::Subscription { .. } | Credential::Host(_) => Login::Host,
            Credential::Key { .. } if self.login_file.is_some() => Login::Host,
            Credential::Key { .. } => Login::Key,
            Credential::Cloud(_) => Login::Cloud,
            Credential::None => Login::None,
        }
    }
}

impl<'a> Setup<'a> {
    pub(crate) fn project_config(&self) -> ProjectConfig {
        self.job.agent.project_config.unwrap_or_default()
    }

    pub(crate) fn base_url(&self) -> Option<&'a str> {
        self.sign_in?.base_url.as_deref()
    }

    /// The base URL with the path that a client which is not the provider's own wants after it.
    pub(crate) fn versioned_url(&self) -> Option<String> {
        Some(format!("{}{}", self.base_url()?, self.sign_in?.provider.version))
    }

    pub(crate) fn credential(&self) -> &'a Credential {
        match self.sign_in {
            Some(sign_in) => &sign_in.credential,
            None => &Credential::None,
        }
    }

    /// `agent.mcp`, in the form that most clients read.
    pub(crate) fn mcp_servers(&self) -> Map<String, Value> {
        let mut servers = Map::new();
        for (name, server) in &self.job.agent.mcp {
            let settings = match server {
                McpServer::Command(argv) => json!({ "command": argv[0], "args": argv[1..] }),
                McpServer::Url(url) => json!({ "type": "http", "url": url }),
            };
            servers.insert(name.clone(), settings);
        }
        servers
    }
}

/// A process to start, and the adapter that speaks to it.
pub struct Launch {
    pub argv: Vec<String>,
    /// Defaults, which the job's `[env]` can replace.
    pub env: Vec<(&'static str, String)>,
    /// What to put in the agent's home first.
    pub files: Vec<(PathBuf, Content)>,
    pub adapter: Box<dyn Adapter>,
}

/// What a file in the agent's home is made of.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Text(String),
    Link(PathBuf),
}

impl Launch {
    pub(crate) fn new(argv: Vec<String>, adapter: impl Adapter + 'static) -> Self {
        Self { argv, env: Vec::new(), files: Vec::new(), adapter: Box::new(adapter) }
    }

    /// Starts from the vendor's program, or from `agent.command`, with the key in its variable.
    ///
    /// `mode` is the arguments that select the protocol. They are added unless the command has them already.
    pub(crate) fn for_vendor(
        vendor: &Vendor,
        setup: &Setup<'_>,
        mode: &[&str],
        adapter: impl Adapter + 'static,
    ) -> Self {
        let command = &setup.job.agent.command;
        let argv = if command.is_empty() { vec![vendor.program.into()] } else { command.clone() };
        let has_mode = mode.first().is_some_and(|first| argv[1..].iter().any(|arg| arg == first));
        let mut launch = Self::new(argv, adapter);
        if !has_mode {
            launch.args(mode.iter().copied());
        }
        if let Credential::Key { variable, value } = setup.credential() {
            launch.env(variable, value);
        }
        launch
    }

    pub(crate) fn args<'a>(&mut self, args: impl IntoIterator<Item = &'a str>) {
        self.argv.extend(args.into_iter().map(String::from));
    }

    pub(crate) fn option(&mut self, flag: &str, value: impl ToString) {
        self.argv.extend([flag.into(), value.to_string()]);
    }

    pub(crate) fn env(&mut self, variable: &'static str, value: impl ToString) {
        self.env.push((variable, value.to_string()));
    }

    /// Adds a file at `path` in the agent's home, and returns its absolute path.
    pub(crate) fn write(&mut self, setup: &Setup<'_>, path: &str, text: impl ToString) -> String {
        self.files.push((path.into(), Content::Text(text.to_string())));
        setup.home.join(path).display().to_string()
    }

    /// Adds a symbolic link at `path` in the agent's home.
    pub(crate) fn link(&mut self, path: impl Into<PathBuf>, target: impl Into<PathBuf>) {
        self.files.push((path.into(), Content::Link(target.into())));
    }

    pub(crate) fn link_skills(&mut self, setup: &Setup<'_>, folder: &str) {
        for skill in &setup.job.agent.skills {
            let name = skill.file_name().unwrap_or_default();
            self.link(Path::new(folder).join(name), skill);
        }
    }

    /// Puts the agent's login file in `folder` of its home: a stand-in, or else a link to the host's.
    pub(crate) fn add_login(&mut self, setup: &Setup<'_>, vendor: &Vendor, folder: &str) {
        let Some(login) = &vendor.login else { return };
        let path = Path::new(folder).join(login.file);
        match setup.credential() {
            Credential::Subscription { subscription, placeholder } => {
                self.files.push((path, Content::Text(subscription.stand_in_file(placeholder).to_string())));
            }
            // The token may rotate, and a copy that did so would sign the user out.
            Credential::Host(host_folder) => self.link(path, host_folder.join(login.file)),
            _ => {}
        }
    }

    /// Makes bash and zsh source the shell hook, for an agent that has no setting of its own for that.
    pub(crate) fn hook_shells(&mut self, setup: &Setup<'_>) {
        self.env("BASH_ENV", setup.shell_hook.display());
        self.env("ZDOTDIR", setup.home.display());
        self.link(".zshenv", setup.shell_hook);
    }

    /// Adds `agent.args`, which come last.
    pub(crate) fn finish(mut self, setup: &Setup<'_>) -> Self {
        self.argv.extend(setup.job.agent.args.iter().cloned());
        self
    }
}
