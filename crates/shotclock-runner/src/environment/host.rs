//! Where a run works, and how it starts the user's own programs there.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use shotclock_core::batch::Membership;
use shotclock_core::job::Job;
use shotclock_sandbox::Program;
use shotclock_sandbox::cgroup::Leaf;
use shotclock_store::{At, Home, RunFolder, json_file};
use shotclock_workspace::{Env, WorkspaceLock};

use super::agent_files::AgentFiles;
use super::variables::{self, Announcement, RunVariables};
use crate::budget::SharedBudget;
use crate::meter::{Meter, create_cgroup};
use crate::plan::Plan;
use crate::process::{GatewayPort, Process, Stderr, Trees};

/// What is fixed about a run once it has its folder. Only a fallback changes any of it.
pub(crate) struct Environment {
    pub plan: Plan,
    /// Where all runs are kept.
    pub home: Home,
    pub folder: RunFolder,
    /// The user's folder, or the run's clone. A private run's agent works in a copy of it.
    pub workspace: PathBuf,
    pub agent_files: AgentFiles,
    /// The `shotclock` binary.
    pub own_program: PathBuf,
    pub meter: Meter,
    /// What the user's organisation has set for Claude Code. It is filled in before the agent starts.
    pub managed_settings: OnceLock<Value>,
    pub membership: Option<Membership>,
    /// The cap of the run's batch. It is filled in once the run is executing.
    pub budget: Option<SharedBudget>,
    /// It is removed with this.
    _cgroup: Option<Arc<Leaf>>,
    /// Each keeper holds this too, so that no run starts in the workspace while an old tree is dying.
    lock: Option<WorkspaceLock>,
}

/// Where a host script finds the agent's work.
#[derive(Clone, Debug)]
pub(crate) struct ScriptView {
    pub workspace: PathBuf,
    pub patch: PathBuf,
}

impl ScriptView {
    /// The user's own folder, and the run's `changes.patch`.
    pub fn of_the_users(environment: &Environment) -> Self {
        Self { workspace: environment.workspace.clone(), patch: environment.folder.patch() }
    }
}

/// What a host script needs of its run, which may have no runner.
pub(crate) struct ScriptHost<'a> {
    pub job: &'a Job,
    pub folder: &'a RunFolder,
    pub workspace: &'a Path,
    pub membership: Option<&'a Membership>,
}

impl ScriptHost<'_> {
    /// A host script in `dir`, unconfined. It sees the copy of the output.
    pub fn program(
        &self,
        script: &Path,
        dir: PathBuf,
        announced: Announcement,
        view: &ScriptView,
        extra_env: Env,
    ) -> Program {
        let copy = self.folder.output(announced.iteration.max(1));
        let mut env = variables::for_host(self.job, self.workspace);
        RunVariables::new(&self.folder.id, announced, &view.workspace, &copy, &self.job.report_file())
            .with_item(self.membership)
            .with_patch(&view.patch)
            .add_to(&mut env, &self.job.env.host);
        // Bytecode caches are not protected, so Python must not load one that the agent has planted.
        env.push(("PYTHONPYCACHEPREFIX".into(), self.folder.private.python_cache().into()));
        // The top of the workspace cannot be protected, so Python must not import from beside a script there.
        if script.parent() == Some(self.workspace) {
            env.push(("PYTHONSAFEPATH".into(), "1".into()));
        }
        env.extend(extra_env);
        Program { argv: vec![script.display().to_string()], env, dir, confinement: None }
    }
}

impl Environment {
    pub fn new(
        plan: Plan,
        home: &Home,
        folder: &RunFolder,
        lock: Option<WorkspaceLock>,
    ) -> shotclock_store::Result<Self> {
        let cgroup = create_cgroup(&plan.job.limits);
        Ok(Self {
            workspace: plan.job.workspace.clone().unwrap_or_else(|| folder.private.workspace()),
            agent_files: AgentFiles::new(folder.private.clone(), &plan.job.report_file()),
            own_program: std::env::current_exe().at("find", Path::new("the shotclock binary"))?,
            meter: Meter::new(&plan.job.limits, home, &folder.private, cgroup.as_ref()),
            managed_settings: OnceLock::new(),
            membership: json_file::read(&folder.private.membership())?,
            budget: None,
            _cgroup: cgroup,
            home: home.clone(),
            folder: folder.clone(),
            plan,
            lock,
        })
    }

    /// Gives the run to the agent of a `[[fallback]]` entry.
    pub fn switch_to(&mut self, entry: usize) {
        self.plan.switch_to(entry);
        self.managed_settings = OnceLock::new();
    }

    /// The runner's variables, for a program that sees the workspace and the output folder at these paths.
    pub fn run_variables(&self, announced: Announcement, workspace: &Path, output: &Path) -> RunVariables {
        RunVariables::new(&self.folder.id, announced, workspace, output, &self.plan.job.report_file())
            .with_item(self.membership.as_ref())
    }

    pub(super) fn host_env(&self) -> Env {
        variables::for_host(&self.plan.job, &self.workspace)
    }

    pub fn script_host(&self) -> ScriptHost<'_> {
        ScriptHost {
            job: &self.plan.job,
            folder: &self.folder,
            workspace: &self.workspace,
            membership: self.membership.as_ref(),
        }
    }

    /// Starts a hook that [`ScriptHost::program`] has made.
    pub fn spawn_hook(&self, hook: &Program) -> io::Result<Process> {
        self.spawn_uncounted(hook, Stderr::Merged, None)
    }

    /// Starts the validator script, which counts toward the run's limits.
    pub fn spawn_validator(
        &self,
        script: &Path,
        dir: PathBuf,
        announced: Announcement,
        view: &ScriptView,
    ) -> io::Result<Process> {
        self.spawn(
            &self.script_host().program(script, dir, announced, view, Vec::new()),
            Stderr::Merged,
            None,
        )
    }

    /// Starts any program as it is given, so it is not for use outside this module. It counts toward the run's limits.
    pub(super) fn spawn(
        &self,
        program: &Program,
        stderr: Stderr,
        gateway: Option<GatewayPort>,
    ) -> io::Result<Process> {
        self.spawn_among(Some(&self.meter.trees), program, stderr, gateway)
    }

    /// For hooks and the runner's own git.
    pub(super) fn spawn_uncounted(
        &self,
        program: &Program,
        stderr: Stderr,
        gateway: Option<GatewayPort>,
    ) -> io::Result<Process> {
        self.spawn_among(None, program, stderr, gateway)
    }

    /// For a person's shell, which has `streams` and is under none of the run's limits.
    pub(super) fn spawn_on(
        &self,
        streams: [OwnedFd; 3],
        program: &Program,
        gateway: Option<GatewayPort>,
    ) -> io::Result<Process> {
        Process::spawn_on(streams, None, program, self.lock.as_ref().map(AsFd::as_fd), gateway)
    }

    fn spawn_among(
        &self,
        trees: Option<&Trees>,
        program: &Program,
        stderr: Stderr,
        gateway: Option<GatewayPort>,
    ) -> io::Result<Process> {
        // The arguments may hold a whole prompt.
        let name = program.argv.first().map_or("", String::as_str);
        tracing::debug!(
            confined = program.confinement.is_some(),
            "starting {name} in {}",
            program.dir.display()
        );
        Process::spawn_among(trees, program, stderr, self.lock.as_ref().map(AsFd::as_fd), gateway)
    }
}
