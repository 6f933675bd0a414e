//! More at once than the server has memory or descriptors for.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use shotclock_testkit::{Api, TOKEN, eventually};

use super::HANG;
use crate::scratch;

fn begin(server: &Api, request: &str, length: usize) -> TcpStream {
    let mut socket = TcpStream::connect(server.address()).unwrap();
    let headers = format!("host: x\r\nauthorization: Bearer {TOKEN}\r\ncontent-type: application/json");
    write!(socket, "{request} HTTP/1.1\r\n{headers}\r\ncontent-length: {length}\r\n\r\n").unwrap();
    socket
}

fn status_on(socket: &TcpStream) -> String {
    BufReader::new(socket).lines().next().unwrap().unwrap()[9..12].into()
}

#[test]
fn large_bodies_take_turns_and_keep_no_small_one_out() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let start_of_a_body = vec![b' '; 16 << 20];
    let held = [(); 2].map(|()| {
        let mut socket = begin(&server, "POST /v1/runs", 60 << 20);
        socket.write_all(&start_of_a_body).unwrap();
        socket
    });
    let mut third = begin(&server, "POST /v1/runs", 60 << 20);
    third.write_all(&start_of_a_body[..(1 << 20) + 1]).unwrap();
    assert_eq!(status_on(&third), "503");
    server.ended(&server.submit(&Api::job(&[""])), "succeeded");

    drop(held);
    let large = format!("{{{}}}", " ".repeat(10 << 20));
    eventually("there is room", || {
        server.attempt("POST", "/v1/runs", &large).is_some_and(|it| it.status == 422)
    });
}

#[test]
fn streams_leave_descriptors_for_other_requests() {
    let scratch = scratch().env("SHOTCLOCK_TOKEN", TOKEN);
    let process = scratch.spawn(scratch.shell("ulimit -n 256; exec $0 serve --listen 127.0.0.1:0"));
    eventually("it has warned", || process.stderr_so_far().contains("room for 64 event streams"));
    let server =
        Api::new(process.stderr_so_far().lines().next().unwrap().trim_start_matches("listening on "));
    let run = server.submit(&Api::job(&[HANG]));

    let open = |_| {
        let socket = begin(&server, &format!("GET {run}/events"), 0);
        (status_on(&socket), socket)
    };
    let streams = Vec::from_iter((0..300).map(open));
    let count = |wanted| streams.iter().filter(|(status, _)| status == wanted).count();
    assert_eq!((count("200"), count("503")), (64, 236));
    server.get("/healthz").is(200);
    server.post(&format!("{run}/cancel"), "").is(200);
}
