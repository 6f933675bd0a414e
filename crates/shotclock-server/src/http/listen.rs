//! Accepting connections, and hanging up on them.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

/// The timeout for a request's head, and so also the longest that a connection stays idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// Bounds a request's head, and what waits in memory for a slow client.
const BUFFER_BYTES: usize = 64 << 10;
/// By default the kernel buffers megabytes for a client, and a slow one would pass for a stalled one.
const KERNEL_BUFFER_BYTES: usize = 256 << 10;
const BACKLOG: i32 = 4096;
/// `accept` mostly fails for lack of descriptors, and trying again at once would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Closes the connection that a request came on, even while a write to it is stuck.
#[derive(Clone, Debug, Default)]
pub(crate) struct ConnectionHandle(Arc<Notify>);

impl ConnectionHandle {
    pub fn close(&self) {
        self.0.notify_one();
    }
}

/// Returns only if it cannot begin. A peer that takes no bytes for `stall_timeout` is cut off.
pub(crate) async fn serve(
    listener: std::net::TcpListener,
    router: Router,
    stall_timeout: Duration,
) -> io::Error {
    _ = rustix::net::listen(&listener, BACKLOG);
    let listener = match listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)) {
        Ok(listener) => listener,
        Err(error) => return error,
    };
    loop {
        match listener.accept().await {
            Ok((client, _)) => {
                tokio::spawn(serve_connection(client, router.clone(), stall_timeout));
            }
            Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
        }
    }
}

async fn serve_connection(client: TcpStream, router: Router, stall_timeout: Duration) {
    _ = client.set_nodelay(true);
    _ = sockopt::set_socket_send_buffer_size(&client, KERNEL_BUFFER_BYTES);
    // Only the kernel knows of a peer that has vanished and acknowledges no heartbeat.
    _ = sockopt::set_tcp_user_timeout(&client, stall_timeout.as_millis().try_into().unwrap_or(0));

    let handle = ConnectionHandle::default();
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(handle.clone());
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(BUFFER_BYTES);
    tokio::select! {
        _ = http.serve_connection(TokioIo::new(client), service) => {}
        () = handle.0.notified() => {}
    }
}
