//! The walls around a tree: namespaces in `full`, and Landlock and seccomp in both modes.

mod identity;
mod landlock;
mod layout;
mod mounts;
mod namespaces;
mod seccomp;

use std::fmt::Display;
use std::io;

use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

pub use self::identity::inner_ids;
pub use self::landlock::landlock_gaps;
pub use self::layout::{Access, Layout};
pub(crate) use self::namespaces::{Entered, enter};

/// The most ports that a sandbox can be given.
pub const MOST_PORTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Walls {
    /// Namespaces, with the keeper as PID 1.
    Full,
    /// No namespaces, and so an open network.
    Files,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    pub walls: Walls,
    pub layout: Layout,
    /// In `full`, the keeper listens on these on the sandbox's loopback, and hands the sockets out.
    pub ports: Vec<u16>,
}

/// What a process gives up just before it becomes the confined program. None of it can be won back.
pub(crate) struct Restraints {
    rules: Option<::landlock::RulesetCreated>,
    filters: Vec<seccompiler::BpfProgram>,
}

impl Restraints {
    /// In `full`, to be called inside the namespaces.
    pub fn prepare(Confinement { walls, layout, .. }: &Confinement) -> io::Result<Self> {
        let rules = match walls {
            Walls::Full => landlock::second_wall(layout)?,
            Walls::Files => Some(landlock::only_wall(&identity::as_the_caller(layout)?)?),
        };
        let sees_host_sockets = *walls == Walls::Files && !landlock::guards_sockets();
        Ok(Self { rules, filters: seccomp::filters(sees_host_sockets).to("build the seccomp filter")? })
    }

    pub fn apply(&mut self) -> io::Result<()> {
        thread::set_no_new_privs(true)?;
        for capability in CapabilitySet::all().iter() {
            // A process that may not do this has no capability, and can now gain none.
            _ = thread::remove_capability_from_bounding_set(capability);
        }
        let none = CapabilitySet::empty();
        thread::set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
        if let Some(rules) = self.rules.take() {
            rules.restrict_self().map_err(io::Error::other)?;
        }
        self.filters.iter().try_for_each(|filter| seccompiler::apply_filter(filter)).map_err(io::Error::other)
    }
}

/// Names the step that failed.
trait Step<T> {
    fn to(self, step: impl Display) -> io::Result<T>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn to(self, step: impl Display) -> io::Result<T> {
        self.map_err(|error| io::Error::other(format!("could not {step}: {error}")))
    }
}
