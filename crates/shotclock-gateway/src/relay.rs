//! One client's connection: model requests, proxy requests and tunnels. Bodies pass as they arrive, and
//! nothing here has a timeout: the run's own clocks decide how long is too long.

use std::convert::Infallible;
use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderMap};
use hyper::server::conn::http1;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, mpsc};

use crate::auth::NotForModel;
use crate::dial::{Destination, Scheme, Stream, UpstreamError};
use crate::hosts::{self, Target};
use crate::model::{Model, ResponseObserver};
use crate::outbound::Proxies;
use crate::routes::{Notice, Routes};
use crate::signer::{HoldError, SignError, Signed};
use crate::slots::{Admission, Purpose};
use crate::upstream::{MAX_BUFFER_BYTES, RequestBody, Upstream, remove_hop_by_hop};

/// A server's response, or one that the gateway has written itself.
type Response = hyper::Response<Either<Incoming, String>>;
type BodyError = Box<dyn std::error::Error + Send + Sync>;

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
    #[error("{0}")]
    Objected(&'static str),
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
    #[error("the run's token is for its model alone, and is not lent for this path")]
    NoSuchPath,
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
    #[error(transparent)]
    Hold(#[from] HoldError),
    #[error(transparent)]
    Sign(#[from] SignError),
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

        let path = request.uri().path().to_owned();
        let response = match self.pass_on(request, route, &path).await {
            Ok(response) => response,
            Err(error) => {
                let response = self.explain(error, route);
                // The listener would take the gateway's own refusal for the model's.
                if matches!(response.status(), StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) {
                    listener = None;
                }
                response
            }
        };
        let status = response.status().as_u16();
        let copy =
            listener.map(|listener| listener.on_answer(&path, status, retry_after(response.headers())));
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
        path: &str,
    ) -> Result<Response, RelayError> {
        if route == Route::Model {
            let model = self.context.routes.model.as_ref().ok_or(Forbidden::NotForModel)?;
            if !model.has_path(path) {
                return Err(RelayError::NoSuchPath);
            }
            model.prepare(&mut request).map_err(|NotForModel| Forbidden::NotForModel)?;
        }
        let target = Target::of(request.uri()).ok_or(Forbidden::InvalidHost)?;
        if route == Route::Model || self.context.routes.is_models(&target) {
            self.admission.take_slot(Purpose::Model).await;
        } else if self.context.routes.allows(&target) {
            self.admission.take_slot(Purpose::Other).await;
        }
        // After the wait for a slot, in which the cap may have been reached.
        if let Some(listener) = self.listener_for(route, request.method())
            && let Some(objection) = listener.objection_to(path).await
        {
            return Err(Forbidden::Objected(objection).into());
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

        match self.context.routes.model.as_ref().and_then(Model::signing) {
            Some(signed) if route == Route::Model => self.sign_and_send(request, signed).await,
            _ => self.send(request.map(Either::Left), &target, route).await,
        }
    }

    /// A token can expire on the way, or be replaced by whoever shares it. So a rejected one gets a second try.
    async fn sign_and_send(
        &mut self,
        mut request: Request<Incoming>,
        signed: &Signed,
    ) -> Result<Response, RelayError> {
        // A signature must not cover a header that changes on the way.
        remove_hop_by_hop(request.headers_mut());
        for name in [header::HOST, header::TRANSFER_ENCODING, header::EXPECT] {
            request.headers_mut().remove(name);
        }
        let (unsigned, _room) = signed.hold(request).await?;
        let mut is_first_try = true;
        loop {
            let mut request = unsigned.clone();
            signed.signer.sign(&mut request).await?;
            let target = Target::of(request.uri()).ok_or(Forbidden::InvalidHost)?;
            let sent = request.headers().clone();
            let request = request.map(|body| Either::Right(Full::new(body)));
            let response = self.send(request, &target, Route::Model).await?;
            if !(is_first_try && signed.signer.is_rejection(response.status()) && signed.signer.renew(&sent))
            {
                return Ok(response);
            }
            // The rest of that answer may never come.
            self.idle_upstream = None;
            is_first_try = false;
        }
    }

    async fn send(
        &mut self,
        request: Request<RequestBody>,
        target: &Target,
        route: Route,
    ) -> Result<Response, RelayError> {
        let scheme = Scheme::of(request.uri());
        let mut upstream = match self.reuse_upstream(target, scheme, route).await {
            Some(upstream) => upstream,
            None => {
                let destination = self.context.look_up(target, scheme, route).await?;
                let entries = destination.entries();
                let connection = destination.connect().await?;
                if route == Route::Proxy {
                    self.context.routes.note_used(entries);
                }
                Upstream::start(connection, target.clone(), scheme).await?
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
        upstream.is_reusable().await.then_some(upstream)
    }

    /// The gateway's own answer to a request that has got none from a server.
    fn explain(&self, error: RelayError, route: Route) -> Response {
        let reason = match &error {
            RelayError::Upstream(error) => error.with_causes(),
            error => error.to_string(),
        };
        let status = match error {
            RelayError::Forbidden(Forbidden::Host { target, lacking }) => {
                self.notify(Notice::Refused { target, lacking });
                StatusCode::FORBIDDEN
            }
            RelayError::Forbidden(_) | RelayError::Sign(SignError::NotForModel) => StatusCode::FORBIDDEN,
            // An agent that looks its account up would take a 403 for a verdict on its token.
            RelayError::NoSuchPath => StatusCode::NOT_FOUND,
            RelayError::Sign(SignError::Refused(_)) => {
                self.notify(Notice::NotSigned(reason.clone()));
                StatusCode::UNAUTHORIZED
            }
            RelayError::Hold(HoldError::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            RelayError::Hold(HoldError::BrokeOff) => StatusCode::BAD_GATEWAY,
            RelayError::Upstream(_) | RelayError::Sign(SignError::Unavailable(_)) => {
                if route == Route::Model {
                    self.notify(Notice::ModelUnreachable(reason.clone()));
                }
                StatusCode::BAD_GATEWAY
            }
        };
        error_response(status, &reason)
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
