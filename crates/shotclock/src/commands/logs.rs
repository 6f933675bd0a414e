//! `shotclock logs`.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};

use anstream::AutoStream;
use anyhow::Result;
use jiff::Timestamp;
use shotclock_store::entries_of;

use crate::site::{Reach, Site};
use crate::view::transcript::{Detail, Transcript};

const BUFFER_BYTES: usize = 64 << 10;

pub fn logs(site: &dyn Site, run: &str, tail: Option<usize>, follow: bool, json: bool) -> Result<()> {
    let reach = if follow { Reach::ToRest } else { Reach::SoFar };
    let stdout: Box<dyn Write> =
        if json { Box::new(io::stdout().lock()) } else { Box::new(AutoStream::auto(io::stdout().lock())) };
    let mut out = LastLines { out: stdout, max: tail, lines: VecDeque::new() };
    if !json {
        write_transcript(site, run, reach, Detail::Full, Timestamp::MIN, &mut out)?;
        return Ok(out.flush()?);
    }
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    site.journal(run, reach, &mut |lines| {
        if lines.is_empty() {
            out.flush()?;
        } else {
            out.write_all(lines)?;
        }
        Ok(())
    })
}

/// Keeps only the last lines until the first flush, which comes when the journal so far has been read.
struct LastLines<W> {
    out: W,
    /// `None` while everything is passed on.
    max: Option<usize>,
    lines: VecDeque<Vec<u8>>,
}

impl<W: Write> Write for LastLines<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(max) = self.max else { return self.out.write(bytes) };
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            match self.lines.back_mut() {
                Some(line) if !line.ends_with(b"\n") => line.extend(piece),
                _ => self.lines.push_back(piece.into()),
            }
            self.lines.drain(..self.lines.len().saturating_sub(max));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.max = None;
        self.lines.drain(..).try_for_each(|line| self.out.write_all(&line))?;
        self.out.flush()
    }
}

/// Writes the transcript of what has happened `since` a time.
pub fn write_transcript(
    site: &dyn Site,
    run: &str,
    reach: Reach,
    detail: Detail,
    since: Timestamp,
    out: impl Write,
) -> Result<()> {
    let mut transcript = Transcript::new(detail, None);
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    site.journal(run, reach, &mut |lines| {
        for entry in entries_of(lines) {
            let entry = entry?;
            // Earlier entries are rendered too, since they set the start time and the iteration.
            let text = transcript.render(&entry);
            if entry.time > since {
                out.write_all(text.as_bytes())?;
            }
        }
        if lines.is_empty() {
            out.flush()?;
        }
        Ok(())
    })?;
    out.write_all(transcript.finish_line().as_bytes())?;
    out.flush()?;
    Ok(())
}
