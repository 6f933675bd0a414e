//! A batch's progress on stderr: a line for each run that has ended, and on a terminal the live runs below those.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use shotclock_core::batch::{Phase, Progress, RunLine};
use shotclock_core::text::count;
use shotclock_core::time::{brief, from_seconds};
use shotclock_core::usage::dollars;

use super::style::{self, BOLD, DIM, PLAIN, WARN, paint};
use super::{SEPARATOR, as_text, fit, width_of};

/// How often a stderr that is no terminal gets the sums.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// Room for `over_budget/cost` and `invalid/attempts`.
const STATUS_COLUMNS: usize = 16;

pub struct LiveTable {
    is_terminal: bool,
    /// How many of the runs that have come to rest have had their line.
    shown: usize,
    /// How many lines the next frame replaces.
    drawn: usize,
    next_heartbeat: Instant,
}

impl LiveTable {
    pub fn start(progress: &Progress) -> Self {
        if progress.state == Phase::Running {
            let mut facts = vec![count(progress.items, "run")];
            facts.extend((progress.fine() > 0).then(|| format!("{} done already", progress.fine())));
            facts.extend(progress.budget_usd.map(|budget| format!("a budget of {}", dollars(budget))));
            let title = paint(BOLD, format!("batch {}", progress.batch));
            _ = writeln!(anstream::stderr(), "{title}  {}", paint(DIM, facts.join(SEPARATOR)));
        }
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            is_terminal: io::stderr().is_terminal() && !is_dumb,
            shown: progress.rested,
            drawn: 0,
            next_heartbeat: Instant::now() + HEARTBEAT,
        }
    }

    pub fn show(&mut self, progress: &Progress) {
        // A line that fills the last column wraps on some terminals.
        let width = width_of(io::stderr()).saturating_sub(1);
        let mut lines = self.new_endings(progress, width);
        let mut live = Vec::new();
        if self.is_terminal {
            live = live_lines(progress, width);
        } else if Instant::now() >= self.next_heartbeat {
            self.next_heartbeat = Instant::now() + HEARTBEAT;
            lines.extend(sums(progress, width));
        }
        self.draw(lines, live);
    }

    /// Leaves only the runs that have ended.
    pub fn finish(mut self, progress: Option<&Progress>) {
        let width = width_of(io::stderr()).saturating_sub(1);
        let lines = progress.map(|progress| self.new_endings(progress, width));
        self.draw(lines.unwrap_or_default(), Vec::new());
    }

    fn new_endings(&mut self, progress: &Progress, width: usize) -> Vec<String> {
        let new = progress.rested.saturating_sub(std::mem::replace(&mut self.shown, progress.rested));
        let missed = new.saturating_sub(progress.recent.len());
        let note =
            (missed > 0).then(|| paint(DIM, format!("  {} ended meanwhile", count(missed, "more run"))));
        let kept = &progress.recent[progress.recent.len() - (new - missed)..];
        note.into_iter().chain(kept.iter().map(|run| line_of(progress, run, width))).collect()
    }

    fn draw(&mut self, lasting: Vec<String>, live: Vec<String>) {
        let drawn = std::mem::replace(&mut self.drawn, live.len());
        let erase = if drawn > 0 { format!("\r\x1b[{drawn}A\x1b[J") } else { String::new() };
        let text: String = lasting.into_iter().chain(live).map(|line| line + "\n").collect();
        // `NO_COLOR` takes the colours out, and must leave the cursor's moves in.
        let mut frame =
            anstream::AutoStream::new(erase.into_bytes(), anstream::AutoStream::choice(&io::stderr()));
        _ = frame.write_all(text.as_bytes());
        _ = io::stderr().write_all(&frame.into_inner());
    }
}

/// The cursor cannot go back above the top of the screen, so these have to fit on it.
fn live_lines(progress: &Progress, width: usize) -> Vec<String> {
    let height =
        terminal_size::terminal_size_of(io::stderr()).map_or(24, |(_, height)| usize::from(height.0));
    let sums = sums(progress, width);
    let room = height.saturating_sub(sums.len() + 2);
    let runs = progress.live.iter().take(room).map(|run| line_of(progress, run, width));
    runs.chain(sums).take(height.saturating_sub(1)).collect()
}

/// Such as `✓ trial-7   succeeded          41s   $0.12  codex · api`.
fn line_of(progress: &Progress, run: &RunLine, width: usize) -> String {
    let (mark, style) = match run.outcome {
        Some(outcome) => (if outcome.is_fine() { "✓" } else { "✗" }, style::of_outcome(run.outcome)),
        None => ("·", PLAIN),
    };
    // An item's second run has `.2` after its number.
    let id_columns =
        format!("{}-{}", progress.batch, progress.items).len() + if progress.round > 1 { 2 } else { 0 };
    let head =
        fit(&format!("{mark} {:id_columns$}  {:STATUS_COLUMNS$}", run.run, as_text(&run.status)), width);
    let cost = run.cost_usd.map_or("-".into(), dollars);
    let rest = format!(" {:>6} {cost:>7}  {}", brief(from_seconds(run.seconds)), as_text(&run.label));
    paint(style, &head) + &fit(rest.trim_end(), width.saturating_sub(head.chars().count()))
}

/// Such as `7/20 done · 1 failed · 4 live · $3.10 of $50.00`, and a line for each provider that is held.
fn sums(progress: &Progress, width: usize) -> Vec<String> {
    let done = progress.items.saturating_sub(progress.waiting + progress.live.len());
    let mut parts = vec![format!("{done}/{} done", progress.items)];
    parts.extend((done > progress.fine()).then(|| format!("{} not succeeded", done - progress.fine())));
    parts.push(format!("{} live", progress.live.len()));
    parts.extend(progress.describe_cost());
    parts.extend(progress.is_cancelled.then(|| "cancelling".into()));
    let holds = progress.holds.iter().map(|hold| paint(WARN, fit(&as_text(&hold.describe()), width)));
    holds.chain([paint(BOLD, fit(&parts.join(SEPARATOR), width))]).collect()
}
