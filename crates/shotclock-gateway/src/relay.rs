//! One client's connection: model requests, proxy requests and tunnels. Bodies pass as they arrive, and
//! nothing here has a timeout: the run's own clocks decide how long is too long.

use std::convert::Infallible;
use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Either};
use hyper::body::{Body, Bytes, Incoming};
use hyper::client::conn::http1::{self as client, SendRequest};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, mpsc};

use crate::auth::NotForModel;
use crate::dial::{Connection, Destination, Scheme, Stream, UpstreamError};
use crate::hosts::{self, Target};
use crate::model::ResponseObserver;
use crate::outbound::{Proxies, Proxy};
use crate::routes::{Notice, Routes};
use crate::slots::{Admission, Purpose};

/// A server's response, or one that the gateway has written itself.
type Response = hyper::Response<Either<Incoming, String>>;
type BodyError = Box<dyn std::error::Error + Send + Sync>;

/// The size of each of a connection's buffers, and so of the largest head. A stalled reader fills them all.
const MAX_BUFFER_BYTES: usize = 32 << 10;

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

/// What all of one program's connections share.
pub(crate) struct Context {
    pub routes: Routes,
    pub proxies: Arc<Proxies>,
    pub notices: mpsc::Sender<Notice>,
}

/// Why the gateway will not pass a request on. The client gets this as the body of a 403.
#[derive(Debug, thiserror::Error)]
enum Forbidden {
    #[error("this is not a request of the run's agent to its model")]
    NotForModel,
    #[error("the run has reached one of its caps, so the model gets no more requests")]
    OverCap,
    #[error("that is not a host")]
    InvalidHost,
    #[error("the sandbox does not allow {target}; the job would need --allow-host {lacking}")]
    Host { target: Target, lacking: Target },
}

/// Why a request has no response from a server.
#[derive(Debug, thiserror::Error)]
enum RelayError {
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
}

/// What a client is using the gateway as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    /// The model's API: the request has a bare path.
    Model,
    /// An HTTP proxy: the request names a host, which the job must allow.
    Proxy,
}

/// Serves `client` until it hangs up.
pub(crate) async fn serve(client: TcpStream, context: &Context, admission: &Admission) {
    let relay = Mutex::new(Relay { context, admission, idle_upstream: None, tunnel: None });
    let service = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(relay.lock().await.respond(request).await)
    });
    _ = http1::Builder::new()
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades()
        .await;

    if let Some(Tunnel { client, mut server }) = relay.into_inner().tunnel
        && let Ok(client) = client.await
    {
        _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
    }
}

/// The state of one client's connection.
struct Relay<'a> {
    context: &'a Context,
    admission: &'a Admission,
    /// Kept for the client's next request, which spares it a TLS handshake.
    idle_upstream: Option<Upstream>,
    tunnel: Option<Tunnel>,
}

/// The two ends of an accepted CONNECT. The client's is free once the response has been sent.
struct Tunnel {
    client: OnUpgrade,
    server: Box<dyn Stream>,
}

