//! `git http-backend`, behind a password.

use std::io::{Seek, Write};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Forge, TOKEN};

/// The variables of CGI that are made from headers.
const HEADERS: [(&str, &str); 3] = [
    ("CONTENT_TYPE", "content-type"),
    ("HTTP_CONTENT_ENCODING", "content-encoding"),
    ("GIT_PROTOCOL", "git-protocol"),
];

pub(super) async fn answer(
    State(forge): State<Forge>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if !has_password(&headers) {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"git\"")]).into_response();
    }
    if forge.state().refuses_pushes && uri.path().ends_with("/git-receive-pack") {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(&body).and_then(|()| input.rewind()).unwrap();
    let mut backend = forge.command("git");
    backend.arg("http-backend").stdin(input).env("GIT_PROJECT_ROOT", &*forge.dir).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "user"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", uri.path()),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
    ]);
    for (variable, name) in HEADERS {
        if let Some(value) = headers.get(name) {
            backend.env(variable, value.to_str().unwrap());
        }
    }
    let output = tokio::task::spawn_blocking(move || backend.output().unwrap().stdout).await.unwrap();

    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let mut response = Response::builder();
    for (name, value) in
        str::from_utf8(&output[..end]).unwrap().lines().filter_map(|line| line.split_once(": "))
    {
        response = if name == "Status" { response.status(&value[..3]) } else { response.header(name, value) };
    }
    response.body(output[end + 4..].to_vec().into()).unwrap()
}

fn has_password(headers: &HeaderMap) -> bool {
    let encoded = headers.get("authorization").and_then(|value| value.to_str().ok()?.split(' ').nth(1));
    let login = encoded.and_then(|text| BASE64_STANDARD.decode(text).ok());
    login.is_some_and(|login| login.ends_with(format!(":{TOKEN}").as_bytes()))
}
