//! An agent that costs next to nothing, so that a benchmark measures the program that runs it.
//!
//! It speaks whichever protocol it is spoken to in.

mod acp;
mod claude;
mod codex;
mod pi;
mod round_trip;
mod turn;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;

use anyhow::Result;
use serde_json::Value;

fn main() -> Result<()> {
    if std::env::args().nth(1).is_some_and(|task| task == "time-the-model") {
        return round_trip::time();
    }
    // `Stdout` would make a system call for every line.
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut out = BufWriter::with_capacity(64 * 1024, stdout);
    for line in io::stdin().lines() {
        let message: Value = serde_json::from_str(&line?)?;
        if message.get("jsonrpc").is_some() {
            acp::handle(&message, &mut out)?;
        } else if message.get("method").is_some() {
            codex::handle(&message, &mut out)?;
        } else if message.get("id").is_some() {
            pi::handle(&message, &mut out)?;
        } else {
            claude::handle(&message, &mut out)?;
        }
        out.flush()?;
    }
    Ok(())
}

fn send(out: &mut impl Write, message: &Value) -> Result<()> {
    Ok(writeln!(out, "{message}")?)
}

/// The text of a prompt, which is a string or a list of content blocks.
fn prompt_text(content: &Value) -> &str {
    content.as_str().or(content[0]["text"].as_str()).unwrap_or_default()
}
