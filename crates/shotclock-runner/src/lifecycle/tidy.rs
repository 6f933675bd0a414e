//! Freeing what a run at rest can do without.

use shotclock_core::follow_up::{StartingPoint, starting_point};
use shotclock_core::job::{Kind, Mode};

use crate::blocking::off_thread;
use crate::cancel::Cancels;
use crate::environment::{Environment, free_folders, keep_only_sessions};
use crate::recorder::Recorder;
use crate::work::{Kept, PrivateWork, on_the_clock};

pub(super) async fn tidy_up(
    environment: &Environment,
    recorder: &Recorder,
    cancels: &Cancels,
    work: Option<&PrivateWork>,
) {
    // Until an agent has started, a resume takes the start anew.
    let may_resume = recorder.ledger().has_a_workspace();
    let private = environment.folder.private.clone();
    let job = &environment.plan.job;
    // Where an agent that has no preset keeps its session is not known.
    let frees_home = !may_resume && job.sandbox.mode == Mode::Files && job.agent.kind != Kind::Acp;
    let free = move || {
        free_folders(&private, may_resume)?;
        if frees_home { keep_only_sessions(&private.agent_home()) } else { Ok(()) }
    };
    let freeing = async { Ok(off_thread(free).await?) };
    if let Err(error) = on_the_clock(environment, cancels, cancels.count(), freeing).await {
        tracing::warn!("could not free the sandbox's folders: {error}");
    }
    let kept = if may_resume {
        Kept::All
    } else if starting_point(job, &recorder.so_far()) == StartingPoint::Base {
        Kept::Start
    } else {
        Kept::Nothing
    };
    if let Some(work) = work
        && let Err(error) = work.release(kept, environment, cancels).await
    {
        tracing::warn!("could not free the private copy: {error}");
    }
}
