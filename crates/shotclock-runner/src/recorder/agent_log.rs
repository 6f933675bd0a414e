//! `agent.log`: the agent's stderr, and lines of its stdout that are no part of its protocol.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use shotclock_store::redact::{self, Redactor};
use shotclock_store::{At, Result};

use crate::process::Stream;

pub(super) struct AgentLog {
    path: PathBuf,
    /// `None` once the log is finished.
    file: Option<BufWriter<File>>,
    /// One for each of the agent's streams, since a secret on one may be interrupted by the other.
    streams: [redact::Stream; 2],
    bytes: u64,
}

impl AgentLog {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = File::options().append(true).create(true).open(&path).at("create", &path)?;
        // What earlier runners have logged counts against `limits.output` too.
        let bytes = file.metadata().at("read", &path)?.len();
        Ok(Self { path, file: Some(BufWriter::new(file)), streams: Default::default(), bytes })
    }

    pub fn reopen(&mut self) -> Result<()> {
        *self = Self::open(self.path.clone())?;
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn write(&mut self, stream: Stream, bytes: &[u8], redactor: &Redactor) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        self.bytes += bytes.len() as u64;
        let redacted = self.streams[stream as usize].push(redactor, bytes);
        file.write_all(&redacted).at("write", &self.path)
    }

    pub fn flush(&mut self) -> Result<()> {
        match &mut self.file {
            Some(file) if !file.buffer().is_empty() => file.flush().at("write", &self.path),
            _ => Ok(()),
        }
    }

    /// Writes what was held back as the possible start of a secret, and closes the file.
    pub fn finish(&mut self, redactor: &Redactor) -> Result<()> {
        let Some(mut file) = self.file.take() else { return Ok(()) };
        let mut rest = Vec::new();
        for stream in &mut self.streams {
            rest.extend_from_slice(&stream.finish(redactor, &[]));
        }
        let written = file.write_all(&rest).and_then(|()| file.flush());
        // What a full disk has refused must not land later, after the file has been hashed.
        drop(file.into_parts());
        written.at("write", &self.path)
    }
}
