//! Sending a request on to its server.

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self as client, SendRequest};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Request, Uri, Version};
use hyper_util::rt::TokioIo;

use crate::dial::{Connection, Scheme, UpstreamError};
use crate::hosts::Target;
use crate::outbound::Proxy;

/// A client's body as it arrives, or one that has been held for signing.
pub(crate) type RequestBody = Either<Incoming, Full<Bytes>>;

/// The size of each of a connection's buffers, and so of the largest head. A stalled reader fills them all.
pub(crate) const MAX_BUFFER_BYTES: usize = 32 << 10;

/// The headers that are about one connection, and so are not passed on.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

/// An HTTP connection to a server, or to the host's proxy on its behalf.
pub(crate) struct Upstream {
    pub target: Target,
    pub scheme: Scheme,
    sender: SendRequest<RequestBody>,
    /// Set if the other end is the proxy.
    proxy: Option<Proxy>,
}

impl Upstream {
    pub async fn start(
        connection: Connection,
        target: Target,
        scheme: Scheme,
    ) -> Result<Self, UpstreamError> {
        let (sender, driver) = client::Builder::new()
            .max_buf_size(MAX_BUFFER_BYTES)
            .handshake(TokioIo::new(connection.stream))
            .await?;
        tokio::spawn(driver);
        Ok(Self { target, scheme, sender, proxy: connection.proxy })
    }

    /// Waits until the last answer has passed. Returns whether the connection can take another request.
    pub async fn is_reusable(&mut self) -> bool {
        self.sender.ready().await.is_ok()
    }

    pub async fn send(
        &mut self,
        mut request: Request<RequestBody>,
    ) -> Result<hyper::Response<Incoming>, UpstreamError> {
        *request.version_mut() = Version::HTTP_11;
        remove_hop_by_hop(request.headers_mut());
        // The client's own `Host` could name another site on the same server.
        let host = host_header(request.uri())?;
        request.headers_mut().insert(header::HOST, host);

        if let Some(proxy) = &self.proxy {
            if let Some(authorization) = &proxy.authorization {
                request.headers_mut().insert(header::PROXY_AUTHORIZATION, authorization.clone());
            }
        } else {
            // Only a proxy takes a whole URL.
            *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }

        let mut response = self.sender.send_request(request).await?;
        remove_hop_by_hop(response.headers_mut());
        Ok(response)
    }
}

/// The host and port of `url`, without its login.
fn host_header(url: &Uri) -> Result<HeaderValue, hyper::http::Error> {
    let authority = url.authority().map(|authority| authority.as_str()).unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    Ok(HeaderValue::try_from(host)?)
}

pub(crate) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}
