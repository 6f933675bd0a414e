//! What a job's sandbox holds. `shotclock-sandbox` builds the walls; this decides where they stand.

mod files;
mod hints;
mod home;
mod network;
mod toolchains;

use std::path::Path;

use shotclock_core::job::Mode;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_sandbox::{Access, Confinement, Layout, Walls};

pub(crate) use self::hints::note_refusals_in;
pub(crate) use self::network::{Network, as_the_agent_sees, no_gateway};
use crate::context::Context;
use crate::git::{Repository, Settings};
use crate::protect::Guarded;

const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// Who is confined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Guest<'a> {
    Agent,
    /// `validate.command`, with the copy of the output.
    Check {
        copy: &'a Path,
    },
    /// The runner's own git, with its own git folder.
    Git {
        folder: &'a Path,
    },
}

#[derive(Debug)]
pub(crate) struct Sandbox {
    walls: Walls,
    /// What every guest has. It is settled before the agent starts, so no link of the agent's is followed.
    layout: Layout,
    variables: Vec<(&'static str, String)>,
}

fn walls_of(mode: Mode) -> Option<Walls> {
    match mode {
        Mode::Full => Some(Walls::Full),
        Mode::Files => Some(Walls::Files),
        Mode::None => None,
    }
}

/// Lays out the run's sandbox, if it has one.
pub(crate) fn build(
    context: &Context,
    guarded: &Guarded,
    repository: Option<&Repository>,
    settings: &Settings,
) -> shotclock_store::Result<()> {
    let Some(walls) = walls_of(context.plan.job.sandbox.mode) else { return Ok(()) };
    let mut sandbox = Sandbox { walls, layout: files::of_the_system(walls), variables: Vec::new() };
    sandbox.add_workspace(context, repository);
    sandbox.add_home(context, settings)?;
    sandbox.add_toolchains(context);
    sandbox.hide_the_rest(context);
    sandbox.layout.settle();
    let controls = repository.map(|repository| settings.controls(repository)).unwrap_or_default();
    for path in guarded.roots().chain(&controls) {
        sandbox.layout.lock(path);
        sandbox.layout.pin_above(path);
    }
    _ = context.sandbox.set(sandbox);
    Ok(())
}

impl Sandbox {
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        self.variables.clone()
    }

    fn set(&mut self, variable: &'static str, path: &Path) {
        self.variables.push((variable, path.display().to_string()));
    }

    pub fn around(&self, guest: Guest<'_>, context: &Context) -> Confinement {
        let mut layout = self.layout.clone();
        match guest {
            Guest::Agent => files::add_agents_own(&mut layout, context),
            Guest::Check { copy } => layout.grant(copy, Access::Read),
            Guest::Git { folder } => layout.grant(folder, Access::Write),
        }
        Confinement { walls: self.walls, layout, ports: network::ports(&context.plan, guest) }
    }
}

/// Whether this machine can give `mode`. The error says why not, and what to do.
pub fn try_mode(mode: Mode) -> Result<(), String> {
    let Some(walls) = walls_of(mode) else { return Ok(()) };
    let mut layout = files::of_the_system(walls);
    layout.settle();
    shotclock_sandbox::probe(Confinement { walls, layout, ports: Vec::new() })
        .map_err(|error| unavailable(mode, &error.to_string()).message)
}

pub(crate) fn unavailable(mode: Mode, error: &str) -> Ending {
    let remedy = match mode {
        Mode::Full if std::fs::read_to_string(APPARMOR_SWITCH).is_ok_and(|switch| switch.trim() == "1") => {
            "AppArmor restricts user namespaces here: run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, \
             or set sandbox.mode = \"files\""
        }
        Mode::Full => {
            "it needs user namespaces: raise the sysctl user.max_user_namespaces, start a container with \
             `--security-opt seccomp=unconfined --security-opt systempaths=unconfined`, or set sandbox.mode = \"files\""
        }
        Mode::Files | Mode::None => {
            "failing that, set sandbox.mode to \"full\", or to \"none\" on a machine that you can throw away"
        }
    };
    Ending::runner_error(Reason::Sandbox, format!("the `{mode}` sandbox cannot be made: {error}; {remedy}"))
}
