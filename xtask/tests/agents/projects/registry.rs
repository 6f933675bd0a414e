//! A package registry on loopback. Every package manager here can use one that is only a folder of files.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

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
