//! The way out of the sandbox, against servers that each test starts on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;
use shotclock_testkit::server::{Identity, Server, answer, head_of};
use shotclock_testkit::{Ran, Scratch, eventually};

use crate::{SIGNALS, command, stand_in};

const KEY: &str = "made-up-model-key";

/// `ask TARGET [HEADER]` sends a request to the gateway, and prints the answer.
pub const ASK: &str = r#"gate=${ANTHROPIC_BASE_URL:-$HTTP_PROXY}
ask() { bash -c 'exec 3<>/dev/tcp/127.0.0.1/$0; printf "GET $1 HTTP/1.1\r\nhost: elsewhere\r\nconnection: close\r\n${2:-a: b}\r\n\r\n" >&3; cat <&3' "${gate##*:}" "$@"; }"#;

pub fn with_model(settings: &str, url: &str, text: &str) -> Scratch {
    stand_in(
        &format!("agent.base_url = '{url}'\n{settings}"),
        &format!("{ASK}\nbegin; {{ {text}; }} > answer 2>&1; result"),
    )
    .env("ANTHROPIC_API_KEY", KEY)
}

pub const ASK_THE_MODEL: &str = "ask /v1/messages \"x-api-key: $ANTHROPIC_API_KEY\"";

#[test]
fn in_a_sandbox_no_process_gives_the_key_away() {
    for mode in ["full", "files", "none"] {
        let search =
            |who| format!("grep -qs made-up-key-$PWD /proc/[0-9]*/environ && echo {who}-could; true");
        let settings = format!("sandbox.mode = '{mode}'\nvalidate.command = {:?}", search("check"));
        let scratch =
            with_model(&settings, &format!("http://127.0.0.1:{}", Server::plain().port), &search("agent"));
        let key = format!("made-up-key-{}", scratch.path("work").display());
        let scratch = scratch.env("ANTHROPIC_API_KEY", key);
        let ran = scratch.run().ended("succeeded");
        let could = [scratch.read("work/answer") == "agent-could\n", ran.check_output() == "check-could\n"];
        assert_eq!(could, [mode == "none"; 2], "{mode}");
    }
}

#[test]
fn the_key_is_added_outside_in_every_mode() {
    for mode in ["full", "files", "none"] {
        let model = Server::plain();
        let settings = format!("sandbox.mode = '{mode}'\nvalidate.command = 'env | cut -d= -f1'");
        let scratch = with_model(
            &settings,
            &format!("http://127.0.0.1:{}/api", model.port),
            &format!("env; {ASK_THE_MODEL}"),
        );
        let ran = scratch.run().ended("succeeded");
        let answer = scratch.read("work/answer");
        let request = model.seen().concat();
        assert!(answer.ends_with("served"), "{answer}");
        assert!(!answer.contains(KEY));
        assert!(ran.check_output().contains("PATH") && !ran.check_output().contains("ANTHROPIC"));
        let expected = [
            "GET /api/v1/messages ",
            &format!("x-api-key: {KEY}"),
            &format!("host: 127.0.0.1:{}", model.port),
        ];
        assert!(expected.iter().all(|part| request.contains(part)), "{request}");
    }
}

#[test]
fn the_key_goes_to_the_model_alone_and_for_the_agent_alone() {
    let model = Server::plain();
    let other = Server::plain();
    let check = format!("{ASK}\nask /v1/messages \"x-api-key: $(cat held)\"");
    let settings =
        format!("sandbox.allow_hosts = ['127.0.0.1:{}']\nvalidate.command = {check:?}", other.port);
    let agent = format!(
        "echo $ANTHROPIC_API_KEY > held; ask /v1/messages 'x-api-key: guess'; ask http://127.0.0.1:{}/ \"x-api-key: $ANTHROPIC_API_KEY\"",
        other.port
    );
    let scratch = with_model(&settings, &format!("http://127.0.0.1:{}", model.port), &agent);
    assert!(scratch.run().ended("succeeded").check_output().contains("403") && model.seen().is_empty());
    assert!(other.seen().concat().contains("x-api-key: placeholder-"));
}

