//! The programs that are compared, each driven as its own users would drive it.

mod acp;
mod acpx;
mod sandbox_agent;
mod sdk;
mod shotclock;

use std::io::{BufRead, BufReader, Read};
use std::time::SystemTime;

use anyhow::Result;
use serde::Deserialize;
use xtask::Load;

pub use self::acpx::Acpx;
pub use self::sandbox_agent::SandboxAgent;
pub use self::sdk::Sdk;
pub use self::shotclock::{OverHttp, Shotclock, commit_all, git};
use super::trial::Trial;

/// A program that runs the fake agent, and passes its events to a consumer.
pub trait Contestant: Sync {
    fn name(&self) -> &'static str;

    /// Runs the trial from cold, and fails unless it ends as the trial expects.
    fn run(&self, trial: &Trial) -> Result<Delivery>;

    /// When the contestant started the clock of the trial's limit.
    fn clock_started(&self, trial: &Trial) -> Result<SystemTime> {
        Ok(trial.script.await_receipt()?.at)
    }

    /// Whether dropping events under load is how it works. Then a loss is reported, and not an error.
    fn is_lossy(&self) -> bool {
        false
    }
}

/// What reached the contestant's consumer.
pub struct Delivery {
    /// When the consumer had all of it.
    pub at: SystemTime,
    pub tally: Tally,
}

/// How much of a load was sent, or has arrived.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub struct Tally {
    /// In UTF-16 units, which JavaScript can count at no cost. Deltas may be merged, so they are not counted.
    text: usize,
    calls: usize,
    results: usize,
}

impl Tally {
    pub fn of(load: Load) -> Self {
        let mut tally = Self::default();
        match load {
            Load::Text { deltas, bytes, style } => {
                tally.add_text(&style.text(bytes));
                tally.text *= deltas;
            }
            Load::Tools { calls, .. } => {
                tally.calls = calls;
                tally.results = calls;
            }
            Load::Hang => {}
        }
        tally
    }

    pub fn total(&self) -> usize {
        self.text + self.calls + self.results
    }

    fn add_text(&mut self, text: &str) {
        self.text += text.encode_utf16().count();
    }
}

/// Reads until the end of the stream or a line that `is_last`, and notes when that came.
///
/// Parsing is left until later, so that the consumer slows no contestant down.
fn receive(stream: impl Read, is_last: impl Fn(&[u8]) -> bool) -> Result<(String, SystemTime)> {
    let mut stream = BufReader::with_capacity(1 << 20, stream);
    let mut received = Vec::new();
    loop {
        let start = received.len();
        if stream.read_until(b'\n', &mut received)? == 0 || is_last(&received[start..]) {
            let at = SystemTime::now();
            return Ok((String::from_utf8(received)?, at));
        }
    }
}
