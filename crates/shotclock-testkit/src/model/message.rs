//! The model's message, before it is put in the form of any API.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::step::{Content, Ending, Step, Tokens};

const THINKING_GAP: Duration = Duration::from_millis(100);
/// How long Codex is asked to wait for a command, in the foreground and before it leaves it running.
const FOREGROUND_YIELD_MS: u64 = 30_000;
const BACKGROUND_YIELD_MS: u64 = 250;

/// A value, and how long to wait before it is sent.
#[derive(Clone)]
pub(super) struct Timed<T = Value> {
    pub wait: Duration,
    pub value: T,
}

impl<T> Timed<T> {
    pub fn now(value: T) -> Self {
        Self { wait: Duration::ZERO, value }
    }
}

/// One response of the model.
pub(super) struct Message {
    /// As the request named it.
    pub model: Value,
    pub tokens: Tokens,
    pub parts: Vec<Part>,
    ending: Ending,
}

/// One block of a message.
pub(super) enum Part {
    Text(Vec<Timed<String>>),
    Thinking(Vec<Timed<String>>),
    Call { id: String, name: String, input: Value, gap: Duration },
}

impl Message {
    pub fn new(content: &Content, step: &Step, request: &Value) -> Self {
        let mut parts = match content {
            Content::Text(text) => vec![Part::words(text, step.gap)],
            Content::Tool { name, input } => vec![Part::call(name, input.clone())],
            Content::Shell { command, background } => {
                vec![shell_call(command, background.as_deref(), request)]
            }
            Content::Poll => vec![poll_call(request)],
            Content::Thinking(duration) => vec![Part::thinking(*duration), Part::words("done", step.gap)],
            Content::Stall => vec![Part::words("Working forever", Duration::MAX)],
        };
        for part in &mut parts {
            if let Part::Call { gap, .. } = part {
                *gap = step.gap;
            }
        }
        Self { model: request["model"].clone(), tokens: step.tokens, parts, ending: step.ending }
    }

    /// Picks an API's word for why the message ends.
    pub fn stop_reason<T>(&self, [whole, call, cut_off, refused]: [T; 4]) -> T {
        match self.ending {
            Ending::Whole if self.parts.iter().any(|part| matches!(part, Part::Call { .. })) => call,
            Ending::Whole => whole,
            Ending::CutOff => cut_off,
            Ending::Refused => refused,
        }
    }
}

impl Part {
    /// Text that is streamed a word at a time, with `gap` between the words.
    fn words(text: &str, gap: Duration) -> Self {
        let mut pieces = Vec::new();
        for word in text.split_inclusive(' ') {
            let wait = if pieces.is_empty() { Duration::ZERO } else { gap };
            pieces.push(Timed { wait, value: word.to_owned() });
        }
        Self::Text(pieces)
    }

    fn thinking(duration: Duration) -> Self {
        let count = duration.div_duration_f64(THINKING_GAP).round() as usize;
        Self::Thinking(vec![Timed { wait: THINKING_GAP, value: "hmm ".into() }; count])
    }

    fn call(name: &str, input: Value) -> Self {
        Self::Call { id: fresh_id("toolu"), name: name.into(), input, gap: Duration::ZERO }
    }

    /// The deltas that the part is streamed in.
    pub fn pieces(&self) -> Vec<Timed<String>> {
        match self {
            Self::Text(pieces) | Self::Thinking(pieces) => pieces.clone(),
            Self::Call { input, gap, .. } if gap.is_zero() => vec![Timed::now(input.to_string())],
            Self::Call { input, gap, .. } => Self::words(&input.to_string(), *gap).pieces(),
        }
    }

    pub fn text(&self) -> String {
        self.pieces().into_iter().map(|piece| piece.value).collect()
    }
}

/// A call of whichever shell tool `request` offers. `background` describes a task that is left running.
fn shell_call(command: &str, background: Option<&str>, request: &Value) -> Part {
    // OpenAI's newer models are offered their tools within the input.
    let tools = request.get("tools").unwrap_or(&request["input"]).to_string();
    let is_offered = |name: &str| tools.contains(&format!(r#""name":"{name}""#));
    if is_offered("exec_command") {
        let yield_time = if background.is_some() { BACKGROUND_YIELD_MS } else { FOREGROUND_YIELD_MS };
        return Part::call("exec_command", json!({"cmd": command, "yield_time_ms": yield_time}));
    }
    for name in ["bash", "run_shell_command"] {
        if is_offered(name) {
            return Part::call(name, json!({"command": command}));
        }
    }
    let mut input = json!({"command": command});
    if let Some(description) = background {
        input["description"] = description.into();
        input["run_in_background"] = true.into();
    }
    Part::call("Bash", input)
}

/// Codex's call that waits for the last session which the history in `request` mentions.
fn poll_call(request: &Value) -> Part {
    let history = request["input"].to_string();
    let after_mention = history.rsplit("session ID ").next().unwrap_or_default();
    let digits: String = after_mention.chars().take_while(char::is_ascii_digit).collect();
    let session = digits.parse::<u64>().ok();
    Part::call(
        "write_stdin",
        json!({"session_id": session, "chars": "", "yield_time_ms": FOREGROUND_YIELD_MS}),
    )
}

/// An id that is unique across servers too, since one session may be resumed against a second script.
pub(super) fn fresh_id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{:06}", NEXT.fetch_add(1, Ordering::Relaxed))
}