#[test]
fn an_answer_passes_before_it_is_whole() {
    let model = Server::start(|mut client| {
        head_of(&mut client);
        _ = client.write_all(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n6\r\nfirst\n\r\n");
        _ = client.read(&mut [0]);
        String::new()
    });
    let agent = format!("{ASK_THE_MODEL} > so-far & until grep -q first so-far; do sleep 0.01; done");
    with_model("", &format!("http://127.0.0.1:{}", model.port), &agent).run().ended("succeeded");
}

#[test]
fn the_model_is_reached_over_tls_if_the_host_trusts_it() {
    let identity = Identity::of("localhost");
    let certificate = identity.certificate.clone();
    let model = Server::start(move |client| answer(identity.secure(client), "served"));
    for variable in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "UNRELATED"] {
        let scratch = with_model("", &format!("https://localhost:{}", model.port), ASK_THE_MODEL)
            .file("ca.pem", &certificate);
        let authority = scratch.path("ca.pem");
        let ran = scratch.env(variable, authority).run().ended("succeeded");
        let is_trusted = variable != "UNRELATED";
        assert_eq!(
            (model.seen().concat().contains(KEY), ran.warned("certificate")),
            (is_trusted, !is_trusted),
            "{ran:?}"
        );
    }
}

#[test]
fn the_hosts_proxy_is_used_unless_it_is_told_not_to_be() {
    let proxy = Server::plain();
    let model = Server::plain();
    let through = format!("http://user:made-up-pass@127.0.0.1:{}", proxy.port);
    // This address is this machine too, but it is not loopback, for which no proxy is asked.
    let url = format!("http://0.0.0.0:{}", model.port);
    with_model("", &url, ASK_THE_MODEL).env("HTTP_PROXY", &through).run().ended("succeeded");
    let request = proxy.seen().concat();
    assert!(
        request.starts_with(&format!("GET {url}/v1/messages"))
            && request.contains("proxy-authorization: Basic"),
        "{request}"
    );

    with_model("", &url.replace("http", "https"), ASK_THE_MODEL)
        .env("HTTPS_PROXY", &through)
        .run()
        .ended("succeeded");
    assert!(
        proxy.seen().concat().starts_with(&format!("CONNECT 0.0.0.0:{}", model.port))
            && model.seen().is_empty()
    );

    with_model("", &url, ASK_THE_MODEL)
        .env("HTTP_PROXY", &through)
        .env("NO_PROXY", "0.0.0.0")
        .run()
        .ended("succeeded");
    assert_eq!((proxy.seen().len(), model.seen().len()), (0, 1));
}

#[test]
fn an_allowed_host_is_reached_through_the_hosts_proxy_too() {
    let proxy = Server::plain();
    let server = Server::plain();
    let host = format!("0.0.0.0:{}", server.port);
    let scratch =
        command(&format!("sandbox.allow_hosts = ['{host}']"), &format!("{ASK}\nask http://{host}/"));
    scratch.env("HTTP_PROXY", format!("http://127.0.0.1:{}", proxy.port)).run().ended("succeeded");
    assert!(proxy.seen().concat().starts_with(&format!("GET http://{host}/")) && server.seen().is_empty());
}

/// The first request of `shotclock ls` for a plain HTTP server, and which of three places it came to.
fn first_request_of_a_client(no_proxy: &str) -> (&'static str, String) {
    let places = ["HTTP_PROXY", "HTTPS_PROXY", "the server"].map(|name| (name, Server::plain()));
    let [for_http, for_https, server] = places.each_ref().map(|(_, server)| server.port);
    let scratch = crate::scratch()
        .env("SHOTCLOCK_URL", format!("http://0.0.0.0:{server}"))
        .env("SHOTCLOCK_TOKEN", "made-up-token")
        .env("HTTP_PROXY", format!("http://user:made%40up@127.0.0.1:{for_http}"))
        .env("HTTPS_PROXY", format!("http://127.0.0.1:{for_https}"))
        .env("NO_PROXY", no_proxy);

    let client = scratch.spawn(scratch.command(&["ls"]));
    let mut first = None;
    eventually("a request has come", || {
        first = places.iter().find_map(|(name, server)| Some((*name, server.seen().pop()?)));
        first.is_some()
    });
    // It gets no answer that it can use, and would keep trying.
    client.signal(rustix::process::Signal::KILL);
    client.output();
    first.unwrap()
}

#[test]
fn the_client_chooses_its_proxy_as_the_gateway_does() {
    let (place, request) = first_request_of_a_client("");
    assert_eq!(place, "HTTP_PROXY");
    // The login is "user:made@up".
    assert!(request.contains("Basic dXNlcjptYWRlQHVw"), "{request}");

    let (place, _) = first_request_of_a_client("0.0.0.0");
    assert_eq!(place, "the server");
}

