//! The vendors' own hosts, played by a proxy on loopback: their OAuth servers, and a [`Model`] behind a subscription.
//!
//! They are as strict as a vendor may be. A new token ends the old one, and a refresh token that comes twice ends the login.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::Scratch;
use crate::model::Model;
use crate::server::{Identity, head_of, request_of};

const HOSTS: [&str; 5] =
    ["api.anthropic.com", "platform.claude.com", "api.openai.com", "auth.openai.com", "chatgpt.com"];
/// Long enough for others who want to renew to run into the first.
const RENEWAL_TIME: Duration = Duration::from_millis(500);

/// The vendors, for as long as the test process lasts.
#[derive(Clone)]
pub struct Vendors {
    port: u16,
    certificate: String,
    account: Arc<Mutex<Account>>,
}

/// The one account that the vendors know.
#[derive(Debug, Default)]
pub struct Account {
    /// The number of the tokens that are good. It starts at 0.
    pub generation: u32,
    pub is_revoked: bool,
    /// The access token is refused, whatever it says of its own expiry.
    pub has_expired: bool,
    /// The token expires as this many requests for the model have been answered.
    pub expires_after: Option<usize>,
    pub answered: usize,
    /// Each request for new tokens: its URL, its media type and its parameters.
    pub renewals: Vec<(String, String, BTreeMap<String, String>)>,
    /// The answers to requests other than the model's, by their path.
    pub documents: BTreeMap<&'static str, Value>,
    /// The method and URL of each request.
    pub requests: Vec<String>,
    /// What a renewal gives as `expires_in`, in place of an hour.
    pub expires_in: Option<Value>,
    /// A file that is emptied during a renewal, as by an agent that has begun to write it.
    pub empties: Option<PathBuf>,
}

impl Vendors {
    /// The key that the vendors take besides the account's tokens.
    pub const KEY: &str = "sk-made-up-key-of-the-account";

    pub fn start(model: &Model) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let identity = Arc::new(Identity::of_all(&HOSTS));
        let port = listener.local_addr().unwrap().port();
        let vendors = Self { port, certificate: identity.certificate.clone(), account: Arc::default() };
        let (served, model) = (vendors.clone(), model.url().replace("http://", ""));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (vendors, identity, model) = (served.clone(), identity.clone(), model.clone());
                thread::spawn(move || _ = vendors.serve(client, &identity, &model));
            }
        });
        vendors
    }

    /// Makes the host of `scratch` reach the vendors here.
    pub fn serve_host(&self, scratch: Scratch) -> Scratch {
        let authority = scratch.path("authority.pem");
        scratch
            .file("authority.pem", &self.certificate)
            .env("NODE_EXTRA_CA_CERTS", &authority)
            .env("SSL_CERT_FILE", &authority)
            .env("NO_PROXY", "127.0.0.1")
            .env("HTTPS_PROXY", format!("http://127.0.0.1:{}", self.port))
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap()
    }

    /// A token of OpenAI's. `expires` is in seconds since 1970.
    pub fn access_token(generation: u32, expires: u64) -> String {
        let account = json!({ "chatgpt_account_id": "made-up-account", "chatgpt_plan_type": "plus" });
        let claims =
            json!({ "exp": expires, "email": "user@example.com", "https://api.openai.com/auth": account });
        Self::web_token(&claims, &Self::secret_of(generation))
    }

    pub fn web_token(claims: &Value, signature: &str) -> String {
        format!("e30.{}.{signature}", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
    }

    /// A token of Anthropic's, and the signature of one of OpenAI's.
    pub fn secret_of(generation: u32) -> String {
        format!("sk-ant-oat-secret-{generation}")
    }

    pub fn refresh_token(generation: u32) -> String {
        format!("made-up-refresh-token-{generation}")
    }

    fn serve(&self, mut client: TcpStream, identity: &Identity, model: &str) -> io::Result<()> {
        head_of(&mut client);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut client = identity.secure(client);
        let (head, body) = request_of(&mut client);
        let mut words = head.split(' ');
        let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let path = target.split('?').next().unwrap_or_default();
        let url = format!("https://{}{path}", header(&head, "host"));
        self.account().requests.push(format!("{method} {url}"));

        if path.ends_with("/oauth/token") {
            let answer = self.account().renew(url, header(&head, "content-type"), &body);
            thread::sleep(RENEWAL_TIME);
            return reply(client, answer);
        }
        if !self.account().accepts(&head) {
            return reply(
                client,
                (401, json!({ "error": { "type": "authentication_error", "message": "expired" } })),
            );
        }
        if method != "POST" {
            let document = self.account().documents.get(path).cloned();
            return reply(client, document.map_or((404, json!({})), |document| (200, document)));
        }
        self.account().count_answer();
        let mut server = TcpStream::connect(model)?;
        write!(server, "{}\r\nconnection: close\r\n\r\n", head.replace('\n', "\r\n"))?;
        server.write_all(&body)?;
        io::copy(&mut server, &mut client)?;
        client.flush()
    }
}

impl Account {
    fn accepts(&self, head: &str) -> bool {
        let credential = [header(head, "authorization"), header(head, "x-api-key")].concat();
        let is_current = credential.ends_with(&Vendors::secret_of(self.generation));
        credential.ends_with(Vendors::KEY) || (is_current && !self.has_expired && !self.is_revoked)
    }

    fn count_answer(&mut self) {
        self.answered += 1;
        self.has_expired |= self.expires_after == Some(self.answered);
    }

    fn renew(&mut self, url: String, media_type: &str, body: &[u8]) -> (u16, Value) {
        let parameters: BTreeMap<String, String> = match media_type {
            "application/json" => serde_json::from_slice(body).unwrap(),
            _ => form_urlencoded::parse(body).into_owned().collect(),
        };
        self.is_revoked |= parameters["refresh_token"] != Vendors::refresh_token(self.generation);
        let is_anthropics = url.contains("claude");
        self.renewals.push((url, media_type.into(), parameters));
        if self.is_revoked {
            return (400, json!({ "error": "invalid_grant" }));
        }
        if let Some(file) = &self.empties {
            std::fs::write(file, "").unwrap();
        }
        self.generation += 1;
        self.has_expired = false;
        let token = if is_anthropics {
            Vendors::secret_of(self.generation)
        } else {
            Vendors::access_token(self.generation, 4_000_000_000)
        };
        let grant = json!({
            "access_token": token, "id_token": token, "refresh_token": Vendors::refresh_token(self.generation),
            "expires_in": self.expires_in.as_ref().unwrap_or(&json!(3600)),
            "scope": "user:inference chatgpt.tokens.use.direct",
        });
        (200, grant)
    }
}

fn header<'a>(head: &'a str, name: &str) -> &'a str {
    let mut headers = head.lines().filter_map(|line| line.split_once(": "));
    headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
}

fn reply(mut client: impl Read + Write, (status, body): (u16, Value)) -> io::Result<()> {
    let body = body.to_string();
    let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-type: application/json");
    write!(client, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
    client.flush()
}
