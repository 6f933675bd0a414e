//! The sandbox around a tree: namespaces in `full`, and Landlock and seccomp in both modes.
//!
//! A keeper first calls [`enter`] for the namespaces. It then prepares the [`Restrictions`], which its
//! child applies just before it becomes the program.

mod access;
mod confinement;
mod error;
mod identity;
mod landlock;
mod layout;
mod mount;
mod namespaces;
mod overlay;
mod restrictions;
mod root;
mod seccomp;
mod trees;
mod trial;

pub use self::access::Access;
pub use self::confinement::{Confinement, MAX_PORTS, SandboxKind};
pub(crate) use self::error::ConfineError;
pub use self::identity::inner_ids;
pub use self::landlock::landlock_gaps;
pub use self::layout::Layout;
pub use self::mount::{CacheLayers, Mount, Overlay};
pub(crate) use self::namespaces::{Entered, enter};
pub(crate) use self::restrictions::Restrictions;
pub(crate) use self::trial::{TrialLayers, try_overlays};
