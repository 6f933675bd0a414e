//! Laying out a run's sandbox, and starting programs in it.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use shotclock_core::journal::Refusal;
use shotclock_core::outcome::Ending;
use shotclock_gateway::{ResponseObserver, Routes};
use shotclock_sandbox::platform::is_executable;
use shotclock_sandbox::{Access, Confinement, Mount, Program};
use shotclock_workspace::copy::CleanCopy;
use shotclock_workspace::{Env, GitSettings, Repository};

use super::availability::SandboxUnavailable;
use super::contents::Contents;
use super::copy::{CopyAccess, has_layers};
use super::folders::{GuestFolders, is_left_by_setup};
use super::network::{self, GatewayNotices, Network};
use super::services::{JobServices, Services, ServicesFor};
use super::{files, hints, home, toolchains};
use crate::blocking::off_thread;
use crate::environment::host::Environment;
use crate::environment::variables::{self, Announcement, Defaults, RunVariables};
use crate::plan::variables::host_variable;
use crate::process::{GatewayPort, NotStarted, Process, Stderr};

/// The one way to start the agent, or anything that runs its code.
pub(crate) struct Sandbox<'a> {
    environment: &'a Environment,
    /// What every program has. `None` only if the job has asked for no sandbox.
    contents: Option<Contents>,
    /// `None` if the agent works in the user's own folder.
    copy: Option<CopyAccess>,
    network: Network,
}

