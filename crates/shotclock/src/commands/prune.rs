//! `shotclock prune`.

use std::io::{self, Write};

use anyhow::Result;
use bytesize::ByteSize;
use shotclock_core::retention::{Prune, Pruned, Removed};
use shotclock_core::text::{count, list_some};

use crate::args::PruneArgs;
use crate::site;
use crate::view::warn;

pub fn prune(PruneArgs { older_than, max_size, private_only, force, dry_run }: PruneArgs) -> Result<()> {
    let options = Prune { older_than, max_bytes: max_size.map(|size| size.0), private_only, force, dry_run };
    let pruned = site::current()?.prune(&options)?;
    warn_of_what_stays(&options, &pruned);
    print(&options, &pruned)?;
    if pruned.failures.is_empty() {
        return Ok(());
    }
    let failures = count(pruned.failures.len(), "removal");
    Err(io::Error::other(format!("{failures} failed; mend what the warnings name, and prune again")).into())
}

fn warn_of_what_stays(options: &Prune, pruned: &Pruned) {
    for reason in &pruned.kept {
        warn(format_args!("{reason}, so it is kept"));
    }
    if !pruned.undelivered.is_empty() {
        warn(format_args!(
            "kept {} with undelivered work ({}); `shotclock apply` delivers it, and --force deletes it",
            count(pruned.undelivered.len(), "run"),
            list_some(pruned.undelivered.iter().cloned())
        ));
    }
    for failure in &pruned.failures {
        warn(failure);
    }
    if pruned.failures.is_empty() && pruned.bytes_left.is_some_and(|bytes| options.is_exceeded_by(bytes)) {
        warn("what has to stay is larger than --max-size, so only the rest is held to that size");
    }
}

fn print(options: &Prune, pruned: &Pruned) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let noun = if options.private_only { "private folder" } else { "run" };
    if options.dry_run {
        for (noun, list) in
            [("spare copy", &pruned.spares), ("clone of run", &pruned.clones), (noun, &pruned.runs)]
        {
            for Removed { id, bytes } in list {
                writeln!(stdout, "{:>10}  {noun} {id}", ByteSize(bytes.unwrap_or(0)).to_string())?;
            }
        }
    }
    let verb = if options.dry_run { "would remove" } else { "removed" };
    write!(stdout, "{verb} {}", count(pruned.runs.len(), noun))?;
    if !pruned.clones.is_empty() {
        write!(stdout, " and {}", count(pruned.clones.len(), "clone"))?;
    }
    if let Some(left) = pruned.bytes_left {
        let freed = pruned
            .runs
            .iter()
            .chain(&pruned.clones)
            .chain(&pruned.spares)
            .filter_map(|removed| removed.bytes)
            .sum();
        write!(stdout, ", freeing {} and leaving {}", ByteSize(freed), ByteSize(left))?;
    }
    writeln!(stdout)
}
