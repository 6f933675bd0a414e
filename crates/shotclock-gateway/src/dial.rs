//! Reaching a server as the host would: through its proxy, and trusting its certificate authorities.

use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use hyper::Uri;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tower::ServiceExt;

use crate::Target;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) type Error = Box<dyn std::error::Error + Send + Sync>;

/// The certificate authorities that the host trusts.
pub fn host_authorities() -> Vec<CertificateDer<'static>> {
    // Where users of agents that are written for Node name their company's authority.
    let extra = std::env::var_os("NODE_EXTRA_CA_CERTS");
    let extra = extra
        .iter()
        .flat_map(|file| rustls_native_certs::load_certs_from_paths(Some(Path::new(file)), None).certs);
    rustls_native_certs::load_native_certs().certs.into_iter().chain(extra).collect()
}

/// Loaded at first use, since it takes milliseconds.
static TLS: LazyLock<TlsConnector> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(host_authorities());
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but AWS-LC is a large C build")]
    let builder = ClientConfig::builder();
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into()
});

#[derive(Debug)]
pub(crate) struct Dialer {
    proxies: Matcher,
}

/// How to get to one target.
pub(crate) enum Way {
    /// These addresses and no others, so that a name cannot change its answer once it has been checked.
    Direct(Vec<SocketAddr>),
    Proxy(Box<Intercept>),
}

pub(crate) struct Connection {
    pub stream: Box<dyn Stream>,
    /// The other end is a proxy, which takes whole URLs, with this login if it has one.
    pub proxy_login: Option<Option<HeaderValue>>,
}

impl Dialer {
    pub fn of_the_host() -> Self {
        Self { proxies: Matcher::from_env() }
    }

    /// The way to `target`, and the addresses that it has here. Behind a proxy it may have none.
    pub async fn find(&self, target: &Target, scheme: &str) -> Result<(Way, Vec<SocketAddr>), Error> {
        let resolved = resolve(target).await;
        // A proxy would take this machine's loopback for its own.
        let is_here =
            resolved.as_ref().is_ok_and(|found| found.iter().all(|address| address.ip().is_loopback()));
        let url = format!("{scheme}://{}:{}", target.bracketed(), target.port).parse()?;
        Ok(match self.proxies.intercept(&url).filter(|_| !is_here) {
            Some(proxy) => (Way::Proxy(proxy.into()), resolved.unwrap_or_default()),
            None => resolved.map(|addresses| (Way::Direct(addresses.clone()), addresses))?,
        })
    }
}

impl Way {
    /// A connection for HTTP requests.
    pub async fn connect(self, target: &Target, is_tls: bool) -> Result<Connection, Error> {
        Ok(match self {
            Self::Proxy(proxy) if !is_tls => Connection {
                stream: reach_proxy(&proxy).await?,
                proxy_login: Some(proxy.basic_auth().cloned()),
            },
            way if is_tls => {
                Connection { stream: secure(way.tunnel(target).await?, target).await?, proxy_login: None }
            }
            way => Connection { stream: way.tunnel(target).await?, proxy_login: None },
        })
    }

    /// A plain stream of bytes to `target`.
    pub async fn tunnel(self, target: &Target) -> Result<Box<dyn Stream>, Error> {
        let proxy = match self {
            Self::Direct(addresses) => return reach(addresses).await,
            Self::Proxy(proxy) => proxy,
        };
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(reach_proxy(&proxy).await?)).await?;
        tokio::spawn(connection.with_upgrades());
        let authority = format!("{}:{}", target.bracketed(), target.port);
        let mut request = hyper::Request::connect(&authority).header(HOST, &authority).body(String::new())?;
        request.headers_mut().extend(proxy.basic_auth().map(|login| (PROXY_AUTHORIZATION, login.clone())));
        let response = sender.send_request(request).await?;
        if !response.status().is_success() {
            return Err(format!("the host's proxy answered {}", response.status()).into());
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
    }
}

async fn resolve(target: &Target) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((target.host.as_str(), target.port)).await?.collect())
}

/// By way of hyper's connector, which races IPv4 against an IPv6 that does not answer.
async fn reach(addresses: Vec<SocketAddr>) -> Result<Box<dyn Stream>, Error> {
    let known = tower::service_fn(move |_| ready(io::Result::Ok(addresses.clone().into_iter())));
    let mut connector = HttpConnector::new_with_resolver(known);
    connector.set_nodelay(true);
    Ok(Box::new(connector.oneshot(Uri::from_static("http://resolved")).await?.into_inner()))
}

async fn reach_proxy(proxy: &Intercept) -> Result<Box<dyn Stream>, Error> {
    let scheme = proxy.uri().scheme_str().filter(|scheme| scheme.starts_with("http"));
    let (scheme, target) =
        scheme.zip(Target::of(proxy.uri())).ok_or("the host's proxy is not an HTTP proxy")?;
    let reached = async { reach(resolve(&target).await?).await }.await;
    let stream = reached.map_err(|error| format!("the host's proxy {target}: {}", explain(&*error)))?;
    if scheme == "https" { secure(stream, &target).await } else { Ok(stream) }
}

async fn secure(stream: Box<dyn Stream>, target: &Target) -> Result<Box<dyn Stream>, Error> {
    Ok(Box::new(TLS.connect(target.host.clone().try_into()?, stream).await?))
}

/// An error with its causes.
pub(crate) fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
