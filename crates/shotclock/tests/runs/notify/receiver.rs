//! A webhook on loopback.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;
use shotclock_testkit::server::{Server, request_of};

use crate::scratch;

/// The secret part of the URL.
pub const PATH: &str = "/services/T000/made-up-webhook";

pub struct Receiver {
    server: Server,
    posts: Arc<Mutex<Vec<Post>>>,
    is_called: Arc<AtomicBool>,
}

#[derive(Clone, Debug)]
pub struct Post {
    head: String,
    pub body: String,
}

impl Receiver {
    /// Answers with each of `statuses` in turn, and then with 204.
    pub fn answering(statuses: &[u16]) -> Self {
        let statuses = statuses.to_vec();
        let posts = Arc::<Mutex<Vec<Post>>>::default();
        let kept = posts.clone();
        let is_called = Arc::<AtomicBool>::default();
        let noted = is_called.clone();
        let server = Server::start(move |mut client| {
            let (head, body) = request_of(&client);
            assert!(head.starts_with(&format!("POST {PATH} ")), "{head}");
            noted.store(true, Ordering::SeqCst);
            let mut posts = kept.lock().unwrap();
            let status = statuses.get(posts.len()).unwrap_or(&204);
            posts.push(Post { head, body: String::from_utf8(body).unwrap() });
            _ = write!(
                client,
                "HTTP/1.1 {status} -\r\nlocation: {PATH}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            );
            String::new()
        });
        Self { server, posts, is_called }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{PATH}", self.server.port)
    }

    /// No post is answered until this is dropped.
    pub fn hold(&self) -> MutexGuard<'_, Vec<Post>> {
        self.posts.lock().unwrap()
    }

    /// Whether a post has come, answered or not.
    pub fn has_been_called(&self) -> bool {
        self.is_called.load(Ordering::SeqCst)
    }

    pub fn posts(&self) -> Vec<Post> {
        self.hold().clone()
    }

    /// The outcome in each post, or else the state.
    pub fn statuses(&self) -> Vec<String> {
        let status =
            |record: &Value| record["outcome"].as_str().or(record["state"].as_str()).unwrap().to_owned();
        self.posts().iter().map(|post| status(&post.json()["record"])).collect()
    }
}

impl Post {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
    }

    /// Checks the signature with another implementation than the product's.
    pub fn assert_signed_with(&self, key: &[u8]) {
        let signed =
            format!("{}.{}.{}", self.header("webhook-id"), self.header("webhook-timestamp"), self.body);
        let key = str::from_utf8(key).unwrap();
        let signature = scratch()
            .file("signed", signed)
            .sh(&format!("openssl dgst -sha256 -hmac {key} -binary signed | base64"));
        assert_eq!(self.header("webhook-signature"), format!("v1,{}", signature.trim()));
    }
}
