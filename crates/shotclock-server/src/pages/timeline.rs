//! Laying a run's timeline out against its deadline.

use std::time::Duration;

use jiff::Timestamp;
use shotclock_core::time::{brief, clock, from_seconds};
use shotclock_core::views::record::{Record, Seconds};
use shotclock_core::views::span::SpanKind::{self, *};
use shotclock_core::views::timeline::{Bar, Timeline};

use super::percent;

const LANES: [(&str, &[SpanKind]); 6] = [
    ("Iteration", &[Iteration]),
    ("Model", &[Model, Provider]),
    ("Tools", &[Tool]),
    ("Background", &[Task]),
    ("Checks", &[Check]),
    ("Paused", &[Person, Quota, Queue]),
];
/// Bars that overlap are stacked, up to this many.
const MOST_ROWS: usize = 4;
const ROW_HEIGHT: usize = 24;
/// Beside the time on the clock, pauses together take up at most this much, so a night's wait hides nothing.
const PAUSED_SHARE: f64 = 0.25;
/// A deadline that is further off than this many lengths of the run is left off the scale.
const REACH: f64 = 3.0;
const TICK_SECONDS: [f64; 17] = [
    0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0, 1800.0, 3600.0, 10_800.0,
    43_200.0,
];

pub(super) struct Chart {
    pub spent: String,
    pub budget: Option<String>,
    /// The parts of the budget, from left to right.
    pub shares: Vec<Share>,
    pub lanes: Vec<Lane>,
    /// Places, and what the clock read there.
    pub ticks: Vec<(String, String)>,
    pub deadline: Option<String>,
    /// The longest steps, for those who cannot point at a bar.
    pub longest: Vec<Shape>,
}

pub(super) struct Share {
    pub kind: SpanKind,
    pub name: &'static str,
    pub time: String,
    pub x: String,
    pub width: String,
}

pub(super) struct Lane {
    pub name: &'static str,
    pub height: usize,
    pub shapes: Vec<Shape>,
}

#[derive(Clone)]
pub(super) struct Shape {
    pub kind: SpanKind,
    pub seq: u64,
    pub failed: bool,
    pub label: String,
    pub time: String,
    pub x: String,
    pub y: usize,
    pub width: String,
    /// The narrowest screen that has room for its label.
    pub legible_on: Option<&'static str>,
}

/// Turns times into places.
struct Scale {
    origin: Timestamp,
    /// When each pause began and ended, in seconds from the origin, in order.
    pauses: Vec<(f64, f64)>,
    /// How much of a pause's length is drawn.
    squeeze: f64,
    length: f64,
}

impl Scale {
    fn seconds(&self, time: Timestamp) -> f64 {
        time.duration_since(self.origin).as_secs_f64()
    }

    fn paused_before(&self, seconds: f64) -> f64 {
        self.pauses.iter().map(|(start, end)| (seconds.min(*end) - start).max(0.0)).sum()
    }

    fn place(&self, time: Timestamp) -> f64 {
        let seconds = self.seconds(time);
        (seconds - self.paused_before(seconds) * (1.0 - self.squeeze)) / self.length
    }

    /// Where the clock, which stands still in pauses, read `active`.
    fn place_of_reading(&self, active: f64) -> f64 {
        let paused =
            self.pauses.iter().fold(
                0.0,
                |paused, (start, end)| if start - paused < active { paused + end - start } else { paused },
            );
        (active + paused * self.squeeze) / self.length
    }
}

