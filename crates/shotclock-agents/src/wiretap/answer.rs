//! Reading the body of one answer as it passes.

use jiff::Timestamp;
use memchr::memmem;
use serde::de::IgnoredAny;
use shotclock_core::usage::Usage;

use super::billing::Billing;
use super::event::ApiEvent;
use super::event_stream::Frames;
use super::failure::ApiError;
use super::json_array::Elements;
use super::length::estimated_tokens;
use super::wire::{Event, Stop};

/// The last event of a response can repeat all of it.
const MAX_LINE_BYTES: usize = 8 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// An event that holds one of these has something that the model wrote.
const CONTENT_MARKERS: [&str; 2] = ["\"delta\"", "\"parts\""];
/// Most events are a few words of text, and one without any of these is not worth parsing.
const NEWS_MARKERS: [&str; 4] = ["\"usage", "\"error\"", "eason\"", "response.completed"];
/// The estimate of unstated output is emitted in steps of this many tokens, so that it floods nobody.
const ESTIMATE_STEP: u64 = 16;

type Emit<'a> = &'a mut dyn FnMut(ApiEvent);

/// Reads one answer. Each event is emitted before the bytes that show it are passed on, if its line is whole by then.
#[derive(Debug)]
pub struct AnswerReader {
    billing: Billing,
    status: u16,
    retry_at: Option<Timestamp>,
    arrived: Timestamp,
    /// The start of a line whose end has not arrived, or of an answer that is one document.
    pending: Vec<u8>,
    framing: Framing,
    /// Each mention of usage in a body is a running total.
    total: Usage,
    /// A total that a later event may correct downwards, and so is counted only if none does.
    provisional: Usage,
    /// An estimate of the output tokens since the answer last stated any.
    unstated: u64,
    /// How much of that has been emitted.
    unstated_emitted: u64,
    has_failed: bool,
}

/// How a body is divided into events, which its first byte shows.
#[derive(Debug)]
enum Framing {
    Unknown,
    Lines,
    Frames(Frames),
    Array(Elements),
}

impl Framing {
    fn of(start: &[u8]) -> Self {
        match start.first() {
            None => Self::Unknown,
            Some(b'[') => Self::Array(Elements::default()),
            Some(_) if Frames::can_begin_with(start) => Self::Frames(Frames::default()),
            Some(_) => Self::Lines,
        }
    }
}

impl AnswerReader {
    /// `retry_at` is what the `retry-after` header comes to.
    pub fn start(
        billing: Billing,
        status: u16,
        arrived: Timestamp,
        retry_at: Option<Timestamp>,
        emit: Emit<'_>,
    ) -> Self {
        if status < 400 {
            emit(ApiEvent::Accepted);
        }
        Self {
            billing,
            status,
            retry_at,
            arrived,
            pending: Vec::new(),
            framing: Framing::Unknown,
            total: Usage::default(),
            provisional: Usage::default(),
            unstated: 0,
            unstated_emitted: 0,
            has_failed: false,
        }
    }

    pub fn read(&mut self, mut bytes: &[u8], emit: Emit<'_>) {
        if self.status >= 400 {
            self.read_error(bytes, emit);
            return;
        }
        if matches!(self.framing, Framing::Unknown) {
            // Some servers keep the connection alive with white space until the answer is ready.
            bytes = bytes.trim_ascii_start();
            self.framing = Framing::of(bytes);
        }
        let events = match &mut self.framing {
            Framing::Frames(frames) => frames.read(bytes),
            Framing::Array(elements) => elements.read(bytes),
            Framing::Lines | Framing::Unknown => return self.read_lines(bytes, emit),
        };
        for event in events {
            self.pending.extend_from_slice(b"data:");
            self.pending.extend(event);
            self.end_line(emit);
        }
    }

