//! Whether this machine can give a sandbox, and what to do if it cannot.

use std::fmt;

use shotclock_core::job::Mode;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_sandbox::{Confinement, platform};

use super::contents::Contents;

/// By default Docker's seccomp filter refuses namespaces, its AppArmor profile mounts, and its masks a new `/proc`.
const CONTAINER_FLAGS: &str = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined";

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

    fn remedy(&self) -> String {
        if self.mode != Mode::Full {
            return "failing that, set sandbox.mode to \"full\", or to \"none\" on a machine that you can throw away".into();
        }
        // `mount_setattr` came with that version. Such a kernel is too old for `files` as well.
        if platform::kernel_version().is_some_and(|version| version < (5, 12)) {
            return "it needs Linux 5.12 or newer: upgrade the kernel, or set sandbox.mode = \"none\" on a machine that you can throw away".into();
        }
        // A container sees its host's settings, so it may need both the sysctl and the flags.
        let on_the_host = if platform::apparmor_restricts_user_namespaces() {
            "AppArmor restricts user namespaces here: run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
        } else {
            "it needs user namespaces: raise the sysctl user.max_user_namespaces"
        };
        format!("{on_the_host}, start a container with `{CONTAINER_FLAGS}`, or set sandbox.mode = \"files\"")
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
