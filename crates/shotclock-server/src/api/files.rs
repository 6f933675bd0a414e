//! A run's files. An agent wrote them, so none is ever served as something that a browser would run.

use std::fs::File;
use std::io::{self, Read, Seek};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use shotclock_client::api::Files;
use tokio::io::AsyncReadExt;

use crate::blocking::blocking;
use crate::http::extract::{PathParams, RunInPath};
use crate::http::problem::{Problem, Result};

pub(super) const TEXT: &str = "text/plain; charset=utf-8";
pub(super) const BINARY: &str = "application/octet-stream";
/// A file with a NUL in this much of its start is not text.
const SNIFF_BYTES: u64 = 1024;
const CHUNK_BYTES: usize = 128 << 10;

pub(super) async fn list(RunInPath(folder): RunInPath) -> Json<Files> {
    Json(Files { files: blocking(move || folder.files().collect()).await })
}

pub(super) async fn get(RunInPath(folder): RunInPath, params: PathParams) -> Result<Response> {
    let name = params.get("path").to_owned();
    blocking(move || {
        let Ok(mut file) = folder.open_file(&name) else {
            return Err(Problem::not_found(format!("run {} has no file {name:?}", folder.id)));
        };
        let media_type = sniff_media_type(&mut file).map_err(Problem::internal)?;
        download(file, media_type)
    })
    .await
}

fn sniff_media_type(file: &mut File) -> io::Result<&'static str> {
    let mut start = Vec::new();
    file.take(SNIFF_BYTES).read_to_end(&mut start)?;
    file.rewind()?;
    Ok(if start.contains(&0) { BINARY } else { TEXT })
}

/// Sends the file as long as it is now, even if it grows meanwhile.
pub(super) fn download(file: File, media_type: &'static str) -> Result<Response> {
    let length = file.metadata().map_err(Problem::internal)?.len();
    let reader = tokio::fs::File::from(file).take(length);
    let chunks = futures_util::stream::try_unfold(reader, |mut reader| async {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        if reader.read_buf(&mut chunk).await? == 0 {
            return io::Result::Ok(None);
        }
        Ok(Some((Bytes::from(chunk), reader)))
    });
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        (CONTENT_LENGTH, &length.to_string()),
    ];
    Ok((headers, Body::from_stream(chunks)).into_response())
}
