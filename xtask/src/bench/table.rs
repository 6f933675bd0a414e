//! The results, as Markdown.

use std::rc::Rc;

use anyhow::Result;
use procfs::{CpuInfo, Current, LoadAverage, Meminfo};

const BLANK: &str = "–";
const MIB: f64 = 1024.0 * 1024.0;

/// What a row's figures measure.
#[derive(Clone, Copy)]
pub enum Unit {
    /// Seconds; infinite for what never happened.
    Time,
    /// Bytes.
    Memory,
    EventRate,
    ByteRate,
}

impl Unit {
    fn format(self, value: f64) -> String {
        match self {
            Self::Time if value.is_infinite() => "never".into(),
            Self::Time if value < 1e-3 => format!("{:.0} µs", value * 1e6),
            Self::Time => format!("{:.1} ms", value * 1e3),
            Self::Memory if value < MIB => format!("{:.0} KiB", value / 1024.0),
            Self::Memory => format!("{:.1} MiB", value / MIB),
            Self::EventRate => format!("{:.0}k/s", value / 1e3),
            Self::ByteRate => format!("{:.0} MB/s", value / 1e6),
        }
    }

    /// How many times better `ours` is than `theirs`.
    fn advantage(self, ours: f64, theirs: f64) -> f64 {
        match self {
            Self::Time | Self::Memory => theirs / ours,
            Self::EventRate | Self::ByteRate => ours / theirs,
        }
    }
}

/// One measurement.
#[derive(Clone, Copy)]
pub struct Figure {
    pub value: f64,
    /// The share of events that never arrived.
    pub lost: f64,
    pub survivors: usize,
}

impl Figure {
    pub fn of(value: f64) -> Self {
        Self { value, lost: 0.0, survivors: 0 }
    }

    /// The middle run, but with the most survivors of any: one leak is one too many.
    pub fn median(mut figures: Vec<Self>) -> Self {
        figures.sort_by(|a, b| a.value.total_cmp(&b.value));
        let survivors = figures.iter().map(|figure| figure.survivors).max().unwrap_or_default();
        Self { survivors, ..figures[figures.len() / 2] }
    }

    fn format(self, unit: Unit) -> String {
        let mut text = unit.format(self.value);
        if self.lost > 0.0 {
            text += &format!(", {:.1}% lost", self.lost * 100.0);
        }
        if self.survivors > 0 {
            text += &format!(", {} left alive", self.survivors);
        }
        text
    }
}

/// One contestant's result in a row.
#[derive(Clone)]
pub struct Entry {
    pub name: &'static str,
    /// The error is shared, since a peer's entry can be in several rows.
    pub figure: Result<Figure, Rc<anyhow::Error>>,
}

/// How shotclock should compare with the best rival.
#[derive(Clone, Copy)]
enum Target {
    /// At least this many times better.
    Better(f64),
    /// At most this many times worse.
    Within(f64),
}

impl Target {
    fn is_met_by(self, advantage: f64) -> bool {
        match self {
            Self::Better(ratio) => advantage >= ratio,
            Self::Within(factor) => advantage * factor >= 1.0,
        }
    }

    fn format(self) -> String {
        match self {
            Self::Better(ratio) => format!("{ratio}x"),
            Self::Within(factor) => format!("within {factor}x"),
        }
    }
}

/// One measure, for shotclock and for its rivals.
pub struct Row {
    label: String,
    unit: Unit,
    ours: Entry,
    rivals: Vec<Entry>,
    target: Option<Target>,
}

impl Row {
    /// The first entry is shotclock's. A rival that has no column can still be the best peer.
    pub fn new(label: impl Into<String>, unit: Unit, mut entries: Vec<Entry>) -> Self {
        let ours = entries.remove(0);
        Self { label: label.into(), unit, ours, rivals: entries, target: None }
    }

    pub fn target(self, ratio: f64) -> Self {
        Self { target: Some(Target::Better(ratio)), ..self }
    }

    pub fn within(self, factor: f64) -> Self {
        Self { target: Some(Target::Within(factor)), ..self }
    }

    pub fn failures(&self) -> impl Iterator<Item = String> {
        std::iter::once(&self.ours).chain(&self.rivals).filter_map(|entry| {
            let error = entry.figure.as_ref().err()?;
            Some(format!("{}: {}: {error:#}", self.label, entry.name))
        })
    }

