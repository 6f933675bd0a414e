//! Confines a tree of processes, and keeps it from outliving its run.
//!
//! Every program that a run starts is the child of a *keeper*: a small, single-threaded re-execution
//! of this binary that is a subreaper in a session of its own. Whatever the program forks, however it
//! detaches, ends up as the keeper's child. The keeper holds a socket to the runner, kills the tree
//! when that closes for any reason, and reports [`Report::Gone`] only when the kernel says that it has
//! no child left.
//!
//! Given a [`Confinement`], the keeper also builds the sandbox before it starts the program.
//!
//! The other things that the runner and the command line need from Linux are in [`platform`].

pub mod census;
pub mod cgroup;
mod confine;
mod fd_passing;
mod keeper;
pub mod platform;
pub mod procs;
mod sys;
pub mod terminal;

pub use self::confine::{
    Access, CacheLayers, Confinement, Layout, MAX_PORTS, Mount, Overlay, SandboxKind, inner_ids,
    landlock_gaps,
};
pub use self::fd_passing::receive_fds;
pub use self::keeper::{Keeper, Program, Report, StopRequest, Streams, become_keeper_if_asked, probe};