impl Chart {
    pub fn of(timeline: &Timeline, record: &Record, now: Timestamp) -> Option<Self> {
        let end = |bar: &Bar| bar.end.unwrap_or(now).max(bar.start);
        let mut bars: Vec<_> = timeline.bars.iter().collect();
        bars.sort_by_key(|bar| bar.start);
        // The clock starts with the first iteration, after any queue, checkout and hook.
        let origin = bars.iter().find(|bar| bar.kind == Iteration)?.start;
        bars.retain(|bar| end(bar) > origin || bar.start >= origin);
        let mut scale = Scale { origin, pauses: Vec::new(), squeeze: 1.0, length: 1.0 };
        let mut last = 0.0_f64;
        for bar in &bars {
            let (start, end) = (scale.seconds(bar.start), scale.seconds(end(bar)));
            // Nothing at all is open between a run's end and its resumption.
            scale.pauses.extend((start > last).then_some((last, start)));
            let start = start.max(scale.pauses.last().map_or(0.0, |(_, end)| *end));
            scale
                .pauses
                .extend((matches!(bar.kind, Person | Quota | Queue) && end > start).then_some((start, end)));
            last = last.max(end);
        }
        let (paused, budget) = (scale.paused_before(last), timeline.budget_seconds);
        let active = (last - paused).max(0.001);
        let shown = if budget <= REACH * active { active.max(budget) } else { active };
        scale.squeeze = if paused > 0.0 { (PAUSED_SHARE * shown / paused).min(1.0) } else { 1.0 };
        scale.length = (shown + paused * scale.squeeze) * 1.005;

        let length = |bar: &Bar| Duration::try_from(end(bar).duration_since(bar.start)).unwrap_or_default();
        let shape = |bar: &Bar, row: usize| {
            let (from, to) = (scale.place(bar.start), scale.place(end(bar)));
            let (x, width) = (percent(from.min(0.997)), percent((to - from).max(0.003)));
            let (label, time) = (label(bar), brief(length(bar)));
            Shape {
                kind: bar.kind,
                seq: bar.seq,
                failed: bar.failed,
                label,
                time,
                x,
                y: row * ROW_HEIGHT + 3,
                width,
                legible_on: [("phone", 0.25), ("desktop", 0.045)]
                    .into_iter()
                    .find(|(_, least)| to - from > *least)
                    .map(|(screen, _)| screen),
            }
        };
        let lane = |(name, kinds): &(&'static str, &[SpanKind])| {
            let (mut free_from, mut shapes) = (Vec::new(), Vec::new());
            for bar in bars.iter().filter(|bar| kinds.contains(&bar.kind)) {
                let row = free_from
                    .iter()
                    .position(|time| *time <= bar.start)
                    .unwrap_or(free_from.len().min(MOST_ROWS - 1));
                free_from.resize(free_from.len().max(row + 1), origin);
                free_from[row] = free_from[row].max(end(bar));
                shapes.push(shape(bar, row));
            }
            (!shapes.is_empty()).then(|| Lane { name, height: free_from.len() * ROW_HEIGHT + 4, shapes })
        };
        let lanes = LANES.iter().filter_map(lane).collect();
        let step = TICK_SECONDS.into_iter().find(|step| shown / step <= 5.0).unwrap_or(shown / 4.0);
        let reading =
            |seconds: f64| if step < 1.0 { format!("{seconds:.1}s") } else { clock(from_seconds(seconds)) };
        let ticks = (0..).map(|count| f64::from(count) * step).take_while(|seconds| *seconds < shown * 0.72);

        bars.retain(|bar| bar.kind != Iteration && bar.count == 1);
        bars.sort_by_key(|bar| std::cmp::Reverse(length(bar)));
        Some(Self {
            spent: brief(record.spent()),
            budget: (budget > 0.0).then(|| brief(from_seconds(budget))),
            shares: shares(&record.seconds, budget.max(record.seconds.active)),
            lanes,
            ticks: ticks
                .map(|seconds| (percent(scale.place_of_reading(seconds)), reading(seconds)))
                .collect(),
            deadline: (budget > 0.0 && budget <= shown).then(|| percent(scale.place_of_reading(budget))),
            longest: bars.iter().take(5).map(|bar| shape(bar, 0)).collect(),
        })
    }
}

fn label(bar: &Bar) -> String {
    match bar.kind {
        Tool if bar.count > 1 => format!("{} calls", bar.count),
        Tool | Task => bar.label.clone(),
        Iteration => format!("iteration {}", bar.label),
        Check if bar.failed => "check failed".into(),
        Provider => "waiting for the provider".into(),
        Person => "waiting for a person".into(),
        Quota => "waiting for the usage limit".into(),
        Queue => "queued".into(),
        kind => kind.to_string(),
    }
}

fn shares(seconds: &Seconds, whole: f64) -> Vec<Share> {
    let Seconds { model, tools, background, provider, validation, .. } = *seconds;
    let parts = [
        (Model, "model", model),
        (Tool, "tools", tools),
        (Task, "background", background),
        (Provider, "provider", provider),
        (Check, "checks", validation),
    ];
    let mut so_far = 0.0;
    let share = |(kind, name, seconds): (_, _, f64)| {
        so_far += seconds;
        Share {
            kind,
            name,
            time: brief(from_seconds(seconds)),
            x: percent((so_far - seconds) / whole),
            width: percent(seconds / whole),
        }
    };
    parts.into_iter().filter(|(.., seconds)| *seconds > 0.0).map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_night_of_waiting_leaves_room_for_the_work_and_moves_the_deadline() {
        let time = |second| Timestamp::from_second(second).unwrap();
        let bar = |kind, start, end| Bar {
            kind,
            seq: 1,
            start: time(start),
            end: Some(time(end)),
            label: String::new(),
            failed: false,
            count: 1,
        };
        let bars = vec![
            bar(Iteration, 0, 36_080),
            bar(Tool, 0, 40),
            bar(Person, 40, 36_040),
            bar(Check, 36_040, 36_080),
        ];
        let chart = Chart::of(&Timeline { bars, budget_seconds: 80.0 }, &Record::default(), time(0)).unwrap();
        let places: Vec<_> = chart.lanes[1..]
            .iter()
            .map(|lane| (lane.name, &*lane.shapes[0].x, &*lane.shapes[0].width))
            .collect();
        assert_eq!(
            places,
            [("Tools", "0.00%", "39.80%"), ("Checks", "59.70%", "39.80%"), ("Paused", "39.80%", "19.90%")]
        );
        assert_eq!(chart.deadline.unwrap(), "99.50%");

        let bars = vec![bar(Iteration, 0, 40), bar(Tool, 20, 40)];
        let unbroken =
            Chart::of(&Timeline { bars, budget_seconds: 80.0 }, &Record::default(), time(0)).unwrap();
        assert_eq!(unbroken.lanes[1].shapes[0].x, "24.88%");
    }
}
