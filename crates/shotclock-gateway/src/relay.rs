//! One client's connection: model requests, proxy requests and tunnels. Bodies pass as they arrive, and
//! nothing here has a timeout: the run's own clocks decide how long is too long.

use std::convert::Infallible;

use http_body_util::{BodyExt, Either};
use hyper::body::{Body, Bytes, Incoming};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use crate::dial::{self, Connection, Stream, Way};
use crate::{Notice, Routes, Shared, Target, hosts};

type Response = hyper::Response<Either<Incoming, String>>;

const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

enum Problem {
    Refused(String),
    Unreachable(dial::Error),
}

impl<E: Into<dial::Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        Self::Unreachable(error.into())
    }
}

struct Relay<'a> {
    shared: &'a Shared,
    routes: &'a Routes,
    /// Kept for the client's next request, which spares it a TLS handshake.
    upstream: Option<Upstream>,
    tunnel: Option<(OnUpgrade, Box<dyn Stream>)>,
}

struct Upstream {
    /// The target, and whether over TLS.
    to: (Target, bool),
    sender: SendRequest<Incoming>,
    proxy_login: Option<Option<HeaderValue>>,
}

pub(crate) async fn serve(client: TcpStream, shared: &Shared, routes: &Routes) {
    let relay = Mutex::new(Relay { shared, routes, upstream: None, tunnel: None });
    let service = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(relay.lock().await.answer(request).await)
    });
    _ = http1::Builder::new().serve_connection(TokioIo::new(client), service).with_upgrades().await;
    if let Some((upgrade, mut server)) = relay.into_inner().tunnel
        && let Ok(client) = upgrade.await
    {
        _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
    }
}

impl Relay<'_> {
    async fn answer(
        &mut self,
        mut request: Request<Incoming>,
    ) -> hyper::Response<impl Body<Data = Bytes, Error = dial::Error> + use<>> {
        let is_for_model = request.uri().authority().is_none();
        let listener = self.routes.model.as_ref().and_then(|model| model.listener.clone());
        let mut listener = listener.filter(|_| is_for_model && request.method() == Method::POST);
        if listener.is_some() {
            request.headers_mut().remove(header::ACCEPT_ENCODING);
        }
        let response = self.pass_on(request, is_for_model).await.unwrap_or_else(|problem| match problem {
            Problem::Refused(why) => {
                listener = None;
                own_answer(StatusCode::FORBIDDEN, &why)
            }
            Problem::Unreachable(error) => {
                let why = dial::explain(&*error);
                if is_for_model {
                    _ = self.shared.notices.try_send(Notice::ModelUnreachable(why.clone()));
                }
                own_answer(StatusCode::BAD_GATEWAY, &why)
            }
        });
        let seconds = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let retry_after = seconds.map(|seconds| std::time::Duration::from_secs(seconds.into()));
        let mut copy = listener.map(|listener| listener.on_answer(response.status().as_u16(), retry_after));
        response.map(|body| {
            body.map_frame(move |frame| {
                copy.as_mut()
                    .zip(frame.data_ref())
                    .into_iter()
                    .for_each(|(copy, bytes)| _ = copy.write_all(bytes));
                frame
            })
        })
    }

    async fn pass_on(
        &mut self,
        mut request: Request<Incoming>,
        is_for_model: bool,
    ) -> Result<Response, Problem> {
        if is_for_model && self.routes.model.as_ref().and_then(|model| model.address(&mut request)).is_none()
        {
            return Err(Problem::Refused("this is not a request of the run's agent to its model".into()));
        }
        let target =
            Target::of(request.uri()).ok_or_else(|| Problem::Refused("that is not a host".into()))?;
        if request.method() == Method::CONNECT {
            let server = self.way_to(&target, true, false).await?.tunnel(&target).await?;
            self.tunnel = Some((hyper::upgrade::on(request), server));
            return Ok(Response::new(Either::Right(String::new())));
        }

        let to = (target, request.uri().scheme_str() == Some("https"));
        // The connection to the model is not for proxy requests, which must pass the rules.
        let mut kept =
            self.upstream.take().filter(|kept| kept.to == to && (is_for_model || self.allows(&to.0)));
        if let Some(upstream) = &mut kept
            && upstream.sender.ready().await.is_err()
        {
            kept = None;
        }
        let mut upstream = match kept {
            Some(upstream) => upstream,
            None => {
                let way = self.way_to(&to.0, to.1, is_for_model).await?;
                let Connection { stream, proxy_login } = way.connect(&to.0, to.1).await?;
                let (sender, connection) = handshake(TokioIo::new(stream)).await?;
                tokio::spawn(connection);
                Upstream { to, sender, proxy_login }
            }
        };
        upstream.prepare(&mut request)?;
        let mut response = upstream.sender.send_request(request).await?;
        self.upstream = Some(upstream);
        drop_hop_by_hop(response.headers_mut());
        Ok(response.map(Either::Left))
    }

    fn allows(&self, target: &Target) -> bool {
        self.routes.hosts.iter().any(|rule| rule.allows(target))
    }

    /// A name is checked before it is looked up, since a lookup is itself a message to the outside.
    async fn way_to(&mut self, target: &Target, is_tls: bool, is_model: bool) -> Result<Way, Problem> {
        if !is_model && !self.allows(target) {
            return Err(self.refuse(target, target.clone()));
        }
        let (mut way, addresses) =
            self.shared.dialer.find(target, if is_tls { "https" } else { "http" }).await?;
        let (fit, unfit): (Vec<_>, Vec<_>) = addresses.into_iter().partition(|address| {
            is_model || !hosts::is_local(address.ip()) || self.allows(&Target::at(*address))
        });
        match (&mut way, unfit.iter().min()) {
            (_, None) => {}
            (Way::Direct(addresses), _) if !fit.is_empty() => *addresses = fit,
            (_, Some(address)) => return Err(self.refuse(target, Target::at(*address))),
        }
        Ok(way)
    }

    fn refuse(&self, target: &Target, lacking: Target) -> Problem {
        let why = format!("the sandbox does not allow {target}; the job would need --allow-host {lacking}");
        _ = self.shared.notices.try_send(Notice::Refused { target: target.clone(), lacking });
        Problem::Refused(why)
    }
}

impl Upstream {
    fn prepare(&self, request: &mut Request<Incoming>) -> Result<(), dial::Error> {
        *request.version_mut() = Version::HTTP_11;
        // The client's own could name another site on the same server.
        let authority = request.uri().authority().map_or("", |authority| authority.as_str());
        let host = HeaderValue::try_from(authority.rsplit('@').next().unwrap_or_default())?;
        let headers = request.headers_mut();
        drop_hop_by_hop(headers);
        headers.insert(header::HOST, host);
        match &self.proxy_login {
            Some(login) => headers.extend(login.clone().map(|login| (header::PROXY_AUTHORIZATION, login))),
            None => {
                *request.uri_mut() =
                    request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default()
            }
        }
        Ok(())
    }
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    HOP_BY_HOP.into_iter().for_each(|name| _ = headers.remove(name));
}

fn own_answer(status: StatusCode, text: &str) -> Response {
    let mut response = Response::new(Either::Right(format!("shotclock: {text}\n")));
    *response.status_mut() = status;
    response
}
