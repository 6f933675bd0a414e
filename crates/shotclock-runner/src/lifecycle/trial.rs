//! In place of the second stage, for `shotclock doctor`: trying the services and the checks, with no agent.

use std::path::PathBuf;

use shotclock_agents::profile;
use shotclock_core::conclusion::Halt;
use shotclock_core::outcome::{Ending, Outcome};
use shotclock_core::views::record::Record;
use shotclock_sandbox::platform::is_executable;

use super::halted::Halted;
use super::prepared::Prepared;
use crate::environment::{Announcement, Sandbox};
use crate::judge::{TriedCheck, try_checks};
use crate::supervise::within_limits;
use crate::work::Work;

/// What a trial of a job has found.
#[derive(Debug)]
pub struct Trial {
    /// It has the warnings and the refusals, and says what went wrong if the trial did not get to its end.
    pub record: Record,
    pub findings: TrialFindings,
}

#[derive(Debug, Default)]
pub struct TrialFindings {
    /// The agent's program, if the sandbox lacks it.
    pub missing_agent: Option<String>,
    pub checks: Vec<TriedCheck>,
    /// Whether the sandbox refused anything to the checks or their services.
    pub checks_were_refused: bool,
    /// Whether the setup has passed, the services got ready, and every check could be started.
    pub is_complete: bool,
}

impl<'a> Prepared<'a> {
    pub async fn try_job(self, findings: &mut TrialFindings) -> Halted<'a> {
        let Self { sandbox, mut notices, work, guards, recorder, cancels, .. } = self;
        findings.missing_agent = missing_agent(&sandbox, &work);

        let refused_before = recorder.so_far().refused.len();
        let trying = try_checks(&sandbox, &work, recorder, cancels, &mut findings.checks);
        let trying = within_limits(trying, sandbox.environment(), recorder, cancels);
        let tried = notices.record_during(recorder, trying).await;
        findings.checks_were_refused = recorder.so_far().refused.len() > refused_before;
        findings.is_complete = tried.is_ok();

        let ending =
            tried.err().unwrap_or_else(|| Ending::new(Outcome::Skipped, None, "a trial starts no agent"));
        Halted {
            environment: sandbox.environment(),
            recorder,
            cancels,
            halt: Halt::Ended(ending),
            announced: Announcement::default(),
            guards,
            work: Some(work),
            git_tampering: None,
        }
    }
}

fn missing_agent(sandbox: &Sandbox<'_>, work: &Work) -> Option<String> {
    let environment = sandbox.environment();
    let job = &environment.plan.job;
    let program = match job.agent.command.first() {
        Some(program) => program.as_str(),
        None => profile(job.agent.kind).vendor?.program,
    };
    let is_there = if program.contains('/') {
        let file: PathBuf = environment.workspace.join(program).components().collect();
        // The setup may have made it, in the run's own folders alone.
        let is_from_setup = || {
            sandbox.has_program(&file.to_string_lossy())
                || work.private().is_some_and(|work| work.has_program(&file))
        };
        is_executable(&file) || job.setup.is_some() && is_from_setup()
    } else {
        sandbox.has_program(program)
    };
    (!is_there).then(|| program.into())
}
