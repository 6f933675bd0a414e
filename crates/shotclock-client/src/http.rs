//! A blocking HTTP client, for a shotclock server, a collector or a cluster.

use std::io::Read;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use shotclock_core::text::one_line;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Request, Uri};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody};

const CONNECTING: Duration = Duration::from_secs(5);
const PROBLEM_BYTES: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreachable(String),
    #[error("{detail}")]
    Refused { status: u16, detail: String },
}

impl Error {
    pub fn status(&self) -> Option<u16> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }

    /// Whether asking again would get the same answer.
    pub fn is_final(&self) -> bool {
        self.status().is_some_and(|status| status < 500 && !matches!(status, 408 | 429))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    base: String,
    headers: HeaderMap,
    pub is_loopback: bool,
}

impl Client {
    /// `silence` is the longest that the server may say nothing. It must be vouched for by the PEM file
    /// `authority`, if there is one, or else by the host's authorities.
    pub fn new(url: &str, silence: Duration, authority: Option<&Path>) -> std::result::Result<Self, String> {
        let base = url.trim().trim_end_matches('/');
        let uri = base.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri =
            uri.ok_or_else(|| format!("{url:?} is not a URL; write one such as http://127.0.0.1:7410"))?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback =
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let roots = if uri.scheme_str() == Some("https") { authorities(authority)? } else { Vec::new() };
        #[expect(deprecated, reason = "the same provider as the gateway's")]
        let provider = tokio_rustls::rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(provider.into());
        // With a limit on the whole call, names are resolved on a thread, and then a run cannot detach.
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(ureq::Proxy::try_from_env().filter(|_| !is_loopback && authority.is_none()))
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("shotclock/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(CONNECTING))
            .timeout_per_read(Some(silence))
            .timeout_per_write(Some(silence));
        Ok(Self {
            agent: config.build().new_agent(),
            base: base.into(),
            headers: HeaderMap::new(),
            is_loopback,
        })
    }

    pub fn url(&self) -> &str {
        &self.base
    }

    /// The error leaves out the value, which may be a secret.
    pub fn with_header(mut self, name: &str, value: &str) -> std::result::Result<Self, String> {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, value) =
            header.ok_or_else(|| format!("the header {name:?} has a character that HTTP does not allow"))?;
        self.headers.insert(name, value);
        Ok(self)
    }

    pub fn with_token(self, token: &str) -> std::result::Result<Self, String> {
        self.with_header("authorization", &format!("Bearer {}", token.trim()))
    }

    /// Returns the body of an answer that is a success.
    pub fn call(
        &self,
        method: &str,
        path: &str,
        media_type: &str,
        body: impl AsSendBody,
    ) -> Result<ureq::BodyReader<'static>> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.base));
        request.headers_mut().into_iter().for_each(|headers| headers.extend(self.headers.clone()));
        let request =
            if media_type.is_empty() { request } else { request.header("content-type", media_type) };
        let response = request.body(body).map_err(Into::into).and_then(|request| self.agent.run(request));
        let (head, body) = response.map_err(|error| self.unreachable(error))?.into_parts();
        if head.status.is_success() {
            return Ok(body.into_reader());
        }
        let said: serde_json::Value =
            serde_json::from_reader(body.into_reader().take(PROBLEM_BYTES)).unwrap_or_default();
        let detail = said["detail"].as_str().map(shotclock_core::text::printable);
        let detail = detail.unwrap_or_else(|| {
            let message = said["message"].as_str().map(|message| format!(": {}", one_line(message, 1000)));
            format!("{} answered {}{}", self.base, head.status, message.unwrap_or_default())
        });
        Err(Error::Refused { status: head.status.as_u16(), detail })
    }

    pub fn open(&self, path: &str) -> Result<ureq::BodyReader<'static>> {
        self.call("GET", path, "", ())
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.parse(self.open(path)?)
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).map_err(|error| self.unreachable(error))?;
        self.parse(self.call("POST", path, "application/json", body)?)
    }

    pub fn parse<T: DeserializeOwned>(&self, mut body: impl Read) -> Result<T> {
        let mut json = Vec::new();
        body.read_to_end(&mut json).map_err(|error| self.unreachable(error))?;
        serde_json::from_slice(&json).map_err(|error| {
            Error::Unreachable(format!("{} gave an answer that makes no sense: {error}", self.base))
        })
    }

    pub fn unreachable(&self, cause: impl std::fmt::Display) -> Error {
        Error::Unreachable(format!("cannot reach {}: {cause}", self.base))
    }
}

fn authorities(file: Option<&Path>) -> std::result::Result<Vec<Certificate<'static>>, String> {
    let Some(file) = file else {
        let of_the_host = shotclock_gateway::host_authorities();
        return Ok(of_the_host.iter().map(|der| Certificate::from_der(der).to_owned()).collect());
    };
    let pem = std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    let certificate =
        |item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None };
    Ok(ureq::tls::parse_pem(&pem).flatten().filter_map(certificate).collect())
}

/// `text` as one part of a URL's path or query.
pub fn escaped(text: &str) -> String {
    const UNRESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    percent_encoding::utf8_percent_encode(text, UNRESERVED).to_string()
}
