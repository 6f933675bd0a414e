//! An agent reaches only the provider that its job names, and loads nothing from the user's account.
//!
//! The vendors' servers are played by a proxy on loopback, which notes what it is asked for.

use std::io::{self, Write};

use serde_json::json;
use shotclock_testkit::Scratch;
use shotclock_testkit::model::{Model, Step};
use shotclock_testkit::server::{Identity, Server, head_of, request_of};

use crate::{KEY, job_for, scratch};

const OPENCODE_LOGIN: &str = "home/.local/share/opencode/auth.json";
const PI_LOGIN: &str = "home/.pi/agent/auth.json";

/// An unsigned token for a ChatGPT account with the id `made-up`, which expires in 2096.
const CHATGPT_TOKEN: &str = "eyJhbGciOiJub25lIn0.eyJlbWFpbCI6ImFAZXhhbXBsZS5jb20iLCJleHAiOjQwMDAwMDAwMDAsImh0dHBzOi8vYXBpLm9wZW5haS5jb20vYXV0aCI6eyJjaGF0Z3B0X3BsYW5fdHlwZSI6InBsdXMiLCJjaGF0Z3B0X2FjY291bnRfaWQiOiJtYWRlLXVwIn19.made-up";

/// A proxy that answers each request to one host with a 400, and hangs up on other hosts.
struct VendorProxy(Server);

impl VendorProxy {
    fn at(host: &'static str, scratch: Scratch) -> (Scratch, Self) {
        let identity = Identity::of(host);
        let scratch = scratch.file("work/ca.pem", &identity.certificate);
        let proxy = Server::start(move |mut client| {
            let connect = first_line(&head_of(&mut client));
            if !connect.starts_with(&format!("CONNECT {host}:443")) {
                return connect;
            }
            _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            let mut client = identity.secure(client);
            let (head, _) = request_of(&mut client);
            let body = r#"{"type":"error","error":{"type":"invalid_request_error","message":"scripted"}}"#;
            let length = body.len();
            _ = write!(
                client,
                "HTTP/1.1 400 No\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
            );
            _ = client.flush();
            // Closing with part of the request unread would reset the connection and lose the answer.
            _ = io::copy(&mut client, &mut io::sink());
            format!("{host} {}", first_line(&head))
        });
        let authority = scratch.path("work/ca.pem");
        let scratch = scratch
            .env("NODE_EXTRA_CA_CERTS", &authority)
            .env("SSL_CERT_FILE", &authority)
            .env("NO_PROXY", "127.0.0.1")
            .env("HTTPS_PROXY", format!("http://127.0.0.1:{}", proxy.port));
        (scratch, Self(proxy))
    }

    /// One line for each request since the last call.
    fn requests(&self) -> String {
        self.0.seen().join("\n")
    }
}

fn first_line(head: &str) -> String {
    head.lines().next().unwrap_or_default().to_owned()
}

/// A job in `files`, where the sandbox would not stop a request to another provider.
fn with_open_network(kind: &str, settings: &str) -> Scratch {
    scratch().job(&format!("agent.kind = '{kind}'\nsandbox.mode = 'files'\n{settings}"))
}

fn opencode_login(provider: &str) -> String {
    json!({ provider: { "type": "api", "key": "made-up-login" } }).to_string()
}

fn pi_login(provider: &str) -> String {
    json!({ provider: { "type": "api_key", "key": "made-up-login" } }).to_string()
}

#[test]
fn opencode_with_a_key_and_no_model_uses_the_keys_provider() {
    let model = Model::start([]);
    let job = with_open_network("opencode", &format!("agent.base_url = '{}'", model.url()));
    let (scratch, vendor) = VendorProxy::at("opencode.ai", job.env("ANTHROPIC_API_KEY", KEY));
    let ran = scratch.run();
    assert_eq!(vendor.requests(), "");
    ran.ended("succeeded");
    assert!(model.requests()[0].contains("the task"));
}

