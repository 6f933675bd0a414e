//! Saving each iteration's part of the agent's own transcript.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use memchr::memmem;

use crate::files::create_private_dir;
use crate::redact::{Redacting, Redactor};
use crate::{At, Result, RunFolder, open_regular};

/// A longer line is copied in pieces.
const PIECE_BYTES: u64 = 1 << 20;

/// Splits up to `most` bytes of the file of `session`, somewhere in `agent_home`, among the iterations
/// that it served. Each begins at the first line that holds the opening words that `starts` gives it.
pub fn save(
    agent_home: &Path,
    session: &str,
    starts: &[(u32, String)],
    most: u64,
    folder: &RunFolder,
    redactor: &Redactor,
) -> Result<()> {
    let name = format!("{session}.jsonl");
    let mut files = walkdir::WalkDir::new(agent_home).max_depth(6).into_iter().flatten();
    let (Some(found), Some((first, mut later))) = (
        files.find(|entry| entry.file_name().as_encoded_bytes().ends_with(name.as_bytes())),
        starts.split_first(),
    ) else {
        return Ok(());
    };
    let mut source = BufReader::new(open_regular(found.path()).at("open", found.path())?.take(most));
    let open = |(iteration, _): &(u32, String)| {
        create_private_dir(&folder.iteration(*iteration))?;
        let path = folder.transcript(*iteration);
        let file = File::create(&path).at("create", &path)?;
        Ok((Redacting::new(redactor, BufWriter::new(file)), path))
    };
    let (mut part, mut path) = open(first)?;
    let mut line = Vec::new();
    while source.by_ref().take(PIECE_BYTES).read_until(b'\n', &mut line).at("read", found.path())? > 0 {
        if let Some(index) =
            later.iter().position(|(_, opening)| memmem::find(&line, opening.as_bytes()).is_some())
        {
            part.finish().at("write", &path)?;
            (part, path) = open(&later[index])?;
            later = &later[index + 1..];
        }
        part.write_all(&line).at("write", &path)?;
        line.clear();
    }
    part.finish().map(drop).at("write", &path)
}
