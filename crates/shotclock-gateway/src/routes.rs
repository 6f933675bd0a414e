//! What the runner tells the gateway, and what it hears back.

use crate::hosts::{HostRule, Target};
use crate::model::Model;
use crate::used::UsedHosts;

/// What one program may reach.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    /// Requests for a bare path go here.
    pub model: Option<Model>,
    /// Proxy requests may go to these, which are the model's. They get the connections that are kept for it.
    pub model_hosts: Vec<HostRule>,
    /// Proxy requests may go to these too.
    pub hosts: Vec<HostRule>,
    /// A connection to one of these ports is joined to the same port on the host's loopback.
    pub forward: Vec<u16>,
    /// Where to note the hosts and the forwarded ports that the program reaches.
    pub used: Option<UsedHosts>,
}

impl Routes {
    /// Whether a proxy request may go to `target`.
    pub(crate) fn allows(&self, target: &Target) -> bool {
        self.is_models(target) || self.hosts.iter().any(|rule| rule.allows(target))
    }

    pub(crate) fn is_models(&self, target: &Target) -> bool {
        self.model_hosts.iter().any(|rule| rule.allows(target))
    }

    pub(crate) fn note_used(&self, entries: impl IntoIterator<Item = String>) {
        let Some(used) = &self.used else { return };
        for entry in entries {
            used.note(entry);
        }
    }
}

/// A request that did not get through, for the run's record.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// `allow_hosts` would have to name `lacking`: the target itself, or the local address that it resolves to.
    Refused { target: Target, lacking: Target },
    /// The model's API could not be reached, for this reason.
    ModelUnreachable(String),
    /// There were no credentials for a request to the model, for this reason.
    NotSigned(String),
    /// A connection had to wait or was closed, since only `limit` may be open. It is sent once.
    TooManyConnections { limit: usize },
}
