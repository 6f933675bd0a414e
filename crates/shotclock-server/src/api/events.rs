//! The journal as server-sent events. A stream is only a place in the file, so a slow client costs
//! one buffer, holds nothing up and misses nothing.

use std::io::Write;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use shotclock_store::{Tail, lines_of, seq_of};
use tokio::sync::watch;

use super::{LAST_EVENT_ID, header};
use crate::extract::Found;
use crate::listen::Hangup;
use crate::problem::{Problem, Result};
use crate::slots::Slot;
use crate::{Shared, blocking};
use shotclock_client::api::{Resumption, Until};

pub(super) const MEDIA_TYPE: &str = "text/event-stream";
/// A lease is renewed for each frame, so a long line takes several.
const FRAME_BYTES: u64 = 32 << 10;
const HEARTBEAT: &[u8] = b": heartbeat\n\n";
/// `seq`, `prev`, `time` and `type` come first, in less than this.
const HEAD_BYTES: usize = 160;

pub(super) async fn stream(
    State(app): State<Shared>,
    Found(folder): Found,
    Query(resumption): Query<Resumption>,
    Extension(hangup): Extension<Hangup>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    let last_id = header(&headers, LAST_EVENT_ID).map(|id| id.parse()).transpose();
    let last_id =
        last_id.map_err(|_| Problem::bad_request(format!("{LAST_EVENT_ID} is not the `seq` of an event")))?;
    let after = last_id.or(resumption.after).unwrap_or(0);
    let full = || {
        Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "every slot for a stream is taken; try again, or raise --max-tails",
        )
    };
    let slot = app.slots.take(Instant::now(), hangup).ok_or_else(full)?;
    let bell = app.index.subscribe(&folder);
    let (tail, last) = blocking(move || {
        Tail::after(&folder, after)
            .and_then(|tail| tail.head_of_last_line(HEAD_BYTES as u64).map(|last| (tail, last)))
    })
    .await?;
    let found = seq_of(&last).unwrap_or(0);
    if found != after {
        return Err(Problem::bad_request(format!(
            "there is no event {after} to go on from; the last is {found}"
        )));
    }
    let (until, heartbeat) = (resumption.until.unwrap_or(Until::End), app.heartbeat);
    let stream = Stream {
        tail,
        bell,
        slot,
        until,
        heartbeat,
        last_sent: Instant::now(),
        reached: reached_by(&last),
        is_in_a_line: false,
    };
    let frames = futures_util::stream::try_unfold(stream, |mut stream| async {
        stream.next_frame().await.map(|frame| frame.map(|frame| (frame, stream)))
    });
    // The second keeps nginx from holding events back.
    Ok(([("content-type", MEDIA_TYPE), ("x-accel-buffering", "no")], Body::from_stream(frames)))
}

struct Stream {
    tail: Tail,
    bell: watch::Receiver<()>,
    slot: Slot,
    until: Until,
    heartbeat: Duration,
    last_sent: Instant,
    /// What the last line that was read has brought the run to.
    reached: Until,
    is_in_a_line: bool,
}

fn reached_by(line: &[u8]) -> Until {
    match line[..line.len().min(HEAD_BYTES)].split(|byte| *byte == b',').nth(3) {
        Some(br#""type":"run_ended""#) => Until::End,
        Some(br#""type":"run_parked""#) => Until::Rest,
        _ => Until::Now,
    }
}

impl Stream {
    /// Called only when the connection has room for more.
    async fn next_frame(&mut self) -> shotclock_store::Result<Option<Bytes>> {
        self.slot.set_untaken_since(None);
        // Catching up never waits, and must not keep the thread from other streams.
        tokio::task::coop::consume_budget().await;
        let frame = loop {
            self.bell.mark_unchanged();
            // Nearly always from the page cache, and so quicker here than on another thread.
            let lines = self.tail.read_in_pieces(FRAME_BYTES)?;
            if !lines.is_empty() {
                break self.frame(&lines).into();
            }
            if self.reached >= self.until {
                return Ok(None);
            }
            match tokio::time::timeout_at((self.last_sent + self.heartbeat).into(), self.bell.changed()).await
            {
                Ok(Ok(())) => {}
                // The run has been deleted.
                Ok(Err(_)) => return Ok(None),
                Err(_) => break Bytes::from_static(HEARTBEAT),
            }
        };
        self.last_sent = Instant::now();
        self.slot.set_untaken_since(Some(self.last_sent));
        Ok(Some(frame))
    }

    /// `lines` are whole, or one piece of a long one.
    fn frame(&mut self, lines: &[u8]) -> Vec<u8> {
        let mut events = Vec::with_capacity(lines.len() + lines.len() / 8);
        let is_unfinished = !lines.ends_with(b"\n");
        for piece in lines_of(lines).chain(is_unfinished.then_some(lines)) {
            if !std::mem::replace(&mut self.is_in_a_line, is_unfinished) {
                self.reached = reached_by(piece);
                // A damaged line goes out as a comment.
                _ = match seq_of(piece) {
                    Some(seq) => write!(events, "id: {seq}\ndata: "),
                    None => write!(events, ": "),
                };
            }
            events.extend_from_slice(piece);
            events.extend((!is_unfinished).then_some(b'\n'));
        }
        // A call's input is kept as the agent wrote it. There a CR is white space, but here it would end the field.
        if events.contains(&b'\r') {
            events.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b' ');
        }
        events
    }
}
