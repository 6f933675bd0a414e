//! AWS's event stream, in whose binary frames Bedrock sends the events of Anthropic's API.
//!
//! A frame is its length, the length of its headers, a checksum, the headers, the payload and another checksum. The
//! checksums are left to the agent.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;
const MAX_FRAME_BYTES: usize = 16 << 20;
const STRING_TYPE: u8 = 7;

/// Splits a stream into frames.
#[derive(Debug, Default)]
pub(super) struct Frames {
    pending: Vec<u8>,
    /// After a length that cannot be right there is no finding the next frame.
    is_lost: bool,
}

impl Frames {
    /// The first byte of a frame's length is zero, as that of no text is.
    pub fn can_begin_with(bytes: &[u8]) -> bool {
        bytes.first() == Some(&0)
    }

    /// The JSON of each event that `bytes` complete. An exception is given as an `error`, as other APIs give it.
    pub fn read(&mut self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut events = Vec::new();
        if self.is_lost {
            return events;
        }
        self.pending.extend_from_slice(bytes);
        let mut rest = &self.pending[..];
        while let Some(length) = length_at(rest, 0) {
            self.is_lost = !(PRELUDE_BYTES + CHECKSUM_BYTES..=MAX_FRAME_BYTES).contains(&length);
            let Some((frame, after)) = rest.split_at_checked(length).filter(|_| !self.is_lost) else { break };
            events.extend(event_in(frame));
            rest = after;
        }
        let used = self.pending.len() - rest.len();
        self.pending.drain(..used);
        events
    }
}

fn length_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

fn event_in(frame: &[u8]) -> Option<Vec<u8>> {
    let inner = &frame[PRELUDE_BYTES..frame.len() - CHECKSUM_BYTES];
    let (headers, payload) = inner.split_at_checked(length_at(frame, 4)?)?;
    let payload: Value = serde_json::from_slice(payload).unwrap_or_default();
    let Some(kind) = header(headers, ":exception-type").or_else(|| header(headers, ":error-code")) else {
        return BASE64_STANDARD.decode(payload["bytes"].as_str()?).ok();
    };
    let message = payload["message"].as_str().or_else(|| header(headers, ":error-message"));
    Some(json!({ "error": { "type": kind, "message": message } }).to_string().into_bytes())
}

/// The value of the header `wanted`. Bedrock's headers are all strings.
fn header<'a>(mut headers: &'a [u8], wanted: &str) -> Option<&'a str> {
    loop {
        let (name_length, rest) = headers.split_first()?;
        let (name, rest) = rest.split_at_checked(usize::from(*name_length))?;
        let (value_length, rest) = rest.strip_prefix(&[STRING_TYPE])?.split_first_chunk()?;
        let (value, rest) = rest.split_at_checked(u16::from_be_bytes(*value_length).into())?;
        if name == wanted.as_bytes() {
            return std::str::from_utf8(value).ok();
        }
        headers = rest;
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use proptest::prelude::*;
    use shotclock_core::outcome::Reason;
    use shotclock_core::usage::Usage;

    use super::*;
    use crate::wiretap::{AnswerReader, ApiEvent};

    fn frame(name: &str, value: &str, payload: &Value) -> Vec<u8> {
        let mut headers = Vec::new();
        for (name, value) in [(":content-type", "application/json"), (name, value)] {
            headers.extend(
                [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat(),
            );
        }
        let payload = payload.to_string().into_bytes();
        let lengths = [headers.len() + payload.len() + 16, headers.len(), 0];
        [lengths.map(|length| (length as u32).to_be_bytes()).concat(), headers, payload, vec![0; 4]].concat()
    }

    fn chunk(event: Value) -> Vec<u8> {
        frame(
            ":event-type",
            "chunk",
            &json!({ "bytes": BASE64_STANDARD.encode(event.to_string()), "p": "abc" }),
        )
    }

    fn events_of(body: &[u8], chunk_size: usize) -> Vec<ApiEvent> {
        let mut events = Vec::new();
        let emit = &mut |event| events.push(event);
        let mut reader =
            AnswerReader::start(crate::wiretap::Billing::InTheAnswer, 200, Timestamp::UNIX_EPOCH, None, emit);
        for chunk in body.chunks(chunk_size) {
            reader.read(chunk, emit);
        }
        reader.finish(emit);
        events
    }

    #[test]
    fn an_answer_is_counted_however_its_frames_are_cut() {
        let body = [
            chunk(json!({ "message": { "usage": { "input_tokens": 80, "output_tokens": 1 } } })),
            chunk(json!({ "delta": { "text": "done" } })),
            chunk(json!({ "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 10 } })),
        ];
        for chunk_size in [1, 7, 1000] {
            let events = events_of(&body.concat(), chunk_size);
            assert!(events.contains(&ApiEvent::Content) && events.contains(&ApiEvent::Completed));
            assert_eq!(
                events.last(),
                Some(&ApiEvent::Closed(Usage { input_tokens: 80, ..Usage::of_output(10) }))
            );
        }
    }

    #[test]
    fn an_exception_is_named_by_its_type() {
        for (name, kind, reason) in [
            (":exception-type", "throttlingException", Reason::Provider),
            (":exception-type", "modelStreamErrorException", Reason::Provider),
            (":exception-type", "validationException", Reason::Failed),
            (":error-code", "InternalError", Reason::Provider),
        ] {
            let events = events_of(&frame(name, kind, &json!({ "message": "its words" })), 7);
            let ApiEvent::Failed(error) = &events[1] else { panic!("{events:?}") };
            assert_eq!(error.failure().reason, reason, "{kind}");
            assert!(error.failure().message.ends_with("its words"));
        }
    }

    proptest! {
        #[test]
        fn a_damaged_frame_leaves_the_one_before_it_whole(place in 0..100_usize, byte: u8) {
            let mut damaged = chunk(json!({ "delta": { "text": "a few words that make the frame long enough" } }));
            damaged[place] = byte;
            let events = Frames::default().read(&[chunk(json!(1)), damaged].concat());
            prop_assert_eq!(&events[0], b"1");
        }
    }
}
