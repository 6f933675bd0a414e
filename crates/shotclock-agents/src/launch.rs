//! Launch plans: the program, the variables and the files that start an agent.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use shotclock_core::job::{Job, Login, McpServer, ProjectConfig};

use crate::{Adapter, Provider, Vendor};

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
    /// The text of `agent.instructions`.
    pub instructions: Option<&'a str>,
    pub resume: Option<&'a str>,
    /// What the session that is resumed has cost so far, as far as the agent has said.
    pub cost_before: f64,
}

/// How an agent reaches its model.
#[derive(Clone, Debug, PartialEq)]
pub struct SignIn {
    pub provider: &'static Provider,
    pub base_url: Option<String>,
    pub credential: Credential,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Credential {
    /// A secret, and the variable that the agent reads it from.
    Key { variable: &'static str, value: String },
    /// The folder that holds the host's own login.
    Host(PathBuf),
    /// Whatever `[env]` provides.
    None,
}

impl SignIn {
    pub fn login(&self) -> Login {
        match self.credential {
            Credential::Key { .. } => Login::Key,
            Credential::Host(_) => Login::Host,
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

    pub(crate) fn credential(&self) -> &'a Credential {
        self.sign_in.map_or(&Credential::None, |sign_in| &sign_in.credential)
    }

    /// `agent.mcp`, in the form that most clients read.
    pub(crate) fn mcp_servers(&self) -> Map<String, Value> {
        let describe = |server: &McpServer| match server {
            McpServer::Command(argv) => json!({ "command": argv[0], "args": argv[1..] }),
            McpServer::Url(url) => json!({ "type": "http", "url": url }),
        };
        self.job.agent.mcp.iter().map(|(name, server)| (name.clone(), describe(server))).collect()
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

#[derive(Debug, PartialEq)]
pub enum Content {
    Text(String),
    Link(PathBuf),
}

impl Launch {
    pub(crate) fn new(argv: Vec<String>, adapter: impl Adapter + 'static) -> Self {
        Self { argv, env: Vec::new(), files: Vec::new(), adapter: Box::new(adapter) }
    }

    /// The vendor's program or the job's own, with its key. `mode` is added unless the job has it already.
    pub(crate) fn of(
        vendor: &Vendor,
        setup: &Setup<'_>,
        mode: &[&str],
        adapter: impl Adapter + 'static,
    ) -> Self {
        let command = &setup.job.agent.command;
        let mut launch = Self::new(
            if command.is_empty() { vec![vendor.program.into()] } else { command.clone() },
            adapter,
        );
        if !command.iter().skip(1).any(|arg| mode.first() == Some(&arg.as_str())) {
            launch.args(mode.iter().copied());
        }
        if let Credential::Key { variable, value } = setup.credential() {
            launch.set(variable, value);
        }
        launch
    }

    pub(crate) fn args<'a>(&mut self, args: impl IntoIterator<Item = &'a str>) {
        self.argv.extend(args.into_iter().map(String::from));
    }

    pub(crate) fn option(&mut self, flag: &str, value: Option<impl ToString>) {
        self.argv.extend(value.into_iter().flat_map(|value| [flag.into(), value.to_string()]));
    }

    pub(crate) fn set(&mut self, variable: &'static str, value: impl ToString) {
        self.env.push((variable, value.to_string()));
    }

    /// Returns the file's whole path.
    pub(crate) fn write(&mut self, setup: &Setup<'_>, path: &str, text: impl ToString) -> String {
        self.files.push((path.into(), Content::Text(text.to_string())));
        setup.home.join(path).display().to_string()
    }

    pub(crate) fn link_skills(&mut self, setup: &Setup<'_>, folder: &str) {
        for skill in &setup.job.agent.skills {
            self.files.push((
                Path::new(folder).join(skill.file_name().unwrap_or_default()),
                Content::Link(skill.clone()),
            ));
        }
    }

    /// A login's token rotates, so its file is shared and never copied.
    pub(crate) fn link_login(&mut self, setup: &Setup<'_>, vendor: &Vendor, folder: &str) {
        if let (Credential::Host(own), Some(login)) = (setup.credential(), &vendor.login) {
            self.files.push((Path::new(folder).join(login.file), Content::Link(own.join(login.file))));
        }
    }

    /// For an agent with no setting of its own that makes tool shells source a file.
    pub(crate) fn hook_shells(&mut self, setup: &Setup<'_>) {
        self.set("BASH_ENV", setup.shell_hook.display());
        self.set("ZDOTDIR", setup.home.display());
        self.files.push((".zshenv".into(), Content::Link(setup.shell_hook.into())));
    }

    /// Adds `agent.args`, which come last.
    pub(crate) fn finish(mut self, setup: &Setup<'_>) -> Self {
        self.argv.extend(setup.job.agent.args.iter().cloned());
        self
    }
}
