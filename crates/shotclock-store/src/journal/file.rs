//! The journal's file: entries become chained lines here.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use json_escape_simd::escape_into;
use shotclock_core::agent::{Call, CallResult};
use shotclock_core::event::{Entry, Event};

use super::write_behind::WriteBehind;
use crate::{At, Result, RunFolder, Tip};

#[derive(Debug)]
pub(super) struct ChainedFile {
    file: io::Result<File>,
    path: PathBuf,
    reserve: PathBuf,
    pub tip: Tip,
    /// The file as the last write left it, unless it has ever been found otherwise.
    left_as: Option<Stamp>,
    write_behind: WriteBehind,
    buffer: Vec<u8>,
    /// A write has failed. From then on only what is needed to end the run is kept.
    is_full: bool,
}

/// A file's identity, size and time of last change, which no program can set.
type Stamp = (u64, u64, i64, i64);

fn stamp(found: io::Result<Metadata>) -> Option<Stamp> {
    found.ok().map(|found| (found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
}

impl ChainedFile {
    pub fn new(file: io::Result<File>, folder: &RunFolder, tip: Tip) -> Self {
        Self {
            left_as: file.as_ref().ok().and_then(|file| stamp(file.metadata())),
            file,
            path: folder.journal(),
            reserve: folder.reserve(),
            tip,
            write_behind: WriteBehind::after(tip.bytes),
            buffer: Vec::new(),
            is_full: false,
        }
    }

    pub fn seems_untouched(&self) -> bool {
        self.left_as.is_some() && self.left_as == stamp(self.path.symlink_metadata())
    }

    /// Numbers and writes `entries`. After a failure the file still ends with a whole line, and `entries`
    /// holds only those that are needed to end the run.
    pub fn append(&mut self, entries: &mut Vec<Entry>) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let result = self.write(entries);
        if result.is_err() && !std::mem::replace(&mut self.is_full, true) {
            _ = fs::remove_file(&self.reserve);
            _ = self.write(entries);
        }
        result.at("write", &self.path)
    }

    fn write(&mut self, entries: &mut Vec<Entry>) -> io::Result<()> {
        if self.is_full {
            entries.retain(|entry| !is_bulk(&entry.event));
        }
        self.buffer.clear();
        let (mut tip, mut time) = (self.tip, (None, String::new()));
        for entry in entries {
            if time.0.replace(entry.time) != Some(entry.time) {
                time.1 = format!(",\"time\":\"{:.3}\"", entry.time);
            }
            let start = self.buffer.len();
            tip.open_line(&mut self.buffer);
            self.buffer.extend_from_slice(time.1.as_bytes());
            // The event's own opening brace becomes the comma that joins it on.
            let joint = self.buffer.len();
            write_event(&mut self.buffer, &entry.event)?;
            self.buffer[joint] = b',';
            self.buffer.push(b'\n');
            tip.pass(&self.buffer[start..]);
            entry.seq = tip.lines;
        }
        let file = self.file.as_ref().map_err(io::Error::kind)?;
        let was_untouched = self.left_as.take() == stamp(file.metadata());
        file.write_all_at(&self.buffer, self.tip.bytes).inspect_err(|_| _ = file.set_len(self.tip.bytes))?;
        (self.tip, self.left_as) = (tip, stamp(file.metadata()).filter(|_| was_untouched));
        self.write_behind.keep_up(&self.path, tip.bytes);
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), File::sync_data).at("sync", &self.path)
    }
}

/// Writes the three events that make up most of a journal itself, since serde escapes a byte at a time.
fn write_event(line: &mut Vec<u8>, event: &Event) -> serde_json::Result<()> {
    let mut text_after = |before: &str, text: &str| {
        line.extend_from_slice(before.as_bytes());
        escape_into(text, line);
    };
    match event {
        Event::Text { text, parent: None } => text_after(r#"{"type":"text","text":"#, text),
        Event::ToolStarted(Call { id, tool, input, parent: None }) => {
            text_after(r#"{"type":"tool_started","id":"#, id);
            text_after(r#","tool":"#, tool);
            line.extend_from_slice(br#","input":"#);
            line.extend_from_slice(input.as_str().as_bytes());
        }
        Event::ToolEnded(CallResult { id, failed, output, digest: _ }) => {
            text_after(r#"{"type":"tool_ended","id":"#, id);
            text_after(
                if *failed { r#","failed":true,"output":"# } else { r#","failed":false,"output":"# },
                output,
            );
        }
        _ => return serde_json::to_writer(line, event),
    }
    line.push(b'}');
    Ok(())
}

fn is_bulk(event: &Event) -> bool {
    matches!(
        event,
        Event::Text { .. }
            | Event::ToolStarted(_)
            | Event::ToolEnded(_)
            | Event::MessageSent { .. }
            | Event::TurnEnded { .. }
    )
}

#[cfg(test)]
mod tests {
    use shotclock_core::agent::Json;

    use super::*;

    #[test]
    fn text_calls_and_results_are_written_as_serde_would() {
        let all: String = ('\0'..='\u{ff}').chain("\u{2028}語😀".chars()).collect();
        for (start, _) in all.char_indices() {
            let (id, text) = (all[..start].to_owned(), all[start..].to_owned());
            let call = Call { id: id.clone(), tool: text.clone(), input: Json::of(&[&text]), parent: None };
            let result = CallResult { id, failed: start % 2 == 0, output: text.clone(), digest: 1 };
            for event in
                [Event::Text { text, parent: None }, Event::ToolStarted(call), Event::ToolEnded(result)]
            {
                let mut line = Vec::new();
                write_event(&mut line, &event).unwrap();
                assert_eq!(line, serde_json::to_vec(&event).unwrap());
            }
        }
    }
}
