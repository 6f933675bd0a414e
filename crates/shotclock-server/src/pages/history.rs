//! Outcomes and durations over time.

use std::time::Duration;

use jiff::Timestamp;
use shotclock_core::time::{ago, brief, percentile};
use shotclock_core::views::event_line::Tone;
use shotclock_core::views::record::{CostSum, Record};

use super::drawing::percent;

const MAX_RUNS: usize = 300;
const COLUMNS: usize = 30;
/// The share of a column's width that is drawn. The rest is the gap to the next.
const COLUMN_FILL: f64 = 0.8;
/// From the bottom of a column up.
const CATEGORIES: [Category; 4] = [
    Category { tone: Tone::Good, name: "succeeded" },
    Category { tone: Tone::Warn, name: "hit a limit" },
    Category { tone: Tone::Bad, name: "failed" },
    Category { tone: Tone::Plain, name: "cancelled or skipped" },
];

/// The outcomes that share a colour.
#[derive(Clone, Copy)]
pub(super) struct Category {
    pub tone: Tone,
    pub name: &'static str,
}

/// How many runs of each category started in one stretch of time.
type Column = [usize; CATEGORIES.len()];

/// The two charts of the latest runs that have ended.
pub(super) struct History {
    pub runs: usize,
    pub since: String,
    pub legend: Vec<LegendEntry>,
    pub blocks: Vec<Block>,
    pub dots: Vec<Dot>,
    pub median: String,
    pub shortest: String,
    pub longest: String,
    pub cost: Option<String>,
}

/// How many runs one category has in all.
pub(super) struct LegendEntry {
    pub category: Category,
    pub count: usize,
}

/// One category's part of a column, in the chart of outcomes.
pub(super) struct Block {
    pub tone: Tone,
    pub x: String,
    pub y: String,
    pub width: String,
    pub height: String,
    pub title: String,
}

/// One run, in the chart of durations.
pub(super) struct Dot {
    pub tone: Tone,
    pub x: String,
    pub y: String,
    pub title: String,
}

/// The ranges of starts and of durations that the charts cover.
struct Axes {
    first_start: Timestamp,
    last_start: Timestamp,
    shortest: Duration,
    longest: Duration,
}

impl History {
    /// `records` has the newest first. `None` if none of them has ended.
    pub fn of<'a>(records: impl Iterator<Item = &'a Record>, now: Timestamp) -> Option<Self> {
        let ended: Vec<_> = records.filter(|record| record.ended.is_some()).take(MAX_RUNS).collect();
        let mut durations: Vec<_> = ended.iter().map(|record| record.duration(now)).collect();
        durations.sort();
        let axes = Axes {
            first_start: ended.last()?.started,
            last_start: ended.first()?.started,
            shortest: *durations.first()?,
            longest: *durations.last()?,
        };

        let mut columns = [Column::default(); COLUMNS];
        for record in &ended {
            let tone = Tone::of(record.outcome);
            let category = CATEGORIES.iter().position(|category| category.tone == tone)?;
            let column = (axes.share_of_time(record.started) * COLUMNS as f64) as usize;
            columns[column.min(COLUMNS - 1)][category] += 1;
        }
        Some(Self {
            runs: ended.len(),
            since: ago(axes.first_start, now),
            legend: legend(&columns),
            blocks: blocks(&columns),
            dots: ended.iter().rev().map(|record| axes.dot(record, now)).collect(),
            median: brief(percentile(&durations, 50)),
            shortest: brief(axes.shortest),
            longest: brief(axes.longest),
            cost: CostSum::of(ended.iter().copied()).describe(),
        })
    }
}

impl Axes {
    fn share_of_time(&self, start: Timestamp) -> f64 {
        let since_first = |time: Timestamp| time.duration_since(self.first_start).as_secs_f64();
        share(since_first(start), since_first(self.last_start))
    }

    /// The scale is logarithmic, since runs of seconds and of hours have to fit on it.
    fn share_of_duration(&self, duration: Duration) -> f64 {
        let seconds = |duration: Duration| duration.as_secs_f64().max(0.001);
        let above_shortest = |duration: Duration| (seconds(duration) / seconds(self.shortest)).ln();
        share(above_shortest(duration), above_shortest(self.longest))
    }

    fn dot(&self, record: &Record, now: Timestamp) -> Dot {
        let duration = record.duration(now);
        // The margins keep a dot from being cut off at the chart's edge.
        Dot {
            tone: Tone::of(record.outcome),
            x: percent(0.02 + 0.96 * self.share_of_time(record.started)),
            y: percent(0.93 - 0.86 * self.share_of_duration(duration)),
            title: format!("{}: {} in {}", record.run, record.status(), brief(duration)),
        }
    }
}

/// An axis of no length has everything in its middle.
fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.5 }
}

fn legend(columns: &[Column]) -> Vec<LegendEntry> {
    let mut legend = Vec::new();
    for (index, category) in CATEGORIES.into_iter().enumerate() {
        let count = columns.iter().map(|column| column[index]).sum();
        if count > 0 {
            legend.push(LegendEntry { category, count });
        }
    }
    legend
}

fn blocks(columns: &[Column]) -> Vec<Block> {
    let tallest: usize = columns.iter().map(|column| column.iter().sum()).max().unwrap_or(1);
    let mut blocks = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let mut top = 1.0;
        for (category, &count) in CATEGORIES.iter().zip(column) {
            if count == 0 {
                continue;
            }
            let height = count as f64 / tallest as f64;
            top -= height;
            blocks.push(Block {
                tone: category.tone,
                x: percent(index as f64 / COLUMNS as f64),
                y: percent(top),
                width: percent(COLUMN_FILL / COLUMNS as f64),
                height: percent(height),
                title: format!("{count} {}", category.name),
            });
        }
    }
    blocks
}
