//! Laying a run's timeline out against its deadline.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;
use shotclock_core::time::{brief, clock, from_seconds};
use shotclock_core::views::record::{Record, Seconds};
use shotclock_core::views::span::SpanKind;
use shotclock_core::views::timeline::{Bar, Timeline};

use super::drawing::percent;
use super::scale::{PAUSE_KINDS, Scale, end_of};

/// Each lane's name, and the kinds of bar in it.
const LANES: [(&str, &[SpanKind]); 7] = [
    ("Agent", &[SpanKind::Attempt]),
    ("Iteration", &[SpanKind::Iteration]),
    ("Model", &[SpanKind::Model, SpanKind::Provider]),
    ("Tools", &[SpanKind::Tool]),
    ("Background", &[SpanKind::Task]),
    ("Checks", &[SpanKind::Check, SpanKind::Review]),
    ("Paused", &PAUSE_KINDS),
];
/// Bars that overlap are stacked, in up to this many rows.
const MAX_ROWS: usize = 4;
const ROW_HEIGHT: usize = 24;
/// Every bar is drawn at least this wide, so that it can be seen and pointed at.
const MIN_BAR_WIDTH: f64 = 0.003;
const MIN_LABEL_WIDTH_ON_PHONE: f64 = 0.25;
const MIN_LABEL_WIDTH_ON_DESKTOP: f64 = 0.045;
const MAX_LONGEST_STEPS: usize = 5;
/// The steps that ticks may be apart.
const TICK_SECONDS: [f64; 17] = [
    0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0, 1800.0, 3600.0, 10_800.0,
    43_200.0,
];
/// Ticks stop at this share of the scale, to leave room for the deadline's label.
const LAST_TICK_SHARE: f64 = 0.72;

/// What `timeline.html` draws.
pub(super) struct Chart {
    pub spent: String,
    pub budget: Option<String>,
    /// The parts of the budget, from left to right.
    pub shares: Vec<Share>,
    pub lanes: Vec<Lane>,
    pub ticks: Vec<Tick>,
    /// The deadline's position, if it is on the scale.
    pub deadline: Option<String>,
    /// The longest steps, for those who cannot point at a bar.
    pub longest: Vec<Shape>,
}

/// The part of the budget that one kind of work has taken.
pub(super) struct Share {
    pub kind: SpanKind,
    pub name: &'static str,
    pub time: String,
    pub x: String,
    pub width: String,
}

/// The bars of related kinds, side by side.
pub(super) struct Lane {
    pub name: &'static str,
    pub height: usize,
    pub shapes: Vec<Shape>,
}

/// A mark on the axis, with what the run's clock read there.
pub(super) struct Tick {
    pub x: String,
    pub reading: String,
}

/// One bar as it is drawn.
pub(super) struct Shape {
    pub kind: SpanKind,
    pub seq: u64,
    pub failed: bool,
    pub label: String,
    pub time: String,
    pub x: String,
    pub y: usize,
    pub width: String,
    /// The narrowest screen that has room for the label.
    pub legible_on: Option<&'static str>,
}

impl Chart {
    /// `None` until the first iteration has begun.
    pub fn of(timeline: &Timeline, record: &Record, now: Timestamp) -> Option<Self> {
        let layout = Layout::new(timeline, now)?;
        let budget = timeline.budget_seconds;
        let has_budget = budget > 0.0;
        let shows_deadline = has_budget && budget <= layout.scale.clock_seconds;
        Some(Self {
            spent: brief(record.spent()),
            budget: has_budget.then(|| brief(from_seconds(budget))),
            shares: shares(&record.seconds, budget.max(record.seconds.active)),
            lanes: LANES.iter().filter_map(|(name, kinds)| layout.lane(name, kinds)).collect(),
            ticks: layout.ticks(),
            deadline: shows_deadline.then(|| percent(layout.scale.position_of_reading(budget))),
            longest: layout.longest_steps(),
        })
    }
}

/// The bars that are drawn, in the order of their starts, and their scale.
struct Layout<'a> {
    bars: Vec<&'a Bar>,
    scale: Scale,
    now: Timestamp,
}

impl<'a> Layout<'a> {
    fn new(timeline: &'a Timeline, now: Timestamp) -> Option<Self> {
        let mut bars: Vec<_> = timeline.bars.iter().collect();
        bars.sort_by_key(|bar| bar.start);
        // The clock starts with the first iteration, after any queue, checkout and hook.
        let origin = bars.iter().find(|bar| bar.kind == SpanKind::Iteration)?.start;
        bars.retain(|bar| end_of(bar, now) > origin || bar.start >= origin);
        let scale = Scale::new(origin, &bars, timeline.budget_seconds, now);
        Some(Self { bars, scale, now })
    }

    /// `None` if there is no bar of those `kinds`.
    fn lane(&self, name: &'static str, kinds: &[SpanKind]) -> Option<Lane> {
        // When the last bar in each row ends.
        let mut row_ends = Vec::<Timestamp>::new();
        let mut shapes = Vec::new();
        for bar in self.bars.iter().filter(|bar| kinds.contains(&bar.kind)) {
            let end = end_of(bar, self.now);
            let free_row = row_ends.iter().position(|row_end| *row_end <= bar.start);
            let row = free_row.unwrap_or(row_ends.len().min(MAX_ROWS - 1));
            match row_ends.get_mut(row) {
                Some(row_end) => *row_end = end.max(*row_end),
                None => row_ends.push(end),
            }
            shapes.push(self.shape(bar, row));
        }
        if shapes.is_empty() {
            return None;
        }
        Some(Lane { name, height: row_ends.len() * ROW_HEIGHT + 4, shapes })
    }

