//! The machine's state that does not outlive its runner. Each part keeps its own books and decides nothing.

mod agent;
mod background;
mod budget;
mod calls;
mod clock;
mod outbox;
mod output;
mod progress;
mod recorder;
mod requests;

pub(super) use self::agent::{Agent, Tree};
pub(super) use self::background::Background;
pub(super) use self::budget::Budget;
pub(super) use self::calls::{Caller, Calls};
pub(super) use self::clock::{Clock, RealTime};
pub(super) use self::outbox::{Outbox, Queued};
pub(super) use self::output::OutputCap;
pub(super) use self::progress::Progress;
pub(super) use self::recorder::Recorder;
pub(super) use self::requests::OpenRequests;
