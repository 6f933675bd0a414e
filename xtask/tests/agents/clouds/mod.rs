//! Claude Code on Bedrock and Vertex, against mocks that check each request as the cloud would.

mod aws_mock;
mod bedrock;
mod google_mock;
mod vertex;

use std::io::{self, Write};
use std::net::TcpStream;

use shotclock_testkit::model::{Model, Step};
use shotclock_testkit::server::{Identity, Server, head_of, request_of};
use shotclock_testkit::{Ran, Scratch};

/// Every made-up secret begins so. It has no shape that the redactor knows.
const SECRET: &str = "hush-hush";
/// Has Claude Code give up at its first failure.
const NO_RETRIES: &str =
    "env.agent.CLAUDE_CODE_MAX_RETRIES = '0'\nenv.agent.CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK = '1'";

/// A machine whose metadata servers are turned off.
fn machine() -> Scratch {
    crate::scratch().env("AWS_EC2_METADATA_DISABLED", "true").env("METADATA_SERVER_DETECTION", "none")
}

/// Prints how many of the sandbox's environments and of `files` hold a secret. No redactor can change a number.
fn count_secrets(files: &str) -> Step {
    Step::bash(format!("cat /proc/[0-9]*/environ {files} 2>/dev/null | grep -ac 'hush-[h]ush'; true"))
}

#[track_caller]
fn assert_no_secret_is_stored(scratch: &Scratch) {
    assert_eq!(scratch.sh(&format!("grep -rlF {SECRET} state command-*; true")), "");
}

/// A tool's own request to the gateway, which prints the status.
fn post(base_url_variable: &str, path: &str, token: &str) -> String {
    format!(
        "curl -s -o /dev/null -w '%{{http_code}} ' -H \"authorization: Bearer {token}\" -H 'x-amz-target: other' \
         -H 'x-goog-user-project: other' -d '{{}}' \"${base_url_variable}{path}\";"
    )
}

/// Each scripted answer has 100 tokens of input, 20 from the cache and 10 of output.
#[track_caller]
fn assert_counted(ran: &Ran, answers: u64) {
    let usage = &ran.record["usage"];
    let counts = ["input_tokens", "cache_read_tokens", "output_tokens"].map(|kind| usage[kind].as_u64());
    assert_eq!(counts, [100, 20, 10].map(|each| Some(each * answers)), "{ran:?}");
}

/// Runs the job behind a proxy that hangs up, and returns the first line of each request to that.
fn tunnels_asked_for(scratch: Scratch) -> Vec<String> {
    let proxy = Server::start(|client| head_of(client).lines().next().unwrap_or_default().into());
    let scratch = scratch.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", proxy.port));
    scratch.run().ended("agent_error/provider");
    let mut tunnels = proxy.seen();
    tunnels.dedup();
    tunnels
}

/// Has `mock` answer for `host`, behind a proxy that the machine uses and trusts.
fn serving(host: &str, mock: &Model, scratch: Scratch) -> Scratch {
    let identity = Identity::of(host);
    let scratch = scratch.file("ca.pem", &identity.certificate);
    let address = mock.url().replace("http://", "");
    let proxy = Server::start(move |mut client| {
        let connect = head_of(&mut client);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let mut client = identity.secure(client);
        let (head, body) = request_of(&mut client);
        let mut server = TcpStream::connect(&address).unwrap();
        write!(server, "{}\r\nconnection: close\r\n\r\n", head.replace('\n', "\r\n")).unwrap();
        server.write_all(&body).unwrap();
        _ = io::copy(&mut server, &mut client).and_then(|_| client.flush());
        connect
    });
    scratch.env("SSL_CERT_FILE", "ca.pem").env("HTTPS_PROXY", format!("http://127.0.0.1:{}", proxy.port))
}
