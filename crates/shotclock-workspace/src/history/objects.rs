//! Looking into git's objects as they stream past. None is held whole, since any may be huge.

use std::collections::HashMap;
use std::io::{self, Write};

use shotclock_store::redact::{Redacting, Redactor};

use super::lfs::Pointer;
use crate::git::{Git, GitError, GitRunner, object_id};

/// An LFS pointer is never longer, and a tag has named its target by then.
const BEGINNING_BYTES: usize = 1024;

#[derive(Debug)]
pub(super) enum Kind {
    Commit,
    TagOfCommit(String),
    LfsPointer(Pointer),
    Other,
}

/// What is known of an object that exists.
#[derive(Debug)]
pub(super) struct Object {
    pub kind: Kind,
    pub holds_secret: bool,
}

/// Reads the objects `ids`. Those that are missing are not in the result.
pub(super) async fn inspect<'a>(
    git: &Git<'_, impl GitRunner>,
    ids: impl IntoIterator<Item = &'a String>,
    redactor: &Redactor,
) -> Result<HashMap<String, Object>, GitError> {
    let input: String = ids.into_iter().map(|id| format!("{id}\n")).collect();
    let mut batch = Batch { redactor, header: Vec::new(), reading: None, objects: HashMap::new() };
    if !input.is_empty() {
        git.stream(&["cat-file", "--batch", "--buffer"], input.into(), |bytes| batch.push(bytes)).await?;
    }
    Ok(batch.objects)
}

pub(super) fn holds_secret(redactor: &Redactor, bytes: &[u8]) -> bool {
    let mut search = Redacting::new(redactor, io::sink());
    search.write_all(bytes).and_then(|()| search.finish()).unwrap_or(true)
}

/// Parses what `git cat-file --batch` prints: a line of id, type and size, then the content and a newline.
struct Batch<'a> {
    redactor: &'a Redactor,
    header: Vec<u8>,
    reading: Option<Reading<'a>>,
    objects: HashMap<String, Object>,
}

struct Reading<'a> {
    id: String,
    type_name: String,
    bytes_left: usize,
    beginning: Vec<u8>,
    search: Redacting<'a, io::Sink>,
}

impl<'a> Batch<'a> {
    fn push(&mut self, mut bytes: &[u8]) {
        while let [byte, rest @ ..] = bytes {
            if let Some(reading) = &mut self.reading {
                bytes = reading.push(bytes);
                if let Some(reading) = self.reading.take_if(|reading| reading.bytes_left == 0) {
                    self.objects.insert(reading.id.clone(), reading.finish());
                }
                continue;
            }
            if *byte == b'\n' {
                self.reading = self.parse_header();
                self.header.clear();
            } else {
                self.header.push(*byte);
            }
            bytes = rest;
        }
    }

    /// `None` for the line that says that an object is missing.
    fn parse_header(&self) -> Option<Reading<'a>> {
        let mut fields = str::from_utf8(&self.header).ok()?.split(' ');
        Some(Reading {
            id: fields.next()?.into(),
            type_name: fields.next()?.into(),
            bytes_left: fields.next()?.parse::<usize>().ok()?.saturating_add(1),
            beginning: Vec::new(),
            search: Redacting::new(self.redactor, io::sink()),
        })
    }
}

impl Reading<'_> {
    /// Returns what follows this object in `bytes`.
    fn push<'b>(&mut self, bytes: &'b [u8]) -> &'b [u8] {
        let (content, rest) = bytes.split_at(bytes.len().min(self.bytes_left));
        self.bytes_left -= content.len();
        self.beginning.extend(content.iter().take(BEGINNING_BYTES - self.beginning.len()));
        _ = self.search.write_all(content);
        rest
    }

    fn finish(self) -> Object {
        let kind = match &*self.type_name {
            "commit" => Some(Kind::Commit),
            "tag" => tagged_commit(&self.beginning).map(Kind::TagOfCommit),
            "blob" => Pointer::parse(&self.beginning).map(Kind::LfsPointer),
            _ => None,
        };
        Object { kind: kind.unwrap_or(Kind::Other), holds_secret: self.search.finish().unwrap_or(true) }
    }
}

fn tagged_commit(tag: &[u8]) -> Option<String> {
    let mut lines = tag.split(|byte| *byte == b'\n');
    let target = object_id(lines.next()?.strip_prefix(b"object ")?)?;
    (lines.next()? == b"type commit").then_some(target)
}
