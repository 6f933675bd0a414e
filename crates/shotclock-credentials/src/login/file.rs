//! Reading and changing a login file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde_json::Value;
use shotclock_store::{open_regular, text_file};

const MAX_FILE_BYTES: usize = 1 << 20;

/// The file's content. No error quotes it.
pub fn read(path: &Path) -> io::Result<Value> {
    let text = text_file::read_from(open_regular(&path.canonicalize()?)?, MAX_FILE_BYTES)?;
    let content = serde_json::from_str(&text).ok().filter(Value::is_object);
    content.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "it is not a JSON object"))
}

/// Changes the file in place. A new file would lose its owner and its links, and cannot replace one that is mounted.
pub(super) fn overwrite(path: &Path, content: &Value) -> io::Result<()> {
    let mut text = serde_json::to_vec(content)?;
    let file = File::options().write(true).open(path)?;
    // With spaces over the rest of the old text, the file is whole after this one write.
    let length = text.len();
    text.resize(length.max(file.metadata()?.len() as usize), b' ');
    file.write_all_at(&text, 0)?;
    file.set_len(length as u64)?;
    file.sync_data()
}
