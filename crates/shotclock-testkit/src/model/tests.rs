use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{Model, Step};

/// HTTP/1.0 keeps the response free of chunk framing.
fn post(model: &Model, body: &Value) -> TcpStream {
    let body = body.to_string();
    let mut socket = TcpStream::connect(model.address).unwrap();
    let length = body.len();
    write!(socket, "POST /v1/messages HTTP/1.0\r\nX-Api-Key: k\r\nContent-Length: {length}\r\n\r\n{body}")
        .unwrap();
    socket
}

/// The response to a request that is not streamed.
struct Response {
    head: String,
    body: Value,
}

fn ask(model: &Model, prompt: &str) -> Response {
    let request = json!({"messages": [{"role": "user", "content": prompt}]});
    let response = std::io::read_to_string(post(model, &request)).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    Response { head: head.to_owned(), body: serde_json::from_str(body).unwrap() }
}

#[test]
fn steps_go_in_order_to_the_conversations_they_name() {
    let model = Model::start([Step::text("parent").times(2), Step::text("child").when("delegated")]);
    let answers = ["go", "a delegated task", "go", "go"].map(|prompt| ask(&model, prompt).body);
    assert_eq!(answers.map(|body| body["content"][0]["text"].clone()), ["parent", "child", "parent", "done"]);
    assert!(model.requests()[1].contains("delegated"));
    assert_eq!(model.requests()[0].headers["x-api-key"], "k");
}

#[test]
fn a_ping_is_no_part_of_the_conversation() {
    let model = Model::start([]);
    ask(&model, "go");
    let mut ping = TcpStream::connect(model.address).unwrap();
    write!(ping, "HEAD /api/hello HTTP/1.0\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(ping).unwrap().contains("404"));
    assert!(model.requests().last().unwrap().contains("go"));
}

#[test]
fn an_error_has_its_status_headers_and_body() {
    let model = Model::start([Step::status(429).header("retry-after", "2").error("slow_down", "later")]);
    let Response { head, body } = ask(&model, "go");
    assert!(head.contains("429"), "{head}");
    assert!(head.contains("retry-after: 2"), "{head}");
    assert_eq!(body["error"], json!({"type": "slow_down", "message": "later"}));
}

#[test]
fn a_stall_sends_one_delta_and_ends_with_the_server() {
    let model = Model::start([Step::stall()]);
    let mut response = BufReader::new(post(&model, &json!({"stream": true})));
    assert!(response.by_ref().lines().any(|line| line.unwrap().contains("text_delta")));
    drop(model);
    assert_eq!(std::io::read_to_string(response).unwrap().trim(), "");
}
