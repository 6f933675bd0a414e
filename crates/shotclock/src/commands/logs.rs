//! `shotclock logs`.

use std::io::{self, BufWriter, Write};

use anstream::AutoStream;
use anyhow::Result;
use jiff::Timestamp;
use shotclock_core::journal::Entry;
use shotclock_store::lines_of;

use crate::site::{Reach, Site};
use crate::view::transcript::{Detail, Transcript};

pub fn logs(site: &dyn Site, run: &str, follow: bool, json: bool) -> Result<()> {
    let reach = if follow { Reach::ToRest } else { Reach::SoFar };
    if !json {
        return tell(site, run, reach, Detail::Full, Timestamp::MIN, AutoStream::auto(io::stdout().lock()));
    }
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    site.journal(run, reach, &mut |lines| {
        Ok(if lines.is_empty() { stdout.flush() } else { stdout.write_all(lines) }?)
    })
}

/// Writes the transcript of what has happened `since` a time.
pub fn tell(
    site: &dyn Site,
    run: &str,
    reach: Reach,
    detail: Detail,
    since: Timestamp,
    out: impl Write,
) -> Result<()> {
    let (mut transcript, mut out) = (Transcript::new(detail, None), BufWriter::with_capacity(64 << 10, out));
    site.journal(run, reach, &mut |lines| {
        for entry in lines_of(lines).flat_map(serde_json::from_slice::<Entry>) {
            let told = transcript.tell(&entry);
            if entry.time > since {
                out.write_all(told.as_bytes())?;
            }
        }
        Ok(if lines.is_empty() { out.flush() } else { Ok(()) }?)
    })?;
    out.write_all(transcript.finish_line().as_bytes())?;
    Ok(out.flush()?)
}