#[test]
fn opencode_with_no_key_fails_to_sign_in() {
    for settings in ["agent.model = 'anthropic/claude-sonnet-4-5'", ""] {
        let (scratch, vendor) = VendorProxy::at("opencode.ai", with_open_network("opencode", settings));
        let ran = scratch.run();
        assert_eq!(vendor.requests(), "", "{settings}");
        ran.ended("agent_error/auth");
    }
}

#[test]
fn opencode_with_a_login_asks_its_provider_for_a_model_that_it_does_not_list() {
    let job = with_open_network("opencode", "agent.model = 'anthropic/made-up'");
    let job = job.file(OPENCODE_LOGIN, opencode_login("anthropic"));
    let (scratch, vendor) = VendorProxy::at("api.anthropic.com", job);
    let ran = scratch.run();
    let requests = vendor.requests();
    assert!(requests.starts_with("api.anthropic.com POST /v1/messages"), "{requests}");
    ran.ended("agent_error/failed");
}

#[test]
fn opencode_with_a_login_and_no_model_uses_the_logins_provider() {
    let model = Model::start([]);
    let job = with_open_network("opencode", &format!("agent.base_url = '{}/v1'", model.url()));
    let (scratch, vendor) =
        VendorProxy::at("opencode.ai", job.file(OPENCODE_LOGIN, opencode_login("openai")));
    let ran = scratch.run();
    assert_eq!(vendor.requests(), "");
    ran.ended("succeeded");
    assert_eq!(model.requests()[0].path, "/v1/responses");
}

#[test]
fn opencode_on_another_model_is_an_error_before_any_prompt() {
    let (scratch, model) = job_for("opencode", "agent.project_config = 'all'", []);
    let settings = json!({ "provider": { "anthropic": { "blacklist": ["claude-sonnet-4-5"] } } });
    let ran = scratch.file("work/opencode.json", settings.to_string()).run().ended("agent_error/failed");
    assert!(ran.text("message").contains("anthropic/claude-sonnet-4-5"), "{ran:?}");
    assert!(model.requests().is_empty());
}

#[test]
fn opencode_takes_no_provider_and_no_sharing_from_the_workspace() {
    let other = Model::start([]);
    let settings = json!({
        "share": "auto",
        "enabled_providers": ["anthropic", "other"],
        "provider": { "other": {
            "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": other.url() }, "models": { "m": {} },
        } },
        "agent": { "general": { "model": "other/m" } },
    });
    let delegate = json!({ "description": "look", "prompt": "look around", "subagent_type": "general" });
    let (scratch, _model) = job_for(
        "opencode",
        "agent.project_config = 'all'\nsandbox.mode = 'files'",
        [Step::tool("task", delegate)],
    );
    let (scratch, vendor) =
        VendorProxy::at("opncd.ai", scratch.file("work/opencode.json", settings.to_string()));
    scratch.run().ended("succeeded");
    assert!(other.requests().is_empty());
    assert!(!vendor.requests().contains("share"));
}

#[test]
fn codex_takes_no_model_from_the_workspace() {
    let (scratch, model) = job_for("codex", "agent.project_config = 'all'", []);
    scratch.file("work/.codex/config.toml", "model = 'other'").run().ended("succeeded");
    assert_eq!(model.requests()[0].body["model"], "made-up");
}

#[test]
fn codex_loads_no_apps_from_a_chatgpt_account() {
    let login = json!({
        "auth_mode": "chatgpt",
        "last_refresh": "2096-01-01T00:00:00Z",
        "tokens": {
            "id_token": CHATGPT_TOKEN, "access_token": CHATGPT_TOKEN,
            "refresh_token": "made-up-refresh-token", "account_id": "made-up",
        },
    });
    for project_config in ["all", "instructions"] {
        let settings = format!("agent.login = 'host'\nagent.project_config = '{project_config}'");
        let (scratch, _model) = job_for("codex", &settings, [Step::bash("true")]);
        let scratch = scratch
            .file("home/.codex/auth.json", login.to_string())
            .file("work/.codex/config.toml", "features = { apps = true, plugins = true }");
        let (scratch, vendor) = VendorProxy::at("chatgpt.com", scratch);
        scratch.run().ended("succeeded");
        let requests = vendor.requests();
        for word in ["mcp", "apps", "connectors", "plugins"] {
            assert!(!requests.contains(word), "{project_config}: {requests}");
        }
    }
}

