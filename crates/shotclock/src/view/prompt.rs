//! Taking a person's decision on the terminal.

use std::io::{self, BufRead, IsTerminal, Write};
use std::time::{Duration, Instant};

use shotclock_core::approval::{Approval, Decision};
use shotclock_core::command::Command;
use shotclock_runner::offline;
use shotclock_sandbox::platform;
use shotclock_store::{Home, RunFolder};

use super::style::{WARN, paint};

/// Whether stdin is a terminal with this process in the foreground. A read from the background would stop the runner.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && platform::is_in_foreground()
}

/// A line that ends sooner than this after a prompt was meant for the prompt before.
const MIN_READING_TIME: Duration = Duration::from_millis(400);

/// The request that the terminal is asking about.
#[derive(Clone)]
pub struct Prompt {
    pub approval: Approval,
    shown_at: Instant,
}

impl Prompt {
    /// Throws away what was typed before the request was shown.
    pub fn new(approval: Approval) -> Self {
        _ = platform::discard_typed_input();
        Self { approval, shown_at: Instant::now() }
    }

    pub fn text(&self) -> String {
        let id = &self.approval.id;
        let text = if self.approval.is_question {
            format!("your answer to {id}: ")
        } else {
            format!("approve {id}? y, n, or n and a reason: ")
        };
        paint(WARN.bold(), text)
    }

    fn decision_in(&self, line: &str) -> Option<Decision> {
        if line.is_empty() || self.shown_at.elapsed() < MIN_READING_TIME {
            return None;
        }
        if self.approval.is_question {
            return Some(Decision::Answer { answer: line.into() });
        }
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        match word.trim_end_matches([',', ':']).to_lowercase().as_str() {
            "y" | "yes" if rest.is_empty() => Some(Decision::Allow),
            "n" | "no" => {
                let reason = rest.trim();
                Some(Decision::Deny { reason: (!reason.is_empty()).then(|| reason.to_owned()) })
            }
            _ => None,
        }
    }
}

/// Decides the request that is `shown` by each line that is typed, or else asks again.
pub fn read_decisions(folder: &RunFolder, shown: impl Fn() -> Option<Prompt>) {
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        let Some(prompt) = shown() else { continue };
        let Ok(home) = Home::locate() else { continue };
        let Some(decision) = prompt.decision_in(line.trim()) else {
            _ = write!(anstream::stderr(), "{}", prompt.text());
            continue;
        };
        // The request may have been decided elsewhere meanwhile. The transcript shows what became of it.
        let command = Command::Decide { id: Some(prompt.approval.id), decision };
        _ = offline::command(&home, folder, &command, offline::Taker::Caller);
    }
}
