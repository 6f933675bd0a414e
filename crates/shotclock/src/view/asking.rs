//! Showing a request to a person, and taking their decision on the terminal.

use std::io::{self, BufRead, IsTerminal};

use serde_json::Value;
use shotclock_core::approval::{Approval, Decision};
use shotclock_core::machine::Command;
use shotclock_runner::dormant;
use shotclock_store::{Home, RunFolder};

/// All of a request's input. What a terminal would hide is spelt out, since a person signs for it.
pub fn in_full(approval: &Approval) -> String {
    let input: Value = serde_json::from_str(approval.input.as_str()).unwrap_or_default();
    let field = |(name, value): (&String, &Value)| match value.as_str() {
        Some(text) if text.contains('\n') => format!("{name}:\n{text}"),
        Some(text) => format!("{name}: {text}"),
        None => format!("{name}: {value:#}"),
    };
    let text = input.as_object().map_or(approval.input.as_str().into(), |fields| {
        fields.iter().map(field).collect::<Vec<_>>().join("\n")
    });
    let is_hidden = |c: char| {
        !"\n\t".contains(c) && shotclock_core::text::printable(c.encode_utf8(&mut [0; 4])).is_empty()
    };
    text.chars().flat_map(|c| if is_hidden(c) { c.escape_unicode().collect() } else { vec![c] }).collect()
}

/// Reading from the terminal in the background would stop the runner.
pub fn has_a_person() -> bool {
    io::stdin().is_terminal() && rustix::termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp())
}

/// Throws away what was typed before the request was shown.
pub fn prompt(approval: &Approval) -> String {
    _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    match approval.is_question {
        true => format!("your answer to {}: ", approval.id),
        false => format!("approve {}? y, n, or n and a reason: ", approval.id),
    }
}

/// Decides the request that `shown` gives, which is the one on the prompt, by each line that is typed.
pub fn listen(folder: &RunFolder, shown: impl Fn() -> Option<Approval>) {
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        let (Some(approval), Ok(home)) = (shown(), Home::locate()) else { continue };
        let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let decision = match word.trim_end_matches([',', ':']).to_lowercase().as_str() {
            "" => continue,
            _ if approval.is_question => Decision::Answer { answer: line.trim().into() },
            "y" | "yes" if rest.is_empty() => Decision::Allow,
            "n" | "no" => {
                Decision::Deny { reason: Some(rest.trim().to_owned()).filter(|reason| !reason.is_empty()) }
            }
            _ => continue,
        };
        _ = dormant::command(&home, folder, &Command::Decide { id: Some(approval.id), decision });
    }
}
