//! One run's page, served or as a file.

use std::path::Path;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytesize::ByteSize;
use jiff::Timestamp;
use serde::Deserialize;
use shotclock_client::api::Pending;
use shotclock_client::control;
use shotclock_client::http::escaped;
use shotclock_core::change::needs_a_look;
use shotclock_core::resumption;
use shotclock_core::text::{cut_middle, inert, one_line, path_on_one_line};
use shotclock_core::time::{brief, clock, from_seconds};
use shotclock_core::views::record::{self, Record};
use shotclock_store::{At, RunFolder};

use super::drawing::tone;
use super::excerpt::Excerpt;
use super::frame::{Frame, respond};
use super::timeline::Chart;
use super::transcript::{Transcript, Window};
use crate::access::Role;
use crate::blocking::blocking;
use crate::http::extract::RunInPath;
use crate::http::problem::Result;
use crate::http::state::SharedApp;

const SERVED_WINDOW: Window = Window { max_entries: 400, max_bytes: 512 << 10, after: 0, until: None };
const FILE_WINDOW: Window = Window { max_entries: 10_000, max_bytes: 16 << 20, ..SERVED_WINDOW };
const MAX_FILES_SHOWN: usize = 200;
const MAX_FEEDBACK_SHOWN: u32 = 20;
const MAX_PROSE_BYTES: usize = 8 << 10;
const MAX_DELIVERY_BYTES: usize = 400;
const MAX_MODEL_BYTES: usize = 100;
/// A shorter pause, or wait in the queue, is not worth a fact.
const MIN_WAIT_SECONDS: f64 = 0.5;
/// The script sends this header once its page shows a run that has ended.
const ENDED_HEADER: &str = "shotclock-ended";

/// Which of the journal's entries the page is to show, by their `seq`.
#[derive(Deserialize)]
pub(super) struct RunQuery {
    after: Option<u64>,
    until: Option<u64>,
    /// Render the page as `show --html` would.
    #[serde(default)]
    file: bool,
}

/// Everything that is shown of one run.
#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    frame: Frame,
    record: Record,
    requests: Vec<Pending>,
    chart: Option<Chart>,
    transcript: Transcript,
    /// The transcript stops short of the journal's end.
    is_past: bool,
    feedback: Vec<Feedback>,
    report: Option<Excerpt>,
    patch: Option<Excerpt>,
    files: Vec<ListedFile>,
    now: Timestamp,
}

/// What the agent was told after one iteration.
struct Feedback {
    iteration: u32,
    excerpt: Excerpt,
}

/// One of the run's files.
struct ListedFile {
    name: String,
    size: ByteSize,
}

/// One labelled figure under the page's heading.
struct Fact {
    name: &'static str,
    value: String,
}

impl RunPage {
    fn read(frame: Frame, folder: &RunFolder, window: Window) -> shotclock_store::Result<Self> {
        let record = control::reconciled_record(folder)?;
        let now = Timestamp::now();
        let files = folder.files().take(MAX_FILES_SHOWN);
        Ok(Self {
            frame,
            requests: Pending::all_of(record.clone()).collect(),
            chart: Chart::of(&control::timeline(folder)?, &record, now),
            transcript: Transcript::read(folder, window, record.started)?,
            is_past: window.until.is_some(),
            feedback: latest_feedback(folder, record.iterations),
            report: record.report.as_ref().and_then(|path| Excerpt::of(folder, path)),
            patch: Excerpt::of(folder, &folder.patch()),
            files: files.map(|(name, bytes)| ListedFile { name, size: ByteSize(bytes) }).collect(),
            record,
            now,
        })
    }

    fn read_as_file(folder: &RunFolder) -> shotclock_store::Result<Self> {
        Self::read(Frame { is_file: true, ..Frame::default() }, folder, FILE_WINDOW)
    }

    fn file_url(&self, name: &str) -> String {
        let segments: Vec<_> = name.split('/').map(escaped).collect();
        format!("/v1/runs/{}/files/{}", self.record.run, segments.join("/"))
    }

    /// The address of an entry: on this page if it is there, or else on a page that ends a little after it.
    fn entry_url(&self, &seq: &u64) -> String {
        // An update has only the newest entries, and cannot tell which ones the browser has.
        let is_shown = !self.frame.is_update && (self.transcript.first..=self.transcript.last).contains(&seq);
        if is_shown || self.frame.is_file {
            return format!("#e{seq}");
        }
        format!("?until={}#e{seq}", seq + SERVED_WINDOW.max_entries as u64 / 4)
    }

    fn prose(&self, text: &str) -> String {
        inert(&cut_middle(text.trim(), MAX_PROSE_BYTES))
    }

    fn needs_a_look(&self, path: &str) -> bool {
        needs_a_look(Path::new(path))
    }

    fn is_ended(&self) -> bool {
        self.record.state == record::State::Ended
    }

