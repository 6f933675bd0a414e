//! `shotclock logs`.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anstream::AutoStream;
use anyhow::Result;
use shotclock_runner::control;
use shotclock_store::{Reader, RunFolder};

use crate::view::transcript::{Detail, Transcript};

/// Polled, because a user has only a few inotify instances and a fleet would use them up.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(50);

pub fn logs(folder: &RunFolder, follow: bool, json: bool) -> Result<()> {
    let mut reader = Reader::open(folder)?;
    let mut transcript = Transcript::new(Detail::Full, None);
    // The journal's own lines hold no colour to strip.
    let stdout =
        if json { AutoStream::always(io::stdout().lock()) } else { AutoStream::auto(io::stdout().lock()) };
    let mut stdout = BufWriter::with_capacity(64 << 10, stdout);
    loop {
        let is_live = folder.is_live();
        if !is_live {
            // Gives a lost run its last line.
            control::record(folder)?;
        }
        if json {
            while let Some(line) = reader.next_line()? {
                stdout.write_all(line)?;
            }
        } else {
            while let Some(entry) = reader.next_entry()? {
                stdout.write_all(transcript.tell(&entry).as_bytes())?;
            }
        }
        if !(follow && is_live) {
            stdout.write_all(transcript.finish_line().as_bytes())?;
            return Ok(stdout.flush()?);
        }
        stdout.flush()?;
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}
