//! The journal as server-sent events. A stream is only an offset in the file, so a slow client costs
//! one buffer, holds nothing up and misses nothing.

use std::io::Write;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use shotclock_client::api::{EventsQuery, Until};
use shotclock_core::views::record::State as RunState;
use shotclock_store::{LineHead, RunFolder, Tail, lines_of, seq_of};
use tokio::sync::watch;
use tokio::time::timeout_at;

use crate::blocking::blocking;
use crate::http::extract::{RunInPath, header};
use crate::http::listen::ConnectionHandle;
use crate::http::problem::{Problem, Result};
use crate::http::slots::Slot;
use crate::http::state::SharedApp;

pub(super) const MEDIA_TYPE: &str = "text/event-stream";
pub(super) const LAST_EVENT_ID: &str = "Last-Event-ID";
/// A client shows that it has not stalled by taking a frame, so a long line is sent as several.
const FRAME_BYTES: u64 = 32 << 10;
const HEARTBEAT: &[u8] = b": heartbeat\n\n";

pub(super) async fn stream(
    State(app): State<SharedApp>,
    RunInPath(folder): RunInPath,
    Query(query): Query<EventsQuery>,
    Extension(connection): Extension<ConnectionHandle>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    let after = last_event_id(&headers)?.or(query.after).unwrap_or(0);
    let Some(slot) = app.slots.take(Instant::now(), connection) else {
        return Err(Problem::unavailable(
            "every slot for a stream is taken; try again, or raise --max-tails",
        ));
    };
    let changes = app.index.subscribe(&folder);
    let cursor = blocking(move || Cursor::after(&folder, after)).await?;
    let stream = Stream {
        cursor,
        changes,
        slot,
        until: query.until.unwrap_or(Until::End),
        heartbeat: app.heartbeat,
        last_sent: Instant::now(),
    };
    let frames = futures_util::stream::try_unfold(stream, |mut stream| async {
        let frame = stream.next_frame().await?;
        shotclock_store::Result::Ok(frame.map(|frame| (frame, stream)))
    });
    // `x-accel-buffering` keeps nginx from holding events back.
    Ok(([("content-type", MEDIA_TYPE), ("x-accel-buffering", "no")], Body::from_stream(frames)))
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<u64>> {
    let Some(id) = header(headers, LAST_EVENT_ID) else {
        return Ok(None);
    };
    match id.parse() {
        Ok(seq) => Ok(Some(seq)),
        Err(_) => Err(Problem::bad_request(format!("{LAST_EVENT_ID} is not the `seq` of an event"))),
    }
}

/// One client's stream.
struct Stream {
    cursor: Cursor,
    changes: watch::Receiver<()>,
    slot: Slot,
    until: Until,
    heartbeat: Duration,
    last_sent: Instant,
}

impl Stream {
    /// Called only when the connection has room for more. `None` closes the stream.
    async fn next_frame(&mut self) -> shotclock_store::Result<Option<Bytes>> {
        self.slot.set_untaken_since(None);
        // Catching up never waits, and must not keep the thread from other streams.
        tokio::task::coop::consume_budget().await;
        let frame = loop {
            self.changes.mark_unchanged();
            if let Some(frame) = self.cursor.read_frame()? {
                break frame;
            }
            if self.cursor.reached >= self.until {
                return Ok(None);
            }
            let heartbeat_at = self.last_sent + self.heartbeat;
            match timeout_at(heartbeat_at.into(), self.changes.changed()).await {
                Ok(Ok(())) => {}
                // The channel closes when the run is deleted.
                Ok(Err(_)) => return Ok(None),
                Err(_) => break Bytes::from_static(HEARTBEAT),
            }
        };
        self.last_sent = Instant::now();
        self.slot.set_untaken_since(Some(self.last_sent));
        Ok(Some(frame))
    }
}

/// A position in a journal, from which its lines are read as events.
struct Cursor {
    tail: Tail,
    /// What the last line that was read has brought the run to.
    reached: Until,
    /// The last frame ended in the middle of a long line.
    is_mid_line: bool,
}

impl Cursor {
    fn after(folder: &RunFolder, seq: u64) -> Result<Self> {
        let tail = Tail::after(folder, seq)?;
        let last_line = tail.head_of_last_line(LineHead::MAX_BYTES)?;
        let last_seq = seq_of(&last_line).unwrap_or(0);
        if last_seq != seq {
            return Err(Problem::bad_request(format!(
                "there is no event {seq} to go on from; the last is {last_seq}"
            )));
        }
        let reached = match reached_by(&last_line) {
            Some(reached) => reached,
            None => match folder.read()?.state {
                RunState::Ended => Until::End,
                RunState::Parked => Until::Rest,
                _ => Until::Now,
            },
        };
        Ok(Self { tail, reached, is_mid_line: false })
    }

    /// `None` at the journal's end. The read nearly always comes from the page cache, and so is quicker on
    /// this thread than on another.
    fn read_frame(&mut self) -> shotclock_store::Result<Option<Bytes>> {
        let lines = self.tail.read_in_pieces(FRAME_BYTES)?;
        if lines.is_empty() {
            return Ok(None);
        }
        let mut frame = Vec::with_capacity(lines.len() + lines.len() / 8);
        // A read gives whole lines, or one piece of a long one.
        if lines.ends_with(b"\n") {
            for line in lines_of(&lines) {
                self.push_piece(&mut frame, line);
                frame.push(b'\n');
                self.is_mid_line = false;
            }
        } else {
            self.push_piece(&mut frame, &lines);
            self.is_mid_line = true;
        }
        replace_carriage_returns(&mut frame);
        Ok(Some(frame.into()))
    }

    /// Adds a line or a part of one, after the event's field names if it is the line's start.
    fn push_piece(&mut self, frame: &mut Vec<u8>, piece: &[u8]) {
        if !self.is_mid_line {
            self.reached = reached_by(piece).unwrap_or(self.reached);
            match seq_of(piece) {
                Some(seq) => _ = write!(frame, "id: {seq}\ndata: "),
                // A damaged line goes out as a comment.
                None => frame.extend_from_slice(b": "),
            }
        }
        frame.extend_from_slice(piece);
    }
}

/// `None` for a line that leaves the run as it was, also if that is at rest.
fn reached_by(line: &[u8]) -> Option<Until> {
    match LineHead::parse(line).and_then(LineHead::kind) {
        Some("run_ended") => Some(Until::End),
        Some("run_parked") => Some(Until::Rest),
        Some("delivery") => None,
        _ => Some(Until::Now),
    }
}

/// A call's input is stored as the agent wrote it. In JSON a carriage return is white space, but in an
/// event stream it would end the field.
fn replace_carriage_returns(frame: &mut [u8]) {
    // Searching is much quicker than the loop, and nearly every frame has none.
    if !frame.contains(&b'\r') {
        return;
    }
    for byte in frame {
        if *byte == b'\r' {
            *byte = b' ';
        }
    }
}
