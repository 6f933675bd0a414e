//! Whether this machine can give a sandbox, and what to do if it cannot.

use std::fmt;

use shotclock_core::job::Mode;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_sandbox::{Confinement, platform};

use super::contents::Contents;

/// A sandbox could not be made. It prints with the remedy.
#[derive(Debug, thiserror::Error)]
pub struct SandboxUnavailable {
    mode: Mode,
    cause: String,
}

impl SandboxUnavailable {
    pub(crate) fn new(mode: Mode, cause: impl ToString) -> Self {
        Self { mode, cause: cause.to_string() }
    }

    pub(crate) fn ending(&self) -> Ending {
        Ending::runner_error(Reason::Sandbox, self.to_string())
    }

    fn remedy(&self) -> &'static str {
        if self.mode != Mode::Full {
            return "failing that, set sandbox.mode to \"full\", or to \"none\" on a machine that you can throw away";
        }
        if platform::apparmor_restricts_user_namespaces() {
            return "AppArmor restricts user namespaces here: run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, \
                    or set sandbox.mode = \"files\"";
        }
        "it needs user namespaces: raise the sysctl user.max_user_namespaces, start a container with \
         `--security-opt seccomp=unconfined --security-opt systempaths=unconfined`, or set sandbox.mode = \"files\""
    }
}

impl fmt::Display for SandboxUnavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the `{}` sandbox cannot be made: {}; {}", self.mode, self.cause, self.remedy())
    }
}

/// Finds out whether this machine can give `mode`, by making such a sandbox around nothing.
pub fn try_mode(mode: Mode) -> Result<(), SandboxUnavailable> {
    let Some(Contents { kind, mut layout, .. }) = Contents::of_the_system(mode) else { return Ok(()) };
    layout.settle();
    shotclock_sandbox::probe(Confinement { kind, layout, ports: Vec::new() })
        .map_err(|error| SandboxUnavailable::new(mode, error))
}
