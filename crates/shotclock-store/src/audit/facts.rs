//! What the record of every release says, worked out without the fold.
//!
//! A stored record was made by the fold of its own release, so an audit must not hold it against today's.
//! These facts are part of the stored format. One may be loosened, but none may be added or tightened.

use std::path::PathBuf;

use jiff::Timestamp;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::outcome::Ending;
use shotclock_core::usage::Usage;
use shotclock_core::views::record::{Record, State};

const MAX_WARNINGS: usize = 1000;
const MAX_SUMMARY_BYTES: usize = 1 << 20;
const CUT_SUMMARY: &str = "[the start of this text is left out; `shotclock logs` has it]\n";
/// A fold may round a cost at each step.
const COST_TOLERANCE_USD: f64 = 0.001;
const MAX_COST_USD: f64 = 1e9;

/// The facts of one journal.
#[derive(Debug, Default)]
pub(super) struct Facts {
    run: String,
    name: Option<String>,
    format: u32,
    started: Timestamp,
    /// `None` while the run has a runner.
    state_at_rest: Option<State>,
    ended: Option<(Timestamp, Ending)>,
    warnings: Vec<String>,
    tokens: [u64; 4],
    cost_usd: f64,
    /// The end of all that the agent has said.
    last_words: Vec<u8>,
    report: Option<PathBuf>,
    report_summary: Option<String>,
}

impl Facts {
    pub fn apply(&mut self, entry: &Entry) {
        match &entry.event {
            Event::RunStarted(start) => {
                self.run.clone_from(&start.run);
                self.name.clone_from(&start.name);
                self.format = start.format;
                self.started = entry.time;
            }
            Event::RunEnded(ending) => {
                self.state_at_rest = Some(State::Ended);
                self.ended = Some((entry.time, ending.clone()));
            }
            Event::RunParked { .. } => self.enter(Some(State::Parked)),
            Event::RunQueued { .. } => self.enter(Some(State::Queued)),
            Event::RunResumed { .. } | Event::RunDequeued { .. } => self.enter(None),
            Event::Warning { message } => self.warn(message),
            Event::Usage(usage) => self.count(usage),
            Event::Text { text, parent: None } | Event::TurnEnded { text: Some(text), .. } => self.hear(text),
            Event::Validation(validation) => {
                if let Some(valid) = &validation.report {
                    self.report = Some(valid.report.clone());
                    self.report_summary.clone_from(&valid.summary);
                }
            }
            _ => {}
        }
    }

    fn enter(&mut self, state_at_rest: Option<State>) {
        self.state_at_rest = state_at_rest;
        self.ended = None;
    }

    fn warn(&mut self, message: &String) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(message) {
            self.warnings.push(message.clone());
        }
    }

    fn count(&mut self, usage: &Usage) {
        for (total, more) in self.tokens.iter_mut().zip(tokens_of(usage)) {
            *total = total.saturating_add(more);
        }
        self.cost_usd = (self.cost_usd + usage.cost_usd.unwrap_or(0.0)).clamp(0.0, MAX_COST_USD);
    }

    fn hear(&mut self, text: &str) {
        self.last_words.extend_from_slice(text.as_bytes());
        if self.last_words.len() > 4 * MAX_SUMMARY_BYTES {
            self.last_words.drain(..self.last_words.len() - MAX_SUMMARY_BYTES);
        }
    }

    pub fn is_at_rest(&self) -> bool {
        self.state_at_rest.is_some()
    }

    pub fn warning_count(&self) -> usize {
        self.warnings.len()
    }

    pub fn hold_for(&self, record: &Record) -> bool {
        record.run == self.run
            && record.name == self.name
            && record.format == self.format
            && record.started == self.started
            && Some(record.state) == self.state_at_rest
            && record.warnings == self.warnings
            && self.has_ending_of(record)
            && self.has_usage(&record.usage)
            && record.summary.as_deref().is_none_or(|summary| self.has_summary(summary))
            && record
                .report
                .as_deref()
                .is_none_or(|path| self.report.as_ref().is_some_and(|name| path.ends_with(name)))
    }

    fn has_ending_of(&self, record: &Record) -> bool {
        let Some((time, ending)) = &self.ended else {
            return record.ended.is_none() && record.outcome.is_none();
        };
        record.ended == Some(*time)
            && record.outcome == Some(ending.outcome)
            && record.reason == ending.reason
            && record.message.as_ref() == Some(&ending.message)
            && record.stopped_by == ending.stopped_by
    }

    fn has_usage(&self, usage: &Usage) -> bool {
        tokens_of(usage) == self.tokens
            && (usage.cost_usd.unwrap_or(0.0) - self.cost_usd).abs() <= COST_TOLERANCE_USD
    }

    /// A summary is that of the last valid report, or else the end of what the agent said.
    fn has_summary(&self, summary: &str) -> bool {
        let words = summary.strip_prefix(CUT_SUMMARY).unwrap_or(summary);
        self.report_summary.as_deref() == Some(summary) || self.last_words.ends_with(words.as_bytes())
    }
}

fn tokens_of(usage: &Usage) -> [u64; 4] {
    [usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens]
}
