//! Reading a job, and its files, from the body of a request.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::*;
use serde_json::Value;
use serde_json::value::RawValue;
use shotclock_client::api::{FileContent, MAX_FILES};
use shotclock_core::job::Draft;
use shotclock_runner::queue::SentFile;
use shotclock_store::stays_inside;

use crate::http::extract::{decode_text, parse_object};
use crate::http::problem::{Problem, Result};

const MAX_SETTING_BYTES: usize = 256 << 10;
const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 1024;

/// Files as a request has them, by their paths.
pub(super) type SentFiles = BTreeMap<PathBuf, FileContent>;

pub(super) fn draft_from_toml(body: &[u8]) -> Result<Draft> {
    Draft::from_file(Path::new("the job"), decode_text(body)?).map_err(Problem::bad_request)
}

pub(super) fn draft_from_json(body: &[u8]) -> Result<Draft> {
    check_setting_sizes(body)?;
    let mut job: Value = parse_object(body)?;
    remove_nulls(&mut job);
    match serde_json::from_value(job) {
        Ok(table) => Ok(Draft::from_table(table)),
        Err(error) => {
            Err(Problem::unprocessable(format!("the job has a value that TOML cannot hold: {error}")))
        }
    }
}

/// Settings are measured as text before they are parsed, since as a tree they take a hundred times the room.
fn check_setting_sizes(body: &[u8]) -> Result<()> {
    let settings: BTreeMap<String, Box<RawValue>> = parse_object(body)?;
    for (key, value) in &settings {
        let may_be_large = key == "prompt" || key == "files";
        if !may_be_large && value.get().len() > MAX_SETTING_BYTES {
            return Err(Problem::too_large(format!("`{key}` is larger than any setting can be")));
        }
    }
    Ok(())
}

/// A key that is null is one that is not set.
fn remove_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        for field in fields.values_mut() {
            remove_nulls(field);
        }
    }
}

/// Takes `files` out of the job, since it is no key of a job file.
pub(super) fn take_files(draft: &mut Draft) -> Result<Vec<SentFile>> {
    let Some(files) = draft.take("files") else {
        return Ok(Vec::new());
    };
    let files = files
        .try_into::<SentFiles>()
        .map_err(|error| Problem::unprocessable(format!("`files`: {}", error.message())))?;
    decode_files(&files)
}

pub(super) fn decode_files(files: &SentFiles) -> Result<Vec<SentFile>> {
    if files.len() > MAX_FILES {
        return Err(Problem::unprocessable(format!(
            "`files`: there are more than {MAX_FILES}; put them in a [checkout]"
        )));
    }
    let mut sent = Vec::new();
    for (path, content) in files {
        check_path(path, files)?;
        sent.push(decode_file(path, content)?);
    }
    Ok(sent)
}

fn check_path(path: &Path, files: &SentFiles) -> Result<()> {
    let is_too_long =
        path.as_os_str().len() > MAX_PATH_BYTES || path.iter().any(|name| name.len() > MAX_NAME_BYTES);
    let leads_through_file = path.ancestors().skip(1).any(|folder| files.contains_key(folder));
    if !stays_inside(path) || is_too_long || leads_through_file {
        return Err(Problem::unprocessable(format!(
            "`files`: {path:?} must be a relative path with no `..`, and not lead through a file"
        )));
    }
    Ok(())
}

fn decode_file(path: &Path, content: &FileContent) -> Result<SentFile> {
    let normalised = path.components().collect();
    match content {
        FileContent::Text(text) => Ok(SentFile {
            path: normalised,
            content: text.clone().into(),
            is_executable: text.starts_with("#!"),
        }),
        FileContent::Bytes { base64, executable } => {
            let content = BASE64_STANDARD.decode(base64).map_err(|error| {
                Problem::unprocessable(format!("`files`: {path:?} is not base64: {error}"))
            })?;
            Ok(SentFile { path: normalised, content, is_executable: *executable })
        }
    }
}
