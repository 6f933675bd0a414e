//! The figures of groups of runs: as a block for each, as one table, or as CSV.

use std::io::{self, Write};

use shotclock_core::text::{count, one_line};
use shotclock_core::time::{brief, from_seconds};
use shotclock_core::usage::dollars;
use shotclock_core::views::stats::{Group, Stats};

use super::labelled;
use super::style::{self, BOLD, DIM, PLAIN, paint};
use super::table::Table;

const CSV_FIGURES: [&str; 11] = [
    "runs",
    "tried",
    "succeeded",
    "pass_rate",
    "pass_rate_low",
    "pass_rate_high",
    "cost_usd",
    "cost_per_success_usd",
    "median_seconds",
    "p90_seconds",
    "max_seconds",
];

/// A block for each job name.
pub fn blocks(groups: &[Group], width: usize) -> String {
    groups.iter().map(|group| block(group, width)).collect::<Vec<_>>().join("\n")
}

fn block(Group { name, stats, .. }: &Group, width: usize) -> String {
    let name = one_line(name.as_deref().unwrap_or("(unnamed)"), 100);
    let mut text = format!("{}  {}\n", paint(BOLD, name), paint(DIM, count(stats.runs, "run")));
    text += &labelled("outcomes", &describe_outcomes(stats), width);
    if let (Some(passes), Some(interval)) = (stats.describe_passes(), stats.describe_interval()) {
        text += &labelled("passed", &[passes, format!("95% interval {interval}")], width);
    }
    let times =
        [("median", stats.seconds.median), ("p90", stats.seconds.p90), ("longest", stats.seconds.max)];
    let times = times.map(|(name, seconds)| format!("{name} {}", brief(from_seconds(seconds))));
    text += &labelled("duration", &times, width);
    text += &labelled("cost", &describe_cost(stats), width);
    text + &labelled("retries", &[describe_retries(stats)], width)
}

/// A count for each reason, or for the outcome where it has none.
fn describe_outcomes(stats: &Stats) -> Vec<String> {
    let mut items = Vec::new();
    for (outcome, runs) in &stats.outcomes {
        let style = style::of_outcome(Some(*outcome));
        let prefix = format!("{outcome}/");
        let reasons: Vec<_> =
            stats.reasons.iter().filter(|(status, _)| status.starts_with(&prefix)).collect();
        if reasons.is_empty() {
            items.push(paint(style, format!("{runs} {outcome}")));
        }
        for (status, runs) in reasons {
            items.push(paint(style, format!("{runs} {status}")));
        }
    }
    items
}

fn describe_cost(stats: &Stats) -> Vec<String> {
    let mut items = vec![stats.cost.describe().unwrap_or_else(|| "unknown".into())];
    if let Some(mean) = stats.mean_cost_usd {
        let which = if stats.runs_of_unknown_cost > 0 { " where known" } else { "" };
        items.push(format!("{} a run{which}", dollars(mean)));
    }
    items.extend(stats.cost_per_success_usd.map(|cost| format!("{} a success", dollars(cost))));
    items
}

fn describe_retries(stats: &Stats) -> String {
    if stats.retried == 0 {
        return "none needed".into();
    }
    format!("rescued {} of {} that had one", stats.rescued, count(stats.retried, "run"))
}

/// A row for each group, the one with the cheapest successes first.
pub fn table(mut groups: Vec<Group>, fields: &[String], width: usize) -> String {
    groups.sort_by(|one, other| one.stats.cmp_by_price(&other.stats));
    let figures = ["PASSED", "95% RANGE", "A SUCCESS", "MEDIAN", "P90", "COST"].map(String::from);
    let mut table = Table::new(fields.iter().map(|field| field.to_uppercase()).chain(figures));
    for Group { by, stats, .. } in &groups {
        let figures = [
            stats.describe_passes(),
            stats.describe_interval(),
            stats.cost_per_success_usd.map(dollars),
            Some(brief(from_seconds(stats.seconds.median))),
            Some(brief(from_seconds(stats.seconds.p90))),
            Some(stats.cost_usd.map_or("unknown".into(), dollars)),
        ];
        let cells = fields.iter().map(|field| by[field].clone()).chain(figures);
        table.row(cells.map(|cell| (PLAIN, cell.unwrap_or_else(|| "-".into()))));
    }
    table.render(width)
}

/// A figure that is not known is an empty cell.
pub fn write_csv(groups: &[Group], fields: &[String], out: impl Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(fields.iter().map(|field| as_cell(field)).chain(CSV_FIGURES.map(String::from)))?;
    for Group { by, stats, .. } in groups {
        let figures = [
            Some(stats.runs as f64),
            Some(stats.tried as f64),
            Some(stats.succeeded as f64),
            stats.pass_rate,
            stats.pass_rate_interval.map(|[low, _]| low),
            stats.pass_rate_interval.map(|[_, high]| high),
            stats.cost_usd,
            stats.cost_per_success_usd,
            Some(stats.seconds.median),
            Some(stats.seconds.p90),
            Some(stats.seconds.max),
        ];
        let figures = figures.map(|figure| figure.map(|it| ((it * 1e6).round() / 1e6).to_string()));
        let values = fields.iter().map(|field| by[field].as_deref().map(as_cell));
        writer.write_record(values.chain(figures).map(Option::unwrap_or_default))?;
    }
    writer.flush()
}

/// A spreadsheet would run text that begins like a formula, and takes a leading apostrophe to mean that it is none.
fn as_cell(text: &str) -> String {
    let text = shotclock_core::text::inert(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}
