//! A package registry on loopback. Every package manager here can use one that is only a folder of files.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;
use shotclock_testkit::Scratch;
use shotclock_testkit::server::{Server, head_of};

/// A name that only the registry itself can resolve, when it is used as a proxy.
pub const NAME: &str = "registry.example";

pub struct Registry(Server);

impl Registry {
    pub fn serve(folder: PathBuf) -> Self {
        Self(Server::start(move |mut client| {
            let mut head = head_of(&mut client);
            if head.starts_with("CONNECT") {
                _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                head = head_of(&mut client);
            }
            let target = head.split(' ').nth(1).unwrap_or("/");
            let mut path = target.trim_start_matches(&format!("http://{NAME}")).to_owned();
            if path.ends_with('/') {
                path += "index.html";
            }
            let kind = if path.ends_with(".html") { "text/html" } else { "application/octet-stream" };
            let (status, body) = match fs::read(folder.join(&path[1..])) {
                Ok(body) => ("200 OK", body),
                Err(_) => ("404 Not Found", Vec::new()),
            };
            // As with the public registries, a package is good for ever and a list of versions soon expires.
            let is_package = [".whl", ".tgz"].iter().any(|ending| path.ends_with(ending));
            let lifetime = if is_package { "max-age=365000000, immutable" } else { "max-age=0" };
            _ = write!(
                client,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: {kind}\r\ncache-control: {lifetime}\r\n\
                 content-length: {}\r\n\r\n",
                body.len()
            );
            if !head.starts_with("HEAD") {
                _ = client.write_all(&body);
            }
            path
        }))
    }

    /// The paths that have been asked for since the last time.
    pub fn requests(&self) -> Vec<String> {
        self.0.seen()
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port())
    }
}

/// Puts each wheel in the folder `wheels` into the scratch folder's `registry`.
pub fn publish_wheels(scratch: &Scratch, wheels: &Path) {
    for wheel in fs::read_dir(wheels).unwrap().flatten() {
        let file = wheel.file_name().into_string().unwrap();
        let Some((name, _)) = file.split_once('-') else { continue };
        let folder = format!("registry/{}", name.replace('_', "-"));
        scratch.write(&format!("{folder}/{file}"), fs::read(wheel.path()).unwrap());
        scratch.write(&format!("{folder}/index.html"), format!("<a href='{file}'>{file}</a>"));
    }
}

/// Puts the sources in the scratch folder's `MODULE@VERSION` into its `registry`, as a module that requires no other.
pub fn publish_go_module(scratch: &Scratch, module: &str, version: &str) {
    let manifest = format!("module {module}\n\ngo 1.24\n");
    let versions = format!("registry/{module}/@v");
    scratch.write(&format!("{module}@{version}/go.mod"), &manifest);
    scratch.write(&format!("{versions}/list"), format!("{version}\n"));
    scratch.write(&format!("{versions}/{version}.info"), json!({ "Version": version }).to_string());
    scratch.write(&format!("{versions}/{version}.mod"), manifest);
    scratch.sh(&format!("zip -qrD0 {versions}/{version}.zip {module}@{version}"));
}
