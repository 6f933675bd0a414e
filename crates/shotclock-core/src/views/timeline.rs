//! Where a run's time went, in a size that does not grow with its journal.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::agent::describe_call;
use crate::journal::{Entry, Event};
use crate::text::one_line;
use crate::views::record::Record;
use crate::views::span::{Span, SpanKind, Spans};

/// More than a screen has pixels for. Past it, short neighbours are merged.
const MOST_BARS: usize = 1200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub bars: Vec<Bar>,
    /// The active time that the run has until its deadline, spent or not.
    pub budget_seconds: f64,
}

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
        _ => one_line(&span.name, 200),
    }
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
}

impl TimelineFold {
    /// `record` has had the entry already.
    pub fn apply(&mut self, entry: &Entry, record: &Record) {
        if let Event::Deadline { deadline, .. } = entry.event {
            // The deadline was rounded down.
            let left = deadline as f64 - entry.time.as_millisecond() as f64 / 1000.0;
            self.budget_seconds = (record.seconds.active + left).ceil();
        }
        self.spans.apply(entry, &mut |span| {
            if is_drawn(&span) && (span.kind != SpanKind::Model || span.start < entry.time) {
                self.bars.add(Bar::of(&span, Some(entry.time)), || label(&span));
                self.bars.thin_out();
            }
        });
    }

    pub fn timeline(&self) -> Timeline {
        let open = self.spans.open().iter().filter(|span| is_drawn(span));
        let open = open.map(|span| Bar { label: label(span), ..Bar::of(span, None) });
        Timeline {
            bars: self.bars.all.iter().cloned().chain(open).collect(),
            budget_seconds: self.budget_seconds,
        }
    }
}

#[derive(Clone, Debug, Default)]
struct Bars {
    all: Vec<Bar>,
    /// Neighbours that fit in this together are one bar.
    grain: SignedDuration,
    /// Where the latest of each kind is.
    latest: [Option<usize>; SpanKind::Queue as usize + 1],
}

impl Bars {
    fn add(&mut self, bar: Bar, label: impl FnOnce() -> String) {
        let (latest, end) = (&mut self.latest[bar.kind as usize], bar.end.unwrap_or(bar.start));
        match latest.map(|index| &mut self.all[index]) {
            Some(last) if end.duration_since(last.start.min(bar.start)).abs() < self.grain => {
                (last.start, last.end) = (last.start.min(bar.start), last.end.max(bar.end));
                (last.count, last.failed) = (last.count + bar.count, last.failed || bar.failed);
            }
            _ => {
                *latest = Some(self.all.len());
                self.all.push(Bar { label: label(), ..bar });
            }
        }
    }

    fn thin_out(&mut self) {
        while self.all.len() > MOST_BARS {
            let grain = self.grain.saturating_mul(2).max(SignedDuration::from_millis(2));
            for mut bar in std::mem::replace(self, Self { grain, ..Self::default() }).all {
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
        let mut charting = TimelineFold::default();
        for ((second, line), seq) in lines.into_iter().zip(1..) {
            let (time, event) =
                (Timestamp::from_second(second).unwrap(), serde_json::from_str(&line).unwrap());
            charting.apply(&Entry { seq, time, event }, &Record::default());
        }
        charting.timeline()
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
        let told = |bar: &Bar| {
            format!(
                "{} {}-{:?} {}",
                bar.kind,
                bar.start.as_second(),
                bar.end.map(|end| end.as_second()),
                bar.label
            )
        };
        assert_eq!(
            chart(lines).bars.iter().map(told).collect::<Vec<_>>(),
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
        assert!(bars.len() <= MOST_BARS);
        assert_eq!(bars.iter().map(|bar| bar.count).sum::<u64>(), 20_001);
        assert_eq!((bars[0].label.as_str(), bars[0].count), ("Bash: make 0", 1));
    }
}
