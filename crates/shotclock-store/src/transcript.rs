//! Saving each iteration's part of the agent's own transcript.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use memchr::memmem;
use walkdir::WalkDir;

use crate::files::create_private_dir;
use crate::redact::{Redacting, Redactor};
use crate::{At, Result, RunFolder, open_regular};

/// A longer line is copied in pieces.
const PIECE_BYTES: u64 = 1 << 20;
/// How far below its home an agent keeps its sessions.
const MAX_DEPTH: usize = 6;

/// Splits up to `max_bytes` of the file of `session`, somewhere in `agent_home`, among the iterations
/// that it served. Each begins at the first line that holds the opening words that `starts` gives it.
pub fn save(
    agent_home: &Path,
    session: &str,
    starts: &[(u32, String)],
    max_bytes: u64,
    folder: &RunFolder,
    redactor: &Redactor,
) -> Result<()> {
    let Some(((first, _), mut later)) = starts.split_first() else { return Ok(()) };
    let Some(path) = find_session(agent_home, session) else { return Ok(()) };
    let mut source = BufReader::new(open_regular(&path).at("open", &path)?.take(max_bytes));
    let mut part = Part::create(folder, *first, redactor)?;
    let mut line = Vec::new();
    while source.by_ref().take(PIECE_BYTES).read_until(b'\n', &mut line).at("read", &path)? > 0 {
        let opened = later.iter().position(|(_, opening)| memmem::find(&line, opening.as_bytes()).is_some());
        if let Some(index) = opened {
            let (iteration, _) = later[index];
            part.finish()?;
            part = Part::create(folder, iteration, redactor)?;
            later = &later[index + 1..];
        }
        part.write(&line)?;
        line.clear();
    }
    part.finish()
}

fn find_session(agent_home: &Path, session: &str) -> Option<PathBuf> {
    let name = format!("{session}.jsonl");
    let mut files = WalkDir::new(agent_home).max_depth(MAX_DEPTH).into_iter().filter_map(|entry| entry.ok());
    let found = files.find(|entry| entry.file_name().as_encoded_bytes().ends_with(name.as_bytes()))?;
    Some(found.into_path())
}

/// The transcript of one iteration, while it is written.
struct Part<'a> {
    path: PathBuf,
    writer: Redacting<'a, BufWriter<File>>,
}

impl<'a> Part<'a> {
    fn create(folder: &RunFolder, iteration: u32, redactor: &'a Redactor) -> Result<Self> {
        create_private_dir(&folder.iteration(iteration))?;
        let path = folder.transcript(iteration);
        let file = File::create(&path).at("create", &path)?;
        Ok(Self { path, writer: Redacting::new(redactor, BufWriter::new(file)) })
    }

    fn write(&mut self, line: &[u8]) -> Result<()> {
        self.writer.write_all(line).at("write", &self.path)
    }

    fn finish(self) -> Result<()> {
        self.writer.finish().at("write", &self.path)?;
        Ok(())
    }
}