impl Relay<'_> {
    async fn respond(
        &mut self,
        mut request: Request<Incoming>,
    ) -> hyper::Response<impl Body<Data = Bytes, Error = BodyError> + use<>> {
        let route = if request.uri().authority().is_some() { Route::Proxy } else { Route::Model };
        let mut listener = self.listener_for(route, request.method());
        if listener.is_some() {
            // The listener cannot read a compressed answer.
            request.headers_mut().remove(header::ACCEPT_ENCODING);
        }

        let response = match self.pass_on(request, route).await {
            Ok(response) => response,
            Err(RelayError::Forbidden(forbidden)) => {
                // The listener would take this 403 for the model's refusal of the key.
                listener = None;
                self.refuse(forbidden)
            }
            Err(RelayError::Upstream(error)) => {
                let reason = error.with_causes();
                if route == Route::Model {
                    self.notify(Notice::ModelUnreachable(reason.clone()));
                }
                error_response(StatusCode::BAD_GATEWAY, &reason)
            }
        };
        let status = response.status().as_u16();
        let copy = listener.map(|listener| listener.on_answer(status, retry_after(response.headers())));
        response.map(|body| tee(body, copy))
    }

    fn listener_for(&self, route: Route, method: &Method) -> Option<Arc<dyn ResponseObserver>> {
        if route != Route::Model || method != Method::POST {
            return None;
        }
        self.context.routes.model.as_ref()?.listener.clone()
    }

    async fn pass_on(
        &mut self,
        mut request: Request<Incoming>,
        route: Route,
    ) -> Result<Response, RelayError> {
        if route == Route::Model {
            let model = self.context.routes.model.as_ref().ok_or(Forbidden::NotForModel)?;
            model.prepare(&mut request).map_err(|NotForModel| Forbidden::NotForModel)?;
        }
        let target = Target::of(request.uri()).ok_or(Forbidden::InvalidHost)?;
        if route == Route::Model || self.context.routes.is_models(&target) {
            self.admission.take_slot(Purpose::Model).await;
        } else if self.context.routes.allows(&target) {
            self.admission.take_slot(Purpose::Other).await;
        }
        // After the wait for a slot, in which the cap may have been reached.
        if self.listener_for(route, request.method()).is_some_and(|listener| !listener.allows_requests()) {
            return Err(Forbidden::OverCap.into());
        }

        if request.method() == Method::CONNECT {
            // A tunnel is always held to the job's rules, and goes through the host's proxy for HTTPS.
            let destination = self.context.look_up(&target, Scheme::Https, Route::Proxy).await?;
            let entries = destination.entries();
            let server = destination.tunnel().await?;
            self.context.routes.note_used(entries);
            self.tunnel = Some(Tunnel { client: hyper::upgrade::on(request), server });
            return Ok(Response::new(Either::Right(String::new())));
        }

        let scheme = Scheme::of(request.uri());
        let mut upstream = match self.reuse_upstream(&target, scheme, route).await {
            Some(upstream) => upstream,
            None => {
                let destination = self.context.look_up(&target, scheme, route).await?;
                let entries = destination.entries();
                let connection = destination.connect().await?;
                if route == Route::Proxy {
                    self.context.routes.note_used(entries);
                }
                Upstream::start(connection, target, scheme).await?
            }
        };
        let response = upstream.send(request).await?;
        self.idle_upstream = Some(upstream);
        Ok(response.map(Either::Left))
    }

    /// The connection of the client's last request, if it is still open and this request may use it.
    async fn reuse_upstream(&mut self, target: &Target, scheme: Scheme, route: Route) -> Option<Upstream> {
        let mut upstream = self.idle_upstream.take()?;
        if upstream.target != *target || upstream.scheme != scheme {
            return None;
        }
        // The connection may be the model's, which a proxy request must not use to get around the rules.
        if route == Route::Proxy && !self.context.routes.allows(target) {
            return None;
        }
        upstream.sender.ready().await.ok()?;
        Some(upstream)
    }

    fn refuse(&self, forbidden: Forbidden) -> Response {
        let response = error_response(StatusCode::FORBIDDEN, &forbidden.to_string());
        if let Forbidden::Host { target, lacking } = forbidden {
            self.notify(Notice::Refused { target, lacking });
        }
        response
    }

    fn notify(&self, notice: Notice) {
        _ = self.context.notices.try_send(notice);
    }
}

impl Context {
    /// Looks `target` up, and holds a proxy request to the job's rules.
    async fn look_up<'a>(
        &self,
        target: &'a Target,
        scheme: Scheme,
        route: Route,
    ) -> Result<Destination<'a>, RelayError> {
        if route == Route::Model {
            return Ok(Destination::look_up(target, scheme, &self.proxies).await?);
        }
        // The name is checked first, since a lookup is itself a message to the outside.
        if !self.routes.allows(target) {
            return Err(Forbidden::Host { target: target.clone(), lacking: target.clone() }.into());
        }
        let mut destination = Destination::look_up(target, scheme, &self.proxies).await?;

        let refused = destination.addresses.extract_if(.., |address| !self.allows_address(*address)).min();
        // A direct connection can keep to the addresses that are left. A proxy picks one for itself.
        let can_avoid_refused = destination.is_direct() && !destination.addresses.is_empty();
        if let Some(address) = refused
            && !can_avoid_refused
        {
            return Err(Forbidden::Host { target: target.clone(), lacking: Target::at(address) }.into());
        }
        Ok(destination)
    }

    /// An allowed name may lead to a local address only if the job names that address too.
    fn allows_address(&self, address: SocketAddr) -> bool {
        !hosts::is_local(address.ip()) || self.routes.allows(&Target::at(address))
    }
}

/// An HTTP connection to a server, or to the host's proxy on its behalf.
struct Upstream {
    target: Target,
    scheme: Scheme,
    sender: SendRequest<Incoming>,
    /// Set if the other end is the proxy.
    proxy: Option<Proxy>,
}

impl Upstream {
    async fn start(connection: Connection, target: Target, scheme: Scheme) -> Result<Self, UpstreamError> {
        let (sender, driver) = client::Builder::new()
            .max_buf_size(MAX_BUFFER_BYTES)
            .handshake(TokioIo::new(connection.stream))
            .await?;
        tokio::spawn(driver);
        Ok(Self { target, scheme, sender, proxy: connection.proxy })
    }

    async fn send(
        &mut self,
        mut request: Request<Incoming>,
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

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}

/// The wait that a response asks for, if it gives one in seconds.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds: u32 = headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.into()))
}

/// `body`, with its bytes also written to `copy` as they pass.
fn tee(
    body: Either<Incoming, String>,
    mut copy: Option<Box<dyn Write + Send>>,
) -> impl Body<Data = Bytes, Error = BodyError> {
    body.map_frame(move |frame| {
        if let Some(copy) = &mut copy
            && let Some(bytes) = frame.data_ref()
        {
            _ = copy.write_all(bytes);
        }
        frame
    })
}

fn error_response(status: StatusCode, reason: &str) -> Response {
    let mut response = Response::new(Either::Right(format!("shotclock: {reason}\n")));
    *response.status_mut() = status;
    response
}
