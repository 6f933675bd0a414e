//! Carries out a script, in any protocol.

use std::io::Write;
use std::process::{self, Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use serde_json::Value;
use xtask::{Load, Receipt, SERIAL, Script, Style};

/// A protocol's lines for the events of a load.
pub trait Dialect {
    fn text(&self, text: &str) -> Value;
    fn call(&self, id: &str, command: &str) -> Value;
    fn result(&self, id: &str, output: &str) -> Value;
}

pub fn play(prompt: &str, dialect: &impl Dialect, out: &mut impl Write) -> Result<()> {
    out.flush()?;
    let script = Script::from_prompt(prompt)?;
    let (mut template, repeats) = match script.load {
        Load::Text { deltas, bytes, style } => (Template::new(&[dialect.text(&style.text(bytes))])?, deltas),
        Load::Tools { calls, bytes } => {
            let id = format!("toolu_{SERIAL}");
            let text = Style::Plain.text(bytes);
            (Template::new(&[dialect.call(&id, &text), dialect.result(&id, &text)])?, calls)
        }
        Load::Hang => return hang(&script),
    };
    // The receipt is written only now, so that rendering a huge line is charged to no contestant.
    script.write_receipt(&receipt())?;
    if script.held {
        script.await_release()?;
    }
    for serial in 0..repeats {
        out.write_all(template.numbered(serial))?;
    }
    Ok(())
}

fn receipt() -> Receipt {
    Receipt { at: SystemTime::now(), agent: process::id().cast_signed(), descendants: Vec::new() }
}

/// Lines that are rendered once. Serialising each anew would make this agent the bottleneck.
struct Template {
    bytes: Vec<u8>,
    slots: Vec<usize>,
}

impl Template {
    fn new(lines: &[Value]) -> Result<Self> {
        let mut bytes = Vec::new();
        for line in lines {
            crate::send(&mut bytes, line)?;
        }
        let slots = memchr::memmem::find_iter(&bytes, SERIAL).collect();
        Ok(Self { bytes, slots })
    }

    fn numbered(&mut self, serial: usize) -> &[u8] {
        let digits = format!("{serial:0width$}", width = SERIAL.len());
        for &slot in &self.slots {
            self.bytes[slot..][..SERIAL.len()].copy_from_slice(digits.as_bytes());
        }
        &self.bytes
    }
}

fn hang(script: &Script) -> Result<()> {
    // Long enough for any measure, yet the processes end by themselves if the benchmark is killed.
    const LIFE: Duration = Duration::from_secs(120);
    let sleep = format!("sleep {}", LIFE.as_secs());
    let shell = |text: String| {
        let mut command = Command::new("sh");
        command.arg("-c").arg(text).stdin(Stdio::null()).stderr(Stdio::null());
        command
    };
    let mut receipt = receipt();
    for text in [format!("exec {sleep}"), format!("exec setsid {sleep}")] {
        receipt.descendants.push(shell(text).stdout(Stdio::null()).spawn()?.id().cast_signed());
    }
    let daemon = shell(format!("setsid {sleep} >/dev/null & echo $!")).output()?;
    receipt.descendants.push(String::from_utf8(daemon.stdout)?.trim().parse()?);
    script.write_receipt(&receipt)?;
    std::thread::sleep(LIFE);
    bail!("nothing stopped the agent")
}
