//! What each kind of agent is refused, and the bridge to a remote one that misbehaves.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::{scratch, script, stand_in};

#[test]
fn what_a_kind_cannot_honour_is_refused_with_the_fix() {
    for (settings, hint) in [
        ("kind = 'codex' }\nlimits = { cost_usd = 1", "set agent.prices too"),
        ("kind = 'pi', model = 'sonnet'", "name the provider too"),
        ("kind = 'pi', model = 'local/x', api_key_env = 'HOME'", "agent.base_url"),
        ("kind = 'gemini', project_config = 'none'", "cannot honour"),
        ("kind = 'gemini', login = 'host'", "use a key"),
        ("kind = 'acp'", "either this or `agent.url`"),
        ("kind = 'acp', command = ['x'], skills = ['work']", "cannot honour"),
        ("kind = 'acp', url = 'ftp://example.com/x'", "starts with https://"),
        ("kind = 'claude', skills = ['work']", "no SKILL.md"),
        ("kind = 'claude', mcp.x.command = []", "a command or a url"),
        ("kind = 'claude', mcp.x.url = 'example.com'", "not an http or https URL"),
        ("kind = 'claude', prices = { input = -1, output = 1 }", "dollars for a million"),
    ] {
        scratch().job(&format!("agent = {{ {settings} }}")).run().refused(&[hint]);
    }
}

#[test]
fn a_login_for_no_known_provider_needs_a_model() {
    let scratch = scratch()
        .job("agent.kind = 'opencode'")
        .file("home/.local/share/opencode/auth.json", r#"{ "github-copilot": { "type": "oauth" } }"#);
    scratch.run().refused(&["agent.model", "as provider/model"]);
}

#[test]
fn an_acp_agent_gets_its_preset_when_the_job_needs_it() {
    let kind = |settings| {
        let scratch =
            scratch().job(&format!("agent = {{ kind = 'acp', command = ['opencode', 'acp']{settings} }}"));
        scratch.shotclock(&["run", "job.toml", "--dry-run", "--json"]).record["job"]["agent"]["kind"].take()
    };
    assert_eq!([kind(""), kind(", model = 'openai/x'")], ["acp", "opencode"]);
}

#[test]
fn prices_take_the_place_of_the_agents_own_cost() {
    let used = "{ usage = { input_tokens = 1000000, cache_read_tokens = 500000, output_tokens = 1000, cost_usd = 99.0 } }";
    let ran = script("agent.prices = { input = 2, output = 10 }", &[used]).run().ended("succeeded");
    assert_eq!(ran.record["usage"]["cost_usd"], 3.01);
}

#[test]
fn a_version_that_was_not_tested_is_named() {
    let agent = r#"hear; emit '{"type":"system","subtype":"init","claude_code_version":"9.9.9"}'; result"#;
    assert!(stand_in("", agent).run().ended("succeeded").warned("claude is version 9.9.9"));
}

/// An ACP server that sends `events` when it is prompted, and only then answers. Returns its URL.
fn server(events: &'static str, confirms_the_end: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/acp?agent=x", listener.local_addr().unwrap());
    let stream = Arc::new(Mutex::new(None::<TcpStream>));
    let serve = move |mut client: TcpStream| {
        let mut reader = BufReader::new(client.try_clone().unwrap());
        let head: Vec<_> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length =
            head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0);
        let request: Value = serde_json::from_reader(reader.take(length)).unwrap_or_default();
        if head[0].starts_with("GET /acp?agent=x") {
            let mut slot = stream.lock().unwrap();
            return slot.insert(client).write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n").unwrap();
        }
        if request["method"] == "session/prompt" {
            _ = stream.lock().unwrap().as_ref().unwrap().write_all(events.as_bytes());
        }
        let status = if head[0].starts_with("DELETE") && !confirms_the_end { 500 } else { 200 };
        let body = json!({ "id": request["id"], "result": { "sessionId": "s", "stopReason": "end_turn" } })
            .to_string();
        _ = write!(
            client,
            "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(serve));
    url
}

#[test]
fn a_remote_agents_dropped_events_and_unconfirmed_end_are_in_the_record() {
    const EVENTS: &str = concat!(
        "id: 1\ndata: {}\n\n: a comment\n\nid: 5\r\n",
        r#"data: {"method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"text":"late"}}}}"#,
        "\r\n\r\n",
    );
    for (mode, confirms) in [("full", true), ("none", false)] {
        let job = format!(
            "agent = {{ kind = 'acp', url = '{}' }}\nsandbox.mode = '{mode}'",
            server(EVENTS, confirms)
        );
        let ran = scratch().job(&job).run().ended("succeeded");
        assert!(ran.text("summary") == "late" && ran.warned("dropped 3 event(s)"), "{ran:?}");
        assert_eq!(ran.warned("not confirmed stopped"), !confirms);
    }
}

#[test]
fn a_remote_agent_that_exits_has_crashed() {
    let url = server("data: {\"method\":\"_adapter/agent_exited\"}\n\n", true);
    let ran = scratch()
        .job(&format!("agent = {{ kind = 'acp', url = '{url}' }}"))
        .run()
        .ended("agent_error/crashed");
    assert!(ran.text("message").contains("the remote agent exited"));
}

#[test]
fn another_version_of_acp_and_a_request_that_outlasts_its_limit_are_named() {
    let lines = [
        (r#"{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":99}}"#, "agent_error/protocol"),
        (
            r#"{"jsonrpc":"2.0","method":"_shotclock/timeout","params":{"message":"no answer to %s"}}"#,
            "timed_out/transport",
        ),
    ];
    for (line, outcome) in lines {
        let agent = format!(
            "read -r request; printf '{line}\\n' $(echo $request | sed 's/.*\"id\":\\([0-9]*\\).*/\\1/'); sleep 600"
        );
        scratch()
            .program("agent.sh", &agent)
            .job("agent = { kind = 'acp', command = ['./agent.sh'] }")
            .run()
            .ended(outcome);
    }
}

#[test]
fn an_mcp_server_by_url_and_a_login_by_key_reach_the_agent_and_the_header() {
    let settings = "agent.login = 'key'\nagent.mcp.docs.url = 'https://mcp.example.com/v1'";
    let ran =
        stand_in(settings, "cat $HOME/mcp.json >&2; exit 1").env("ANTHROPIC_API_KEY", "made-up-key").run();
    assert!(
        ran.file("agent.log").contains(r#""url":"https://mcp.example.com/v1""#)
            && ran.stderr.contains("(login: API key)"),
        "{ran:?}"
    );
}
