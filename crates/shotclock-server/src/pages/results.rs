//! What a run has made: its change, its checks' output, its reviews and its report.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use shotclock_core::review::{REPORT_FILE, ReviewReport};
use shotclock_core::views::record::{Record, ReviewRecord};
use shotclock_store::{At, RunFolder};

use super::change::Change;
use super::excerpt::{Excerpt, job_of};
use super::markdown;

/// The page says how many earlier iterations it leaves out.
const MAX_ITERATIONS: u32 = 20;

pub(super) struct Results {
    pub change: Change,
    pub checks: Vec<CheckedIteration>,
    pub iterations_left_out: u32,
    pub reviews: Vec<Review>,
    pub report: Option<Report>,
}

pub(super) struct CheckedIteration {
    pub iteration: u32,
    /// What the agent was told, if a check failed.
    pub feedback: Option<Excerpt>,
    pub log: Option<Excerpt>,
}

pub(super) struct Review {
    pub record: ReviewRecord,
    pub report: Option<ReviewReport>,
}

pub(super) struct Report {
    pub excerpt: Excerpt,
    pub is_accepted: bool,
}

impl Results {
    /// Differs whenever the results do, and takes no reading of them.
    pub fn version(folder: &RunFolder, record: &Record) -> String {
        let stamp = |path: PathBuf| path.metadata().ok().map(|file| (file.len(), file.modified().ok()));
        let files = [folder.patch(), folder.check_log(record.iterations), folder.feedback(record.iterations)]
            .map(stamp);
        let verdicts = Vec::from_iter(record.reviews.iter().map(|review| review.verdict.is_some()));
        let facts =
            (files, verdicts, record.iterations, &record.report, record.status(), record.describe_changes());
        format!("{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(facts))
    }

    pub fn read(folder: &RunFolder, record: &Record, is_an_export: bool) -> shotclock_store::Result<Self> {
        let iterations_left_out = record.iterations.saturating_sub(MAX_ITERATIONS);
        let mut checks = Vec::new();
        for iteration in iterations_left_out + 1..=record.iterations {
            let feedback = Excerpt::start_of(folder, &folder.feedback(iteration));
            let log = Excerpt::end_of(folder, &folder.check_log(iteration));
            if feedback.is_some() || log.is_some() {
                checks.push(CheckedIteration { iteration, feedback, log });
            }
        }
        let review = |(record, number): (&ReviewRecord, usize)| Review {
            record: record.clone(),
            report: review_report(folder, number),
        };
        Ok(Self {
            change: Change::read(folder, is_an_export).at("read", &folder.patch())?,
            checks,
            iterations_left_out,
            reviews: record.reviews.iter().zip(1..).map(review).collect(),
            report: Report::read(folder, record),
        })
    }
}

impl CheckedIteration {
    /// The first line of the feedback, which names the check that failed.
    pub fn failure(&self) -> Option<&str> {
        self.feedback.as_ref()?.text.lines().next()
    }

    /// The rest of the feedback, unless the log has it.
    pub fn details(&self) -> Option<&str> {
        let (_, rest) = self.feedback.as_ref()?.text.split_once('\n')?;
        let last_line = rest.lines().next_back()?;
        Some(rest).filter(|_| self.log.as_ref().is_none_or(|log| !log.text.contains(last_line)))
    }
}

impl Report {
    /// The one that has passed, or else the latest that the agent wrote.
    fn read(folder: &RunFolder, record: &Record) -> Option<Self> {
        if let Some(path) = &record.report {
            return Some(Self { excerpt: Excerpt::start_of(folder, path)?, is_accepted: true });
        }
        let name = job_of(folder)?.report?.file;
        let mut latest_first = (1..=record.iterations).rev().take(MAX_ITERATIONS as usize);
        let excerpt = latest_first
            .find_map(|iteration| Excerpt::start_of(folder, &folder.output(iteration).join(&name)))?;
        Some(Self { excerpt, is_accepted: false })
    }

    /// `None` unless the report is Markdown that can be shown as such.
    pub fn html(&self) -> Option<String> {
        let extension = Path::new(&self.excerpt.name).extension()?.to_ascii_lowercase();
        (extension == "md" || extension == "markdown").then(|| markdown::to_html(&self.excerpt.text))?
    }
}

fn review_report(folder: &RunFolder, number: usize) -> Option<ReviewReport> {
    let review = folder.review(&number.to_string());
    let last = (1..=MAX_ITERATIONS).rev().find_map(|iteration| {
        Excerpt::start_of(folder, &review.join(folder.name_of(&folder.output(iteration))).join(REPORT_FILE))
    });
    serde_json::from_str(&last?.text).ok()
}