    fn shape(&self, bar: &Bar, row: usize) -> Shape {
        let left = self.scale.position_of_time(bar.start);
        let width = self.scale.position_of_time(end_of(bar, self.now)) - left;
        let legible_on = if width > MIN_LABEL_WIDTH_ON_PHONE {
            Some("phone")
        } else if width > MIN_LABEL_WIDTH_ON_DESKTOP {
            Some("desktop")
        } else {
            None
        };
        Shape {
            kind: bar.kind,
            seq: bar.seq,
            failed: bar.failed,
            label: label(bar),
            time: brief(self.duration_of(bar)),
            x: percent(left.min(1.0 - MIN_BAR_WIDTH)),
            y: row * ROW_HEIGHT + 3,
            width: percent(width.max(MIN_BAR_WIDTH)),
            legible_on,
        }
    }

    fn ticks(&self) -> Vec<Tick> {
        let span = self.scale.clock_seconds;
        let step = TICK_SECONDS.into_iter().find(|step| span / step <= 5.0).unwrap_or(span / 4.0);
        let readings = (0..).map(|count| f64::from(count) * step);
        let mut ticks = Vec::new();
        for seconds in readings.take_while(|seconds| *seconds < span * LAST_TICK_SHARE) {
            let reading = if step < 1.0 { format!("{seconds:.1}s") } else { clock(from_seconds(seconds)) };
            ticks.push(Tick { x: percent(self.scale.position_of_reading(seconds)), reading });
        }
        ticks
    }

    fn longest_steps(&self) -> Vec<Shape> {
        let mut steps = self.bars.clone();
        // A bar with a higher count stands for several short steps that were merged.
        steps.retain(|bar| !matches!(bar.kind, SpanKind::Attempt | SpanKind::Iteration) && bar.count == 1);
        steps.sort_by_key(|bar| Reverse(self.duration_of(bar)));
        steps.iter().take(MAX_LONGEST_STEPS).map(|bar| self.shape(bar, 0)).collect()
    }

    fn duration_of(&self, bar: &Bar) -> Duration {
        Duration::try_from(end_of(bar, self.now).duration_since(bar.start)).unwrap_or_default()
    }
}

fn label(bar: &Bar) -> String {
    match bar.kind {
        SpanKind::Tool if bar.count > 1 => format!("{} calls", bar.count),
        SpanKind::Attempt | SpanKind::Tool | SpanKind::Task | SpanKind::Review => bar.label.clone(),
        SpanKind::Iteration => format!("iteration {}", bar.label),
        SpanKind::Check if bar.failed => "check failed".into(),
        SpanKind::Provider => "waiting for the provider".into(),
        SpanKind::Person => "waiting for a person".into(),
        SpanKind::Quota => "waiting for the usage limit".into(),
        SpanKind::Queue => "queued".into(),
        kind => kind.to_string(),
    }
}

fn shares(spent: &Seconds, whole: f64) -> Vec<Share> {
    let mut shares = Vec::new();
    let mut offset = 0.0;
    for (kind, name, seconds) in [
        (SpanKind::Model, "model", spent.model),
        (SpanKind::Tool, "tools", spent.tools),
        (SpanKind::Task, "background", spent.background),
        (SpanKind::Provider, "provider", spent.provider),
        (SpanKind::Check, "checks", spent.validation),
    ] {
        if seconds > 0.0 {
            let time = brief(from_seconds(seconds));
            shares.push(Share {
                kind,
                name,
                time,
                x: percent(offset / whole),
                width: percent(seconds / whole),
            });
            offset += seconds;
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bar(kind: SpanKind, start: i64, end: i64) -> Bar {
        Bar {
            kind,
            seq: 1,
            start: Timestamp::from_second(start).unwrap(),
            end: Some(Timestamp::from_second(end).unwrap()),
            label: String::new(),
            failed: false,
            count: 1,
        }
    }

    fn chart_of(bars: Vec<Bar>) -> Chart {
        Chart::of(&Timeline { bars, budget_seconds: 80.0 }, &Record::default(), Timestamp::UNIX_EPOCH)
            .unwrap()
    }

    #[test]
    fn a_night_of_waiting_leaves_room_for_the_work_and_moves_the_deadline() {
        let chart = chart_of(vec![
            bar(SpanKind::Iteration, 0, 36_080),
            bar(SpanKind::Tool, 0, 40),
            bar(SpanKind::Person, 40, 36_040),
            bar(SpanKind::Check, 36_040, 36_080),
        ]);
        let describe =
            |lane: &Lane| format!("{} at {} for {}", lane.name, lane.shapes[0].x, lane.shapes[0].width);
        let lanes: Vec<_> = chart.lanes[1..].iter().map(describe).collect();
        assert_eq!(
            lanes,
            ["Tools at 0.00% for 39.80%", "Checks at 59.70% for 39.80%", "Paused at 39.80% for 19.90%"]
        );
        assert_eq!(chart.deadline.unwrap(), "99.50%");
    }

    #[test]
    fn a_run_without_pauses_is_drawn_to_scale() {
        let chart = chart_of(vec![bar(SpanKind::Iteration, 0, 40), bar(SpanKind::Tool, 20, 40)]);
        assert_eq!(chart.lanes[1].shapes[0].x, "24.88%");
    }
}