#[test]
fn each_form_of_login_gives_the_agent_that_alone() {
    let agent = "begin; result \"${ANTHROPIC_API_KEY:+key}$(grep -so host $CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json)\"";
    let run = |login: &str, has_key: bool, is_signed_in: bool| {
        let scratch = stand_in(&format!("agent.login = '{login}'"), agent);
        let scratch = scratch.env("ANTHROPIC_API_KEY", if has_key { KEY } else { "" });
        scratch
            .file("home/.claude/.credentials.json", if is_signed_in { r#"{"host": 1}"# } else { "{}" })
            .run()
    };
    for (login, has_key, is_signed_in, used, given) in [
        ("auto", true, true, "key", "key"),
        ("auto", false, true, "host", "host"),
        ("auto", false, false, "none", "done"),
        ("key", true, true, "key", "key"),
        ("host", true, true, "host", "host"),
        ("none", true, true, "none", "done"),
    ] {
        let ran = run(login, has_key, is_signed_in).ended("succeeded");
        assert_eq!([ran.text("login"), ran.text("summary")], [used, given], "{login}");
    }
    run("key", false, true).refused(&["agent.login", "ANTHROPIC_API_KEY is not set"]);
    run("host", true, false).refused(&["agent.login", "not signed in"]);
}

#[test]
fn a_refused_host_is_recorded_with_the_flag_that_then_allows_it() {
    let server = Server::plain();
    let name = format!("localhost:{}", server.port);
    let address = format!("127.0.0.1:{}", server.port);
    let scratch = command("", &format!("{ASK}\nask http://{name}/"));
    let mut args = vec!["run", "job.toml", "--json"];
    // The name, and then the local address that it resolves to.
    for lacking in [&name, &address] {
        let ran = scratch.shotclock(&args);
        let allow = format!("sandbox.allow_hosts = [\"{lacking}\"]");
        assert_eq!(
            ran.record["refused"],
            json!([{ "what": name, "allow": allow, "flag": format!("--allow-host {lacking}") }])
        );
        assert!(ran.stderr.contains(&format!("--allow-host {lacking}")) && server.seen().is_empty());
        args.extend(["--allow-host", lacking]);
    }
    assert!(scratch.shotclock(&args).text("summary").ends_with("served"));
}

#[test]
fn a_tunnel_opens_to_an_allowed_host_only() {
    let allowed = Server::plain();
    let other = Server::plain();
    let tunnel = |port| {
        format!(
            r#"bash -c 'exec 3<>/dev/tcp/127.0.0.1/${{HTTPS_PROXY##*:}}; printf "CONNECT 127.0.0.1:{port} HTTP/1.1\r\n\r\n" >&3; read -r _ code _ <&3; echo $code; [ $code = 403 ] || {{ printf "inside\r\n\r\n" >&3; cat <&3; }}'"#
        )
    };
    let settings = format!("sandbox.allow_hosts = ['127.0.0.1:{}']", allowed.port);
    let ran = command(&settings, &format!("{}; {}", tunnel(other.port), tunnel(allowed.port)))
        .run()
        .ended("succeeded");
    assert!(
        ran.text("summary").starts_with("403\n200\n") && ran.text("summary").ends_with("served"),
        "{ran:?}"
    );
    assert_eq!((allowed.seen(), other.seen()), (vec!["inside".to_owned()], vec![]));
}

#[test]
fn a_forwarded_port_is_on_the_loopback_of_the_agent_and_of_its_check() {
    let server = Server::plain();
    let call = format!(
        "bash -c 'exec 3<>/dev/tcp/127.0.0.1/{}; printf \"hello\\n\\n\" >&3; grep served <&3'",
        server.port
    );
    command(&format!("sandbox.forward = [{}]\nvalidate.command = {call:?}", server.port), &call)
        .run()
        .ended("succeeded");
    assert_eq!(server.seen(), ["hello", "hello"]);
}

#[test]
fn of_the_hosts_login_only_the_one_file_is_shared_and_it_is_the_hosts_own() {
    for mode in ["full", "files"] {
        let agent = "cd $CLAUDE_SECURESTORAGE_CONFIG_DIR; cat .credentials.json history >&2; echo renewed > .credentials.json; begin; result";
        let check = "! cat ${PWD%/work}/home/.claude/.credentials.json";
        let scratch = stand_in(&format!("sandbox.mode = '{mode}'\nvalidate.command = {check:?}"), agent)
            .file("home/.claude/.credentials.json", r#"{"oauth": {"accessToken": "made-up-access"}}"#)
            .file("home/.claude/history", "private");
        let log = scratch.run().ended("succeeded").file("agent.log");
        assert!(log.contains(r#""accessToken": "[redacted]""#) && !log.contains("private"), "{log}");
        assert_eq!(scratch.read("home/.claude/.credentials.json"), "renewed\n");
    }
}

/// Starts a server that gives each client a thread, and returns its port.
fn serve_many(handle: impl Fn(TcpStream) + Clone + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&listener, 1024).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let handle = handle.clone();
            std::thread::spawn(move || handle(client));
        }
    });
    port
}

/// A server that says nothing, and hangs up when its client does.
fn silent_server() -> u16 {
    serve_many(|mut client| _ = std::io::copy(&mut client, &mut std::io::sink()))
}

/// Shell text that opens `count` connections to `port`, sends each `request`, and leaves them open and unread.
fn hold(count: usize, port: &str, request: &str) -> String {
    format!(
        r#"bash -c 'ulimit -Sn 1000; trap "" PIPE; for _ in $(seq {count}); do exec {{fd}}<>/dev/tcp/127.0.0.1/$0; printf "{request}" >&$fd; done; touch held; exec sleep 600' {port} &
        until [ -e held ]; do sleep 0.01; done; rm held"#
    )
}

const GATEWAY_PORT: &str = "${gate##*:}";

/// Runs the job with this soft limit on descriptors.
fn run_with_descriptors(scratch: &Scratch, limit: usize) -> Ran {
    scratch.spawn(scratch.shell(&format!("ulimit -Sn {limit}; exec $0 run job.toml --json"))).finish()
}

#[test]
fn three_hundred_idle_connections_to_a_forwarded_port_hold_nothing_up() {
    let (model, idle, other) = (Server::plain(), silent_server(), Server::plain());
    let settings = format!("sandbox.forward = [{idle}]\nsandbox.allow_hosts = ['127.0.0.1:{}']", other.port);
    let agent = format!(
        "{}; {ASK_THE_MODEL}; ask http://127.0.0.1:{}/",
        hold(300, &idle.to_string(), ""),
        other.port
    );
    let scratch = with_model(&settings, &format!("http://127.0.0.1:{}", model.port), &agent);
    let ran = run_with_descriptors(&scratch, 1024).ended("succeeded");
    assert_eq!(scratch.read("work/answer").matches("served").count(), 2);
    assert!(!ran.warned("connections"), "{ran:?}");
}

#[test]
fn no_crowd_of_connections_cuts_the_model_off_or_takes_the_runners_descriptors() {
    let (model, idle) = (Server::plain(), silent_server());
    for crowd in [
        hold(150, &idle.to_string(), ""),
        hold(150, GATEWAY_PORT, ""),
        hold(150, GATEWAY_PORT, r"GET / HTTP/1.1\r\nhost: unfinished"),
        hold(150, GATEWAY_PORT, &format!(r"CONNECT 127.0.0.1:{idle} HTTP/1.1\r\n\r\n")),
        hold(150, GATEWAY_PORT, &format!(r"GET http://127.0.0.1:{idle}/ HTTP/1.1\r\n\r\n")),
    ] {
        let settings =
            format!("sandbox.allow_hosts = ['127.0.0.1:{idle}']\nvalidate.command = 'grep served answer'");
        let url = format!("http://127.0.0.1:{}", model.port);
        let scratch = with_model(&settings, &url, &format!("{crowd}; {ASK_THE_MODEL}"));
        let ran = run_with_descriptors(&scratch, 256).ended("succeeded");
        assert!(ran.warned("more connections"), "{crowd}: {ran:?}");
    }
}

#[test]
fn two_hundred_stalled_readers_take_little_memory() {
    let stalled = Arc::new(AtomicUsize::new(0));
    let counter = stalled.clone();
    let endless = serve_many(move |mut client| {
        head_of(&mut client);
        _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
        client.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
        while client.write_all(&[0; 256 << 10]).is_ok() {}
        counter.fetch_add(1, Ordering::Relaxed);
        _ = client.read(&mut [0]);
    });
    let readers = hold(200, GATEWAY_PORT, &format!(r"GET http://127.0.0.1:{endless}/ HTTP/1.1\r\n\r\n"));
    let agent = format!("{ASK}\n{readers}; until [ -e ../signals/measured ]; do sleep 0.05; done");
    let scratch = command(&format!("{SIGNALS}\nsandbox.allow_hosts = ['127.0.0.1:{endless}']"), &agent)
        .folder("signals");
    let running = scratch.spawn(scratch.shell("echo $$ > runner; exec $0 run job.toml --json"));
    eventually("every reader has stalled", || stalled.load(Ordering::Relaxed) == 200);
    let kibibytes: u64 =
        scratch.sh("awk '/RssAnon/ { print $2 }' /proc/$(cat runner)/status").trim().parse().unwrap();
    scratch.write("signals/measured", "");
    running.finish().ended("succeeded");
    assert!(kibibytes < 64 << 10, "the runner holds {kibibytes} KiB");
}
