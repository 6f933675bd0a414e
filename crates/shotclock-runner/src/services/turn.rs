//! Taking turns to start a service on the host's loopback.
//!
//! Two runs that start one service at once would both find its port free, and the slower would then take the other's
//! server for its own. So each holds a lock from its first try of `ready` until its services are up.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::time::Duration;

use tokio::time::sleep;

/// Below the ports that the kernel hands out, and no well-known service's.
const LOCK_PORT: u16 = 24_763;
const RETRY: Duration = Duration::from_millis(20);

/// The locks, which last until this is dropped.
///
/// Each is a bound socket that nothing is sent to. Unlike a file, it can be had in any sandbox and by any user, and it
/// is seen by exactly those who share the loopback.
pub(super) struct Turn {
    _locks: Vec<UdpSocket>,
}

impl Turn {
    /// Waits until no other run is starting a service with one of these `ready` commands.
    pub async fn take(ready_commands: impl Iterator<Item = &str>) -> Self {
        // In one order for all runs, so that no two wait for each other.
        let addresses: BTreeSet<_> = ready_commands.map(lock_address).collect();
        let mut locks = Vec::new();
        for address in addresses {
            locks.extend(lock(address).await);
        }
        Self { _locks: locks }
    }
}

/// `None` on a machine that has no such addresses.
async fn lock(address: SocketAddrV4) -> Option<UdpSocket> {
    loop {
        match UdpSocket::bind(address) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => sleep(RETRY).await,
            bound => return bound.ok(),
        }
    }
}

/// Runs whose variables give them different ports need not wait for each other.
fn lock_address(ready: &str) -> SocketAddrV4 {
    let is_a_port = |(name, value): &(String, String)| name.contains("PORT") && value.parse::<u16>().is_ok();
    let variables =
        std::env::vars_os().map(|(name, value)| (name.display().to_string(), value.display().to_string()));
    let ports: BTreeSet<_> = variables.filter(is_a_port).collect();
    let mut hasher = DefaultHasher::new();
    (ready, ports).hash(&mut hasher);
    let [b, c, ..] = hasher.finish().to_le_bytes();
    SocketAddrV4::new(Ipv4Addr::new(127, b, c, 1), LOCK_PORT)
}
