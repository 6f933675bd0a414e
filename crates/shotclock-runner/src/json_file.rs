//! The small files in which processes leave settings for each other.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use shotclock_store::{At, write_durably};

pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

pub fn write(path: &Path, value: &impl Serialize) -> shotclock_store::Result<()> {
    write_durably(path, &serde_json::to_vec(value).at("write", path)?)
}
