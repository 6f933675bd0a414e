//! The files of a patch, from one pass over it that keeps none of their lines.

use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::path::Path;

use shotclock_core::change::{is_generated, needs_a_look};
use shotclock_core::views::patch::{Line, path_in, unquoted};

/// No header is longer. The rest of a longer line is passed over.
const MAX_LINE_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub(in crate::pages) struct ChangedFile {
    /// Its place in the patch, from 1.
    pub number: usize,
    pub path: String,
    pub added: usize,
    pub removed: usize,
    /// What its header says beside its lines, such as `new` or `renamed from a.txt`.
    pub notes: Vec<String>,
    pub renamed_from: Option<String>,
    pub is_binary: bool,
    pub needs_a_look: bool,
    pub is_generated: bool,
    /// Where its hunks are in the patch. A binary file has none.
    pub hunks: Range<u64>,
    pub lines: usize,
}

impl ChangedFile {
    fn new(number: usize, path: String) -> Self {
        let (needs_a_look, is_generated) = (needs_a_look(Path::new(&path)), is_generated(Path::new(&path)));
        Self { number, path, needs_a_look, is_generated, ..Self::default() }
    }

    fn read_header(&mut self, header: &str) {
        if let Some(old) = header.strip_prefix("rename from ").map(unquoted) {
            self.notes.push(format!("renamed from {old}"));
            self.needs_a_look |= needs_a_look(Path::new(&old));
            self.renamed_from = Some(old);
        } else if header == "GIT binary patch" || header.starts_with("Binary files ") {
            // One NUL is enough to hide an edit of a script.
            self.needs_a_look |= !self.notes.iter().any(|note| note == "new" || note == "deleted");
            self.notes.push("binary".into());
            self.is_binary = true;
        } else {
            self.notes.extend(note_on_mode(header).map(String::from));
        }
    }

    pub fn bytes(&self) -> u64 {
        self.hunks.end - self.hunks.start
    }
}

pub(super) fn files_in(mut patch: impl BufRead) -> io::Result<Vec<ChangedFile>> {
    let mut files = Vec::<ChangedFile>::new();
    let (mut line, mut kind, mut offset) = (Vec::new(), Line::Header, 0);
    loop {
        line.clear();
        let start = offset;
        offset += patch.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        if line.is_empty() {
            return Ok(files);
        }
        if !line.ends_with(b"\n") {
            offset += patch.skip_until(b'\n')? as u64;
        }
        kind = kind.after(&line);
        match (kind, files.last_mut()) {
            (Line::FileStart, _) => {
                files.push(ChangedFile::new(files.len() + 1, path_in(&String::from_utf8_lossy(&line))));
            }
            (Line::Header, Some(file)) => file.read_header(String::from_utf8_lossy(&line).trim_end()),
            (_, Some(file)) => {
                file.hunks = if file.lines == 0 { start } else { file.hunks.start }..offset;
                file.lines += 1;
                file.added += usize::from(kind == Line::Added);
                file.removed += usize::from(kind == Line::Removed);
            }
            (_, None) => {}
        }
    }
}

fn note_on_mode(header: &str) -> Option<&'static str> {
    Some(match header {
        "new file mode 100644" => "new",
        "new file mode 100755" => "new, executable",
        "new file mode 120000" => "a new link",
        "new file mode 160000" => "a new submodule",
        "new mode 100755" => "now executable",
        "new mode 100644" => "no longer executable",
        _ if header.starts_with("deleted file mode ") => "deleted",
        _ if header.starts_with("index ") && header.ends_with(" 120000") => "a link",
        _ => return None,
    })
}
