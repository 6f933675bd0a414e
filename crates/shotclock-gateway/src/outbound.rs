//! How this machine reaches other hosts: its proxies, and the certificate authorities that it trusts.
//!
//! The gateway and shotclock's own HTTP client both go by this module, so that they agree.

use std::path::Path;
use std::sync::Arc;

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::CertificateDer;

/// The proxies that the environment names.
#[derive(Debug)]
pub struct Proxies(Matcher);

impl Proxies {
    /// Reads `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, in upper or lower case.
    pub fn from_env() -> Self {
        Self(Matcher::from_env())
    }

    /// The proxy for `url`, if any. Do not ask for loopback, which a proxy would take for its own.
    pub fn for_url(&self, url: &Uri) -> Option<Proxy> {
        let found = self.0.intercept(url)?;
        Some(Proxy { url: found.uri().clone(), authorization: found.basic_auth().cloned() })
    }
}

/// One of the host's proxies.
#[derive(Clone)]
pub struct Proxy {
    /// It has a scheme, and no login.
    pub url: Uri,
    /// The value for `Proxy-Authorization`, if the proxy's URL had a login.
    pub authorization: Option<HeaderValue>,
}

/// The certificate authorities that the host trusts.
pub fn host_authorities() -> Vec<CertificateDer<'static>> {
    let mut authorities = rustls_native_certs::load_native_certs().certs;
    // Users of agents that are written for Node name their company's authority in this variable.
    if let Some(file) = std::env::var_os("NODE_EXTRA_CA_CERTS") {
        authorities.extend(rustls_native_certs::load_certs_from_paths(Some(Path::new(&file)), None).certs);
    }
    authorities
}

/// The cryptography for every TLS connection.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but AWS-LC is a large C build")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