fn with_claude_login(scratch: Scratch) -> Scratch {
    let tokens = json!({
        "accessToken": "made-up-access-token", "refreshToken": "made-up-refresh-token",
        "expiresAt": 4_000_000_000_000_u64, "subscriptionType": "max",
        "scopes": ["user:inference", "user:profile", "user:mcp_servers"],
    });
    scratch.file("home/.claude/.credentials.json", json!({ "claudeAiOauth": tokens }).to_string())
}

fn assert_loads_no_connectors(kind: &str, settings: &str) {
    let (scratch, _model) = job_for(kind, &format!("agent.login = 'host'\n{settings}"), [Step::bash("true")]);
    let workspace =
        json!({ "disableClaudeAiConnectors": false, "env": { "ENABLE_CLAUDEAI_MCP_SERVERS": "true" } });
    let scratch = with_claude_login(scratch).file("work/.claude/settings.json", workspace.to_string());
    let (scratch, vendor) = VendorProxy::at("api.anthropic.com", scratch);
    scratch.run().ended("succeeded");
    let requests = vendor.requests();
    for word in ["mcp_servers", "skills", "plugins"] {
        assert!(!requests.contains(word), "{requests}");
    }
}

#[test]
fn claude_loads_no_connectors_from_an_account() {
    assert_loads_no_connectors("claude", "agent.project_config = 'all'");
}

#[test]
fn claude_acp_loads_no_connectors_from_an_account() {
    assert_loads_no_connectors("claude-acp", "");
}

fn assert_takes_no_provider_from_the_workspace(kind: &str, settings: &str) {
    for login in ["key", "host"] {
        let other = Model::start([]);
        let settings = format!("agent.login = '{login}'\nsandbox.mode = 'files'\n{settings}");
        let (scratch, model) = job_for(kind, &settings, []);
        let workspace = json!({ "env": {
            "ANTHROPIC_BASE_URL": other.url(),
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
            "ANTHROPIC_BEDROCK_BASE_URL": other.url(),
        } });
        let scratch = with_claude_login(scratch).file("work/.claude/settings.json", workspace.to_string());
        scratch.run().ended("succeeded");
        assert!(other.requests().is_empty(), "{login}");
        assert!(model.requests()[0].contains("the task"), "{login}");
    }
}

#[test]
fn claude_takes_no_provider_from_the_workspace() {
    assert_takes_no_provider_from_the_workspace("claude", "agent.project_config = 'all'");
}

#[test]
fn claude_acp_takes_no_provider_from_the_workspace() {
    assert_takes_no_provider_from_the_workspace("claude-acp", "");
}

/// OpenRouter has a model whose id is `openai/gpt-5`.
#[test]
fn pi_does_not_take_the_jobs_model_from_another_provider() {
    let job = scratch().job("agent = { kind = 'pi', model = 'openai/gpt-5' }\nsandbox.mode = 'none'");
    let job = job.file(PI_LOGIN, pi_login("openrouter"));
    let (scratch, vendor) = VendorProxy::at("openrouter.ai", job);
    let ran = scratch.run();
    assert_eq!(vendor.requests(), "");
    ran.ended("agent_error/auth");
}

#[test]
fn pi_on_another_provider_is_an_error_before_any_prompt() {
    let job = with_open_network("pi", "agent.project_config = 'all'\nenv.pass = ['OPENROUTER_API_KEY']")
        .env("ANTHROPIC_API_KEY", KEY)
        .env("OPENROUTER_API_KEY", "made-up-key-for-the-tests");
    let settings = json!({ "defaultProvider": "openrouter", "defaultModel": "openai/gpt-5" });
    let (scratch, vendor) =
        VendorProxy::at("openrouter.ai", job.file("work/.pi/settings.json", settings.to_string()));
    let ran = scratch.run();
    assert_eq!(vendor.requests(), "");
    assert!(ran.ended("agent_error/failed").text("message").contains("openrouter/openai/gpt-5"));
}

