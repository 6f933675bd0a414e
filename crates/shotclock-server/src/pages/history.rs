//! Outcomes and durations over time.

use std::time::Duration;

use jiff::Timestamp;
use shotclock_core::time::{ago, brief, percentile};
use shotclock_core::usage::Usage;
use shotclock_core::views::record::Record;
use shotclock_core::views::remark::Tone;

use super::percent;

const MOST_RUNS: usize = 300;
const COLUMNS: usize = 30;
/// From the bottom of a column up.
const TONES: [(Tone, &str); 4] = [
    (Tone::Good, "succeeded"),
    (Tone::Warn, "hit a limit"),
    (Tone::Bad, "failed"),
    (Tone::Plain, "cancelled or skipped"),
];

/// Of the latest runs that have ended.
pub(super) struct History {
    pub runs: usize,
    pub since: String,
    pub tally: Vec<(Tone, &'static str, usize)>,
    pub blocks: Vec<Block>,
    pub dots: Vec<Dot>,
    pub median: String,
    pub shortest: String,
    pub longest: String,
    pub cost_usd: Option<f64>,
}

pub(super) struct Block {
    pub tone: Tone,
    /// `x`, `y`, `width` and `height`.
    pub place: [String; 4],
    pub title: String,
}

pub(super) struct Dot {
    pub tone: Tone,
    pub x: String,
    pub y: String,
    pub title: String,
}

impl History {
    /// `records` has the newest first.
    pub fn of<'a>(records: impl Iterator<Item = &'a Record>, now: Timestamp) -> Option<Self> {
        let ended: Vec<_> = records.filter(|record| record.ended.is_some()).take(MOST_RUNS).collect();
        let (first, last) = (ended.last()?.started, ended.first()?.started);
        let along = |record: &Record| {
            share(
                record.started.duration_since(first).as_secs_f64(),
                last.duration_since(first).as_secs_f64(),
            )
        };
        let mut durations: Vec<_> = ended.iter().map(|record| record.duration(now)).collect();
        durations.sort();
        let (shortest, longest) = (*durations.first()?, *durations.last()?);

        // Runs of seconds and of hours have to fit on one scale.
        let above_the_shortest =
            |duration: Duration| (duration.as_secs_f64().max(0.001) / shortest.as_secs_f64().max(0.001)).ln();
        let dot = |record: &&Record| Dot {
            tone: Tone::of(record.outcome),
            x: percent(0.02 + 0.96 * along(record)),
            y: percent(
                0.93 - 0.86 * share(above_the_shortest(record.duration(now)), above_the_shortest(longest)),
            ),
            title: format!("{}: {} in {}", record.run, record.status(), brief(record.duration(now))),
        };

        let mut columns = [[0_usize; TONES.len()]; COLUMNS];
        for record in &ended {
            let kind = TONES.iter().position(|(tone, _)| *tone == Tone::of(record.outcome))?;
            columns[((along(record) * COLUMNS as f64) as usize).min(COLUMNS - 1)][kind] += 1;
        }
        let tally = TONES
            .iter()
            .enumerate()
            .map(|(kind, (tone, name))| (*tone, *name, columns.iter().map(|column| column[kind]).sum()));
        Some(Self {
            runs: ended.len(),
            since: ago(first, now),
            tally: tally.filter(|(.., count)| *count > 0).collect(),
            blocks: blocks(&columns),
            dots: ended.iter().rev().map(dot).collect(),
            median: brief(percentile(&durations, 50)),
            shortest: brief(shortest),
            longest: brief(longest),
            cost_usd: ended.iter().map(|record| record.usage).fold(Usage::default(), Usage::plus).cost_usd,
        })
    }
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.5 }
}

fn blocks(columns: &[[usize; TONES.len()]; COLUMNS]) -> Vec<Block> {
    let (tallest, mut blocks) =
        (columns.iter().map(|column| column.iter().sum()).max().unwrap_or(1_usize) as f64, Vec::new());
    for (index, column) in columns.iter().enumerate() {
        let mut top = 1.0;
        for ((tone, name), count) in TONES.iter().zip(column).filter(|(_, count)| **count > 0) {
            let height = *count as f64 / tallest;
            top -= height;
            let place = [index as f64 / COLUMNS as f64, top, 0.8 / COLUMNS as f64, height].map(percent);
            blocks.push(Block { tone: *tone, place, title: format!("{count} {name}") });
        }
    }
    blocks
}
