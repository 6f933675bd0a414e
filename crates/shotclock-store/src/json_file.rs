//! The small files in which processes leave settings for each other.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{At, Result};
use crate::files::write_durably;

/// `None` only if there is no such file. One that cannot be read is an error that names it.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let json = match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        read => read.at("read", path)?,
    };
    serde_json::from_slice(&json).at("read", path)
}

pub fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    write_durably(path, &serde_json::to_vec(value).at("write", path)?)
}
