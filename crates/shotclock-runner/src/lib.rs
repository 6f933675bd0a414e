//! The driver: it carries out what the state machine decides, and decides nothing itself.
//!
//! A [`Plan`] is a job whose files and variables have been checked. [`Run::create`] gives it a folder,
//! and [`Run::execute`] takes it to its ending on one thread.
//!
//! Each module uses only those below it in this list.
//!
//! | Module | Job |
//! |---|---|
//! | [`batch`] | Accepting a batch, and starting its runs |
//! | [`offline`] | What can be done to a run that has no runner: queue, command, resume, cancel and apply it |
//! | `lifecycle` | The stages of a run, and its hooks |
//! | `announce` | The webhook, and what is owed at a run's next ending |
//! | `export` | Traces and the link to a server, which follow the journal |
//! | `supervise` | The loop between the state machine and the agent |
//! | `judge` | The checks |
//! | `work` | The private copy or the baseline, the change, and its delivery |
//! | `environment` | What programs see, on the host and in the sandbox, and the only way to start them |
//! | `meter` | Measuring the memory, the processes and the disk that those programs use |
//! | `services` | The programs that run a job's services inside a sandbox |
//! | `plan` | Finding and reading what a job names |
//! | `recorder`, `process`, `cancel`, `budget`, `blocking` | The journal and logs, child processes, what stops a run from outside, and waiting |

mod announce;
pub mod batch;
mod blocking;
mod budget;
mod cancel;
mod environment;
mod export;
mod full_disk;
mod judge;
mod lifecycle;
mod meter;
pub mod offline;
mod plan;
mod process;
mod recorder;
mod services;
mod supervise;
mod work;

pub use shotclock_workspace::with_home;

pub use self::environment::{AgentFiles, ReportStatus, SandboxUnavailable, try_mode};
pub use self::export::LinkError;
pub use self::judge::{CheckResult, TriedCheck};
pub use self::lifecycle::{Run, StartError, Trial, TrialFindings};
pub use self::offline::queue;
pub use self::plan::variables::REPORT as REPORT_VARIABLE;
pub use self::plan::{Plan, find_on_path, host_key, host_login, redactor, usual_provider};
pub use self::process::startup::{HOST_SERVICES, START_SERVICES};
pub use self::recorder::Observer;
pub use self::services::{host_services, start_services};
