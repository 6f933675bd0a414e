//! `shotclock logs`.

use std::io::{self, BufWriter, Write};

use anstream::AutoStream;
use anyhow::Result;
use jiff::Timestamp;
use shotclock_store::entries_of;

use crate::site::{Reach, Site};
use crate::view::transcript::{Detail, Transcript};

const BUFFER_BYTES: usize = 64 << 10;

pub fn logs(site: &dyn Site, run: &str, follow: bool, json: bool) -> Result<()> {
    let reach = if follow { Reach::ToRest } else { Reach::SoFar };
    if !json {
        return write_transcript(
            site,
            run,
            reach,
            Detail::Full,
            Timestamp::MIN,
            AutoStream::auto(io::stdout().lock()),
        );
    }
    let mut stdout = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    site.journal(run, reach, &mut |lines| {
        if lines.is_empty() {
            stdout.flush()?;
        } else {
            stdout.write_all(lines)?;
        }
        Ok(())
    })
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