    fn best_rival(&self) -> Option<(&'static str, f64)> {
        let values =
            self.rivals.iter().filter_map(|rival| Some((rival.name, rival.figure.as_ref().ok()?.value)));
        values.reduce(|best, next| if self.unit.advantage(next.1, best.1) > 1.0 { next } else { best })
    }

    fn cells(&self, peers: &[&str], quick: bool) -> Vec<String> {
        let mut cells = vec![self.label.clone(), self.format_entry(&self.ours)];
        for &peer in peers {
            let entry = self.rivals.iter().find(|rival| rival.name == peer);
            cells.push(or_blank(entry.map(|entry| self.format_entry(entry))));
        }

        let best = self.best_rival();
        let mut ratio = None;
        let mut met = None;
        if let Ok(ours) = &self.ours.figure
            && let Some((_, theirs)) = best
        {
            let advantage = self.unit.advantage(ours.value, theirs);
            ratio = Some(format!("{advantage:.2}x"));
            // A quick run's loads are too small to say anything about speed.
            if let Some(target) = self.target
                && !quick
            {
                met = Some(
                    if target.is_met_by(advantage) && ours.survivors == 0 { "yes" } else { "no" }.to_owned(),
                );
            }
        }
        cells.push(or_blank(best.map(|(name, value)| format!("{name}, {}", self.unit.format(value)))));
        cells.push(or_blank(ratio));
        cells.push(or_blank(self.target.map(Target::format)));
        cells.push(or_blank(met));
        cells
    }

    fn format_entry(&self, entry: &Entry) -> String {
        match &entry.figure {
            Ok(figure) => figure.format(self.unit),
            Err(_) => "failed".into(),
        }
    }
}

fn or_blank(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| BLANK.into())
}

pub fn render(peers: &[&str], rows: &[Row], quick: bool) -> String {
    let head = [&["Measure", "shotclock"], peers, &["Best peer", "Ratio", "Target", "Met"]].concat();
    let mut table = format!("| {} |\n|{}\n", head.join(" | "), "---|".repeat(head.len()));
    for row in rows {
        table += &format!("| {} |\n", row.cells(peers, quick).join(" | "));
    }
    table
}

pub fn hardware() -> Result<String> {
    Ok(format!(
        "Measured on {} cores of {}, {:.0} GiB, Linux {}, at a load average of {:.1}.",
        std::thread::available_parallelism()?,
        CpuInfo::current()?.model_name(0).unwrap_or(std::env::consts::ARCH),
        Meminfo::current()?.mem_total as f64 / MIB / 1024.0,
        std::fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        LoadAverage::current()?.five,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(unit: Unit, figures: [Figure; 3]) -> Vec<String> {
        let entries = ["ours", "a", "b"].into_iter().zip(figures);
        let entries = entries.map(|(name, figure)| Entry { name, figure: Ok(figure) }).collect();
        Row::new("row", unit, entries).target(3.0).cells(&[], false).split_off(2)
    }

    #[test]
    fn the_best_peer_has_the_least_time_or_the_highest_rate() {
        let times = [1.0, f64::INFINITY, 4.0].map(Figure::of);
        assert_eq!(verdict(Unit::Time, times), ["b, 4000.0 ms", "4.00x", "3x", "yes"]);
        let rates = [8e3, 4e3, 1e3].map(Figure::of);
        assert_eq!(verdict(Unit::EventRate, rates), ["a, 4k/s", "2.00x", "3x", "no"]);
    }

    #[test]
    fn a_target_can_allow_for_being_slower() {
        for (ours, met) in [(1.0, "yes"), (3.0, "yes"), (3.1, "no")] {
            let entries = [ours, 2.0].map(|value| Entry { name: "a", figure: Ok(Figure::of(value)) });
            let cells = Row::new("row", Unit::Time, entries.into()).within(1.5).cells(&[], false);
            assert_eq!(cells[4..], ["within 1.5x", met]);
        }
    }

    #[test]
    fn a_survivor_in_any_run_misses_the_target() {
        let ours = Figure::median(vec![
            Figure::of(1.0),
            Figure::of(1.0),
            Figure { survivors: 1, ..Figure::of(2.0) },
        ]);
        assert_eq!(verdict(Unit::Time, [ours, Figure::of(9.0), Figure::of(9.0)])[3], "no");
    }
}
