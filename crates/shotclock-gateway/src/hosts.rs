//! Which hosts a job allows.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use hyper::Uri;
use hyper::http::uri::Authority;

/// The ports that a rule allows unless it gives one.
const WEB_PORTS: [u16; 2] = [80, 443];
const MAX_NAME_BYTES: usize = 253;
/// The endings that are reserved for names on a private network.
const LOCAL_DOMAINS: [&str; 5] = [".localhost", ".localdomain", ".local", ".internal", ".home.arpa"];

/// Where a request wants to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// In lower case, with no final dot and no brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Target {
    /// The target of a URL, or of the bare `host:port` of a CONNECT.
    pub(crate) fn of(uri: &Uri) -> Option<Self> {
        let default_port = if uri.scheme_str() == Some("http") { 80 } else { 443 };
        Some(Self { host: normalize_host(uri.host()?)?, port: uri.port_u16().unwrap_or(default_port) })
    }

    /// `None` unless the scheme is `http` or `https`.
    pub(crate) fn of_http_url(url: &Uri) -> Option<Self> {
        match url.scheme_str()? {
            "http" | "https" => Self::of(url),
            _ => None,
        }
    }

    pub(crate) fn at(address: SocketAddr) -> Self {
        Self { host: address.ip().to_canonical().to_string(), port: address.port() }
    }

    /// `host:port`, as a URL has it.
    pub(crate) fn authority(&self) -> String {
        format!("{}:{}", self.bracketed_host(), self.port)
    }

    fn bracketed_host(&self) -> String {
        if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() }
    }
}

impl fmt::Display for Target {
    /// As the entry of `allow_hosts` that allows it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if WEB_PORTS.contains(&self.port) {
            f.write_str(&self.bracketed_host())
        } else {
            f.write_str(&self.authority())
        }
    }
}

/// `None` for what is neither an address nor a name, so that a refused host is safe to paste into a shell.
fn normalize_host(host: &str) -> Option<String> {
    if let Ok(address) = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
        return Some(address.to_canonical().to_string());
    }
    let name = host.strip_suffix('.').unwrap_or(host);
    if name.len() > MAX_NAME_BYTES || name.starts_with('-') || !name.split('.').all(is_label) {
        return None;
    }
    Some(name.to_ascii_lowercase())
}

fn is_label(label: &str) -> bool {
    !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

/// An entry of `allow_hosts`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRule {
    hosts: Hosts,
    port: Option<u16>,
}

/// The hosts that a rule stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Exactly(String),
    /// The names below this one, and not the name itself.
    Below(String),
    AnyPublic,
}

/// Why a text is not an entry of `allow_hosts`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostRuleError {
    #[error("that is a port; put it in sandbox.forward, or write HOST:PORT")]
    OnlyAPort,
    #[error("write a host with no scheme or path, such as example.com, *.example.com or example.com:8443")]
    NotAHost,
    #[error("that is any public host, which is allowed only in setup.allow_hosts; name each host here")]
    AnyHost,
}

impl FromStr for HostRule {
    type Err = HostRuleError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if text.parse::<u16>().is_ok() {
            return Err(HostRuleError::OnlyAPort);
        }
        if text == "*" {
            return Err(HostRuleError::AnyHost);
        }
        let is_wildcard = text.starts_with("*.");
        let text = text.strip_prefix("*.").unwrap_or(text);

        let authority: Authority = text.parse().map_err(|_| HostRuleError::NotAHost)?;
        let port = authority.port_u16().filter(|port| *port > 0);
        // An authority may also have a login, or a port that is empty or out of range.
        if text.contains('@') || (port.is_none() && authority.host() != text) {
            return Err(HostRuleError::NotAHost);
        }
        let host = normalize_host(authority.host()).ok_or(HostRuleError::NotAHost)?;
        let hosts = if is_wildcard { Hosts::Below(host) } else { Hosts::Exactly(host) };
        Ok(Self { hosts, port })
    }
}

impl HostRule {
    /// The rule `*`: any public host, on the web ports. A name that resolves to a local address is still refused.
    pub fn any_public() -> Self {
        Self { hosts: Hosts::AnyPublic, port: None }
    }

    /// The rule that allows an `http` or `https` URL.
    pub fn for_url(url: &str) -> Option<Self> {
        let Target { host, port } = Target::of_http_url(&url.parse().ok()?)?;
        Some(Self { hosts: Hosts::Exactly(host), port: Some(port) })
    }

    pub(crate) fn allows(&self, target: &Target) -> bool {
        self.allows_host(&target.host) && self.allows_port(target.port)
    }

    fn allows_host(&self, host: &str) -> bool {
        match &self.hosts {
            Hosts::Exactly(allowed) => host == allowed,
            Hosts::Below(domain) => {
                let is_below = host.strip_suffix(domain).is_some_and(|labels| labels.ends_with('.'));
                is_below && host.parse::<IpAddr>().is_err()
            }
            Hosts::AnyPublic => is_public(host),
        }
    }

    fn allows_port(&self, port: u16) -> bool {
        match self.port {
            Some(allowed) => port == allowed,
            None => WEB_PORTS.contains(&port),
        }
    }

    /// The port of a rule such as `127.0.0.1:8080`. Clients do not ask a proxy for that address.
    pub fn loopback_port(&self) -> Option<u16> {
        match &self.hosts {
            Hosts::Exactly(host) if host == "127.0.0.1" || host == "localhost" => self.port,
            _ => None,
        }
    }
}

/// Goes by the text alone, since behind a proxy a private name may resolve to nothing here.
fn is_public(host: &str) -> bool {
    match host.parse() {
        Ok(address) => !is_local(address),
        Err(_) => host.contains('.') && !LOCAL_DOMAINS.iter().any(|domain| host.ends_with(domain)),
    }
}

/// Whether an address belongs to this machine or its own network, where cloud metadata also is.
pub(crate) fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            // "This network", and the range that carriers and overlay networks share.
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
        assert!(allows("Example.com", "https://EXAMPLE.com./x"));
        assert!(allows("example.com", "http://example.com"));
        assert!(allows("*.example.com", "a.b.example.com:443"));
        assert!(allows("[::1]:81", "http://[0::1]:81"));
        for url in
            ["example.com:443", "badexample.com:443", "a.example.com:22", "a.example.com.evil.test:443"]
        {
            assert!(!allows("*.example.com", url), "{url}");
        }
        assert!(!allows("example.com:8443", "example.com:443"));
        assert!(!allows("example.com", "a.example.com:443"));
        assert!(!allows("*.0.1", "10.0.0.1:80"));
    }

    #[test]
    fn any_public_host_is_allowed_on_the_web_ports_and_no_local_one() {
        let allows = |url: &str| HostRule::any_public().allows(&Target::of(&url.parse().unwrap()).unwrap());
        for url in ["https://example.com", "http://a.b.example.org", "203.0.113.1:443", "[2001:db8::1]:80"] {
            assert!(allows(url), "{url}");
        }
        for url in
            ["example.com:22", "127.0.0.1:80", "[::ffff:10.0.0.1]:443", "localhost:80", "db.internal:443"]
        {
            assert!(!allows(url), "{url}");
        }
    }

    #[test]
    fn a_star_is_refused_with_the_key_that_takes_it() {
        assert!("*".parse::<HostRule>().unwrap_err().to_string().contains("only in setup.allow_hosts"));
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
        for address in locals {
            assert!(is_local(address.parse().unwrap()), "{address}");
        }
        for address in ["203.0.113.1", "2001:db8::1"] {
            assert!(!is_local(address.parse().unwrap()), "{address}");
        }
    }
}
