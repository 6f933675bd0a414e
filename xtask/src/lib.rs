//! What the benchmark shares with its fake agent, and with the tests of real toolchains.
//!
//! The benchmark sends a [`Script`] as the prompt, the one channel that every contestant passes on unchanged.

pub mod installers;
pub mod registry;

use std::fs;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// What the fake agent does in its turn.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Load {
    /// Text deltas of `bytes` each.
    Text { deltas: usize, bytes: usize, style: Style },
    /// Distinct tool calls, each followed by its result. An input and a result have `bytes` each.
    Tools { calls: usize, bytes: usize },
    /// Starts a child, a `setsid` child and a daemon, then heeds nothing but signals.
    Hang,
}

/// What a load's text is like.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Style {
    /// ASCII that JSON need not escape.
    Plain,
    /// Prose and code, with newlines, quotes and characters of every UTF-8 length.
    Realistic,
}

/// Stands for an event's number, which the fake agent fills in.
pub const SERIAL: &str = "########";

impl Style {
    /// Exactly `bytes` of text, which starts with [`SERIAL`] if that fits.
    pub fn text(self, bytes: usize) -> String {
        let sample = match self {
            Self::Plain => " The parser reads one line at a time and hands each event to the next stage.",
            Self::Realistic => concat!(
                " I found the cause: `parse()` drops the \"name\" field — it’s never copied.\n\n",
                "```rust\nlet name = row.get(\"name\").ok_or(Error::Missing)?;\n\tprintln!(\"{name}\\n\");\n```\n",
                "The fixtures café.txt and 日本語.txt now load, and all 42 tests pass 🎉\n",
            ),
        };
        let mut text = SERIAL.to_owned() + &sample.repeat(bytes.div_ceil(sample.len()));
        text.truncate(text.floor_char_boundary(bytes));
        text.extend(std::iter::repeat_n('.', bytes - text.len()));
        text
    }
}

/// The fake agent's instructions for one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    pub load: Load,
    /// Whether the agent waits for [`Script::release`] before it sends the load.
    pub held: bool,
    /// Where the two sides leave files for each other.
    pub dir: PathBuf,
}

/// The fake agent's note that it has the prompt.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub at: SystemTime,
    pub agent: i32,
    pub descendants: Vec<i32>,
}

impl Script {
    const PREFIX: &str = "FAKE ";

    pub fn to_prompt(&self) -> Result<String> {
        Ok(format!("{}{}", Self::PREFIX, serde_json::to_string(self)?))
    }

    pub fn from_prompt(prompt: &str) -> Result<Self> {
        let json = prompt.strip_prefix(Self::PREFIX).context("the prompt is not a script")?;
        Ok(serde_json::from_str(json)?)
    }

    pub fn write_receipt(&self, receipt: &Receipt) -> Result<()> {
        // Renamed into place, because the reader may be polling.
        let draft = self.dir.join("receipt.draft");
        fs::write(&draft, serde_json::to_vec(receipt)?)?;
        Ok(fs::rename(draft, self.dir.join("receipt"))?)
    }

    pub fn await_receipt(&self) -> Result<Receipt> {
        let json = wait_for("the agent to get its prompt", || fs::read(self.dir.join("receipt")).ok())?;
        Ok(serde_json::from_slice(&json)?)
    }

    pub fn release(&self) -> Result<()> {
        Ok(fs::write(self.dir.join("release"), "")?)
    }

    pub fn await_release(&self) -> Result<()> {
        wait_for("the release", || self.dir.join("release").exists().then_some(()))
    }
}

/// Polls often enough not to distort a measure of some milliseconds.
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> Result<T> {
    let give_up_at = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(found) = probe() {
            return Ok(found);
        }
        ensure!(Instant::now() < give_up_at, "gave up waiting for {what}");
        sleep(Duration::from_micros(500));
    }
}
