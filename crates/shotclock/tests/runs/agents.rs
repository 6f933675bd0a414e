//! What each kind of agent is refused, and the bridge to a remote one that misbehaves.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};
use shotclock_testkit::server::request_of;

use crate::{scratch, script, stand_in};

#[test]
fn what_a_kind_cannot_honour_is_refused_with_the_fix() {
    for (settings, hint) in [
        ("kind = 'codex' }\nlimits = { cost_usd = 1", "set agent.prices too"),
        ("kind = 'pi', model = 'sonnet'", "name the provider too"),
        ("kind = 'pi', model = 'local/x', api_key_env = 'HOME'", "agent.base_url"),
        ("kind = 'gemini', project_config = 'none'", "cannot honour"),
        ("kind = 'gemini', login = 'host'", "use a key"),
        ("kind = 'gemini', effort = 'max'", "choose one of low, medium, high"),
        ("kind = 'qwen', mcp.x.command = ['x']", "set agent.project_config"),
        ("kind = 'qwen', model = 'local/x'", "agent.base_url"),
        ("kind = 'copilot', model = 'local/x'", "agent.base_url"),
        ("kind = 'copilot', project_config = 'none'", "cannot honour"),
        ("kind = 'claude', args = ['--fallback-model', 'haiku']", "choose with agent.model"),
        ("kind = 'claude', command = ['claude', '--fallback-model=haiku']", "choose with agent.model"),
        (
            "kind = 'claude', effort = 'low', args = ['--effort', 'high']",
            "--effort and agent.effort are both",
        ),
        ("kind = 'claude', model = 'opus', args = ['--model', 'haiku']", "--model and agent.model are both"),
        (
            "kind = 'claude-acp', args = ['--model', 'haiku']",
            "ignores --model; remove it, and use agent.model",
        ),
        ("kind = 'gemini', model = 'a', args = ['-m', 'b']", "-m and agent.model are both"),
        ("kind = 'qwen', model = 'a', command = ['qwen', '-m', 'b']", "-m and agent.model are both"),
        ("kind = 'codex', model = 'a', args = ['-c', 'model=b']", "-c model and agent.model are both"),
        (
            "kind = 'codex', effort = 'low', args = ['--config=model_reasoning_effort=high']",
            "and agent.effort are both",
        ),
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

/// An ACP server that sends `events` when it is prompted, and only then answers.
struct RemoteAgent {
    events: &'static str,
    /// The status with which it answers the request to delete its endpoint.
    delete_status: u16,
    event_stream: Option<TcpStream>,
}

impl RemoteAgent {
    /// Returns the agent's URL.
    fn start(events: &'static str, delete_status: u16) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/acp?agent=x", listener.local_addr().unwrap());
        let mut agent = Self { events, delete_status, event_stream: None };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                agent.serve(client);
            }
        });
        url
    }

    fn serve(&mut self, mut client: TcpStream) {
        let (head, body) = request_of(&client);
        if head.starts_with("GET /acp?agent=x") {
            client.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n").unwrap();
            self.event_stream = Some(client);
            return;
        }
        let request: Value = serde_json::from_slice(&body).unwrap_or_default();
        if request["method"] == "session/prompt" {
            _ = self.event_stream.as_ref().unwrap().write_all(self.events.as_bytes());
        }
        let status = if head.starts_with("DELETE") { self.delete_status } else { 200 };
        let result = json!({ "sessionId": "s", "stopReason": "end_turn" });
        let body = json!({ "id": request["id"], "result": result }).to_string();
        let length = body.len();
        _ = write!(
            client,
            "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
        );
    }
}

#[test]
fn a_remote_agents_dropped_events_and_unconfirmed_end_are_in_the_record() {
    const EVENTS: &str = concat!(
        "id: 1\ndata: {}\n\n: a comment\n\nid: 5\r\n",
        r#"data: {"method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"text":"late"}}}}"#,
        "\r\n\r\n",
    );
    for (mode, delete_status) in [("full", 200), ("none", 500)] {
        let job = format!(
            "agent = {{ kind = 'acp', url = '{}' }}\nsandbox.mode = '{mode}'",
            RemoteAgent::start(EVENTS, delete_status)
        );
        let ran = scratch().job(&job).run().ended("succeeded");
        assert_eq!(ran.text("summary"), "late", "{ran:?}");
        assert!(ran.warned("dropped 3 event(s)"), "{ran:?}");
        assert_eq!(ran.warned("not confirmed stopped"), delete_status != 200);
    }
}

#[test]
fn a_remote_agent_that_exits_has_crashed() {
    let url = RemoteAgent::start("data: {\"method\":\"_adapter/agent_exited\"}\n\n", 200);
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
    let ran = stand_in(settings, "cat $CLAUDE_CONFIG_DIR/../mcp.json >&2; exit 1")
        .env("ANTHROPIC_API_KEY", "made-up-key")
        .run();
    assert!(ran.file("agent.log").contains(r#""url":"https://mcp.example.com/v1""#), "{ran:?}");
    assert!(ran.stderr.contains("(login: API key)"), "{ran:?}");
}
