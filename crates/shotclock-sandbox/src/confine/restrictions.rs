//! What a process gives up just before it becomes the confined program.

use std::io;

use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::confinement::Confinement;
use super::error::{Result, StepContext};
use super::seccomp::{self, UnixSockets};
use super::{identity, landlock};

/// Landlock rules and seccomp filters that are ready to apply. Nothing that they take can be won back.
pub(crate) struct Restrictions {
    rules: Option<::landlock::RulesetCreated>,
    filters: Vec<seccompiler::BpfProgram>,
}

impl Restrictions {
    /// To be called inside the sandbox's namespaces, if it has any.
    pub fn prepare(confinement: &Confinement) -> Result<Self> {
        let Confinement { kind, layout, .. } = confinement;
        let rules = if kind.has_own_mounts() {
            landlock::rules_behind_mounts(layout)?
        } else {
            Some(landlock::rules_without_mounts(&identity::layout_for_caller(layout)?)?)
        };
        // Where neither mounts nor Landlock keep the host's sockets out of reach, seccomp refuses them all.
        let unix_sockets = if kind.has_own_mounts() || landlock::guards_sockets() {
            UnixSockets::Allowed
        } else {
            UnixSockets::Refused
        };
        let filters =
            seccomp::filters(unix_sockets, layout.is_out_of_others_reach).step("build the seccomp filter")?;
        Ok(Self { rules, filters })
    }

    /// Restricts the calling process, and all that it starts.
    pub fn apply(&mut self) -> io::Result<()> {
        drop_capabilities()?;
        if let Some(rules) = self.rules.take() {
            rules.restrict_self().map_err(io::Error::other)?;
        }
        for filter in &self.filters {
            seccompiler::apply_filter(filter).map_err(io::Error::other)?;
        }
        Ok(())
    }
}

fn drop_capabilities() -> io::Result<()> {
    thread::set_no_new_privs(true)?;
    for capability in CapabilitySet::all().iter() {
        // A process that may not shrink its bounding set has no capability, and can now gain none.
        _ = thread::remove_capability_from_bounding_set(capability);
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    Ok(())
}
