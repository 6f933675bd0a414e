//! Starting queued runs, the oldest first, while there is room.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use shotclock_core::views::record::State;
use shotclock_runner::queue;
use shotclock_store::RunFolder;
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;

use crate::index::Place;
use crate::{App, Shared, access, blocking, log};

/// The hidden subcommand that becomes a queued run's runner. It closes its stderr once it has.
pub const START_QUEUED: &str = "start-queued";

const PATROL: Duration = Duration::from_secs(1);
/// A run that could not be started lets others go first for this long.
const SETBACK: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 8;

/// What is known about a run that is next in line.
struct Candidate {
    workspace: Option<PathBuf>,
    not_before: Instant,
    is_starting: bool,
}

type Candidates = HashMap<String, Candidate>;

pub(crate) async fn run(app: &Shared) -> Infallible {
    let (mut candidates, mut starts, mut patrol_at) = (Candidates::new(), JoinSet::new(), Instant::now());
    // Now, while the name still stands for the binary if that is replaced.
    let program = std::env::current_exe().unwrap_or("/proc/self/exe".into());
    loop {
        let (theirs, is_due) = (app.clone(), Instant::now() >= patrol_at);
        if is_due {
            patrol_at = Instant::now() + PATROL;
            app.slots.evict_stalled(Instant::now());
        }
        let chosen;
        (chosen, candidates) = blocking(move || {
            if is_due {
                theirs.mirrors.sweep();
                theirs.index.patrol();
            }
            (choose(&theirs, &mut candidates), candidates)
        })
        .await;
        for (folder, place) in chosen {
            let (app, program) = (app.clone(), program.clone());
            starts.spawn(async move { (start(&app, &program, &folder, place).await, folder.id) });
        }
        tokio::select! {
            Some(Ok((started, id))) = starts.join_next() => {
                if let (Some(candidate), Err(problem)) = (candidates.remove(&id), started) {
                    log(format!("run {id} did not start, and stays in the queue: {problem}"));
                    candidates.insert(id, Candidate { not_before: Instant::now() + SETBACK, is_starting: false, ..candidate });
                }
            }
            _ = tokio::time::timeout_at(patrol_at.into(), app.index.moved.notified()) => {}
        }
    }
}

fn choose(app: &App, candidates: &mut Candidates) -> Vec<(RunFolder, Place)> {
    let ours: Vec<_> =
        app.index.roughly().unended().filter(|row| row.place != Place::Elsewhere).cloned().collect();
    let queued = ours.iter().filter(|row| row.record.state == State::Queued && !row.is_live);
    let ids: HashSet<_> = queued.clone().map(|row| &row.record.run).collect();
    candidates.retain(|id, _| ids.contains(id));

    let starting = candidates.values().filter(|candidate| candidate.is_starting);
    let (live, under_way) = (ours.iter().filter(|row| row.is_live).count(), starting.clone().count());
    let room = app.max_runs.saturating_sub(live).min(AT_ONCE).saturating_sub(under_way);
    let (now, mut taken): (_, HashSet<_>) =
        (Instant::now(), starting.filter_map(|candidate| candidate.workspace.clone()).collect());
    let ready = queued.filter(|row| row.place == Place::Here || app.executor.is_some()).filter_map(|row| {
        let folder = app.home.get(&row.record.run)?;
        let candidate = candidates.entry(folder.id.clone()).or_insert_with(|| Candidate {
            workspace: (row.place == Place::Here).then(|| queue::wanted_workspace(&folder)).flatten(),
            not_before: now,
            is_starting: false,
        });
        let is_free = |workspace: &PathBuf| taken.insert(workspace.clone()) && !queue::is_busy(workspace);
        let is_ready = !candidate.is_starting
            && candidate.not_before <= now
            && candidate.workspace.as_ref().is_none_or(is_free);
        candidate.is_starting |= is_ready;
        is_ready.then_some((folder, row.place))
    });
    ready.take(room).collect()
}

async fn start(app: &Shared, program: &Path, folder: &RunFolder, place: Place) -> Result<(), String> {
    if place == Place::Pod {
        let (app, folder) = (app.clone(), folder.clone());
        return blocking(move || crate::kubernetes::launch(&app, &folder))
            .await
            .map_err(|problem| problem.detail);
    }
    let mut command = tokio::process::Command::new(program);
    command
        .args([START_QUEUED, &folder.id])
        .env("SHOTCLOCK_HOME", app.home.path())
        .env_remove("SHOTCLOCK_URL");
    for (_, token) in access::VARIABLES {
        command.env_remove(token);
    }
    let runner = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    let (mut runner, mut said) =
        (runner.map_err(|error| format!("cannot run {}: {error}", program.display()))?, String::new());
    if let Some(mut stderr) = runner.stderr.take() {
        _ = stderr.read_to_string(&mut said).await;
    }
    // In a container there may be no init to do it.
    tokio::spawn(async move { runner.wait().await });
    if said.is_empty() { Ok(()) } else { Err(said) }
}
