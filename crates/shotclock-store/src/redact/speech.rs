//! Redacting a run's events, in which each speaker's text is one stream.

use std::borrow::Cow;

use shotclock_core::event::Event;

use super::{Redactor, Stream, as_string};

/// More subagents than ever speak at once. Past it, the oldest is taken to have finished.
const MOST_SPEAKERS: usize = 64;

/// What is held back of the agent's words and of each subagent's.
#[derive(Debug, Default)]
pub(crate) struct Speech(Vec<(Option<String>, Stream)>);

impl Speech {
    /// Hands on `event` redacted, after any held text that it shows to be complete.
    pub fn redact(&mut self, redactor: &Redactor, mut event: Event, mut emit: impl FnMut(Event)) {
        redactor.event(&mut event);
        let is_crowded = self.0.len() > MOST_SPEAKERS;
        let oldest = self.0.first().filter(|_| is_crowded).map(|(speaker, _)| speaker.clone());
        let has_finished = |(speaker, _): &mut (Option<String>, Stream)| match &event {
            _ if oldest.as_ref() == Some(speaker) => true,
            Event::ToolStarted(call) => call.parent == *speaker,
            Event::ToolEnded(result) => speaker.as_ref() == Some(&result.id),
            Event::TurnEnded { .. } | Event::AgentExited { .. } | Event::RunEnded(_) => true,
            _ => false,
        };
        for (parent, mut stream) in self.0.extract_if(.., has_finished) {
            say(as_string(&stream.finish(redactor, &[])), parent, &mut emit);
        }
        let Event::Text { mut text, parent } = event else { return emit(event) };
        let index = self.0.iter().position(|(speaker, _)| *speaker == parent).unwrap_or_else(|| {
            self.0.push((parent.clone(), Stream::default()));
            self.0.len() - 1
        });
        match self.0[index].1.push(redactor, text.as_bytes()) {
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
