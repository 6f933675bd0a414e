//! What an agent sends to the gateway.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::LazyLock;
use std::time::Duration;

use shotclock_gateway::{Door, Gateway, HostRule, Routes};

/// With no host allowed, no request succeeds or hangs.
pub fn request(data: &[u8]) {
    static OPEN: LazyLock<(Gateway, (Door, u16))> = LazyLock::new(|| {
        let gateway = Gateway::start(tokio::sync::mpsc::channel(1).0).unwrap();
        let door = gateway.open_on_host(Routes::default()).unwrap();
        (gateway, door)
    });
    _ = String::from_utf8_lossy(data).parse::<HostRule>();

    let (mut client, mut answer) = (TcpStream::connect((Ipv4Addr::LOCALHOST, OPEN.1.1)).unwrap(), Vec::new());
    client.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    // The last is refused, which makes the gateway close the connection if the input has not.
    _ = client.write_all(&[data, b"\r\n\r\n\0"].concat()).and_then(|()| client.shutdown(Shutdown::Write));
    let read = client.read_to_end(&mut answer);
    assert!(!read.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock));
    assert!(answer.get(9) != Some(&b'2'));
}
