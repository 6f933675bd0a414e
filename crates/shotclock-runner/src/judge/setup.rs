//! Running `setup.command` before the agent, and making what it leaves part of the start.

use std::path::PathBuf;

use shotclock_core::follow_up::{StartingPoint, starting_point};
use shotclock_core::journal::Event;
use shotclock_core::outcome::{Ending, Exit, Reason};
use shotclock_core::time::exact;
use shotclock_gateway::{Routes, UsedHosts};
use shotclock_store::{At, create_private_dir, json_file, write_atomically};

use crate::cancel::Cancels;
use crate::environment::{Environment, Sandbox};
use crate::process::{Captured, HelperExit, run_to_end};
use crate::recorder::Recorder;
use crate::work::{Work, WorkError, on_the_clock, with_progress};

const KEEP: &str = "keep what setup.command has installed";

/// Runs the job's setup, if it has one.
pub(crate) async fn set_up(
    sandbox: &Sandbox<'_>,
    work: &Work,
    recorder: &Recorder,
    cancels: &Cancels,
) -> Result<(), Ending> {
    let environment = sandbox.environment();
    let Some(setup) = &environment.plan.job.setup else { return Ok(()) };
    let is_on_a_change = recorder.ledger().has_started_an_agent
        && starting_point(&environment.plan.job, &recorder.so_far()) == StartingPoint::Base;
    let routes = if is_on_a_change {
        routes_for_a_rerun(environment).map_err(|error| error.ending("read the hosts of setup.command"))?
    } else {
        Routes { used: Some(UsedHosts::default()), ..environment.plan.reach.setup.clone() }
    };

    recorder.note(Event::SetupStarted);
    environment.meter.count_home(&environment.folder.private.setup(), "the home of setup");
    let mut printed = Captured::default();
    let spawned = sandbox.spawn_setup(&setup.command, &routes);
    let finished = run_to_end(spawned, Vec::new(), setup.timeout.0, cancels.beyond(0), |_, bytes: &[u8]| {
        printed.push(bytes)
    })
    .await;
    let exit = if let HelperExit::Exited(exit) = finished { Some(exit) } else { None };
    recorder.note(Event::SetupEnded { exit, output: printed.text() });

    let problem = match finished {
        HelperExit::Exited(Exit::SUCCESS) => {
            // Once it is part of the start it no longer counts, and a quick command is gone before any reading.
            let disk = environment.meter.disk_before_verdict().await;
            if let Some(ending) = disk.and_then(|reading| reading.excess(&environment.plan.job.limits)) {
                return Err(ending);
            }
            environment.meter.forget_home();
            let has_sessions = recorder.ledger().has_started_an_agent;
            let keeping =
                with_progress(recorder, KEEP, keep(sandbox, work, routes.used.as_ref(), has_sessions));
            let kept = on_the_clock(environment, cancels, 0, keeping).await;
            return kept.map_err(|error| cancels.ending().unwrap_or(error.ending(KEEP)));
        }
        HelperExit::Exited(exit) => {
            recorder.note_refusals(sandbox.refusals_in(&printed.text()));
            exit.to_string()
        }
        HelperExit::TimedOut | HelperExit::Interrupted => {
            format!("did not finish within {} (setup.timeout)", exact(setup.timeout.0))
        }
        HelperExit::NotStarted(error) => match sandbox.failure_to_confine(&error) {
            Some(ending) => return Err(ending),
            None => format!("could not start: {error}"),
        },
    };
    let last_words = printed.last_words();
    let said = if last_words.is_empty() { String::new() } else { format!(": {last_words}") };
    Err(cancels
        .ending()
        .unwrap_or(Ending::runner_error(Reason::Setup, format!("setup.command {problem}{said}"))))
}

async fn keep(
    sandbox: &Sandbox<'_>,
    work: &Work,
    used: Option<&UsedHosts>,
    has_sessions: bool,
) -> Result<(), WorkError> {
    let environment = sandbox.environment();
    sandbox.keep_home_of_setup(has_sessions).await?;
    if let Some(work) = work.private() {
        work.keep_installed().await?;
    }
    let Some(used) = used else { return Ok(()) };
    create_private_dir(&environment.folder.private.setup())?;
    let file = hosts_file(environment);
    Ok(write_atomically(&file, &serde_json::to_vec(&used.entries()).at("write", &file)?)?)
}

/// What `setup.command` may reach when it runs again, on the agent's change.
pub(super) fn routes_for_a_rerun(environment: &Environment) -> Result<Routes, WorkError> {
    let used: Vec<String> = json_file::read(&hosts_file(environment))?.unwrap_or_default();
    Ok(environment.plan.reach.setup_again(&used))
}

fn hosts_file(environment: &Environment) -> PathBuf {
    environment.folder.private.setup().join("hosts.json")
}
