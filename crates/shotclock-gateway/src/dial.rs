//! Opening a connection to a server, directly or through the host's proxy.

use std::error::Error;
use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use hyper::client::conn::http1::handshake;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Request, StatusCode, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::{InvalidDnsNameError, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tower::ServiceExt;

use crate::hosts::{Target, is_local};
use crate::outbound::{self, Proxies, Proxy};

/// Made at first use, since loading the authorities takes milliseconds.
static TLS: LazyLock<TlsConnector> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(outbound::host_authorities());
    let config = ClientConfig::builder_with_provider(outbound::crypto_provider())
        .with_safe_default_protocol_versions()
        .expect("the provider has cipher suites for the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    TlsConnector::from(Arc::new(config))
});

/// A model may think for minutes without a byte, and a NAT or a load balancer drops a connection that is so quiet.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// A connection, whatever it is made of.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Why a request did not reach a server, or got no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UpstreamError {
    #[error("the host's proxy is not an HTTP proxy")]
    UnsupportedProxy,
    #[error("the host's proxy {proxy}")]
    ProxyUnreachable { proxy: Target, source: Box<Self> },
    #[error("the host's proxy answered {0}")]
    ProxyRefused(StatusCode),
    /// The lookup or the TLS handshake failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// hyper's connector has an error type that cannot be named.
    #[error(transparent)]
    Connect(Box<dyn Error + Send + Sync>),
    #[error(transparent)]
    InvalidServerName(#[from] InvalidDnsNameError),
    #[error(transparent)]
    InvalidRequest(#[from] hyper::http::Error),
    #[error(transparent)]
    Http(#[from] hyper::Error),
}

impl UpstreamError {
    /// This error and its causes, on one line.
    pub fn with_causes(&self) -> String {
        let mut text = self.to_string();
        let mut next = self.source();
        while let Some(cause) = next {
            text = format!("{text}: {cause}");
            next = cause.source();
        }
        text
    }
}

/// Whether a server is spoken to over TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scheme {
    Http,
    Https,
}

impl Scheme {
    pub fn of(url: &Uri) -> Self {
        if url.scheme_str() == Some("https") { Self::Https } else { Self::Http }
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }
}

/// A target that has been looked up.
pub(crate) struct Destination<'a> {
    target: &'a Target,
    scheme: Scheme,
    /// What the target resolves to here. Behind a proxy it may resolve to nothing.
    ///
    /// A direct connection goes to these and no others, so that a name cannot change its answer once it
    /// has been checked.
    pub addresses: Vec<SocketAddr>,
    proxy: Option<Proxy>,
}

/// A connection that is ready for HTTP requests.
pub(crate) struct Connection {
    pub stream: Box<dyn Stream>,
    /// Set if the other end is a proxy, which takes whole URLs, and not the server itself.
    pub proxy: Option<Proxy>,
}

impl<'a> Destination<'a> {
    pub async fn look_up(
        target: &'a Target,
        scheme: Scheme,
        proxies: &Proxies,
    ) -> Result<Self, UpstreamError> {
        let resolved = resolve(target).await;
        let is_loopback = resolved
            .as_ref()
            .is_ok_and(|addresses| addresses.iter().all(|address| address.ip().is_loopback()));
        let url = Uri::builder()
            .scheme(scheme.as_str())
            .authority(target.authority())
            .path_and_query("/")
            .build()?;
        let proxy = if is_loopback { None } else { proxies.for_url(&url) };
        let addresses = match proxy {
            Some(_) => resolved.unwrap_or_default(),
            None => resolved?,
        };
        Ok(Self { target, scheme, addresses, proxy })
    }

    /// The entries of `allow_hosts` that a proxy request needs to get here.
    pub fn entries(&self) -> Vec<String> {
        let local = self.addresses.iter().filter(|address| is_local(address.ip()));
        let mut entries: Vec<_> = local.map(|address| Target::at(*address).to_string()).collect();
        entries.push(self.target.to_string());
        entries
    }