    fn read_lines(&mut self, bytes: &[u8], emit: Emit<'_>) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.pending.len() < MAX_LINE_BYTES {
                self.pending.extend_from_slice(piece);
            }
            // An answer that is not streamed is one document, however many lines it has.
            if piece.ends_with(b"\n") && !self.pending.starts_with(b"{") {
                self.end_line(emit);
            }
        }
    }

    /// Ends the body, whether or not all of it has come.
    pub fn finish(&mut self, emit: Emit<'_>) {
        if self.status >= 400 {
            self.fail(emit);
        } else {
            self.end_line(emit);
            self.count(self.provisional, emit);
            if self.unstated > 0 || (self.owes_usage() && self.total == Usage::default()) {
                self.count(self.total.plus(Usage::of_output(self.unstated)), emit);
                emit(ApiEvent::Uncounted);
            }
            emit(ApiEvent::Closed(self.total));
        }
    }

    fn owes_usage(&self) -> bool {
        self.billing != Billing::Free && self.status < 300 && !self.has_failed
    }

    fn read_error(&mut self, bytes: &[u8], emit: Emit<'_>) {
        if self.has_failed {
            return;
        }
        self.pending.extend_from_slice(bytes);
        let may_go_on =
            serde_json::from_slice::<IgnoredAny>(&self.pending).is_err_and(|error| error.is_eof());
        if !may_go_on || self.pending.len() > MAX_ERROR_BYTES {
            self.fail(emit);
        }
    }

    fn fail(&mut self, emit: Emit<'_>) {
        if !std::mem::replace(&mut self.has_failed, true) {
            let body = self.pending.strip_prefix(b"data:").unwrap_or(&self.pending);
            emit(ApiEvent::Failed(ApiError::of_answer(self.status, body, self.arrived, self.retry_at)));
        }
    }

    fn end_line(&mut self, emit: Emit<'_>) {
        let streamed = self.pending.strip_prefix(b"data:");
        let json = streamed.unwrap_or(&self.pending);
        let has = |marker: &&str| memmem::find(json, marker.as_bytes()).is_some();
        if streamed.is_some() && CONTENT_MARKERS.iter().any(has) {
            emit(ApiEvent::Content);
            self.unstated = self.unstated.saturating_add(estimated_tokens(json));
        }
        if NEWS_MARKERS.iter().any(has)
            && let Ok(event) = serde_json::from_slice(json)
        {
            self.on_event(&event, streamed.is_some(), emit);
        }
        self.pending.clear();
        if self.unstated - self.unstated_emitted >= ESTIMATE_STEP {
            self.emit_unstated(emit);
        }
    }

    fn emit_unstated(&mut self, emit: Emit<'_>) {
        let before = std::mem::replace(&mut self.unstated_emitted, self.unstated);
        if before != self.unstated {
            emit(ApiEvent::Unstated { before, now: self.unstated });
        }
    }

    fn count(&mut self, running_total: Usage, emit: Emit<'_>) {
        // The estimate goes first, so that no cap sees the same tokens twice.
        if running_total.output_tokens > 0 {
            self.unstated = 0;
            self.emit_unstated(emit);
        }
        let total = self.total.max(running_total);
        if total != self.total {
            emit(ApiEvent::Tokens(total.since(self.total)));
            self.total = total;
        }
    }

    fn on_event(&mut self, event: &Event, is_streamed: bool, emit: Emit<'_>) {
        match event.usage() {
            Some(usage) if event.has_provisional_usage() => self.provisional = usage,
            Some(usage) => {
                self.provisional = Usage::default();
                self.count(usage, emit);
            }
            None => {}
        }
        if event.is_error() {
            self.fail(emit);
        }
        // Agents stream their turns. What they ask for whole is a chore, which may be cut off on purpose.
        if is_streamed && !self.has_failed {
            match event.stop() {
                Some(Stop::Completed) => emit(ApiEvent::Completed),
                Some(Stop::CutOff) => emit(ApiEvent::Failed(ApiError::cut_off())),
                Some(Stop::Refused) => emit(ApiEvent::Failed(ApiError::refused())),
                None => {}
            }
        }
    }
}
