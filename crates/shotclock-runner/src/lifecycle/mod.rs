//! The stages of a run. Each is a type that only the stage before it can make, so a wrong order does not
//! compile.
//!
//! | Stage | What is true of it | What it does next |
//! |---|---|---|
//! | [`Run`] | It has a folder, a journal and a control socket. | Starts the runtime, the logs and the exports |
//! | `Created` | It hears signals and commands. | The checkout, `before`, the guards, the start and the sandbox |
//! | `Prepared` | Its sandbox is laid out. | Runs the agent, and saves what it did |
//! | `Halted` | No agent is running, or will be. | Goes back to `Created` for a fallback. Otherwise the audit, the delivery, `on_success`, and the journal's last event |
//! | `Closed` | Its journal has ended. | `notify` and `on_end` |

mod budget;
mod closed;
mod created;
mod halted;
mod hooks;
mod listen;
mod managed_settings;
mod prepared;
mod review;
mod run;
mod shell;
mod start;
pub(crate) mod stored_job;
mod tidy;
mod trial;

pub(crate) use self::hooks::HookCall;
pub use self::run::Run;
pub(crate) use self::shell::Shell;
pub use self::start::StartError;
pub(crate) use self::start::{check_follow_up, check_unchanged, keep_identity, lock_workspace, start_event};
pub use self::trial::{Trial, TrialFindings};
