//! One run's page, served or as a file.

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use bytesize::ByteSize;
use jiff::Timestamp;
use serde::Deserialize;
use shotclock_client::control;
use shotclock_client::http::escaped;
use shotclock_core::journal::Process;
use shotclock_core::outcome::{Outcome, Reason};
use shotclock_core::resumption;
use shotclock_core::text::{count, cut_middle, inert, path_on_one_line};
use shotclock_core::time::{brief, clock, from_seconds};
use shotclock_core::views::record::{self, Record};
use shotclock_store::{At, RemoteRun, RunFolder};

use super::card::Card;
use super::drawing::tone;
use super::facts::Fact;
use super::frame::{Frame, respond};
use super::results::Results;
use super::timeline::Chart;
use super::transcript::{Stretch, Transcript, Window};
use crate::access::Role;
use crate::blocking::blocking;
use crate::http::extract::{PathParams, RunInPath, header};
use crate::http::problem::Result;
use crate::http::state::SharedApp;

const SERVED_WINDOW: Window =
    Window { max_entries: 400, max_bytes: 512 << 10, stretch: Stretch::Latest { after: 0 } };
const FILE_WINDOW: Window = Window { max_entries: 10_000, max_bytes: 16 << 20, ..SERVED_WINDOW };
/// How many entries before the one that a link is for are on its page.
const LEAD_IN: u64 = 20;
const MAX_FILES_SHOWN: usize = 200;
const MAX_PROSE_BYTES: usize = 8 << 10;
/// The script sends the version of the results that it has in this header.
const RESULTS_HEADER: &str = "shotclock-results";

/// Which of the journal's entries the page is to show, by their `seq`.
#[derive(Deserialize)]
pub(super) struct RunQuery {
    after: Option<u64>,
    until: Option<u64>,
    from: Option<u64>,
    /// Render the page as `show --html` would.
    #[serde(default)]
    file: bool,
}

impl RunQuery {
    fn stretch(&self) -> Stretch {
        match (self.from, self.until) {
            (Some(seq), _) => Stretch::From(seq),
            (None, Some(seq)) => Stretch::Until(seq),
            (None, None) => Stretch::Latest { after: self.after.unwrap_or(0) },
        }
    }
}

/// Everything that is shown of one run.
#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    frame: Frame,
    record: Record,
    cards: Vec<Card>,
    /// `None` if the browser has this version already.
    results: Option<Results>,
    results_version: String,
    chart: Option<Chart>,
    transcript: Transcript,
    /// Those that are live, or that were when a limit stopped the agent.
    processes: Vec<Process>,
    files: Vec<ListedFile>,
    has_more_files: bool,
    /// The change is on this machine, where it can be applied.
    is_here: bool,
    now: Timestamp,
}

/// One of the run's files.
struct ListedFile {
    name: String,
    size: ByteSize,
}

impl RunPage {
    fn read(
        frame: Frame,
        folder: &RunFolder,
        window: Window,
        known: Option<String>,
    ) -> shotclock_store::Result<Self> {
        let record = control::reconciled_record(folder)?;
        let now = Timestamp::now();
        let mut files = folder.files().map(|(name, bytes)| ListedFile { name, size: ByteSize(bytes) });
        let results_version = Results::version(folder, &record);
        let is_known = known.as_ref() == Some(&results_version);
        Ok(Self {
            cards: Card::all_of(folder, &record, false),
            results: if is_known { None } else { Some(Results::read(folder, &record, frame.is_file)?) },
            results_version,
            chart: Chart::of(&control::timeline(folder)?, &record, now),
            transcript: Transcript::read(folder, window, record.started)?,
            processes: match &record.at_stop {
                None if record.has_a_runner() => control::processes(folder),
                stop => stop.iter().flat_map(|stop| stop.processes.clone()).collect(),
            },
            files: files.by_ref().take(MAX_FILES_SHOWN).collect(),
            has_more_files: files.next().is_some(),
            is_here: matches!(RemoteRun::read(folder), Ok(None)),
            frame,
            record,
            now,
        })
    }

