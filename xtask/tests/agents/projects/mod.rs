//! Real projects, built on the host as their users build them, and then worked on in a private copy.

mod cargo;
mod npm;
mod registry;
mod uv;

use shotclock_testkit::model::{Model, Step};
use shotclock_testkit::{Ran, Scratch};

use self::registry::Registry;
use crate::{KEY, scratch};

/// A repository with a failing test, and the registry that its dependencies came from.
struct Project {
    scratch: Scratch,
    registry: Registry,
    /// Shell text that runs the tests.
    check: &'static str,
    /// The folders with what the host has installed, built and cached, which no run may write.
    installed: &'static str,
}

/// A run that has ended.
struct Attempt {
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
        Self { scratch, registry, check, installed }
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
        self.scratch.sh(&format!("set -e; cd work; {text}"))
    }

    fn passes_on_host(&self) -> bool {
        self.scratch.shell(&format!("cd work && {}", self.check)).output().unwrap().status.success()
    }

    fn status(&self) -> String {
        self.on_host("git status --porcelain --no-renames")
    }

    /// The setting that lets the sandbox reach the registry.
    fn online(&self) -> String {
        format!("sandbox.allow_hosts = ['127.0.0.1:{}']", self.registry.port())
    }

    /// Writes a job in which Claude Code runs `text`, with one attempt.
    fn write_job(&self, settings: &str, text: &str) -> Model {
        let model = Model::start([Step::bash(format!("({text}) 2>&1 && echo finished"))]);
        let job = format!(
            "prompt = 'the task'\nworkspace = 'work'\nagent.kind = 'claude'\nagent.base_url = '{}'\n\
             validate.command = {:?}\nvalidate.max_iterations = 1\n{settings}",
            model.url(),
            self.check
        );
        self.scratch.write("job.toml", job);
        model
    }

    /// Has the agent run `text`, which must succeed, and asserts that what is installed stays as it was.
    #[track_caller]
    fn attempt(&self, settings: &str, text: &str, outcome: &str) -> Attempt {
        let _model = self.write_job(settings, text);
        let before = self.fingerprint();
        let attempt = Attempt::of(self.scratch.run(), outcome);
        let after = self.fingerprint();
        let changed: Vec<_> = after.lines().filter(|line| !before.contains(line)).collect();
        assert!(after == before, "the host's files have changed: {changed:?}");
        attempt
    }

    /// Every name, kind, mode, date, target and byte of what is installed.
    fn fingerprint(&self) -> String {
        let folders = self.installed;
        self.scratch.sh(&format!(
            "set -e; find {folders} -printf '%p %y %m %T@ %l\\n'; find {folders} -type f -exec cksum {{}} +"
        ))
    }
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