/// Shell text that checks the work.
pub(crate) struct CheckCommand<'c> {
    pub text: &'c str,
    /// Where it runs, in a private run.
    pub clean: Option<&'c CleanCopy>,
    /// Its folder, from the workspace.
    pub dir: &'c Path,
    /// What it may reach, if that is not what every check may.
    pub routes: Option<&'c Routes>,
    pub has_services: bool,
    pub announced: Announcement,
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
        copy: Option<CopyAccess>,
        repository: Option<&Repository>,
        settings: &GitSettings,
    ) -> shotclock_store::Result<NewSandbox<'a>> {
        let mut warnings = Vec::new();
        let mut contents = Contents::of_the_system(environment.plan.job.sandbox.mode);
        if let Some(contents) = &mut contents {
            match &copy {
                Some(copy) => copy.add_to(contents, repository),
                None => files::add_workspace(contents, environment, repository),
            }
            files::add_shared(contents, environment);
            contents.layout.grant(&environment.folder.private.notices(), Access::Read);
            home::add_git_settings(contents, settings);
            // What `setup` adds to a lent cache would be lost, where that cannot have a layer on the disk.
            let lends_caches = environment.plan.job.setup.is_none()
                || contents.kind.can_layer_caches() && has_layers(&environment.folder.private);
            toolchains::add_toolchains(contents, environment, lends_caches);
            warnings.extend(files::hide_the_rest(&mut contents.layout, environment));
            contents.layout.settle();
            warnings.extend(files::warn_of_unreadable_include(contents, settings));

            // An agent may move its tools' settings into its own folder, which is not `~` here.
            if contents.kind.has_own_mounts() {
                environment.agent_files.fill_home(&contents.home_files)?;
            }
            GuestFolders::of_the_agent(&environment.folder.private, contents.kind)
                .create(&contents.home_files)?;
            // Only the user can enter a run's private folder.
            contents.layout.is_out_of_others_reach =
                copy.is_some() && environment.plan.job.sandbox.write.is_empty();
        }
        let is_private = contents.as_ref().is_some_and(|contents| contents.kind.has_private_network());
        let (network, notices) = Network::new(is_private);
        Ok(NewSandbox { sandbox: Self { environment, contents, copy, network }, notices, warnings })
    }

    pub fn environment(&self) -> &'a Environment {
        self.environment
    }

    pub fn services(&self) -> JobServices<'a> {
        JobServices { environment: self.environment }
    }

    /// The workspace as the agent sees it.
    pub fn workspace(&self) -> PathBuf {
        let has_own_mounts = self.contents.as_ref().is_some_and(|contents| contents.kind.has_own_mounts());
        match &self.copy {
            Some(access) if !has_own_mounts => access.copy.origin().workspace_in(&access.tree()),
            _ => self.environment.workspace.clone(),
        }
    }

    /// The runner's variables, as the agent has them.
    pub fn agent_variables(&self, announced: Announcement) -> RunVariables {
        self.environment.run_variables(
            announced,
            &self.workspace(),
            &self.environment.folder.private.output(),
        )
    }

    /// Whether a shell in the sandbox may find `program` by its bare name.
    pub fn has_program(&self, program: &str) -> bool {
        let env = self.env(None, Defaults::new(), None, &self.agent_variables(Announcement::default()));
        let is_usable = |file: &Path| match (&self.contents, file.canonicalize()) {
            (Some(contents), Ok(real)) => {
                contents.layout.is_readable(&real) || real.starts_with(&self.environment.workspace)
            }
            (_, real) => real.is_ok(),
        };
        let mut path = std::env::split_paths(variables::lookup(&env, "PATH").unwrap_or_default());
        path.any(|folder| {
            // The agent may yet put it in a folder of the workspace.
            let is_the_agents =
                folder.is_relative() || folder.starts_with(self.workspace()) && !folder.exists();
            let file = folder.join(program);
            let is_installed = is_left_by_setup(&self.environment.folder.private, &file)
                || self.copy.as_ref().is_some_and(|access| access.copy.has_installed(&file));
            is_the_agents || is_installed || is_executable(&file) && is_usable(&file)
        })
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
        user: ServicesFor,
    ) -> io::Result<Process> {
        let environment = self.environment;
        let private = &environment.folder.private;
        let mut contents = self.contents.clone();
        if let Some(contents) = &mut contents {
            files::add_for_agent(&mut contents.layout, environment);
            let folders = GuestFolders::of_the_agent(private, contents.kind);
            self.move_in(contents, &folders, &environment.plan.reach.check, gateway.as_ref());
        }
        let dir = self.open_workspace(contents.as_mut(), None)?;
        let env =
            self.env(contents.as_ref(), Defaults::new(), gateway.as_ref(), &self.agent_variables(announced));
        let program = Program {
            argv,
            env: self.env(contents.as_ref(), defaults, gateway.as_ref(), &self.agent_variables(announced)),
            dir,
            confinement: confinement(contents, network::ports(&environment.plan.reach.agent)),
        };
        let seconds_left = match user {
            ServicesFor::FirstAgent => announced.timeout_seconds.max(1),
            _ => (announced.deadline - Timestamp::now().as_second()).try_into().unwrap_or(0),
        };
        let services = Services { user, env, time_left: Duration::from_secs(seconds_left) };
        self.services().spawn_behind(Some(services), program, Stderr::Separate, gateway)
    }

    /// Starts `setup.command` with the agent's workspace and home, and no way to the model.
    pub fn spawn_setup(&self, text: &str, routes: &Routes) -> io::Result<Process> {
        let private = &self.environment.folder.private;
        let gateway = self.network.open(routes.clone())?;
        let mut contents = self.contents.clone();
        if let Some(contents) = &mut contents {
            let folders = GuestFolders::of_setup(private, contents.kind);
            folders.create(&contents.home_files).map_err(io::Error::other)?;
            self.move_in(contents, &folders, routes, gateway.as_ref());
        }
        let dir = self.open_workspace(contents.as_mut(), None)?;
        let run = self.agent_variables(Announcement::default());
        let program = Program {
            argv: vec!["sh".into(), "-c".into(), text.into()],
            env: self.env(contents.as_ref(), Defaults::new(), gateway.as_ref(), &run),
            dir,
            confinement: confinement(contents, network::ports(routes)),
        };
        self.environment.spawn(&program, Stderr::Merged, gateway)
    }

    /// Starts a person's `command`, or else a shell, with the agent's workspace and home and no way to the model.
    pub fn spawn_shell(&self, command: &[String], streams: [OwnedFd; 3]) -> io::Result<Process> {
        let private = &self.environment.folder.private;
        let routes = &self.environment.plan.reach.check;
        let gateway = self.network.open(routes.clone())?;
        let mut contents = self.contents.clone();
        if let Some(contents) = &mut contents {
            let folders = GuestFolders::of_the_agent(private, contents.kind);
            self.move_in(contents, &folders, routes, gateway.as_ref());
            contents.layout.grant(&private.output(), Access::Read);
        }
        let dir = self.open_workspace(contents.as_mut(), None)?;
        let terminal = host_variable("TERM").map(|name| ("TERM", name));
        let run = self.agent_variables(Announcement::default());
        let program = Program {
            argv: if command.is_empty() { vec![variables::shell()] } else { command.into() },
            env: self.env(contents.as_ref(), Vec::from_iter(terminal), gateway.as_ref(), &run),
            dir,
            confinement: confinement(contents, network::ports(routes)),
        };
        self.environment.spawn_on(streams, &program, gateway)
    }

    /// Keeps the home as `setup` has left it, for every check. `has_sessions` says whether an agent has run before.
    pub async fn keep_home_of_setup(&self, has_sessions: bool) -> shotclock_store::Result<()> {
        let Some(contents) = &self.contents else { return Ok(()) };
        let kind = contents.kind;
        let folders = GuestFolders::of_the_agent(&self.environment.folder.private, kind);
        off_thread(move || folders.keep_as_setup(kind, has_sessions)).await
    }

    /// Gives a reviewer the home that `setup` has left, if there is one.
    pub async fn take_home_of_setup(&self) -> shotclock_store::Result<()> {
        let Some(contents) = &self.contents else { return Ok(()) };
        let folders = GuestFolders::of_the_agent(&self.environment.folder.private, contents.kind);
        off_thread(move || folders.take_home_of_setup()).await
    }

    /// Gives the next check a home that nothing has used.
    pub async fn reset_check_home(&self) -> shotclock_store::Result<()> {
        let Some(files) = self.contents.as_ref().map(|contents| contents.home_files.clone()) else {
            return Ok(());
        };
        let folders = GuestFolders::of_a_check(&self.environment.folder.private);
        let meter = &self.environment.meter;
        meter.forget_home();
        off_thread(move || folders.reset(&files)).await?;
        meter.count_home(&self.environment.folder.private.check_home(), "the check's own folders");
        Ok(())
    }

    /// Starts a check, which sees the copy of the output and cannot reach the model.
    pub fn spawn_check(&self, command: &CheckCommand<'_>) -> io::Result<Process> {
        let environment = self.environment;
        let routes = command.routes.unwrap_or(&environment.plan.reach.check);
        let gateway = self.network.open(routes.clone())?;
        let output = environment.folder.output(command.announced.iteration);
        let mut contents = self.contents.clone();
        if let Some(contents) = &mut contents {
            self.move_in(
                contents,
                &GuestFolders::of_a_check(&environment.folder.private),
                routes,
                gateway.as_ref(),
            );
            contents.layout.grant(&output, Access::Read);
        }
        let workspace = self.open_workspace(contents.as_mut(), command.clean)?;

        let mut defaults = Defaults::new();
        // Bytecode that the agent has planted would stand in for a protected source.
        if self.copy.is_none() && !environment.plan.job.validate.protect.is_empty() {
            defaults.push(("PYTHONPYCACHEPREFIX", "/dev/null".into()));
        }
        let run = environment.run_variables(command.announced, &workspace, &output);
        let program = Program {
            argv: vec!["sh".into(), "-c".into(), command.text.into()],
            env: self.env(contents.as_ref(), defaults, gateway.as_ref(), &run),
            dir: workspace.join(command.dir).components().collect(),
            confinement: confinement(contents, network::ports(routes)),
        };
        let services = command.has_services.then(|| Services {
            user: ServicesFor::Check,
            env: program.env.clone(),
            time_left: environment.plan.job.validate.timeout.0,
        });
        self.services().spawn_behind(services, program, Stderr::Merged, gateway)
    }

    /// Gives a program its folders, and tells its tools whether `routes` let them fetch anything.
    fn move_in(
        &self,
        contents: &mut Contents,
        folders: &GuestFolders,
        routes: &Routes,
        gateway: Option<&GatewayPort>,
    ) {
        home::move_into(contents, folders);
        let Some(gateway) = gateway.filter(|_| contents.kind.has_private_network()) else { return };
        if routes.hosts.is_empty() {
            toolchains::go_offline(contents, &self.environment.workspace);
        } else {
            contents.variables.extend(network::runtime_variables(gateway));
        }
    }

    fn open_workspace(
        &self,
        contents: Option<&mut Contents>,
        clean: Option<&CleanCopy>,
    ) -> io::Result<PathBuf> {
        match &self.copy {
            Some(copy) => copy.open(contents, clean),
            None => Ok(self.environment.workspace.clone()),
        }
    }

    /// For the runner's own git in a direct run, which has its own git folder and no network.
    pub fn confinement_for_baseline(&self, git_folder: &Path) -> Option<Confinement> {
        let mut contents = self.contents.clone()?;
        contents.layout.grant(git_folder, Access::Write);
        confinement(Some(contents), Vec::new())
    }

    /// For the runner's own git in a private run, which may read the agent's files and write nothing.
    pub fn confinement_for_copy(&self) -> Option<Confinement> {
        let mut contents = self.contents.clone()?;
        if let Some(CopyAccess { copy, .. }) = &self.copy {
            contents.layout.grant(&copy.work(), Access::Read);
            if contents.kind.has_own_mounts() {
                contents.layout.mount(&copy.origin().root, Mount::Read(copy.work()));
            }
        }
        confinement(Some(contents), Vec::new())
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

    fn env(
        &self,
        contents: Option<&Contents>,
        own_defaults: Defaults,
        gateway: Option<&GatewayPort>,
        run: &RunVariables,
    ) -> Env {
        let mut defaults = Defaults::new();
        if let Some(contents) = contents {
            defaults.extend_from_slice(&contents.variables);
        }
        if let Some(gateway) = gateway {
            defaults.extend(self.network.proxy_variables(gateway));
        }
        defaults.extend(own_defaults);
        variables::for_guest(
            &self.environment.plan.job,
            run,
            &defaults,
            &self.environment.agent_files.tools(),
        )
    }
}

fn confinement(contents: Option<Contents>, ports: Vec<u16>) -> Option<Confinement> {
    contents.map(|Contents { kind, layout, .. }| Confinement { kind, layout, ports })
}
