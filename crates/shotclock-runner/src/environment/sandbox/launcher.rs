//! Laying out a run's sandbox, and starting programs in it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use shotclock_core::journal::Refusal;
use shotclock_core::outcome::Ending;
use shotclock_gateway::ResponseObserver;
use shotclock_sandbox::{Access, Confinement, Layout, Program};
use shotclock_workspace::{GitSettings, GuardedPaths, Repository};

use super::availability::SandboxUnavailable;
use super::contents::Contents;
use super::network::{self, GatewayNotices, Network};
use super::{files, hints, home, toolchains};
use crate::environment::host::Environment;
use crate::environment::variables::{self, Announcement, Defaults};
use crate::process::{GatewayPort, NotStarted, Process, Stderr};

/// The one way to start the agent, or anything that runs its code.
pub(crate) struct Sandbox<'a> {
    environment: &'a Environment,
    /// `None` only if the job has asked for no sandbox.
    contents: Option<Contents>,
    network: Network,
}

/// A sandbox that has just been laid out.
pub(crate) struct NewSandbox<'a> {
    pub sandbox: Sandbox<'a>,
    pub notices: GatewayNotices,
    pub warnings: Vec<String>,
}

impl<'a> Sandbox<'a> {
    /// Settles what the sandbox holds, by what is on the host now.
    pub fn lay_out(
        environment: &'a Environment,
        guarded: &GuardedPaths,
        repository: Option<&Repository>,
        settings: &GitSettings,
    ) -> shotclock_store::Result<NewSandbox<'a>> {
        let mut warnings = Vec::new();
        let mut contents = Contents::of_the_system(environment.plan.job.sandbox.mode);
        if let Some(contents) = &mut contents {
            files::add_workspace(contents, environment, repository);
            home::add_home(contents, environment, settings)?;
            toolchains::add_toolchains(contents, environment);
            warnings.extend(files::hide_the_rest(&mut contents.layout, environment));
            contents.layout.settle();

            let git_controls = repository.map(|repository| settings.controls(repository)).unwrap_or_default();
            for path in guarded.roots().chain(&git_controls) {
                contents.layout.lock(path);
                contents.layout.pin_above(path);
            }
        }
        let is_private = contents.as_ref().is_some_and(|contents| contents.kind.has_private_network());
        let (network, notices) = Network::new(is_private);
        Ok(NewSandbox { sandbox: Self { environment, contents, network }, notices, warnings })
    }

    pub fn environment(&self) -> &'a Environment {
        self.environment
    }

    /// Opens the agent's way through the gateway. `listener` hears the model's answers.
    pub fn open_gateway_for_agent(
        &self,
        listener: Option<Arc<dyn ResponseObserver>>,
    ) -> io::Result<Option<GatewayPort>> {
        let mut routes = self.environment.plan.reach.agent.clone();
        if let Some(model) = &mut routes.model {
            model.listener = listener;
        }
        self.network.open(routes)
    }

    pub fn spawn_agent(
        &self,
        argv: Vec<String>,
        defaults: Defaults,
        gateway: Option<GatewayPort>,
        announced: Announcement,
    ) -> io::Result<Process> {
        let environment = self.environment;
        let output = environment.folder.private.output();
        let ports = network::ports(&environment.plan.reach.agent);
        let program = Program {
            argv,
            env: self.env(defaults, gateway.as_ref(), announced, &output),
            dir: environment.workspace.clone(),
            confinement: self.confinement(ports, |layout| files::add_for_agent(layout, environment)),
        };
        environment.spawn(&program, Stderr::Separate, gateway)
    }

    /// Starts `validate.command`, which sees the `copy` of the output and cannot reach the model.
    pub fn spawn_check(&self, command: &str, copy: &Path, announced: Announcement) -> io::Result<Process> {
        let environment = self.environment;
        let routes = &environment.plan.reach.check;
        let gateway = self.network.open(routes.clone())?;
        let mut defaults = Defaults::new();
        // Where protected paths are not read-only, bytecode that was planted there would stand in for them.
        let has_read_only_paths =
            self.contents.as_ref().is_some_and(|contents| contents.kind.can_lock_paths());
        if !environment.plan.job.validate.protect.is_empty() && !has_read_only_paths {
            defaults.push(("PYTHONPYCACHEPREFIX", "/dev/null".into()));
        }
        let program = Program {
            argv: vec!["sh".into(), "-c".into(), command.into()],
            env: self.env(defaults, gateway.as_ref(), announced, copy),
            dir: environment.workspace.clone(),
            confinement: self.confinement(network::ports(routes), |layout| layout.grant(copy, Access::Read)),
        };
        environment.spawn(&program, Stderr::Merged, gateway)
    }

    /// For the runner's own git, which has its own git folder and no network.
    pub fn confinement_for_git(&self, git_folder: &Path) -> Option<Confinement> {
        self.confinement(Vec::new(), |layout| layout.grant(git_folder, Access::Write))
    }

    /// What the sandbox has refused, going by the output of something that failed in it.
    pub fn refusals_in(&self, printed: &str) -> Vec<Refusal> {
        match &self.contents {
            Some(contents) => hints::refusals_in(printed, contents, self.environment),
            None => Vec::new(),
        }
    }

    /// The ending for a program that did not start, if that was because the sandbox could not be made.
    pub fn failure_to_confine(&self, error: &NotStarted) -> Option<Ending> {
        let NotStarted::Sandbox(cause) = error else { return None };
        Some(SandboxUnavailable::new(self.environment.plan.job.sandbox.mode, cause).ending())
    }

    fn confinement(&self, ports: Vec<u16>, add_own: impl FnOnce(&mut Layout)) -> Option<Confinement> {
        let contents = self.contents.as_ref()?;
        let mut layout = contents.layout.clone();
        add_own(&mut layout);
        Some(Confinement { kind: contents.kind, layout, ports })
    }

    fn env(
        &self,
        own_defaults: Defaults,
        gateway: Option<&GatewayPort>,
        announced: Announcement,
        output: &Path,
    ) -> shotclock_workspace::Env {
        let mut defaults = Defaults::new();
        if let Some(contents) = &self.contents {
            defaults.extend_from_slice(&contents.variables);
        }
        if let Some(gateway) = gateway {
            defaults.extend(self.network.proxy_variables(gateway));
        }
        defaults.extend(own_defaults);
        let environment = self.environment;
        let run = environment.run_variables(announced, output);
        variables::for_guest(&environment.plan.job, &run, &defaults, &environment.agent_files.tools())
    }
}
