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

/// Where an iteration begins in a session: at the first line that holds the opening of its first message.
#[derive(Clone, Debug)]
pub struct Start {
    pub iteration: u32,
    pub opening: String,
}

/// Splits up to `most` bytes of the file of `session`, somewhere in `agent_home`, among the iterations
/// that it served.
pub fn save(
    agent_home: &Path,
    session: &str,
    starts: &[Start],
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
    let open = |start: &Start| {
        create_private_dir(&folder.iteration(start.iteration))?;
        let path = folder.transcript(start.iteration);
        let file = File::options().append(true).create(true).open(&path).at("create", &path)?;
        Ok((Redacting::new(redactor, BufWriter::new(file)), path))
    };
    let (mut part, mut path) = open(first)?;
    let mut line = Vec::new();
    while source.by_ref().take(PIECE_BYTES).read_until(b'\n', &mut line).at("read", found.path())? > 0 {
        if let Some(index) =
            later.iter().position(|start| memmem::find(&line, start.opening.as_bytes()).is_some())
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