    fn can_resume(&self) -> bool {
        resumption::check_run(&self.record).is_ok() && self.requests.is_empty()
    }

    fn facts(&self) -> Vec<Fact> {
        let record = &self.record;
        let mut facts = Vec::new();
        let mut add = |name, value| facts.push(Fact { name, value });

        add(if self.is_ended() { "Took" } else { "So far" }, brief(record.duration(self.now)));
        if record.iterations > 0 {
            add(
                "Iteration",
                format!("{} of {}", record.iterations, record.max_iterations.max(record.iterations)),
            );
        }
        if record.usage.cost_usd.is_some() {
            add("Cost", record.describe_cost());
        }
        let tokens: Vec<_> = record.usage.describe_tokens().collect();
        if !tokens.is_empty() {
            add("Tokens", tokens.join(", ").replace(" tokens", ""));
        }
        if record.seconds.paused >= MIN_WAIT_SECONDS {
            add("Paused", brief(from_seconds(record.seconds.paused)));
        }
        if record.seconds.queued >= MIN_WAIT_SECONDS {
            add("Queued", brief(from_seconds(record.seconds.queued)));
        }
        if let Some(agent) = record.agent {
            add("Agent", agent.to_string());
        }
        if let Some(model) = &record.model {
            add("Model", one_line(model, MAX_MODEL_BYTES));
        }
        if let Some(changes) = record.describe_changes() {
            add("Changes", changes);
        }
        if let Some(commits) = record.describe_commits() {
            add("Commits", one_line(&commits, MAX_DELIVERY_BYTES));
        }
        if let Some(url) = record.pull_request() {
            add("Pull request", one_line(url, MAX_DELIVERY_BYTES));
        }
        add("Sandbox", record.sandbox.to_string());
        add("Started", record.started.strftime("%Y-%m-%d %H:%M UTC").to_string());
        facts
    }
}

fn latest_feedback(folder: &RunFolder, iterations: u32) -> Vec<Feedback> {
    let mut feedback = Vec::new();
    for iteration in iterations.saturating_sub(MAX_FEEDBACK_SHOWN) + 1..=iterations {
        if let Some(excerpt) = Excerpt::of(folder, &folder.feedback(iteration)) {
            feedback.push(Feedback { iteration, excerpt });
        }
    }
    feedback
}

pub(super) async fn page(
    State(app): State<SharedApp>,
    Extension(role): Extension<Role>,
    RunInPath(folder): RunInPath,
    headers: HeaderMap,
    Query(query): Query<RunQuery>,
) -> Result<Response> {
    blocking(move || {
        if query.file {
            return Ok(respond(StatusCode::OK, &RunPage::read_as_file(&folder)?));
        }
        let window = Window { after: query.after.unwrap_or(0), until: query.until, ..SERVED_WINDOW };
        let page = RunPage::read(Frame::new(&app, role, "runs", &headers), &folder, window)?;
        let has_seen_end = page.frame.is_update && headers.contains_key(ENDED_HEADER);
        if has_seen_end && page.is_ended() && page.transcript.last == window.after {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        Ok(respond(StatusCode::OK, &page))
    })
    .await
}

/// The run's page as one file, which has no script and loads nothing.
pub fn standalone_page(folder: &RunFolder) -> shotclock_store::Result<String> {
    RunPage::read_as_file(folder)?.render().map_err(std::io::Error::other).at("draw", &folder.dir)
}

#[cfg(test)]
mod tests {
    use shotclock_core::job::Draft;
    use shotclock_core::journal::{Changes, Delivery, FileStat};
    use shotclock_runner::offline::queue::{Submission, submit};
    use shotclock_store::Home;

    use super::*;

    #[test]
    fn the_changed_files_are_listed_from_those_that_need_a_look() {
        let root = tempfile::tempdir().unwrap();
        let claim = Home::at(root.path()).unwrap().claim(None).unwrap();
        let folder = claim.folder.clone();
        let draft = Draft::from_table("prompt = 'p'\nagent.kind = 'claude'".parse().unwrap());
        submit(
            claim,
            Submission { draft, files: Vec::new(), traceparent: None, is_for_a_pod: true, membership: None },
        )
        .unwrap();

        let mut page = RunPage::read_as_file(&folder).unwrap();
        let files =
            ["<b>\u{202e}", "Makefile"].map(|path| FileStat { path: path.into(), added: 1, removed: 0 });
        page.record.changes = Some(Changes::new(files, ["dist/".to_owned()]));
        page.record.delivery = Some(Delivery::default());
        let html = page.render().unwrap();
        let mut rest = html.split_once("Changed files").unwrap().1;
        for part in
            ["2 files, +2 -0, not applied", "Makefile", "needs a look", r"&#60;b&#62;\u{202e}", "dist/"]
        {
            rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part} in {rest}")).1;
        }
    }
}
