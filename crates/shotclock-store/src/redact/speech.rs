//! Redacting a run's events, in which each speaker's text is one stream.

use std::borrow::Cow;
use std::sync::Arc;

use shotclock_core::journal::Event;

use super::{Redactor, Stream, as_string};

/// More subagents than ever speak at once. Past it, the oldest is taken to have finished.
const MOST_SPEAKERS: usize = 64;

#[derive(Debug)]
pub(crate) struct Speech {
    pub redactor: Arc<Redactor>,
    /// What is held back of the agent's words and of each subagent's.
    held: Vec<(Option<String>, Stream)>,
}

impl Speech {
    pub fn new(redactor: Arc<Redactor>) -> Self {
        Self { redactor, held: Vec::new() }
    }

    /// Hands on `event` redacted, after any held text that it shows to be complete.
    pub fn redact(&mut self, mut event: Event, mut emit: impl FnMut(Event)) {
        let Self { redactor, held } = self;
        redactor.event(&mut event);
        let is_crowded = held.len() > MOST_SPEAKERS;
        let oldest = held.first().filter(|_| is_crowded).map(|(speaker, _)| speaker.clone());
        let has_finished = |(speaker, _): &mut (Option<String>, Stream)| match &event {
            _ if oldest.as_ref() == Some(speaker) => true,
            Event::ToolStarted(call) => call.parent == *speaker,
            Event::ToolEnded(result) => speaker.as_ref() == Some(&result.id),
            Event::TurnEnded { .. } | Event::AgentExited { .. } | Event::RunEnded(_) => true,
            _ => false,
        };
        for (parent, mut stream) in held.extract_if(.., has_finished) {
            say(as_string(&stream.finish(redactor, &[])), parent, &mut emit);
        }
        let Event::Text { mut text, parent } = event else { return emit(event) };
        let index = held.iter().position(|(speaker, _)| *speaker == parent).unwrap_or_else(|| {
            held.push((parent.clone(), Stream::default()));
            held.len() - 1
        });
        match held[index].1.push(redactor, text.as_bytes()) {
            Cow::Borrowed(start) => text.truncate(start.len()),
            Cow::Owned(redacted) => text = as_string(&redacted),
        }
        say(text, parent, &mut emit);
    }
}

fn say(text: String, parent: Option<String>, emit: &mut impl FnMut(Event)) {
    if !text.is_empty() {
        emit(Event::Text { text, parent });
    }
}
