//! What a run records of the agent's services.

use shotclock_core::text::tail;
use shotclock_store::{At, write_atomically};

use crate::environment::{Sandbox, ServicesFor};
use crate::process::Process;
use crate::recorder::Recorder;

/// `services.log` has this much of the end of each service's output.
const LOGGED_BYTES: usize = 256 << 10;

/// Whom the services of the agent's next process are for.
pub(super) fn user_of_services(recorder: &Recorder) -> ServicesFor {
    recorder.write_all();
    if recorder.ledger().has_started_an_agent { ServicesFor::LaterAgent } else { ServicesFor::FirstAgent }
}

/// Warns of each service that the agent has started without.
pub(super) fn warn_of_failures(sandbox: &Sandbox<'_>, recorder: &Recorder, process: &Process) {
    for failure in process.failed_services() {
        let failure = sandbox.services().describe_failure(ServicesFor::LaterAgent, failure);
        recorder.warn(format!("the agent was started again, though {failure}"));
    }
}

/// Saves the output of services that have ended, and notes any refusal that it shows.
pub(super) fn keep_output(sandbox: &Sandbox<'_>, recorder: &Recorder, iteration: u32) {
    let output = sandbox.services().output(ServicesFor::LaterAgent, LOGGED_BYTES);
    if output.is_empty() {
        return;
    }
    if !recorder.ledger().has_started_an_agent {
        recorder.note_refusals(sandbox.refusals_in(&output));
    }
    let folder = &sandbox.environment().folder;
    let (dir, path) = (folder.iteration(iteration), folder.services_log(iteration));
    // An iteration has several starts if it parks, or its agent crashes.
    let earlier = std::fs::read_to_string(&path).unwrap_or_default();
    let text = format!("{}{output}", tail(&earlier, LOGGED_BYTES));
    let written = std::fs::create_dir_all(&dir)
        .at("create", &dir)
        .and_then(|()| write_atomically(&path, text.as_bytes()));
    if let Err(error) = written {
        recorder.warn(format!("the services' output was not saved: {error}"));
    }
}
