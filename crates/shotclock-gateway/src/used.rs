//! The hosts that a program has reached.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A wildcard lets a program reach any number of names. Later ones are not noted.
const MAX_ENTRIES: usize = 256;

/// The hosts that the gateway has connected a program to, apart from its model. Clones share one list.
#[derive(Clone, Debug, Default)]
pub struct UsedHosts(Arc<Mutex<BTreeSet<String>>>);

impl UsedHosts {
    /// The entries of `allow_hosts` that allow just those hosts, sorted. A forwarded port is `127.0.0.1:PORT`.
    pub fn entries(&self) -> Vec<String> {
        self.lock().iter().cloned().collect()
    }

    pub(crate) fn note(&self, entry: String) {
        let mut entries = self.lock();
        if entries.len() < MAX_ENTRIES {
            entries.insert(entry);
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::gateway::tests::open_tunnel;
    use crate::{Gateway, HostRule, Routes};

    #[test]
    fn only_what_was_reached_is_noted_with_the_local_address_that_it_needs() {
        let servers = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [reached, unused, refused] = servers.each_ref().map(|server| server.local_addr().unwrap().port());
        let needed = [format!("127.0.0.1:{reached}"), format!("localhost:{reached}")];
        let mut hosts = vec![HostRule::any_public(), format!("127.0.0.1:{unused}").parse().unwrap()];
        hosts.extend(needed.iter().map(|entry| entry.parse::<HostRule>().unwrap()));
        let used = UsedHosts::default();
        let gateway = Gateway::start(tokio::sync::mpsc::channel(1).0).unwrap();
        let (_guard, port) =
            gateway.open_on_host(Routes { hosts, used: Some(used.clone()), ..Routes::default() }).unwrap();

        assert_eq!(open_tunnel(port, &format!("127.0.0.1:{refused}")).0, "403");
        assert_eq!(open_tunnel(port, &format!("localhost:{reached}")).0, "200");
        assert_eq!(used.entries(), needed);
    }

    #[test]
    fn the_list_is_bounded() {
        let used = UsedHosts::default();
        for number in 0..1000 {
            used.note(format!("{number}.example.com"));
        }
        assert_eq!(used.entries().len(), MAX_ENTRIES);
    }
}
