//! Real projects, built on the host as their users build them, and then worked on in a private copy.

mod browser;
mod bun;
pub mod cargo;
mod deno;
mod go;
mod java;
pub mod npm;
mod pnpm;
mod poetry;
mod ruby;
pub mod uv;
mod yarn;

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use shotclock_testkit::model::{Model, Step};
use shotclock_testkit::{Ran, Scratch};
use xtask::registry::{self, Registry};

use crate::{KEY, scratch};

/// What each project has in the files where its tool keeps credentials.
const CREDENTIAL: &str = "made-up-credential";
/// Lists the files in the home that hold the credential. The brackets keep a log of this command from matching.
const FIND_CREDENTIAL: &str = "grep -rls 'made-up-credentia[l]' ~ /proc/self/environ";

/// Java's builds are slow on a busy machine.
const BUILD_TIME: Duration = Duration::from_secs(180);

/// A repository with a failing test, and the registry that its dependencies came from.
pub struct Project {
    scratch: Scratch,
    registry: Registry,
    /// Shell text that runs the tests.
    check: &'static str,
    /// What the host has installed and built in the workspace. No run may write to that, or to the home.
    installed: &'static str,
    agent: Agent,
}

enum Agent {
    Script,
    Claude,
}

/// A run that has ended.
pub struct Attempt {
    ran: Ran,
    /// What the agent's command printed.
    agent: String,
    /// What the check printed, with any install before it.
    check: String,
}

impl Project {
    fn new(check: &'static str, installed: &'static str) -> Self {
        let scratch = scratch().env("ANTHROPIC_API_KEY", KEY);
        let registry = Registry::serve(scratch.path("registry"));
        Self { scratch, registry, check, installed, agent: Agent::Script }
    }

    pub fn with_claude(self) -> Self {
        Self { agent: Agent::Claude, ..self }
    }

    /// Runs `install` in the workspace, commits the sources, and sees the tests fail.
    fn install(&self, install: &str) {
        self.on_host(&format!(
            "{install}; git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm start"
        ));
        assert!(!self.passes_on_host());
    }

    #[track_caller]
    fn on_host(&self, text: &str) -> String {
        self.scratch.sh(&in_workspace(text))
    }

    fn passes_on_host(&self) -> bool {
        self.scratch.shell(&in_workspace(self.check)).output().unwrap().status.success()
    }

    fn status(&self) -> String {
        self.on_host("git status --porcelain --no-renames")
    }

    /// The setting that lets the sandbox reach the registry.
    fn online(&self) -> String {
        format!("sandbox.allow_hosts = ['127.0.0.1:{}', '{}']", self.registry.port(), registry::NAME)
    }

    /// Has the file `settings` call the registry by name. Unlike a port on loopback, which is forwarded, that
    /// takes a tool that uses the gateway as its proxy.
    fn with_named_registry(mut self, settings: &str) -> Self {
        let url = self.registry.url();
        let text = self.scratch.read(settings);
        assert!(text.contains(&url), "{text}");
        self.scratch.write(settings, text.replace(&url, &format!("http://{}", registry::NAME)));
        self.scratch = self.scratch.env("HTTP_PROXY", &url).env("HTTPS_PROXY", &url);
        self
    }

    /// Writes a job in which the agent runs `text`, with one attempt. Returns the model, if the agent has one.
    fn write_job(&self, settings: &str, text: &str) -> Option<Model> {
        let command = format!("({text}) 2>&1 && echo finished");
        let (agent, model) = match self.agent {
            Agent::Script => {
                self.scratch.write("steps.toml", format!("[[turn]]\nsteps = [{{ run = {command:?} }}]"));
                ("agent.kind = 'script'\nagent.script = 'steps.toml'".to_owned(), None)
            }
            Agent::Claude => {
                let model = Model::start([Step::bash(command)]);
                (format!("agent.kind = 'claude'\nagent.base_url = '{}'", model.url()), Some(model))
            }
        };
        let job = format!(
            "prompt = 'the task'\nworkspace = 'work'\n{agent}\n\
             validate.command = {:?}\nvalidate.max_iterations = 1\n{settings}",
            self.check
        );
        self.scratch.write("job.toml", job);
        model
    }

    /// Asserts that with no settings the tests pass after `fix`, and that the agent finds no credential. The fix
    /// is then undone.
    #[track_caller]
    pub fn assert_fixed_by(&self, fix: &str) -> Attempt {
        assert_ne!(self.on_host(&format!("{FIND_CREDENTIAL} || true")), "", "the project has no credential");
        let text = format!("{fix} && {} && ! {FIND_CREDENTIAL} | grep .", self.check);
        let attempt = self.attempt("", &text, "succeeded");
        assert_eq!(attempt.ran.record["warnings"], json!([]));
        assert_ne!(self.status(), "");
        self.scratch.must(&["undo", "last"]);
        attempt
    }

    /// Asserts that the tests pass after `add`, which needs the package `second` or `six` from the registry,
    /// and that the files `changed` are delivered. They are then put back.
    #[track_caller]
    fn assert_adds_dependency(&self, add: &str, changed: &[&str]) {
        self.registry.requests();
        self.attempt(&self.online(), &format!("{add} && {}", self.check), "succeeded");
        let requests = self.registry.requests();
        assert!(requests.iter().any(|path| path.contains("second") || path.contains("six")), "{requests:?}");
        let status = self.status();
        assert_eq!(status.lines().map(|line| &line[3..]).collect::<Vec<_>>(), changed);
        self.scratch.must(&["undo", "last"]);
    }

    /// Has the agent run `text`, which must succeed, and asserts that what is installed stays as it was.
    #[track_caller]
    fn attempt(&self, settings: &str, text: &str, outcome: &str) -> Attempt {
        let _model = self.write_job(settings, text);
        let before = self.fingerprint();
        let attempt = Attempt::of(self.scratch.start().allow(BUILD_TIME).finish(), outcome);
        let after = self.fingerprint();
        let changed: Vec<_> = after.symmetric_difference(&before).collect();
        assert!(changed.is_empty(), "the host's files have changed: {changed:?}");
        attempt
    }

    /// Every name, kind, mode, date, target and byte of what is installed.
    fn fingerprint(&self) -> BTreeSet<String> {
        let folders = format!("home {}", self.installed);
        let listing = self.scratch.sh(&format!(
            "set -e; find {folders} -printf '%p %y %m %T@ %l\\n'; find {folders} -type f -exec cksum {{}} +"
        ));
        listing.lines().map(str::to_owned).collect()
    }
}

/// Java takes the home from the user's account, which knows nothing of a scratch home.
fn in_workspace(text: &str) -> String {
    format!("set -e; export JAVA_TOOL_OPTIONS=-Duser.home=$HOME; cd work; {text}")
}

impl Attempt {
    #[track_caller]
    fn of(ran: Ran, outcome: &str) -> Self {
        let agent = ran.tool_outputs().concat();
        assert!(agent.ends_with("finished"), "the agent's command failed: {agent}\n{ran:?}");
        let ran = ran.ended(outcome);
        let check = std::fs::read_to_string(ran.dir().join("iterations/1/check.log")).unwrap_or_default();
        Self { ran, agent, check }
    }
}
