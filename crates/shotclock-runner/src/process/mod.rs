//! Child processes, each under a keeper.

mod captured;
mod child;
mod console;
mod event;
mod helper;
pub(crate) mod startup;
mod trees;

pub(crate) use self::captured::Captured;
pub(crate) use self::child::{GatewayPort, Process, READ_BYTES, Stderr};
pub(crate) use self::console::Console;
pub(crate) use self::event::{NotStarted, ProcessEvent, Stream};
pub(crate) use self::helper::{HelperExit, next_change, run_to_end};
pub(crate) use self::trees::Trees;
