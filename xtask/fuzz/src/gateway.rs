//! What an agent sends to the gateway.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::LazyLock;
use std::time::Duration;

use shotclock_gateway::{Gateway, HostRule, PortGuard, Routes};

/// A gateway that allows no host.
struct Fixture {
    port: u16,
    _guard: PortGuard,
    _gateway: Gateway,
}

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    let (notices, _) = tokio::sync::mpsc::channel(1);
    let gateway = Gateway::start(notices).unwrap();
    let (guard, port) = gateway.open_on_host(Routes::default()).unwrap();
    Fixture { port, _guard: guard, _gateway: gateway }
});

/// With no host allowed, no request succeeds or hangs.
pub fn request(data: &[u8]) {
    _ = String::from_utf8_lossy(data).parse::<HostRule>();

    let mut client = TcpStream::connect((Ipv4Addr::LOCALHOST, FIXTURE.port)).unwrap();
    client.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    // The final NUL is no valid request, which makes the gateway close the connection if the input has not.
    if client.write_all(&[data, b"\r\n\r\n\0"].concat()).is_ok() {
        _ = client.shutdown(Shutdown::Write);
    }

    let mut answer = Vec::new();
    let read = client.read_to_end(&mut answer);
    assert!(!read.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock), "the gateway hung");
    assert_ne!(answer.get("HTTP/1.1 ".len()), Some(&b'2'), "a request succeeded");
}
