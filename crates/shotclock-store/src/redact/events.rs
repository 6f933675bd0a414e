//! Redacting a run's events, in which the text of the agent and of each subagent is one stream, and its reasoning another.

use std::borrow::Cow;
use std::sync::Arc;

use shotclock_core::journal::{Event, Field};

use super::redactor::{Redactor, Stream, as_string};

/// More subagents than ever write at once. Past it, the oldest is taken to have finished.
const MAX_STREAMS: usize = 64;

/// Redacts events in their order, so that a secret which is split over several [`Event::Text`]s is found.
#[derive(Debug)]
pub(crate) struct EventRedactor {
    pub redactor: Arc<Redactor>,
    /// Oldest first.
    streams: Vec<TextStream>,
}

/// What is held back of the text of the agent or of one subagent.
#[derive(Debug)]
struct TextStream {
    /// The call that started the subagent.
    parent: Option<String>,
    words: Words,
    stream: Stream,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Words {
    Said,
    Thought,
}

impl TextStream {
    /// Whether `event` shows that this text is complete.
    fn is_ended_by(&self, event: &Event) -> bool {
        match event {
            Event::Text { parent, .. } => self.words == Words::Thought && *parent == self.parent,
            Event::ToolStarted(call) => call.parent == self.parent,
            Event::ToolEnded(result) => self.parent.as_ref() == Some(&result.id),
            Event::TurnEnded { .. } | Event::AgentExited { .. } | Event::RunEnded(_) => true,
            _ => false,
        }
    }

    fn finish(mut self, redactor: &Redactor, emit: &mut impl FnMut(Event)) {
        emit_text(as_string(&self.stream.finish(redactor, &[])), self.parent, self.words, emit);
    }
}

impl EventRedactor {
    pub fn new(redactor: Arc<Redactor>) -> Self {
        Self { redactor, streams: Vec::new() }
    }

    /// Emits `event` redacted, after any held text that it shows to be complete.
    pub fn redact(&mut self, mut event: Event, mut emit: impl FnMut(Event)) {
        let redactor = &*self.redactor;
        // The text of an `Event::Text` is not among the fields, since it is part of a stream.
        event.for_each_field(&mut |field| match field {
            Field::Text(text) => _ = redactor.in_place(text),
            Field::Json(json) => redactor.json(json),
        });

        if self.streams.len() > MAX_STREAMS {
            self.streams.remove(0).finish(redactor, &mut emit);
        }
        for ended in self.streams.extract_if(.., |stream| stream.is_ended_by(&event)) {
            ended.finish(redactor, &mut emit);
        }

        let (text, parent, words) = match event {
            Event::Text { text, parent } => (text, parent, Words::Said),
            Event::Reasoning { text, parent } => (text, parent, Words::Thought),
            event => return emit(event),
        };
        let text = self.push_text(text, &parent, words);
        emit_text(text, parent, words, &mut emit);
    }

    /// Adds `text` to the stream of `parent`, and returns what can be passed on now.
    fn push_text(&mut self, mut text: String, parent: &Option<String>, words: Words) -> String {
        let open =
            match self.streams.iter().position(|stream| stream.parent == *parent && stream.words == words) {
                Some(index) => &mut self.streams[index],
                None => self.streams.push_mut(TextStream {
                    parent: parent.clone(),
                    words,
                    stream: Stream::default(),
                }),
            };
        match open.stream.push(&self.redactor, text.as_bytes()) {
            Cow::Borrowed(start) => text.truncate(start.len()),
            Cow::Owned(redacted) => text = as_string(&redacted),
        }
        text
    }
}

fn emit_text(text: String, parent: Option<String>, words: Words, emit: &mut impl FnMut(Event)) {
    if !text.is_empty() {
        emit(match words {
            Words::Said => Event::Text { text, parent },
            Words::Thought => Event::Reasoning { text, parent },
        });
    }
}
