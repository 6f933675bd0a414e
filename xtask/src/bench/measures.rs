//! What is measured, and the target for each: how many times better than the best peer.

mod approvals;
mod batch;
mod builds;
mod deadline;
mod link;
mod memory;
mod retry;
mod sandbox;
mod scale;
mod speed;
mod streams;
mod workspace;

use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xtask::{Load, Style};

use self::approvals::State;
use super::Bench;
use super::contestants::{Contestant, Delivery, Tally};
use super::table::{Entry, Figure, Row, Unit};

const ONE_WORD: Load = Load::Text { deltas: 1, bytes: 4, style: Style::Plain };

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Measure {
    /// A trivial run from cold
    Cold,
    /// The same in the full sandbox
    Sandbox,
    /// A private copy of a large workspace: its start, its check, its delivery and its disk
    Workspace,
    /// Warm builds and test runs with cargo, Go, pnpm and uv, in the sandbox and on the host
    Builds,
    /// A model request through the gateway
    Gateway,
    /// Small events a second
    Small,
    /// Large events, in bytes a second
    Large,
    /// Time and peak memory for one huge line
    Line,
    /// Memory of one waiting run
    Waiting,
    /// From a deadline to an empty tree
    Deadline,
    /// From a failed check to the next model request
    Retry,
    /// From an approval to the next model request, and the cost of a rule
    Approvals,
    /// Events a second to an HTTP client
    Http,
    /// Many open streams, and one that is never read
    Streams,
    /// Commands, routes and pages among many runs and with a huge journal
    Scale,
    /// A batch of trivial runs beside `xargs -P`, and its memory
    Batch,
    /// What a linked run costs its server
    Link,
}

impl Measure {
    pub(super) fn take(self, bench: &Bench) -> Vec<Row> {
        match self {
            Self::Cold => speed::cold(bench),
            Self::Sandbox => sandbox::start(bench),
            Self::Workspace => workspace::private_copy(bench),
            Self::Builds => builds::beside_the_host(bench),
            Self::Gateway => vec![sandbox::gateway(bench)],
            Self::Small => speed::small_events(bench),
            Self::Large => speed::large_events(bench),
            Self::Line => vec![speed::huge_line(bench), memory::huge_line(bench)],
            Self::Waiting => memory::waiting(bench),
            Self::Deadline => vec![deadline::lateness(bench)],
            Self::Approvals => vec![
                approvals::answer(bench, State::Waiting),
                approvals::answer(bench, State::Parked),
                approvals::ruling(bench),
            ],
            Self::Http => speed::over_http(bench),
            Self::Streams => {
                let mut rows = alone("Streams", streams::many(bench));
                rows.extend(alone("Streams", streams::unread(bench)));
                rows
            }
            Self::Scale => alone("Scale", scale::timings(bench)),
            Self::Batch => batch::beside_xargs(bench).unwrap_or_else(|error| alone("Batch", Err(error))),
            Self::Link => alone("Link", link::cost(bench)),
            Self::Retry => vec![retry::live_against_fresh(bench)],
        }
    }
}

impl Bench {
    /// A load's size, which is a fiftieth in a quick run.
    fn scaled(&self, full: usize) -> usize {
        if self.quick { full / 50 } else { full }
    }

    /// The size of the huge line's text, and the load that sends it.
    fn huge_line(&self) -> (usize, Load) {
        let bytes = self.scaled(64_000_000);
        (bytes, Load::Text { deltas: 1, bytes, style: Style::Plain })
    }

    /// The median of `runs` samples for each subject. They take turns, so that a busy spell hits all alike.
    fn medians<S: Copy>(
        &self,
        runs: usize,
        subjects: &[(&'static str, S)],
        sample: impl Fn(S) -> Result<Figure>,
    ) -> Vec<Entry> {
        let mut samples: Vec<Result<Vec<Figure>>> = subjects.iter().map(|_| Ok(Vec::new())).collect();
        let runs = if self.quick { 1 } else { runs };
        for _ in 0..runs {
            for (&(_, subject), slot) in subjects.iter().zip(&mut samples) {
                let Ok(figures) = slot else { continue };
                match sample(subject) {
                    Ok(figure) => figures.push(figure),
                    Err(error) => *slot = Err(error),
                }
            }
        }
        let mut entries = Vec::new();
        for (&(name, _), figures) in subjects.iter().zip(samples) {
            entries.push(Entry { name, figure: figures.map(Figure::median).map_err(Rc::new) });
        }
        entries
    }

    /// Medians for shotclock, then for each peer.
    fn race(&self, runs: usize, sample: impl Fn(&dyn Contestant) -> Result<Figure>) -> Vec<Entry> {
        self.medians(runs, &self.contestants(), sample)
    }

    fn contestants(&self) -> Vec<(&'static str, &dyn Contestant)> {
        let ours: &dyn Contestant = &self.shotclock;
        let peers = self.peers.iter().map(Box::as_ref);
        std::iter::once(ours).chain(peers).map(|each| (each.name(), each)).collect()
    }
}

/// A row's label, and its one figure.
struct Reading {
    label: String,
    unit: Unit,
    value: f64,
}

impl Reading {
    fn seconds(label: String, value: f64) -> Self {
        Self { label, unit: Unit::Time, value }
    }

    fn bytes(label: String, value: f64) -> Self {
        Self { label, unit: Unit::Memory, value }
    }
}

/// Rows for what no peer does.
fn alone(measure: &str, readings: Result<Vec<Reading>>) -> Vec<Row> {
    let row = |label, unit, figure| Row::new(label, unit, vec![Entry { name: "shotclock", figure }]);
    match readings {
        Ok(readings) => readings
            .into_iter()
            .map(|Reading { label, unit, value }| row(label, unit, Ok(Figure::of(value))))
            .collect(),
        Err(error) => vec![row(measure.into(), Unit::Time, Err(Rc::new(error)))],
    }
}

/// The median time of `work`, in seconds.
fn timed(runs: usize, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut figures = Vec::new();
    for _ in 0..runs {
        let started = Instant::now();
        work()?;
        figures.push(Figure::of(started.elapsed().as_secs_f64()));
    }
    Ok(Figure::median(figures).value)
}

/// The share of the load that arrived. Anything but all of it is an error, unless the contestant is lossy.
fn delivered(contestant: &dyn Contestant, load: Load, delivery: &Delivery) -> Result<f64> {
    let sent = Tally::of(load);
    let arrived = &delivery.tally;
    let excused = contestant.is_lossy() && (1..sent.total()).contains(&arrived.total());
    ensure!(*arrived == sent || excused, "sent {sent:?}, but {arrived:?} arrived");
    Ok(arrived.total() as f64 / sent.total() as f64)
}
