//! One run's page, served or as a file.

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytesize::ByteSize;
use jiff::Timestamp;
use serde::Deserialize;
use shotclock_client::control;
use shotclock_client::http::escaped;
use shotclock_core::resumption;
use shotclock_core::text::{cut_middle, inert};
use shotclock_core::time::{brief, clock, from_seconds};
use shotclock_core::usage::cost;
use shotclock_core::views::record::{self, Record};
use shotclock_store::{At, RunFolder};

use super::excerpt::Excerpt;
use super::timeline::Chart;
use super::transcript::{Transcript, Window};
use super::{Frame, show, tone};
use crate::access::Role;
use crate::blocking::blocking;
use crate::http::extract::RunInPath;
use crate::http::problem::Result;
use crate::http::state::SharedApp;
use shotclock_client::api::Pending;

const ON_A_PAGE: Window = Window { entries: 400, bytes: 512 << 10, after: 0, until: u64::MAX };
const IN_A_FILE: Window = Window { entries: 10_000, bytes: 16 << 20, ..ON_A_PAGE };
const MOST_FILES: usize = 200;
const MOST_FEEDBACK: u32 = 20;

#[derive(Deserialize)]
pub(super) struct Stretch {
    after: Option<u64>,
    until: Option<u64>,
    /// Draw it as `show --html` would.
    file: Option<bool>,
}

#[derive(Template)]
#[template(path = "run.html")]
struct Page {
    frame: Frame,
    record: Record,
    requests: Vec<Pending>,
    chart: Option<Chart>,
    transcript: Transcript,
    /// The transcript stops short of the journal's end.
    is_past: bool,
    feedback: Vec<(u32, Excerpt)>,
    report: Option<Excerpt>,
    patch: Option<Excerpt>,
    files: Vec<(String, ByteSize)>,
    now: Timestamp,
}

impl Page {
    fn read(frame: Frame, folder: &RunFolder, window: Window) -> shotclock_store::Result<Self> {
        let (record, now) = (control::reconciled_record(folder)?, Timestamp::now());
        let latest = record.iterations.saturating_sub(MOST_FEEDBACK) + 1..=record.iterations;
        Ok(Self {
            frame,
            requests: Pending::all_of(record.clone()).collect(),
            chart: Chart::of(&control::timeline(folder)?, &record, now),
            transcript: Transcript::read(folder, window, record.started)?,
            is_past: window.until != u64::MAX,
            feedback: latest
                .filter_map(|number| Some((number, Excerpt::of(folder, &folder.feedback(number))?)))
                .collect(),
            report: record.report.as_ref().and_then(|path| Excerpt::of(folder, path)),
            patch: Excerpt::of(folder, &folder.patch()),
            files: folder.files().take(MOST_FILES).map(|(name, bytes)| (name, ByteSize(bytes))).collect(),
            record,
            now,
        })
    }

    fn as_a_file(folder: &RunFolder) -> shotclock_store::Result<Self> {
        Self::read(Frame { is_file: true, ..Frame::default() }, folder, IN_A_FILE)
    }

    fn file_url(&self, name: &str) -> String {
        format!(
            "/v1/runs/{}/files/{}",
            self.record.run,
            name.split('/').map(escaped).collect::<Vec<_>>().join("/")
        )
    }

    fn entry_url(&self, seq: &u64) -> String {
        match self.frame.is_file
            || (*seq >= self.transcript.first && *seq <= self.transcript.last && !self.frame.is_update)
        {
            true => format!("#e{seq}"),
            false => format!("?until={}#e{seq}", seq + ON_A_PAGE.entries as u64 / 4),
        }
    }

    fn prose(&self, text: &str) -> String {
        inert(&cut_middle(text.trim(), 8 << 10))
    }

    fn is_ended(&self) -> bool {
        self.record.state == record::State::Ended
    }

    fn can_resume(&self) -> bool {
        resumption::check_run(&self.record).is_ok() && self.requests.is_empty()
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let record = &self.record;
        let tokens =
            Some(record.usage.describe_tokens().collect::<Vec<_>>().join(", ").replace(" tokens", ""))
                .filter(|tokens| !tokens.is_empty());
        let time = |seconds: f64| (seconds >= 0.5).then(|| brief(from_seconds(seconds)));
        let facts = [
            (if self.is_ended() { "Took" } else { "So far" }, Some(brief(record.duration(self.now)))),
            (
                "Iteration",
                (record.iterations > 0).then(|| {
                    format!("{} of {}", record.iterations, record.max_iterations.max(record.iterations))
                }),
            ),
            ("Cost", record.usage.cost_usd.map(|_| cost(record.usage.cost_usd))),
            ("Tokens", tokens),
            ("Paused", time(record.seconds.paused)),
            ("Queued", time(record.seconds.queued)),
            ("Agent", record.agent.map(|kind| kind.to_string())),
            ("Sandbox", Some(record.sandbox.to_string())),
            ("Started", Some(record.started.strftime("%Y-%m-%d %H:%M UTC").to_string())),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

pub(super) async fn page(
    State(app): State<SharedApp>,
    Extension(role): Extension<Role>,
    RunInPath(folder): RunInPath,
    headers: HeaderMap,
    Query(stretch): Query<Stretch>,
) -> Result<Response> {
    blocking(move || {
        if stretch.file == Some(true) {
            return Ok(show(StatusCode::OK, &Page::as_a_file(&folder)?));
        }
        let window = Window {
            after: stretch.after.unwrap_or(0),
            until: stretch.until.unwrap_or(u64::MAX),
            ..ON_A_PAGE
        };
        let page = Page::read(Frame::new(&app, role, "runs", &headers), &folder, window)?;
        let has_no_news = page.frame.is_update
            && page.is_ended()
            && page.transcript.last == window.after
            && headers.contains_key("shotclock-ended");
        Ok(if has_no_news { StatusCode::NO_CONTENT.into_response() } else { show(StatusCode::OK, &page) })
    })
    .await
}

/// The run's page as one file, which has no script and loads nothing.
pub fn standalone_page(folder: &RunFolder) -> shotclock_store::Result<String> {
    Page::as_a_file(folder)?.render().map_err(std::io::Error::other).at("draw", &folder.dir)
}
