//! Confines a tree of processes, and keeps it from outliving its run. All platform code is here.
//!
//! Every program that a run starts is the child of a *keeper*: a small, single-threaded re-execution
//! of this binary that is a subreaper in a session of its own. Whatever the program forks, however it
//! detaches, ends up as the keeper's child. The keeper holds a *lifeline* socket from the runner, kills
//! the tree when that closes for any reason, and reports [`Report::Gone`] only when the kernel says
//! that it has no child left.
//!
//! Given a [`Confinement`], the keeper also builds the walls before it starts the program.

mod confine;
mod handle;
mod keeper;
mod lifeline;
pub mod procs;
mod sys;

pub use self::confine::{Access, Confinement, Layout, MOST_PORTS, Walls, inner_ids, landlock_gaps};
pub use self::handle::{Keeper, Streams, probe};
pub use self::keeper::become_keeper_if_asked;
pub use self::lifeline::{Order, Program, Report, receive_fds};
pub use self::sys::{Side, detach, hangups_are_ignored};
