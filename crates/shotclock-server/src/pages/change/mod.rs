//! A run's change, file by file. It is read from `changes.patch`, which is redacted.

mod files;
mod lines;

use std::fs::File;
use std::io::{self, BufReader};
use std::os::unix::fs::FileExt;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use shotclock_core::text::path_on_one_line;
use shotclock_store::{At, RunFolder};

use self::files::{ChangedFile, files_in};
use self::lines::{ShownLine, lines_in};
use super::frame::{Frame, respond};
use crate::access::Role;
use crate::blocking::blocking;
use crate::http::extract::{PathParams, RunInPath};
use crate::http::problem::{Problem, Result};
use crate::http::state::SharedApp;

const MAX_FILES: usize = 3000;
/// The most of one file that is shown unfolded.
const UNFOLDED_FILE: Room = Room { lines: 600, bytes: 64 << 10 };
/// The most that is unfolded in all, which keeps the page quick to draw.
const UNFOLDED: Room = Room { lines: 2500, bytes: 512 << 10 };
/// What a page of one file has, and what an export has of the folded files.
const LARGE: Room = Room { lines: 30_000, bytes: 4 << 20 };

#[derive(Clone, Copy)]
struct Room {
    lines: usize,
    bytes: u64,
}

impl Room {
    fn holds(self, file: &ChangedFile) -> bool {
        file.lines <= self.lines && file.bytes() <= self.bytes
    }

    /// Returns whether `file` has fitted.
    fn take(&mut self, file: &ChangedFile) -> bool {
        let fits = self.holds(file);
        if fits {
            *self = Self { lines: self.lines - file.lines, bytes: self.bytes - file.bytes() };
        }
        fits
    }
}

pub(super) struct Change {
    /// Those that need a look first, and the generated ones last.
    pub files: Vec<ShownFile>,
    pub files_left_out: usize,
}

pub(super) struct ShownFile {
    pub file: ChangedFile,
    /// Why its lines are not open on the page.
    pub folded_as: Option<&'static str>,
    /// Empty if they are not on the page at all.
    pub lines: Vec<ShownLine>,
}

impl Change {
    /// An export has no server to ask, so it holds the lines of folded files too.
    pub fn read(folder: &RunFolder, is_an_export: bool) -> io::Result<Self> {
        let patch = match folder.open_file(RunFolder::PATCH) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self { files: Vec::new(), files_left_out: 0 });
            }
            patch => patch?,
        };
        let mut files = files_in(BufReader::new(&patch))?;
        files.sort_by_key(|file| (!file.needs_a_look, file.is_generated));
        let mut change = Self { files: Vec::new(), files_left_out: files.len().saturating_sub(MAX_FILES) };
        let (mut unfolded, mut folded) = (UNFOLDED, LARGE);
        for file in files.into_iter().take(MAX_FILES) {
            let folded_as = if file.lines == 0 {
                None
            } else if file.is_generated {
                Some("generated")
            } else if !UNFOLDED_FILE.holds(&file) {
                Some("large")
            } else {
                (!unfolded.take(&file)).then_some("folded")
            };
            let is_on_the_page = folded_as.is_none() || (is_an_export && folded.take(&file));
            let lines = if is_on_the_page { read_lines(&patch, &file)? } else { Vec::new() };
            change.files.push(ShownFile { file, folded_as, lines });
        }
        Ok(change)
    }
}

/// As many of the file's lines as [`LARGE`] holds.
fn read_lines(patch: &File, file: &ChangedFile) -> io::Result<Vec<ShownLine>> {
    let mut bytes = vec![0; file.bytes().min(LARGE.bytes) as usize];
    patch.read_exact_at(&mut bytes, file.hunks.start)?;
    let end = memchr::memchr_iter(b'\n', &bytes).take(LARGE.lines).last().unwrap_or(bytes.len());
    let mut hunks = String::new();
    // Two bytes that are no UTF-8 must not look alike.
    for chunk in bytes[..end].utf8_chunks() {
        hunks += chunk.valid();
        hunks.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    Ok(lines_in(&hunks))
}

/// One file of a change, on a page of its own.
#[derive(Template)]
#[template(path = "changed_file.html")]
struct FilePage {
    frame: Frame,
    run: String,
    shown: ShownFile,
}

pub(super) async fn page_of_file(
    State(app): State<SharedApp>,
    Extension(role): Extension<Role>,
    RunInPath(folder): RunInPath,
    params: PathParams,
    headers: HeaderMap,
) -> Result<Response> {
    blocking(move || {
        let missing = || Problem::not_found(format!("the change of run {} has no such file", folder.id));
        let patch = folder.open_file(RunFolder::PATCH).map_err(|_| missing())?;
        let mut files = files_in(BufReader::new(&patch)).at("read", &folder.patch())?.into_iter();
        let file = files.find(|file| params.get("file").parse() == Ok(file.number)).ok_or_else(missing)?;
        let lines = read_lines(&patch, &file).at("read", &folder.patch())?;
        let frame = Frame::new(&app, role, "runs", &headers);
        let shown = ShownFile { file, folded_as: None, lines };
        Ok(respond(StatusCode::OK, &FilePage { frame, run: folder.id.clone(), shown }))
    })
    .await
}