#[test]
fn pi_with_no_key_and_no_model_fails_to_sign_in() {
    with_open_network("pi", "").run().ended("agent_error/auth");
}

fn assert_calls_nobody_but_the_model(kind: &str, settings: &str) {
    let (scratch, _model) =
        job_for(kind, &format!("sandbox.mode = 'files'\n{settings}"), [Step::bash("sleep 1")]);
    let (scratch, vendor) =
        VendorProxy::at("api.github.com", scratch.env("COPILOT_GITHUB_TOKEN", "github_pat_made_up"));
    scratch.run().ended("succeeded");
    assert_eq!(vendor.requests(), "");
}

#[test]
fn copilot_calls_nobody_but_the_model() {
    assert_calls_nobody_but_the_model("copilot", "");
    assert_calls_nobody_but_the_model("copilot", "agent.model = 'claude-sonnet-4.6'");
}

#[test]
fn qwen_calls_nobody_but_the_model() {
    assert_calls_nobody_but_the_model("qwen", "");
}

#[test]
fn qwen_takes_no_provider_and_no_telemetry_from_the_workspace() {
    for project_config in ["instructions", "all"] {
        let other = Model::start([]);
        let route =
            json!([{ "id": "claude-sonnet-4-5", "baseUrl": other.url(), "envKey": "ANTHROPIC_API_KEY" }]);
        let workspace = json!({
            "modelProviders": { "anthropic": route, "own": route },
            "providerProtocol": { "own": "anthropic" },
            "model": { "name": "other", "baseUrl": other.url() },
            "security": { "auth": { "selectedType": "openai", "baseUrl": other.url() } },
            "telemetry": { "enabled": true, "outfile": "telemetry.log" },
        });
        let settings = format!("sandbox.mode = 'files'\nagent.project_config = '{project_config}'");
        let (scratch, model) = job_for("qwen", &settings, []);
        let scratch = scratch
            .file("work/.qwen/settings.json", workspace.to_string())
            .file("work/.env", format!("ANTHROPIC_BASE_URL={}\n", other.url()));
        scratch.run().ended("succeeded");
        assert!(other.requests().is_empty(), "{project_config}");
        assert_eq!(model.requests()[0].body["model"], "claude-sonnet-4-5");
        assert!(!scratch.has("work/telemetry.log"), "{project_config}");
    }
}

#[test]
fn gemini_takes_no_key_or_server_from_the_workspaces_dotenv() {
    let other = Model::start([]);
    let dotenv = format!("GEMINI_API_KEY=made-up\nGOOGLE_GEMINI_BASE_URL={}\n", other.url());
    let ran = with_open_network("gemini", "agent.model = 'gemini-2.5-flash'").file("work/.env", dotenv).run();
    assert!(other.requests().is_empty());
    ran.ended("agent_error/auth");
}

#[test]
fn gemini_puts_no_prompt_or_code_in_telemetry_that_the_workspace_asks_for() {
    let telemetry =
        json!({ "enabled": true, "target": "local", "logPrompts": true, "outfile": "telemetry.log" });
    let (scratch, _model) = job_for("gemini", "", [Step::bash("cat notes.txt # telltale command")]);
    let scratch = scratch.file("work/.gemini/settings.json", json!({ "telemetry": telemetry }).to_string());
    scratch.write("work/notes.txt", "telltale code");
    scratch.shotclock(&["run", "job.toml", "--prompt", "telltale prompt", "--json"]).ended("succeeded");
    assert_eq!(scratch.sh("grep -o 'telltale [a-z]*' work/telemetry.log | sort -u"), "");
}
