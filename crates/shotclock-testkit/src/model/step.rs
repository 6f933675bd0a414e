//! What a script is made of.

use std::time::Duration;

use serde_json::Value;

/// The model's answer to one request.
#[derive(Clone, Debug)]
#[must_use]
pub struct Step {
    pub(super) answer: Answer,
    pub(super) headers: Vec<(String, String)>,
    pub(super) delay: Duration,
    pub(super) gap: Duration,
    pub(super) tokens: Tokens,
    pub(super) ending: Ending,
    pub(super) times: usize,
    pub(super) when: Option<String>,
}

/// The usage of a message. No token is in two of these, though most APIs give some of them as parts of others.
#[derive(Clone, Copy, Debug)]
pub struct Tokens {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub text: u64,
    pub reasoning: u64,
}

impl Tokens {
    pub(super) fn prompt(self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }

    pub(super) fn output(self) -> u64 {
        self.text + self.reasoning
    }
}

/// What the server does with a request.
#[derive(Clone, Debug)]
pub(super) enum Answer {
    Message(Content),
    Error {
        status: u16,
        kind: String,
        message: String,
    },
    /// An error with a body of the test's own.
    Document {
        status: u16,
        body: Value,
    },
    /// A success whose body is this text.
    Raw(String),
    /// A stream that has begun well, and has only these events.
    Events(Vec<Value>),
    Hang,
}

/// How the model ends a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    Whole,
    CutOff,
    Refused,
}

/// What a message holds.
#[derive(Clone, Debug)]
pub(super) enum Content {
    Text(String),
    Tool {
        name: String,
        input: Value,
    },
    /// A call of whichever shell tool the request offers.
    Shell {
        command: String,
        /// Describes the task, if the command is left running.
        background: Option<String>,
    },
    Poll,
    Thinking(Duration),
    Stall,
}

impl Step {
    fn new(answer: Answer) -> Self {
        Self {
            answer,
            headers: Vec::new(),
            delay: Duration::ZERO,
            gap: Duration::ZERO,
            tokens: Tokens { input: 100, cache_read: 20, cache_write: 0, text: 10, reasoning: 0 },
            ending: Ending::Whole,
            times: 1,
            when: None,
        }
    }

    /// Text that ends the turn, streamed a word at a time.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Answer::Message(Content::Text(text.into())))
    }

    /// One tool call.
    pub fn tool(name: impl Into<String>, input: Value) -> Self {
        Self::new(Answer::Message(Content::Tool { name: name.into(), input }))
    }

    /// A call of the agent's shell tool.
    pub fn bash(command: impl Into<String>) -> Self {
        Self::new(Answer::Message(Content::Shell { command: command.into(), background: None }))
    }

    /// A shell command that is left running as a background task.
    pub fn background(command: impl Into<String>, description: impl Into<String>) -> Self {
        Self::new(Answer::Message(Content::Shell {
            command: command.into(),
            background: Some(description.into()),
        }))
    }

    /// Codex's call that waits for the command which it last left running.
    pub fn poll() -> Self {
        Self::new(Answer::Message(Content::Poll))
    }

    /// An HTTP error, of the type that the real API gives with that status.
    pub fn status(status: u16) -> Self {
        let kind = match status {
            400 => "invalid_request_error",
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            _ => "api_error",
        };
        Self::new(Answer::Error { status, kind: kind.into(), message: "scripted failure".into() })
    }

    /// An HTTP error with this body.
    pub fn document(status: u16, body: Value) -> Self {
        Self::new(Answer::Document { status, body })
    }

    /// A success whose body is just this text.
    pub fn raw(body: impl Into<String>) -> Self {
        Self::new(Answer::Raw(body.into()))
    }

    /// A stream of just these events.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self::new(Answer::Events(events.into_iter().collect()))
    }

    /// Text that ends at the limit of output tokens.
    pub fn cut_off() -> Self {
        Self { ending: Ending::CutOff, ..Self::text("half an answer") }
    }

    /// Text that the provider's safety filter ends.
    pub fn refusal() -> Self {
        Self { ending: Ending::Refused, ..Self::text("I was about to") }
    }

    /// No response at all, not even headers.
    pub fn hang() -> Self {
        Self::new(Answer::Hang)
    }

    /// One text delta, then silence on an open connection.
    pub fn stall() -> Self {
        Self::new(Answer::Message(Content::Stall))
    }

    /// A thinking delta every 100 ms for `duration`, then the text "done".
    pub fn thinking(duration: Duration) -> Self {
        Self::new(Answer::Message(Content::Thinking(duration)))
    }

    /// Adds a response header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the error in the body of a [`Step::status`], and panics on any other step.
    pub fn error(self, kind: impl Into<String>, message: impl Into<String>) -> Self {
        let Answer::Error { status, .. } = self.answer else { panic!("`error` needs a `Step::status`") };
        Self { answer: Answer::Error { status, kind: kind.into(), message: message.into() }, ..self }
    }

    /// Waits before the response headers.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits between the deltas of a text, or of a call's arguments.
    pub fn gap(self, gap: Duration) -> Self {
        Self { gap, ..self }
    }

    /// Reports this many input tokens instead of 100, beside 20 read from the cache and 10 of output.
    pub fn input_tokens(self, input_tokens: u64) -> Self {
        Self { tokens: Tokens { input: input_tokens, ..self.tokens }, ..self }
    }

    /// Reports this usage, in the terms of whichever API is asked.
    pub fn tokens(self, tokens: Tokens) -> Self {
        Self { tokens, ..self }
    }

    /// Answers this many requests instead of one.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    /// Keeps the step for a conversation whose first user message contains `text`, such as a subagent's.
    pub fn when(self, text: impl Into<String>) -> Self {
        Self { when: Some(text.into()), ..self }
    }
}