    pub fn is_direct(&self) -> bool {
        self.proxy.is_none()
    }

    /// Opens a connection for HTTP requests.
    pub async fn connect(self) -> Result<Connection, UpstreamError> {
        let target = self.target;
        match (self.scheme, &self.proxy) {
            (Scheme::Http, Some(proxy)) => {
                Ok(Connection { stream: connect_to_proxy(proxy).await?, proxy: self.proxy })
            }
            (Scheme::Http, None) => Ok(Connection { stream: self.tunnel().await?, proxy: None }),
            (Scheme::Https, _) => {
                let stream = self.tunnel().await?;
                Ok(Connection { stream: start_tls(stream, target).await?, proxy: None })
            }
        }
    }

    /// Opens a plain stream of bytes to the target.
    pub async fn tunnel(self) -> Result<Box<dyn Stream>, UpstreamError> {
        match &self.proxy {
            Some(proxy) => tunnel_through(proxy, self.target).await,
            None => Ok(Box::new(connect_tcp(self.addresses).await?)),
        }
    }
}

async fn resolve(target: &Target) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((target.host.as_str(), target.port)).await?.collect())
}

/// Connects by way of hyper's connector, which races IPv4 against an IPv6 that does not answer.
async fn connect_tcp(addresses: Vec<SocketAddr>) -> Result<TcpStream, UpstreamError> {
    let resolver = tower::service_fn(move |_name| ready(io::Result::Ok(addresses.clone().into_iter())));
    let mut connector = HttpConnector::new_with_resolver(resolver);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE));
    connector.set_keepalive_interval(Some(KEEPALIVE));
    match connector.oneshot(Uri::from_static("http://resolved")).await {
        Ok(stream) => Ok(stream.into_inner()),
        Err(error) => Err(UpstreamError::Connect(error.into())),
    }
}

async fn connect_to_proxy(proxy: &Proxy) -> Result<Box<dyn Stream>, UpstreamError> {
    let target = Target::of_http_url(&proxy.url).ok_or(UpstreamError::UnsupportedProxy)?;
    let connected = match resolve(&target).await {
        Ok(addresses) => connect_tcp(addresses).await,
        Err(error) => Err(error.into()),
    };
    let stream = connected.map_err(|error| UpstreamError::ProxyUnreachable {
        proxy: target.clone(),
        source: Box::new(error),
    })?;
    let stream = Box::new(stream);
    match Scheme::of(&proxy.url) {
        Scheme::Http => Ok(stream),
        Scheme::Https => start_tls(stream, &target).await,
    }
}

async fn tunnel_through(proxy: &Proxy, target: &Target) -> Result<Box<dyn Stream>, UpstreamError> {
    let stream = connect_to_proxy(proxy).await?;
    let (mut sender, connection) = handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());

    let authority = target.authority();
    let mut request = Request::connect(&authority).header(HOST, &authority);
    if let Some(authorization) = &proxy.authorization {
        request = request.header(PROXY_AUTHORIZATION, authorization);
    }
    let response = sender.send_request(request.body(String::new())?).await?;
    if !response.status().is_success() {
        return Err(UpstreamError::ProxyRefused(response.status()));
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
}

async fn start_tls(stream: Box<dyn Stream>, target: &Target) -> Result<Box<dyn Stream>, UpstreamError> {
    let name = ServerName::try_from(target.host.clone())?;
    Ok(Box::new(TLS.connect(name, stream).await?))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use rustix::net::sockopt::{socket_keepalive, tcp_keepidle, tcp_keepintvl};

    use super::*;

    #[tokio::test]
    async fn a_quiet_connection_is_probed_well_within_a_minute() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = connect_tcp(vec![server.local_addr().unwrap()]).await.unwrap();
        assert!(socket_keepalive(&stream).unwrap());
        for pause in [tcp_keepidle(&stream), tcp_keepintvl(&stream)] {
            assert_eq!(pause.unwrap(), Duration::from_secs(30));
        }
    }
}
