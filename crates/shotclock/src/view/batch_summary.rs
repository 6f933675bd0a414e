//! How a batch has ended, and what to do next.

use shotclock_core::batch::{Phase, Progress};
use shotclock_core::outcome::Outcome;
use shotclock_core::text::{count, one_line};

use super::style::{self, BAD, GOOD, TOOL, paint};
use super::{as_text, labelled};

const MAX_FAULTS: usize = 5;
const MAX_FAULT_BYTES: usize = 500;

pub fn render(progress: &Progress, width: usize) -> String {
    let Progress { batch, items, .. } = progress;
    let is_fine = progress.fine() == *items;
    let is_running = progress.state == Phase::Running;
    let (mark, style) = match (is_fine, is_running) {
        (true, _) => ("✓", GOOD),
        (false, true) => ("●", TOOL),
        (false, false) => ("✗", BAD),
    };
    let why = match progress.state {
        _ if is_fine => "",
        Phase::Running => " so far",
        Phase::Interrupted => ", and its command was killed",
        _ if progress.is_stopped_by_budget => ", and its budget is spent",
        _ if progress.is_cancelled => ", and it was cancelled",
        _ => "",
    };
    let succeeded = progress.count(Outcome::Succeeded);
    let headline = format!("{mark} batch {batch}: {succeeded} of {} succeeded{why}", count(*items, "run"));
    let mut text = paint(style.bold(), headline) + "\n";
    text += &labelled("outcomes", &outcomes(progress), width);
    if let Some(cost) = progress.describe_cost() {
        text += &labelled("cost", &[cost], width);
    }
    for hold in &progress.holds {
        text += &labelled("held", &[as_text(&hold.describe())], width);
    }
    for fault in progress.faults.iter().take(MAX_FAULTS) {
        text += &labelled("fault", &[as_text(&one_line(fault, MAX_FAULT_BYTES))], width);
    }
    let mut next = vec![format!("shotclock stats --batch {batch}"), format!("shotclock ls --batch {batch}")];
    if !is_fine && !is_running {
        let budget = if progress.is_stopped_by_budget { " and a larger --budget" } else { "" };
        next.push(format!("the same command with --name {batch}{budget} carries on"));
    }
    text + &labelled("next", &next, width)
}

fn outcomes(progress: &Progress) -> Vec<String> {
    let mut counts = Vec::new();
    for (status, outcome, runs) in progress.standings() {
        counts.push(paint(style::of_outcome(outcome), format!("{runs} {}", as_text(status))));
    }
    counts.extend((progress.not_started > 0).then(|| format!("{} not started", progress.not_started)));
    counts
}
