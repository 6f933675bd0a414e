//! A blocking HTTP client, for a shotclock server, a collector or a cluster.

use std::fmt::Display;
use std::io::{self, Read};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use shotclock_core::text::{one_line, printable};
use shotclock_gateway::outbound::{self, Proxies};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Body, BodyReader, ProxyProtocol};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Where there is no metadata server, its address may not answer at all.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(20);
/// How much of an error's body is read for its explanation.
const MAX_ERROR_BYTES: u64 = 64 << 10;

/// Why a request did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request or its answer did not get through.
    #[error("cannot reach {url}: {cause}")]
    Transport { url: String, cause: String },
    /// The server answered with a success, but not with the JSON that was expected.
    #[error("{url} gave an answer that makes no sense: {cause}")]
    InvalidAnswer { url: String, cause: serde_json::Error },
    /// The server answered with a status that is not a success.
    #[error("{detail}")]
    Refused { status: u16, detail: String },
}

impl Error {
    /// The status that the server refused with.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether asking again would get the same answer.
    pub fn is_final(&self) -> bool {
        self.status().is_some_and(|status| status < 500 && !matches!(status, 408 | 429))
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a [`Client`] could not be made.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("{url:?} is not a URL; write one such as http://127.0.0.1:7410")]
    InvalidUrl { url: String },
    /// The header's value is left out, since it may be a secret.
    #[error("the header {name:?} has a character that HTTP does not allow")]
    InvalidHeader { name: String },
    #[error("cannot read {}: {cause}", path.display())]
    UnreadableAuthority { path: PathBuf, cause: io::Error },
}

/// A client for the paths below one URL.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    base_url: String,
    headers: HeaderMap,
    /// Whether the server is on this machine.
    pub is_loopback: bool,
}

impl Client {
    /// `idle_timeout` is the longest that the server may say nothing.
    ///
    /// With `authority`, a PEM file, the server is a private one: that file alone vouches for it, and it is
    /// reached without a proxy.
    pub fn new(url: &str, idle_timeout: Duration, authority: Option<&Path>) -> Result<Self, SetupError> {
        let base_url = url.trim().trim_end_matches('/');
        let uri = match base_url.parse::<Uri>() {
            Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https")) => uri,
            _ => return Err(SetupError::InvalidUrl { url: url.into() }),
        };
        let is_loopback = is_loopback(&uri);
        let proxy = if is_loopback || authority.is_some() { None } else { proxy_for(&uri) };

        // With a timeout on the whole call, ureq resolves names on a thread, and then a run cannot detach.
        let config = Agent::config_builder()
            .tls_config(tls_config(&uri, authority)?)
            .proxy(proxy)
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("shotclock/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(idle_timeout))
            .timeout_per_write(Some(idle_timeout))
            .build();
        Ok(Self {
            agent: config.new_agent(),
            base_url: base_url.into(),
            headers: HeaderMap::new(),
            is_loopback,
        })
    }

    /// Adds a header to every request.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, SetupError> {
        let invalid = || SetupError::InvalidHeader { name: name.into() };
        let name = HeaderName::try_from(name).map_err(|_| invalid())?;
        let value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        self.headers.insert(name, value);
        Ok(self)
    }

    /// Authorizes every request with `token`.
    pub fn bearer_token(self, token: &str) -> Result<Self, SetupError> {
        self.header("authorization", &format!("Bearer {}", token.trim()))
    }

    /// The base URL, with no final slash.
    pub fn url(&self) -> &str {
        &self.base_url
    }

