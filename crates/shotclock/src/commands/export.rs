//! `shotclock export`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use anyhow::Result;
use shotclock_core::views::atif::{Step, Steps, Trajectory};
use shotclock_core::views::record::{Fold, Record};
use shotclock_store::entries_of;

use crate::site::{Reach, Site};

/// Prints the run's trajectory as far as its journal goes.
pub fn atif(site: &dyn Site, run: &str) -> Result<()> {
    let mut document = Document::new(BufWriter::with_capacity(64 << 10, io::stdout().lock()));
    // The totals come from the same entries as the steps, since a live run goes on meanwhile.
    let mut fold = Fold::new(Default::default());
    let mut steps = Steps::default();
    site.journal(run, Reach::SoFar, &mut |lines| {
        for entry in entries_of(lines) {
            let entry = entry?;
            fold.apply(&entry);
            steps.apply(&entry, &mut |subagent, step| document.add(subagent, step));
        }
        Ok(document.check()?)
    })?;
    let total = steps.finish(&mut |subagent, step| document.add(subagent, step));
    Ok(document.finish(&fold.record(fold.last_time()), total)?)
}

/// A trajectory that is being written, a step to a line. Subagents follow the main agent, so their steps wait in a file.
struct Document<W> {
    out: W,
    has_begun: bool,
    spool: Option<File>,
    /// Where each subagent's steps are in `spool`.
    subagents: BTreeMap<String, Vec<Range<u64>>>,
    failure: Option<io::Error>,
}

impl<W: Write> Document<W> {
    fn new(out: W) -> Self {
        Self { out, has_begun: false, spool: None, subagents: BTreeMap::new(), failure: None }
    }

    fn add(&mut self, subagent: Option<&str>, step: &Step) {
        let written = match subagent {
            Some(id) => self.set_aside(id, step),
            None => self.write(step),
        };
        self.failure = self.failure.take().or(written.err());
    }

    fn check(&mut self) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    fn write(&mut self, step: &Step) -> io::Result<()> {
        self.out.write_all(if self.has_begun { b",\n" } else { b"{\"steps\":[\n" })?;
        self.has_begun = true;
        Ok(serde_json::to_writer(&mut self.out, step)?)
    }

    fn set_aside(&mut self, subagent: &str, step: &Step) -> io::Result<()> {
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => none.insert(tempfile::tempfile()?),
        };
        let start = spool.stream_position()?;
        spool.write_all(&serde_json::to_vec(step)?)?;
        self.subagents.entry(subagent.into()).or_default().push(start..spool.stream_position()?);
        Ok(())
    }

    fn finish(mut self, record: &Record, total_steps: u64) -> io::Result<()> {
        self.check()?;
        let out = &mut self.out;
        out.write_all(b"\n],")?;
        if let Some(spool) = &mut self.spool {
            out.write_all(b"\"subagent_trajectories\":[")?;
            for (index, (id, steps)) in self.subagents.iter().enumerate() {
                out.write_all(if index == 0 { b"{\"steps\":[" } else { b",{\"steps\":[" })?;
                for (index, step) in steps.iter().enumerate() {
                    out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
                    spool.seek(SeekFrom::Start(step.start))?;
                    io::copy(&mut Read::take(&*spool, step.end - step.start), out)?;
                }
                out.write_all(b"\n],")?;
                close_with(&Trajectory::of_subagent(record, id), out)?;
            }
            out.write_all(b"],")?;
        }
        close_with(&Trajectory::of_run(record, total_steps), out)?;
        out.write_all(b"\n")?;
        out.flush()
    }
}

/// Ends an object that is open with the fields of `rest`.
fn close_with(rest: &Trajectory, out: &mut impl Write) -> io::Result<()> {
    out.write_all(&serde_json::to_vec(rest)?[1..])
}
