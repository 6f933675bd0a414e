//! Where a run's time went, in a size that does not grow with its journal.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::agent::describe_call;
use crate::journal::{Entry, Event};
use crate::text::one_line;
use crate::usage::dollars;
use crate::views::record::Record;
use crate::views::span::{Span, SpanKind, Spans};

/// More than a screen has pixels for. Past it, short neighbours are merged.
const MAX_BARS: usize = 1200;

/// What a chart of a run shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub bars: Vec<Bar>,
    /// The active time that the run has until its deadline, spent or not.
    pub budget_seconds: f64,
}

/// One span on the chart, or several short ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bar {
    pub kind: SpanKind,
    /// The entry that began it.
    pub seq: u64,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    pub label: String,
    pub failed: bool,
    /// How many spans it stands for.
    pub count: u64,
}

impl Bar {
    fn of(span: &Span, end: Option<Timestamp>) -> Self {
        Self {
            kind: span.kind,
            seq: span.seq,
            start: span.start,
            end,
            label: String::new(),
            failed: span.failed,
            count: 1,
        }
    }
}

fn label(span: &Span) -> String {
    match span.kind {
        SpanKind::Tool => describe_call(&span.name, &span.detail),
        SpanKind::Attempt => with_usage(one_line(&span.name, 200), span),
        SpanKind::Review => with_usage(format!("review by {}", span.name), span),
        _ => one_line(&span.name, 200),
    }
}

fn with_usage(agent: String, span: &Span) -> String {
    let mut parts = vec![agent];
    parts.extend(span.usage.cost_usd.map(dollars));
    parts.extend(span.usage.describe_tokens());
    parts.join(", ")
}

fn is_drawn(span: &Span) -> bool {
    !matches!(span.kind, SpanKind::Run | SpanKind::Turn)
}

/// Builds a [`Timeline`] from a journal's entries.
#[derive(Clone, Debug, Default)]
pub struct TimelineFold {
    spans: Spans,
    bars: Bars,
    budget_seconds: f64,
    has_several_attempts: bool,
}

impl TimelineFold {
    /// `entry` must have been applied to `record` already.
    pub fn apply(&mut self, entry: &Entry, record: &Record) {
        if let Event::Deadline { deadline, .. } = entry.event {
            // The journal has the deadline rounded down to a second, so the sum is rounded up.
            let left = deadline as f64 - entry.time.as_millisecond() as f64 / 1000.0;
            self.budget_seconds = (record.seconds.active + left).ceil();
        }
        self.has_several_attempts = record.attempts.len() > 1;
        self.spans.apply(entry, &mut |span| {
            let is_empty_wait = span.kind == SpanKind::Model && span.start >= entry.time;
            if is_drawn(&span) && !is_empty_wait {
                self.bars.add(Bar::of(&span, Some(entry.time)), || label(&span));
                self.bars.compact();
            }
        });
    }

    /// The timeline so far. Spans that are still open have no end.
    pub fn timeline(&self) -> Timeline {
        let mut bars = self.bars.all.clone();
        for span in self.spans.open() {
            if is_drawn(span) {
                bars.push(Bar { label: label(span), ..Bar::of(span, None) });
            }
        }
        bars.retain(|bar| bar.kind != SpanKind::Attempt || self.has_several_attempts);
        Timeline { bars, budget_seconds: self.budget_seconds }
    }
}

/// The bars of ended spans, merged as far as it takes to stay within [`MAX_BARS`].
#[derive(Clone, Debug, Default)]
struct Bars {
    all: Vec<Bar>,
    /// Neighbours of one kind that fit in this together are one bar.
    resolution: SignedDuration,
    /// For each kind, the index of its latest bar.
    latest: [Option<usize>; SpanKind::Queue as usize + 1],
}

impl Bars {
    /// `label` is called only for a bar that is not merged, since describing each call of a flood is slow.
    fn add(&mut self, bar: Bar, label: impl FnOnce() -> String) {
        let latest = &mut self.latest[bar.kind as usize];
        if let Some(index) = *latest {
            let neighbour = &mut self.all[index];
            let start = neighbour.start.min(bar.start);
            let end = bar.end.unwrap_or(bar.start);
            if end.duration_since(start).abs() < self.resolution {
                neighbour.start = start;
                neighbour.end = neighbour.end.max(bar.end);
                neighbour.count += bar.count;
                neighbour.failed |= bar.failed;
                return;
            }
        }
        *latest = Some(self.all.len());
        self.all.push(Bar { label: label(), ..bar });
    }

    /// Halves the resolution until the bars are few enough.
    fn compact(&mut self) {
        while self.all.len() > MAX_BARS {
            let resolution = self.resolution.saturating_mul(2).max(SignedDuration::from_millis(2));
            let bars = std::mem::take(&mut self.all);
            *self = Self { resolution, ..Self::default() };
            for mut bar in bars {
                let label = std::mem::take(&mut bar.label);
                self.add(bar, || label);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(lines: impl IntoIterator<Item = (i64, String)>) -> Timeline {
        let mut fold = TimelineFold::default();
        for ((second, line), seq) in lines.into_iter().zip(1..) {
            let time = Timestamp::from_second(second).unwrap();
            let event = serde_json::from_str(&line).unwrap();
            fold.apply(&Entry { seq, time, event }, &Record::default());
        }
        fold.timeline()
    }

    fn call(id: i64, start: i64, end: i64) -> [(i64, String); 2] {
        [
            (
                start,
                format!(
                    r#"{{"type":"tool_started","id":"{id}","tool":"Bash","input":{{"command":"make {id}"}}}}"#
                ),
            ),
            (end, format!(r#"{{"type":"tool_ended","id":"{id}","failed":false,"output":""}}"#)),
        ]
    }

    #[test]
    fn a_wait_lasts_through_a_park_and_the_model_has_the_time_between_calls() {
        let activity = |second, name| (second, format!(r#"{{"type":"activity","activity":"{name}"}}"#));
        let park = r#"{"type":"run_parked","expires":"2030-01-01T00:00:00Z","is_deferred":false}"#;
        let later =
            [activity(4, "waiting"), (9, park.into()), (60, r#"{"type":"run_resumed","changes":[]}"#.into())];
        let lines = [activity(0, "working")]
            .into_iter()
            .chain(call(1, 1, 3))
            .chain(later)
            .chain([activity(60, "working")]);
        let describe = |bar: &Bar| {
            format!(
                "{} {}-{:?} {}",
                bar.kind,
                bar.start.as_second(),
                bar.end.map(|end| end.as_second()),
                bar.label
            )
        };
        assert_eq!(
            chart(lines).bars.iter().map(describe).collect::<Vec<_>>(),
            [
                "model 0-Some(1) ",
                "tool 1-Some(3) Bash: make 1",
                "model 3-Some(4) ",
                "person 4-Some(60) ",
                "model 60-None "
            ]
        );
    }

    #[test]
    fn a_flood_of_calls_is_merged_and_a_long_one_keeps_its_name() {
        let bars =
            chart(call(0, 0, 5000).into_iter().chain((5000..25_000).flat_map(|at| call(at, at, at + 1))))
                .bars;
        assert!(bars.len() <= MAX_BARS);
        assert_eq!(bars.iter().map(|bar| bar.count).sum::<u64>(), 20_001);
        assert_eq!(bars[0].label, "Bash: make 0");
        assert_eq!(bars[0].count, 1);
    }
}
