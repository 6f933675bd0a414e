//! Which hosts a job allows.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use hyper::Uri;
use hyper::http::uri::Authority;

const WEB_PORTS: [u16; 2] = [80, 443];

/// Where a request wants to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// In lower case, with no final dot and no brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Target {
    pub(crate) fn of(uri: &Uri) -> Option<Self> {
        let usual = if uri.scheme_str() == Some("http") { 80 } else { 443 };
        Some(Self { host: normal(uri.host()?)?, port: uri.port_u16().unwrap_or(usual) })
    }

    pub(crate) fn at(address: SocketAddr) -> Self {
        Self { host: address.ip().to_canonical().to_string(), port: address.port() }
    }

    /// The host as a URL has it.
    pub(crate) fn bracketed(&self) -> String {
        if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() }
    }
}

impl fmt::Display for Target {
    /// As the entry of `allow_hosts` that allows it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.bracketed())?;
        if WEB_PORTS.contains(&self.port) { Ok(()) } else { write!(f, ":{}", self.port) }
    }
}

/// `None` for what is neither an address nor a name, so that a refused host is safe to paste into a shell.
fn normal(host: &str) -> Option<String> {
    if let Ok(address) = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
        return Some(address.to_canonical().to_string());
    }
    let name = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    (name.len() <= 253 && !name.starts_with('-') && name.split('.').all(is_label))
        .then(|| name.to_ascii_lowercase())
}

/// An entry of `allow_hosts`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRule {
    host: String,
    /// It stands for the names below `host`, and not for `host` itself.
    is_wildcard: bool,
    port: Option<u16>,
}

impl FromStr for HostRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().parse::<u16>().is_ok() {
            return Err("that is a port; put it in sandbox.forward, or write HOST:PORT");
        }
        let rest = text.trim().strip_prefix("*.").unwrap_or(text.trim());
        let rule = rest.parse::<Authority>().ok().and_then(|authority| {
            let port = authority.port_u16().filter(|port| *port > 0);
            let is_whole = port.is_some() && !rest.contains('@') || authority.host() == rest;
            let host = normal(authority.host()).filter(|_| is_whole)?;
            Some(Self { host, is_wildcard: rest.len() < text.trim().len(), port })
        });
        rule.ok_or(
            "write a host with no scheme or path, such as example.com, *.example.com or example.com:8443",
        )
    }
}

impl HostRule {
    /// The rule that allows an `http` or `https` URL.
    pub fn for_url(url: &str) -> Option<Self> {
        let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")))?;
        let Target { host, port } = Target::of(&uri)?;
        Some(Self { host, is_wildcard: false, port: Some(port) })
    }

    pub(crate) fn allows(&self, target: &Target) -> bool {
        let is_host = match target.host.strip_suffix(&self.host) {
            Some(rest) if self.is_wildcard => rest.ends_with('.') && target.host.parse::<IpAddr>().is_err(),
            rest => rest == Some(""),
        };
        is_host && self.port.map_or(WEB_PORTS.contains(&target.port), |port| port == target.port)
    }

    /// The port of a rule such as `127.0.0.1:8080`. Clients do not ask a proxy for that address.
    pub fn loopback_port(&self) -> Option<u16> {
        self.port.filter(|_| matches!(self.host.as_str(), "127.0.0.1" | "localhost"))
    }
}

/// Whether an address belongs to this machine or its own network, where cloud metadata also is.
pub(crate) fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_shared = matches!(v4.octets(), [0, ..] | [100, 64..=127, ..]);
            is_shared || v4.is_loopback() || v4.is_private() || v4.is_link_local()
        }
        IpAddr::V6(v6) => {
            v6.is_unspecified() || v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rule: &str, url: &str) -> bool {
        rule.parse::<HostRule>().unwrap().allows(&Target::of(&url.parse().unwrap()).unwrap())
    }

    #[test]
    fn a_rule_allows_its_host_on_its_ports() {
        assert!(
            allows("Example.com", "https://EXAMPLE.com./x") && allows("example.com", "http://example.com")
        );
        assert!(allows("*.example.com", "a.b.example.com:443") && allows("[::1]:81", "http://[0::1]:81"));
        for url in
            ["example.com:443", "badexample.com:443", "a.example.com:22", "a.example.com.evil.test:443"]
        {
            assert!(!allows("*.example.com", url), "{url}");
        }
        assert!(
            !allows("example.com:8443", "example.com:443") && !allows("example.com", "a.example.com:443")
        );
        assert!(!allows("*.0.1", "10.0.0.1:80"));
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        for text in [
            "",
            "*",
            "https://a.test",
            "a.test/x",
            "a.test:",
            "a.test:0",
            "a.test:99999",
            "u@a.test:1",
            "a.*.test",
        ] {
            assert!(text.parse::<HostRule>().is_err(), "{text}");
        }
    }

    #[test]
    fn local_addresses_are_known_in_every_spelling() {
        let local = |text: &str| is_local(text.parse().unwrap());
        let locals = [
            "127.8.8.8",
            "0.0.0.0",
            "10.0.0.1",
            "169.254.0.1",
            "100.64.0.1",
            "::ffff:192.168.0.1",
            "::",
            "fd00::1",
            "fe80::1",
        ];
        assert!(locals.into_iter().all(local) && !["203.0.113.1", "2001:db8::1"].into_iter().any(local));
    }
}
