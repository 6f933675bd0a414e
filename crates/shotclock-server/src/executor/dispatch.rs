//! Choosing which queued runs to start: the oldest first, while there is room.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shotclock_core::views::record::State;
use shotclock_runner::queue;
use shotclock_store::RunFolder;
use tokio::task::JoinSet;

use super::kubernetes::{LaunchError, PodExecutor};
use super::local::{LocalExecutor, SpawnError};
use super::runs::Runs;
use crate::blocking::blocking;
use crate::index::{Location, Row};

/// How often to look for the changes that nothing reports, such as a runner that has died.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A run that could not be started lets others go first for this long.
const RETRY_DELAY: Duration = Duration::from_secs(5);
const MAX_CONCURRENT_STARTS: usize = 8;

/// Takes runs from the queue, and hands each to its executor.
pub(super) struct Dispatcher {
    runs: Runs,
    local: LocalExecutor,
    pods: Option<Arc<PodExecutor>>,
    max_runs: usize,
    candidates: HashMap<String, Candidate>,
}

/// What is known about a queued run that has been next in line.
struct Candidate {
    /// The folder that no other run may be working in.
    workspace: Option<PathBuf>,
    not_before: Instant,
    is_starting: bool,
}

/// The executor that is to start a run.
enum Target {
    Local(LocalExecutor),
    Pod(Arc<PodExecutor>),
}

/// A run that has been chosen to start now.
struct Start {
    folder: RunFolder,
    target: Target,
}

/// How one [`Start`] went.
struct Attempt {
    run: String,
    result: Result<(), DispatchError>,
}

/// Why a run that was chosen is still in the queue.
#[derive(Debug, thiserror::Error)]
enum DispatchError {
    #[error(transparent)]
    Local(#[from] SpawnError),
    #[error(transparent)]
    Pod(#[from] LaunchError),
}

impl Dispatcher {
    pub fn new(runs: Runs, pods: Option<Arc<PodExecutor>>, max_runs: usize) -> Self {
        Self { runs, local: LocalExecutor::new(), pods, max_runs, candidates: HashMap::new() }
    }

    pub async fn run(mut self) -> Infallible {
        let mut attempts = JoinSet::new();
        let mut next_poll = Instant::now();
        loop {
            if Instant::now() >= next_poll {
                next_poll = Instant::now() + POLL_INTERVAL;
                let runs = self.runs.clone();
                blocking(move || {
                    runs.mirrors.release_expired();
                    runs.index.poll_unreported();
                })
                .await;
            }
            // Choosing reads files, so the dispatcher moves to another thread and back.
            let (chosen, dispatcher) = blocking(move || (self.choose(), self)).await;
            self = dispatcher;
            for start in chosen {
                attempts.spawn(start.attempt(self.runs.clone()));
            }
            tokio::select! {
                Some(Ok(attempt)) = attempts.join_next() => self.finish(attempt),
                () = self.runs.index.lifecycle_changed.notified() => {}
                () = tokio::time::sleep_until(next_poll.into()) => {}
            }
        }
    }

    /// Marks the runs that are to start now, and returns them. It blocks.
    fn choose(&mut self) -> Vec<Start> {
        let mut live = 0;
        let mut queued = Vec::new();
        for row in self.runs.index.approximate().unended() {
            if row.location == Location::Reported {
                continue;
            }
            if row.is_live {
                live += 1;
            } else if row.record.state == State::Queued {
                queued.push(row.clone());
            }
        }
        let queued_ids: HashSet<_> = queued.iter().map(|row| &row.record.run).collect();
        self.candidates.retain(|id, _| queued_ids.contains(id));

        let starting: Vec<_> = self.candidates.values().filter(|candidate| candidate.is_starting).collect();
        let room =
            self.max_runs.saturating_sub(live).min(MAX_CONCURRENT_STARTS).saturating_sub(starting.len());
        let mut claimed = starting.iter().filter_map(|candidate| candidate.workspace.clone()).collect();
        queued.iter().filter_map(|row| self.try_choose(row, &mut claimed)).take(room).collect()
    }

    /// `claimed` has the workspaces that runs ahead of this one are starting in, or are waiting for.
    fn try_choose(&mut self, row: &Row, claimed: &mut HashSet<PathBuf>) -> Option<Start> {
        let target = self.target_of(row)?;
        let folder = self.runs.home.get(&row.record.run)?;
        let candidate =
            self.candidates.entry(folder.id.clone()).or_insert_with(|| Candidate::new(&folder, &target));
        if candidate.is_starting || candidate.not_before > Instant::now() {
            return None;
        }
        if let Some(workspace) = &candidate.workspace
            && (!claimed.insert(workspace.clone()) || shotclock_workspace::is_locked(workspace))
        {
            return None;
        }
        candidate.is_starting = true;
        Some(Start { folder, target })
    }

    /// `None` for a run that this server must not start.
    fn target_of(&self, row: &Row) -> Option<Target> {
        match row.location {
            Location::Local => Some(Target::Local(self.local.clone())),
            Location::Pod => self.pods.clone().map(Target::Pod),
            Location::Reported | Location::Unknown => None,
        }
    }

    fn finish(&mut self, Attempt { run, result }: Attempt) {
        let Some(mut candidate) = self.candidates.remove(&run) else {
            return;
        };
        if let Err(error) = result {
            tracing::warn!("run {run} did not start, and stays in the queue: {error}");
            candidate.is_starting = false;
            candidate.not_before = Instant::now() + RETRY_DELAY;
            self.candidates.insert(run, candidate);
        }
    }
}

impl Candidate {
    fn new(folder: &RunFolder, target: &Target) -> Self {
        let workspace = match target {
            Target::Local(_) => queue::wanted_workspace(folder),
            Target::Pod(_) => None,
        };
        Self { workspace, not_before: Instant::now(), is_starting: false }
    }
}

impl Start {
    async fn attempt(self, runs: Runs) -> Attempt {
        let Self { folder, target } = self;
        let run = folder.id.clone();
        let result = match target {
            Target::Local(local) => local.start(&runs.home, &folder).await.map_err(Into::into),
            Target::Pod(pods) => {
                blocking(move || pods.launch(&runs.mirrors, &folder)).await.map_err(Into::into)
            }
        };
        Attempt { run, result }
    }
}
