//! Telling GitHub Actions how a run ended: an annotation, the step's summary and its outputs.

use std::fs::File;
use std::io::{self, Write};

use jiff::Timestamp;
use shotclock_core::job::Location;
use shotclock_core::text::{cut_middle, fenced, inert, one_line, path_on_one_line};
use shotclock_core::time::{brief, from_seconds};
use shotclock_core::views::record::{Record, Seconds};

use crate::remedy;

/// The most in one section of the step's summary. GitHub drops a summary of more than 1 MiB.
const MAX_SECTION_BYTES: usize = 32 << 10;
const MAX_ANNOTATION_BYTES: usize = 4096;
const MAX_OPEN_CALLS: usize = 3;
/// GitHub shows ten warnings for a step.
const MAX_WARNINGS: usize = 9;

/// Whether this process runs in GitHub Actions.
pub fn is_actions() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some()
}

fn annotate(level: &str, properties: &[(&str, &str)], message: &str) {
    let properties: Vec<_> =
        properties.iter().map(|(name, value)| format!("{name}={}", escape_property(value))).collect();
    let message = escape_data(&cut_middle(message, MAX_ANNOTATION_BYTES));
    _ = writeln!(io::stderr(), "::{level} {}::{message}", properties.join(","));
}

fn warn(message: &str) {
    annotate("warning", &[("title", "shotclock")], message);
}

fn escape_data(text: &str) -> String {
    inert(text).replace('%', "%25").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}

/// Appends `text` to the file that `variable` names, if it is set.
fn append(variable: &str, text: &str) {
    let Some(path) = std::env::var_os(variable) else { return };
    let file = File::options().append(true).create(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
        warn(&format!("could not write to {variable}: {error}"));
    }
}

/// Annotates an error that left no run, at its line if it is a mistake in a job file.
pub fn report_error(error: &anyhow::Error) {
    if let Some(error) = remedy::job_error(error)
        && let Location::Line { file, number, .. } = &error.place
    {
        let properties = [("title", "shotclock"), ("file", file), ("line", &number.to_string())];
        annotate("error", &properties, &error.problem);
    } else {
        annotate("error", &[("title", "shotclock")], &remedy::message(error));
    }
}

/// Reports a run that has ended or is parked.
pub fn report_run(record: &Record) {
    let title = format!("shotclock: {}", record.status());
    let cause = cause(record);
    if record.outcome.is_none_or(|outcome| !outcome.is_fine()) {
        annotate("error", &[("title", &title)], &cause);
    }
    let warnings = warnings(record);
    for warning in &warnings {
        warn(warning);
    }
    append("GITHUB_OUTPUT", &outputs(record));

    let mut summary = section(&format!("### {title}"), &cause);
    summary += &table(record);
    summary += &section("#### Summary", record.summary.as_deref().unwrap_or_default());
    summary += &section("#### Changes", &changes(record));
    summary += &section("#### Warnings", &warnings.join("\n"));
    append("GITHUB_STEP_SUMMARY", &summary);
}

fn cause(record: &Record) -> String {
    let mut lines = Vec::new();
    if let Some(message) = &record.message {
        lines.push(message.clone());
    }
    if let Some(stop) = &record.at_stop {
        for open in stop.open_calls.iter().take(MAX_OPEN_CALLS) {
            lines.push(format!("open for {}: {}", brief(from_seconds(open.seconds)), open.call));
        }
    }
    for approval in &record.approvals {
        lines.push(format!("{} waits for a person: {}", approval.id, approval.describe()));
    }
    lines.join("\n")
}

fn changes(record: &Record) -> String {
    let mut lines = Vec::from_iter(record.describe_changes());
    lines.extend(record.describe_commits());
    lines.extend(record.pull_request().map(String::from));
    if let Some(changes) = &record.changes {
        lines.extend(changes.paths.iter().map(|path| path_on_one_line(path)));
        match changes.beyond(usize::MAX) {
            0 => {}
            more => lines.push(format!("and {more} more")),
        }
    }
    lines.join("\n")
}

fn warnings(record: &Record) -> Vec<String> {
    let mut warnings = Vec::new();
    for refusal in &record.refused {
        warnings.push(format!("the sandbox refused {}; allow it with {}", refusal.what, refusal.allow));
    }
    warnings.extend_from_slice(&record.warnings);
    warnings.truncate(MAX_WARNINGS);
    warnings
}

fn outputs(record: &Record) -> String {
    let delivery = record.delivery.clone().unwrap_or_default();
    let outputs = [
        ("run", Some(record.run.clone())),
        ("state", Some(record.state.to_string())),
        ("outcome", record.outcome.map(|outcome| outcome.to_string())),
        ("reason", record.reason.map(|reason| reason.to_string())),
        ("report", record.report.as_ref().map(|path| path.display().to_string())),
        ("changed_files", record.changes.as_ref().map(|changes| changes.files.to_string())),
        ("applied", Some(record.is_applied().unwrap_or(false).to_string())),
        ("branch", delivery.branch),
        ("pull_request", delivery.pull_request),
        ("dir", Some(record.dir.display().to_string())),
    ];
    let mut text = String::new();
    for (name, value) in outputs {
        // A line break in a value would start another output.
        let value = value.unwrap_or_default().replace(['\n', '\r'], "");
        text += &format!("{name}={value}\n");
    }
    text
}

/// `text` is fenced, so that nothing which an agent wrote can be a link or an image.
fn section(heading: &str, text: &str) -> String {
    let text = text.trim();
    if text.is_empty() {
        return String::new();
    }
    format!("{heading}\n\n{}\n\n", fenced(&inert(&cut_middle(text, MAX_SECTION_BYTES))))
}

fn table(record: &Record) -> String {
    let Seconds { model, tools, validation, paused, .. } = record.seconds;
    let times = [
        record.duration(Timestamp::now()),
        from_seconds(model),
        from_seconds(tools),
        from_seconds(validation),
        from_seconds(paused),
    ];
    format!(
        "| Run | Took | Model | Tools | Checks | Paused | Iterations | Cost |\n{}|\n| `{}` | {} | {} | {} |\n\n",
        "|---".repeat(8),
        one_line(&record.run, 64),
        times.map(brief).join(" | "),
        record.iterations,
        record.describe_cost(),
    )
}
