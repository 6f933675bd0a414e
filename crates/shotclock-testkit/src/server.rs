//! The smallest of servers on loopback, for tests that look at a request's own bytes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

/// A server on a thread of its own, which lasts as long as the test process.
pub struct Server {
    pub port: u16,
    /// Held while a client is being served, so that what a client has been answered has been noted.
    seen: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Serves one client at a time, and notes what `handle` returns.
    pub fn start(handle: impl Fn(TcpStream) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), seen: Arc::default() };
        let seen = server.seen.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut seen = seen.lock().unwrap();
                seen.push(handle(client));
            }
        });
        server
    }

    /// Answers every request with "served".
    pub fn plain() -> Self {
        Self::start(|client| answer(client, "served"))
    }

    /// What has been noted since the last time.
    pub fn seen(&self) -> Vec<String> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

/// A request's first line and its headers.
pub fn head_of(client: impl Read) -> String {
    read_head(BufReader::new(client))
}

fn read_head(client: impl BufRead) -> String {
    let lines = client.lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// A request's head and its body.
pub fn request_of(client: impl Read) -> (String, Vec<u8>) {
    let mut client = BufReader::new(client);
    let head = read_head(&mut client);
    let length =
        head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = Vec::new();
    _ = client.take(length.unwrap_or(0)).read_to_end(&mut body);
    (head, body)
}

/// Answers one request with `body`, and returns the request's head.
pub fn answer(mut client: impl Read + Write, body: &str) -> String {
    let head = head_of(&mut client);
    respond(client, body);
    head
}

/// Sends `body` with the status 200, unless the client has gone.
pub fn respond(mut client: impl Write, body: &str) {
    let response =
        format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    _ = client.write_all(response.as_bytes()).and_then(|()| client.flush());
}

/// A self-signed certificate and its key.
pub struct Identity {
    pub certificate: String,
    config: Arc<ServerConfig>,
}

impl Identity {
    pub fn of(host: &str) -> Self {
        Self::of_all(&[host])
    }

    pub fn of_all(hosts: &[&str]) -> Self {
        let hosts: Vec<String> = hosts.iter().map(ToString::to_string).collect();
        let made = rcgen::generate_simple_self_signed(hosts).unwrap();
        let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
        #[expect(deprecated, reason = "the same provider as the gateway's")]
        let builder = ServerConfig::builder().with_no_client_auth();
        let config = builder.with_single_cert(vec![made.cert.der().clone()], key).unwrap().into();
        Self { certificate: made.cert.pem(), config }
    }

    /// Speaks TLS to `client` with this certificate.
    pub fn secure(&self, client: TcpStream) -> impl Read + Write {
        StreamOwned::new(ServerConnection::new(self.config.clone()).unwrap(), client)
    }
}
