//! What a sandbox is asked to be, and what each kind of sandbox can do.

use serde::{Deserialize, Serialize};

use super::layout::Layout;
use crate::fd_passing::MAX_FDS;

/// The most ports that a sandbox can be given. Their sockets leave it in one message.
pub const MAX_PORTS: usize = MAX_FDS;

/// The sandbox to build around one program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    pub kind: SandboxKind,
    pub layout: Layout,
    /// With a private network, the keeper listens on these on its loopback, and hands the sockets out.
    pub ports: Vec<u16>,
}

/// A kind of sandbox. Ask it for the capability that matters, not for its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SandboxKind {
    /// Namespaces, with the keeper as PID 1.
    Full,
    /// No namespaces, and so an open network.
    Files,
}

impl SandboxKind {
    /// Whether the sandbox has a file system of its own, in which only granted paths exist.
    ///
    /// `Access::Scratch`, `Access::Text` and [`Layout::mount`] need this. Without it the host's files are
    /// all in sight, and what is not granted fails with "permission denied".
    pub fn has_own_mounts(self) -> bool {
        self.has_namespaces()
    }

    /// Whether the sandbox has only a loopback of its own, so that [`Confinement::ports`] are its way out.
    pub fn has_private_network(self) -> bool {
        self.has_namespaces()
    }

    /// Whether the program sees itself as the user of [`inner_ids`](crate::inner_ids).
    pub fn has_own_user(self) -> bool {
        self.has_namespaces()
    }

    /// Whether a path with `Access::Cache` takes writes, in a layer that is thrown away.
    pub fn can_layer_caches(self) -> bool {
        self.has_own_mounts()
    }

    pub(super) fn has_namespaces(self) -> bool {
        match self {
            Self::Full => true,
            Self::Files => false,
        }
    }
}
