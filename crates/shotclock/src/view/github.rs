//! Telling GitHub Actions how a run ended: an annotation, the step's summary and its outputs.

use std::fs::File;
use std::io::Write;

use jiff::Timestamp;
use shotclock_core::job::Location;
use shotclock_core::text::{cut_middle, fenced, inert, one_line};
use shotclock_core::time::{brief, from_seconds};
use shotclock_core::usage::cost;
use shotclock_core::views::record::{Record, Seconds};

use crate::remedy;

/// GitHub drops a summary of more than 1 MiB, and shows ten warnings.
const TEXT_BYTES: usize = 32 << 10;
const MOST_WARNINGS: usize = 9;

pub fn is_here() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some()
}

fn annotate(level: &str, properties: &[(&str, &str)], message: &str) {
    let data = |text: &str| inert(text).replace('%', "%25").replace('\n', "%0A");
    let property = |(name, value): &(&str, &str)| {
        format!("{name}={}", data(value).replace(':', "%3A").replace(',', "%2C"))
    };
    let properties = properties.iter().map(property).collect::<Vec<_>>().join(",");
    _ = writeln!(std::io::stderr(), "::{level} {properties}::{}", data(&cut_middle(message, 4096)));
}

fn append(variable: &str, text: &str) {
    let Some(path) = std::env::var_os(variable) else { return };
    if let Err(error) = File::options()
        .append(true)
        .create(true)
        .open(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
    {
        annotate("warning", &[("title", "shotclock")], &format!("could not write to {variable}: {error}"));
    }
}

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

pub fn report_run(record: &Record) {
    let title = format!("shotclock: {}", record.status());
    let cause = cause(record);
    if record.outcome.is_none_or(|outcome| !outcome.is_fine()) {
        annotate("error", &[("title", &title)], &cause);
    }
    let refusals = record
        .refused
        .iter()
        .map(|refusal| format!("the sandbox refused {}; allow it with {}", refusal.what, refusal.allow));
    let warnings: Vec<_> = refusals.chain(record.warnings.iter().cloned()).take(MOST_WARNINGS).collect();
    warnings.iter().for_each(|warning| annotate("warning", &[("title", "shotclock")], warning));

    let outputs = [
        ("run", Some(record.run.clone())),
        ("state", Some(record.state.to_string())),
        ("outcome", record.outcome.map(|outcome| outcome.to_string())),
        ("reason", record.reason.map(|reason| reason.to_string())),
        ("report", record.report.as_ref().map(|path| path.display().to_string())),
        ("dir", Some(record.dir.display().to_string())),
    ];
    append(
        "GITHUB_OUTPUT",
        &outputs
            .map(|(name, value)| format!("{name}={}\n", value.unwrap_or_default().replace(['\n', '\r'], "")))
            .concat(),
    );

    // Fenced, so that nothing which an agent wrote can be a link or an image.
    let section = |heading: &str, text: &str| match text.trim() {
        "" => String::new(),
        text => format!("{heading}\n\n{}\n\n", fenced(&inert(&cut_middle(text, TEXT_BYTES)))),
    };
    let sections = [
        section(&format!("### {title}"), &cause),
        table(record),
        section("#### Summary", record.summary.as_deref().unwrap_or_default()),
        section("#### Warnings", &warnings.join("\n")),
    ];
    append("GITHUB_STEP_SUMMARY", &sections.concat());
}

fn cause(record: &Record) -> String {
    let open = record.at_stop.iter().flat_map(|stop| &stop.open_calls).take(3);
    let open = open.map(|open| format!("open for {}: {}", brief(from_seconds(open.seconds)), open.call));
    let pending = record
        .approvals
        .iter()
        .map(|approval| format!("{} waits for a person: {}", approval.id, approval.describe()));
    record.message.iter().cloned().chain(open).chain(pending).collect::<Vec<_>>().join("\n")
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
        cost(record.usage.cost_usd),
    )
}
