//! A server and its client. `serve PORT TEXT` answers every connection with the text, and `ask PORT` prints that.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};

fn main() -> io::Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let address = format!("127.0.0.1:{}", args[2]);
    if args[1] == "ask" {
        return io::copy(&mut TcpStream::connect(address)?, &mut io::stdout()).map(drop);
    }
    for client in TcpListener::bind(address)?.incoming() {
        println!("answering with {}", args[3]);
        _ = writeln!(client?, "{}", args[3]);
    }
    Ok(())
}
