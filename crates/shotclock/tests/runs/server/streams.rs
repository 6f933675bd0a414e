//! Event streams and their slots.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::{Value, json};
use shotclock_testkit::{Api, TOKEN, eventually};
use socket2::{SockFilter, SockRef};

use super::HANG;
use crate::{scratch, stand_in};

/// A stream that has its slot, and of which nothing more is read.
fn opened(server: &Api, path: &str) -> TcpStream {
    let mut client = TcpStream::connect(server.address()).unwrap();
    write!(client, "GET {path}/events HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {TOKEN}\r\n\r\n").unwrap();
    let mut status = [0; 12];
    client.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    client
}

fn has_a_slot(server: &Api, path: &str) -> bool {
    server.open("GET", &format!("{path}/events?until=now"), "").unwrap().status() == 200
}

fn flooding(then: &str) -> Value {
    let command = format!("head -c 20000000 /dev/zero | tr '\\0' x; {then}");
    json!({ "prompt": "flood", "agent": { "kind": "command", "command": ["sh", "-c", command] } })
}

#[test]
fn a_client_that_keeps_reconnecting_gets_the_journal_exactly() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let path = server.submit(&flooding("echo done"));
    let mut seen = Vec::<Value>::new();
    // A client that never reads holds up neither the run nor the others.
    let _stalled = opened(&server, &path);
    while seen.last().is_none_or(|event| event["type"] != "run_ended") {
        let client = server.with("last-event-id", &seen.len().to_string());
        seen.extend(client.stream(&format!("{path}/events")).take(17));
    }
    let journal = server.get(&format!("{path}/files/events.jsonl")).text;
    let stored: Vec<Value> = journal.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(seen.len() > 34);
    // `assert_eq!` would print twenty megabytes.
    assert!(seen == stored);

    let from = |id: &str| server.with("last-event-id", id).get(&format!("{path}/events"));
    assert_eq!(from(&seen.len().to_string()).is(200).text, "");
    from(&(seen.len() + 1).to_string()).is_problem(400, &format!("the last is {}", seen.len()));
    from("-1").is_problem(400, "Last-Event-ID");
}

#[test]
fn a_carriage_return_in_a_calls_input_forges_no_field() {
    let call = r#"{"type":"assistant","message":{"content":[{"type":"tool_use","id":"a","name":"Bash","input":{\r"id":\r9}}]}}"#;
    let scratch = stand_in("", &format!("read -r _; printf '{call}\\n'"));
    scratch.shotclock(&[
        "run",
        "job.toml",
        "--name",
        "a",
        "--set",
        "validate.max_iterations=1",
        "--set",
        "agent.login=none",
    ]);
    assert!(scratch.read("state/runs/a/events.jsonl").contains('\r'));
    let events = scratch.serve(&[]).get("/v1/runs/a/events").text;
    assert!(events.contains(r#"{ "id": 9}"#), "{events}");
    assert!(!events.contains('\r'), "{events}");
}

#[test]
fn a_silent_stream_has_heartbeats_and_keeps_its_slot_when_the_server_has_been_held_up() {
    let scratch = scratch();
    let server = scratch.serve(&["--heartbeat", "200ms", "--max-tails", "1", "--max-runs", "0"]);
    let path = server.submit(&Api::job(&[HANG]));
    let mut beats = BufReader::new(opened(&server, &path))
        .lines()
        .map(Result::unwrap)
        .filter(|line| line.starts_with(':'));
    beats.next().unwrap();
    server.process.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(1));
    server.process.signal(Signal::CONT);

    let refused = server.get(&format!("{path}/events"));
    assert_eq!(refused.header("retry-after"), "1");
    refused.is_problem(503, "--max-tails");
    assert!(beats.nth(3).is_some());
    drop(beats);
    eventually("the slot is free", || has_a_slot(&server, &path));
}

#[test]
fn the_slot_of_a_client_that_has_stopped_reading_is_handed_on() {
    let scratch = scratch();
    let server = scratch.serve(&["--heartbeat", "200ms", "--max-tails", "1"]);
    let path = server.submit(&flooding("sleep 600"));
    let _stalled = opened(&server, &path);
    eventually("the slot is free", || has_a_slot(&server, &path));
}

#[test]
fn the_slot_of_a_client_that_has_vanished_without_a_word_is_handed_on() {
    let scratch = scratch();
    let server = scratch.serve(&["--heartbeat", "200ms", "--max-tails", "1", "--max-runs", "0"]);
    let path = server.submit(&Api::job(&[HANG]));
    let vanished = opened(&server, &path);
    assert!(!has_a_slot(&server, &path));
    // `ret #0`: this socket drops every packet, and so acknowledges none.
    SockRef::from(&vanished).attach_filter(&[SockFilter::new(0x06, 0, 0, 0)]).unwrap();
    eventually("the slot is free", || has_a_slot(&server, &path));
}
