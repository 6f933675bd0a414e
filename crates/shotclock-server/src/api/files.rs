//! A run's files. An agent wrote them, so none is ever served as something that a browser would run.

use std::fs::File;
use std::io::Read;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use tokio::io::AsyncReadExt;

use crate::blocking;
use crate::extract::{Found, Named};
use crate::problem::{Problem, Result};
use shotclock_client::api::Files;

pub(super) const MEDIA_TYPES: [&str; 2] = ["text/plain; charset=utf-8", "application/octet-stream"];
const CHUNK_BYTES: usize = 128 << 10;

pub(super) async fn list(Found(folder): Found) -> Json<Files> {
    Json(Files { files: blocking(move || folder.files().collect()).await })
}

pub(super) async fn get(Found(folder): Found, named: Named) -> Result<Response> {
    let name = named.get("path").to_owned();
    blocking(move || {
        let missing = |_| Problem::not_found(format!("run {} has no file {name:?}", folder.id));
        let mut start = Vec::new();
        folder.open_file(&name).and_then(|file| file.take(1024).read_to_end(&mut start)).map_err(missing)?;
        download(folder.open_file(&name).map_err(missing)?, MEDIA_TYPES[usize::from(start.contains(&0))])
    })
    .await
}

/// The file as long as it is now, even if it grows.
pub(super) fn download(file: File, media_type: &'static str) -> Result<Response> {
    let bytes = file.metadata().map_err(Problem::internal)?.len();
    let chunks =
        futures_util::stream::try_unfold(tokio::fs::File::from(file).take(bytes), |mut file| async {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            file.read_buf(&mut chunk).await.map(|count| (count > 0).then(|| (Bytes::from(chunk), file)))
        });
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        (CONTENT_LENGTH, &bytes.to_string()),
    ];
    Ok((headers, Body::from_stream(chunks)).into_response())
}
