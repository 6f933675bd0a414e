//! The gateway: the only way out of `full`, and in every mode the one holder of the model's key.
//!
//! It has a thread of its own, so that no download delays a deadline and no journal write delays a token.

mod dial;
mod hosts;
mod model;
mod relay;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use tokio::io::{Interest, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use self::dial::Dialer;
pub use self::dial::host_authorities;
pub use self::hosts::{HostRule, Target};
pub use self::model::{Listener, Model, Swap};

/// Each costs two of the runner's descriptors. Any more wait their turn.
const MOST_CONNECTIONS: usize = 256;

/// What one program may reach.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    /// Requests for a bare path go here.
    pub model: Option<Model>,
    /// Proxy requests may go to these.
    pub hosts: Vec<HostRule>,
    /// A connection to one of these ports is joined to the same port on the host's loopback.
    pub forward: Vec<u16>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// `allow_hosts` would have to name `lacking`: the target itself, or the local address that it resolves to.
    Refused {
        target: Target,
        lacking: Target,
    },
    ModelUnreachable(String),
}

#[derive(Debug)]
pub struct Gateway {
    runtime: Handle,
    shared: Arc<Shared>,
    _running: oneshot::Sender<()>,
}

#[derive(Debug)]
struct Shared {
    dialer: Dialer,
    connections: Arc<Semaphore>,
    notices: mpsc::Sender<Notice>,
}

/// Dropping this closes the listeners and every connection that came through them.
#[derive(Debug)]
pub struct Door(AbortHandle);

impl Drop for Door {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Gateway {
    /// A notice that finds the channel full is dropped.
    pub fn start(notices: mpsc::Sender<Notice>) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (handle, (running, dropped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name("gateway".into()).spawn(move || _ = runtime.block_on(dropped))?;
        let connections = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        let shared = Arc::new(Shared { dialer: Dialer::of_the_host(), connections, notices });
        Ok(Self { runtime: handle, shared, _running: running })
    }

    /// Serves a new port on the host's own loopback.
    pub fn open_on_host(&self, routes: Routes) -> io::Result<(Door, u16)> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port();
        Ok((self.open(routes, async { Ok(vec![listener]) }), port))
    }

    /// Serves the ports inside a sandbox, whose keeper is to be given the socket that this returns.
    pub fn open_in_sandbox(&self, routes: Routes) -> io::Result<(Door, UnixStream)> {
        let (ours, porter) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let listeners = async {
            let ours = tokio::net::UnixStream::from_std(ours)?;
            let fds = ours.async_io(Interest::READABLE, || shotclock_sandbox::receive_fds(&ours)).await?;
            Ok(fds.into_iter().map(Into::into).collect())
        };
        Ok((self.open(routes, listeners), porter))
    }

    fn open(
        &self,
        routes: Routes,
        listeners: impl Future<Output = io::Result<Vec<std::net::TcpListener>>> + Send + 'static,
    ) -> Door {
        let (shared, routes) = (self.shared.clone(), Arc::new(routes));
        let serving = self.runtime.spawn(async move {
            let serve = |listener| accept(listener, shared.clone(), routes.clone());
            io::Result::Ok(listeners.await?.into_iter().map(serve).collect::<JoinSet<_>>().join_all().await)
        });
        Door(serving.abort_handle())
    }
}

async fn accept(listener: std::net::TcpListener, shared: Arc<Shared>, routes: Arc<Routes>) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (port, listener) = (listener.local_addr()?.port(), TcpListener::from_std(listener)?);
    let mut connections = JoinSet::new();
    loop {
        let Ok((client, _)) = listener.accept().await else {
            // Out of descriptors, most likely. Trying again at once would spin.
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            continue;
        };
        let slot = shared.connections.clone().acquire_owned().await;
        while connections.try_join_next().is_some() {}
        let (shared, routes) = (shared.clone(), routes.clone());
        connections.spawn(async move {
            _ = client.set_nodelay(true);
            if routes.forward.contains(&port) {
                _ = forward(client, port).await;
            } else {
                relay::serve(client, &shared, &routes).await;
            }
            drop(slot);
        });
    }
}

async fn forward(mut client: TcpStream, port: u16) -> io::Result<()> {
    let loopback: [SocketAddr; 2] = [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    let mut server = TcpStream::connect(&loopback[..]).await?;
    server.set_nodelay(true)?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
