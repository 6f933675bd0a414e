//! The gateway's thread, and the ports that it accepts connections on.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{Interest, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use crate::outbound::Proxies;
use crate::relay::{self, Context};
use crate::routes::{Notice, Routes};

/// Each connection costs two of the runner's descriptors. Any more wait their turn.
const MAX_CONNECTIONS: usize = 256;
/// `accept` fails mostly for want of descriptors, and trying again at once would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// The gateway of one run. Dropping it ends its thread.
#[derive(Debug)]
pub struct Gateway {
    runtime: Handle,
    proxies: Arc<Proxies>,
    notices: mpsc::Sender<Notice>,
    connection_limit: Arc<Semaphore>,
    _stop_on_drop: oneshot::Sender<()>,
}

/// One program's ports. Dropping this closes them, and every connection that came through them.
#[derive(Debug)]
pub struct PortGuard(AbortHandle);

impl Drop for PortGuard {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Gateway {
    /// Starts the gateway's thread. A notice that finds the channel full is dropped.
    pub fn start(notices: mpsc::Sender<Notice>) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let (stop_on_drop, stopped) = oneshot::channel();
        std::thread::Builder::new().name("gateway".into()).spawn(move || _ = runtime.block_on(stopped))?;
        Ok(Self {
            runtime: handle,
            proxies: Arc::new(Proxies::from_env()),
            notices,
            connection_limit: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            _stop_on_drop: stop_on_drop,
        })
    }

    /// Serves a new port on the host's own loopback, and returns its number.
    pub fn open_on_host(&self, routes: Routes) -> io::Result<(PortGuard, u16)> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port();
        Ok((self.open(routes, async { Ok(vec![listener]) }), port))
    }

    /// Serves the ports inside a sandbox, whose keeper is to be given the socket that this returns.
    pub fn open_in_sandbox(&self, routes: Routes) -> io::Result<(PortGuard, UnixStream)> {
        let (channel, keepers_end) = UnixStream::pair()?;
        channel.set_nonblocking(true)?;
        Ok((self.open(routes, receive_listeners(channel)), keepers_end))
    }

    fn open(
        &self,
        routes: Routes,
        listeners: impl Future<Output = io::Result<Vec<std::net::TcpListener>>> + Send + 'static,
    ) -> PortGuard {
        let context =
            Arc::new(Context { routes, proxies: self.proxies.clone(), notices: self.notices.clone() });
        let connection_limit = self.connection_limit.clone();
        let task = self.runtime.spawn(async move {
            // The keeper reports a sandbox that could not be built.
            let Ok(listeners) = listeners.await else { return };
            let mut accepting = JoinSet::new();
            for listener in listeners {
                accepting.spawn(accept(listener, context.clone(), connection_limit.clone()));
            }
            accepting.join_all().await;
        });
        PortGuard(task.abort_handle())
    }
}

/// Waits for a keeper to send the sockets that listen inside its sandbox.
async fn receive_listeners(channel: UnixStream) -> io::Result<Vec<std::net::TcpListener>> {
    let channel = tokio::net::UnixStream::from_std(channel)?;
    let fds = channel.async_io(Interest::READABLE, || shotclock_sandbox::receive_fds(&channel)).await?;
    Ok(fds.into_iter().map(std::net::TcpListener::from).collect())
}

async fn accept(
    listener: std::net::TcpListener,
    context: Arc<Context>,
    connection_limit: Arc<Semaphore>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    let listener = TcpListener::from_std(listener)?;
    let mut connections = JoinSet::new();
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let permit = connection_limit.clone().acquire_owned().await;
        // The set keeps a finished task until it is joined.
        while connections.try_join_next().is_some() {}

        let context = context.clone();
        connections.spawn(async move {
            serve(client, port, &context).await;
            drop(permit);
        });
    }
}

async fn serve(client: TcpStream, port: u16, context: &Context) {
    _ = client.set_nodelay(true);
    if context.routes.forward.contains(&port) {
        _ = forward(client, port, &context.routes).await;
    } else {
        relay::serve(client, context).await;
    }
}

/// Joins `client` to `port` on the host's loopback.
async fn forward(mut client: TcpStream, port: u16, routes: &Routes) -> io::Result<()> {
    let loopback: [SocketAddr; 2] = [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    let mut server = TcpStream::connect(&loopback[..]).await?;
    routes.note_used([loopback[0].to_string()]);
    server.set_nodelay(true)?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}