    fn read_as_file(folder: &RunFolder) -> shotclock_store::Result<Self> {
        Self::read(Frame::of_a_file(), folder, FILE_WINDOW, None)
    }

    fn file_url(&self, name: &str) -> String {
        let segments: Vec<_> = name.split('/').map(escaped).collect();
        format!("/v1/runs/{}/files/{}", self.record.run, segments.join("/"))
    }

    /// The address of a page that has the entry. The script stays on its own page if that has it too.
    fn entry_url(&self, &seq: &u64) -> String {
        if !self.frame.is_file {
            format!("?from={}#e{seq}", seq.saturating_sub(LEAD_IN))
        } else if seq >= self.transcript.first {
            format!("#e{seq}")
        } else {
            "#transcript".into()
        }
    }

    fn prose(&self, text: &str) -> String {
        inert(&cut_middle(text.trim(), MAX_PROSE_BYTES))
    }

    /// The changed files that are too large for the patch.
    fn paths_not_in(&self, results: &Results) -> Vec<&String> {
        let files = || results.change.files.iter().map(|shown| &shown.file);
        let is_shown = |path: &String| {
            files().any(|file| file.path == *path || file.renamed_from.as_ref() == Some(path))
        };
        let paths = self.record.changes.iter().flat_map(|changes| &changes.paths);
        paths.filter(|path| results.change.files_left_out == 0 && !is_shown(path)).collect()
    }

    /// A record may have come from another machine, so only an address of the web becomes a link.
    fn pull_request(&self) -> Option<&str> {
        self.record.pull_request().filter(|url| url.starts_with("https://") || url.starts_with("http://"))
    }

    fn is_ended(&self) -> bool {
        self.record.state == record::State::Ended
    }

    fn has_succeeded(&self) -> bool {
        self.record.outcome == Some(Outcome::Succeeded)
    }

    fn has_passed(&self) -> bool {
        matches!(self.record.outcome, Some(Outcome::Succeeded | Outcome::Undelivered))
    }

    /// Whether a decision has not been able to wake the run.
    fn is_stalled(&self) -> bool {
        self.record.state == record::State::Parked && self.cards.is_empty()
    }

    fn can_resume(&self) -> bool {
        resumption::check_run(&self.record).is_ok() && self.cards.is_empty()
    }

    fn can_deliver(&self) -> bool {
        let is_sound = !matches!(self.record.reason, Some(Reason::Tampered | Reason::Audit));
        self.is_here && self.is_ended() && is_sound && self.record.is_applied().is_some()
    }
}

pub(super) async fn page(
    State(app): State<SharedApp>,
    Extension(role): Extension<Role>,
    RunInPath(folder): RunInPath,
    (params, uri, headers): (PathParams, Uri, HeaderMap),
    Query(query): Query<RunQuery>,
) -> Result<Response> {
    // `last` or a prefix may mean another run by the time of the page's next update.
    if params.get("id") != folder.id {
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        return Ok(Redirect::to(&format!("/runs/{}{query}", folder.id)).into_response());
    }
    blocking(move || {
        if query.file {
            return Ok(respond(StatusCode::OK, &RunPage::read_as_file(&folder)?));
        }
        let frame = Frame::new(&app, role, "runs", &headers);
        let window = Window { stretch: query.stretch(), ..SERVED_WINDOW };
        Ok(respond(StatusCode::OK, &RunPage::read(frame, &folder, window, header(&headers, RESULTS_HEADER))?))
    })
    .await
}

/// The run's page as one file, which has no script and loads nothing.
pub fn standalone_page(folder: &RunFolder) -> shotclock_store::Result<String> {
    RunPage::read_as_file(folder)?.render().map_err(std::io::Error::other).at("draw", &folder.dir)
}