    /// Sends a request, and returns the body of an answer that is a success. `media_type` may be empty.
    pub fn call(
        &self,
        method: &str,
        path: &str,
        media_type: &str,
        body: impl AsSendBody,
    ) -> Result<BodyReader<'static>> {
        let response = self.send(method, path, media_type, body)?;
        let status = response.status();
        let body = response.into_body().into_reader();
        if !status.is_success() {
            return Err(Error::Refused {
                status: status.as_u16(),
                detail: self.explain_refusal(status, body),
            });
        }
        Ok(body)
    }

    /// Sends a request, and returns its answer whatever the status.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        media_type: &str,
        body: impl AsSendBody,
    ) -> Result<Response<Body>> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.base_url));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if !media_type.is_empty() {
            request = request.header("content-type", media_type);
        }
        let request = request.body(body).map_err(|error| self.unreachable(ureq::Error::from(error)))?;
        self.agent.run(request).map_err(|error| self.unreachable(error))
    }

    fn run_for_credentials(
        &self,
        request: Request<impl AsSendBody>,
    ) -> Result<Response<Vec<u8>>, ureq::Error> {
        let is_plain = request.uri().scheme_str() == Some("http");
        let mut configured = self.agent.configure_request(request);
        if is_plain {
            configured = configured.proxy(None).timeout_connect(Some(METADATA_CONNECT_TIMEOUT));
        }
        let (head, mut body) = self.agent.run(configured.build())?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?))
    }

    /// A shotclock server explains itself in `detail`, and Kubernetes and collectors in `message`.
    fn explain_refusal(&self, status: StatusCode, body: impl Read) -> String {
        let body: serde_json::Value = serde_json::from_reader(body.take(MAX_ERROR_BYTES)).unwrap_or_default();
        if let Some(detail) = body["detail"].as_str() {
            return printable(detail);
        }
        match body["message"].as_str() {
            Some(message) => format!("{} answered {status}: {}", self.base_url, one_line(message, 1000)),
            None => format!("{} answered {status}", self.base_url),
        }
    }

    /// Gets `path` as a stream.
    pub fn open(&self, path: &str) -> Result<BodyReader<'static>> {
        self.call("GET", path, "", ())
    }

    /// Gets `path` as JSON.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.parse(self.open(path)?)
    }

    /// Posts JSON, and reads the answer as JSON.
    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).map_err(|error| self.unreachable(error))?;
        self.parse(self.call("POST", path, "application/json", body)?)
    }

    /// Reads the body of one of this server's answers as JSON.
    pub fn parse<T: DeserializeOwned>(&self, mut body: impl Read) -> Result<T> {
        let mut json = Vec::new();
        body.read_to_end(&mut json).map_err(|error| self.unreachable(error))?;
        serde_json::from_slice(&json)
            .map_err(|cause| Error::InvalidAnswer { url: self.base_url.clone(), cause })
    }

    /// The error for a request to this server that did not get through.
    pub fn unreachable(&self, cause: impl Display) -> Error {
        Error::Transport { url: self.base_url.clone(), cause: cause.to_string() }
    }
}

/// Sends one request to a service that issues credentials, and returns its whole answer, whatever the status.
///
/// Plain HTTP is for the services of this machine's own cloud, and never goes through a proxy.
pub fn exchange(request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>> {
    // The path and the query may hold a secret.
    let url = request.uri();
    let server = format!(
        "{}://{}",
        url.scheme_str().unwrap_or_default(),
        url.authority().map_or("", |it| it.as_str())
    );
    let client = Client::new(&server, EXCHANGE_TIMEOUT, None)
        .map_err(|error| Error::Transport { url: server.clone(), cause: error.to_string() })?;
    let answer = if request.method() == Method::GET {
        client.run_for_credentials(request.map(drop))
    } else {
        client.run_for_credentials(request)
    };
    answer.map_err(|error| client.unreachable(error))
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// The proxy that the gateway would use for `url`, in ureq's terms. A SOCKS proxy is ignored.
fn proxy_for(url: &Uri) -> Option<ureq::Proxy> {
    let proxy = Proxies::from_env().for_url(url)?;
    let protocol = match proxy.url.scheme_str()? {
        "http" => ProxyProtocol::Http,
        "https" => ProxyProtocol::Https,
        _ => return None,
    };
    let mut builder = ureq::Proxy::builder(protocol).host(proxy.url.host()?);
    if let Some(port) = proxy.url.port_u16() {
        builder = builder.port(port);
    }
    if let Some(login) = proxy.authorization.as_ref().and_then(decode_basic_login)
        && let Some((user, password)) = login.split_once(':')
    {
        builder = builder.username(user).password(password);
    }
    builder.build().ok()
}

/// The `user:password` in a header for Basic authentication.
fn decode_basic_login(header: &HeaderValue) -> Option<String> {
    let encoded = header.as_bytes().strip_prefix(b"Basic ")?;
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

fn tls_config(url: &Uri, authority: Option<&Path>) -> Result<TlsConfig, SetupError> {
    // Loading the host's authorities takes milliseconds, which a plain HTTP client is spared.
    let roots = match (url.scheme_str(), authority) {
        (Some("https"), Some(file)) => read_authorities(file)?,
        (Some("https"), None) => {
            outbound::host_authorities().iter().map(|der| Certificate::from_der(der).to_owned()).collect()
        }
        _ => Vec::new(),
    };
    let config = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .unversioned_rustls_crypto_provider(outbound::crypto_provider());
    Ok(config.build())
}

fn read_authorities(file: &Path) -> Result<Vec<Certificate<'static>>, SetupError> {
    let pem =
        std::fs::read(file).map_err(|cause| SetupError::UnreadableAuthority { path: file.into(), cause })?;
    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&pem) {
        if let Ok(PemItem::Certificate(certificate)) = item {
            certificates.push(certificate);
        }
    }
    Ok(certificates)
}

/// `text` as one part of a URL's path or query.
pub fn escaped(text: &str) -> String {
    const UNRESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    percent_encoding::utf8_percent_encode(text, UNRESERVED).to_string()
}
