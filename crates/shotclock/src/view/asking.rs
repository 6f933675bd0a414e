//! Taking a person's decision on the terminal.

use std::io::{self, BufRead, IsTerminal, Write};
use std::time::{Duration, Instant};

use shotclock_core::approval::{Approval, Decision};
use shotclock_core::command::Command;
use shotclock_runner::offline;
use shotclock_store::{Home, RunFolder};

use super::style::{WARN, paint};

/// Reading from the terminal in the background would stop the runner.
pub fn has_a_person() -> bool {
    io::stdin().is_terminal() && rustix::termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp())
}

/// A line that ends this soon after a prompt was meant for the one before.
const TOO_SOON: Duration = Duration::from_millis(400);

/// The request that the terminal is asking about.
#[derive(Clone)]
pub struct Prompt {
    pub approval: Approval,
    since: Instant,
}

impl Prompt {
    /// Throws away what was typed before the request was shown.
    pub fn new(approval: Approval) -> Self {
        _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
        Self { approval, since: Instant::now() }
    }

    pub fn text(&self) -> String {
        let words = match self.approval.is_question {
            true => format!("your answer to {}: ", self.approval.id),
            false => format!("approve {}? y, n, or n and a reason: ", self.approval.id),
        };
        paint(WARN.bold(), words)
    }

    fn decision_in(&self, line: &str) -> Option<Decision> {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        match word.trim_end_matches([',', ':']).to_lowercase().as_str() {
            _ if line.is_empty() || self.since.elapsed() < TOO_SOON => None,
            _ if self.approval.is_question => Some(Decision::Answer { answer: line.into() }),
            "y" | "yes" if rest.is_empty() => Some(Decision::Allow),
            "n" | "no" => Some(Decision::Deny {
                reason: Some(rest.trim().to_owned()).filter(|reason| !reason.is_empty()),
            }),
            _ => None,
        }
    }
}

/// Decides the request that is `shown` by each line that is typed, or else asks again.
pub fn listen(folder: &RunFolder, shown: impl Fn() -> Option<Prompt>) {
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        let (Some(prompt), Ok(home)) = (shown(), Home::locate()) else { continue };
        match prompt.decision_in(line.trim()) {
            Some(decision) => {
                _ = offline::command(
                    &home,
                    folder,
                    &Command::Decide { id: Some(prompt.approval.id), decision },
                    offline::Taker::Caller,
                )
            }
            None => _ = write!(anstream::stderr(), "{}", prompt.text()),
        }
    }
}
