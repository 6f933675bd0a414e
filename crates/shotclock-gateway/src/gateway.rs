//! The gateway's thread, and the ports that it accepts connections on.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{Interest, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use crate::outbound::Proxies;
use crate::relay::{self, Context};
use crate::routes::{Notice, Routes};
use crate::slots::{Purpose, Slots};

/// Left alone, the kernel buffers megabytes for each client that has stopped reading. Loopback needs no more.
const SEND_BUFFER_BYTES: usize = 192 << 10;
/// `accept` fails mostly for want of descriptors, and trying again at once would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// The gateway of one run. Dropping it ends its thread.
#[derive(Debug)]
pub struct Gateway {
    runtime: Handle,
    proxies: Arc<Proxies>,
    notices: mpsc::Sender<Notice>,
    slots: Arc<Slots>,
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
            slots: Arc::new(Slots::within_limit(notices.clone())),
            notices,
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
        let slots = self.slots.clone();
        let task = self.runtime.spawn(async move {
            // The keeper reports a sandbox that could not be built.
            let Ok(listeners) = listeners.await else { return };
            let mut accepting = JoinSet::new();
            for listener in listeners {
                accepting.spawn(accept(listener, context.clone(), slots.clone()));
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

async fn accept(listener: std::net::TcpListener, context: Arc<Context>, slots: Arc<Slots>) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    let listener = TcpListener::from_std(listener)?;
    let mut connections = JoinSet::new();
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        _ = client.set_nodelay(true);
        _ = rustix::net::sockopt::set_socket_send_buffer_size(&client, SEND_BUFFER_BYTES);
        // The set keeps a finished task until it is joined.
        while connections.try_join_next().is_some() {}

        let context = context.clone();
        if context.routes.forward.contains(&port) {
            // Later clients of this port wait in the kernel's queue, where they cost no descriptor.
            let slot = slots.acquire(Purpose::Other).await;
            connections.spawn(async move {
                _ = forward(client, port, &context.routes).await;
                drop(slot);
            });
        } else {
            let admission = slots.admit().await;
            connections.spawn(async move {
                tokio::select! {
                    biased;
                    () = relay::serve(client, &context, &admission) => {}
                    () = admission.evicted() => {}
                }
            });
        }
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

#[cfg(test)]
pub(crate) mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;

    /// Asks the gateway for a tunnel, and returns the answer's status and the connection.
    pub fn open_tunnel(gateway_port: u16, target: &str) -> (String, TcpStream) {
        let mut client = TcpStream::connect(("127.0.0.1", gateway_port)).unwrap();
        client.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        write!(client, "CONNECT {target} HTTP/1.1\r\n\r\n").unwrap();
        let mut start = [0; 12];
        client.read_exact(&mut start).unwrap();
        (String::from_utf8_lossy(&start[9..]).into(), client)
    }

    #[test]
    fn a_tunnel_to_the_models_host_opens_when_other_tunnels_have_every_slot() {
        let servers = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [model, other] = servers.each_ref().map(|server| server.local_addr().unwrap().to_string());
        let (notices, _) = mpsc::channel(1);
        let slots = Arc::new(Slots::new(32, notices.clone()));
        let gateway = Gateway { slots, ..Gateway::start(notices).unwrap() };
        let (model_hosts, hosts) = (vec![model.parse().unwrap()], vec![other.parse().unwrap()]);
        let (_guard, port) =
            gateway.open_on_host(Routes { model_hosts, hosts, ..Routes::default() }).unwrap();

        let _crowd: Vec<_> = (0..10).map(|_| open_tunnel(port, &other)).collect();
        assert_eq!(open_tunnel(port, &model).0, "200");
    }
}
