//! The model's side of a run: its key, its name and its caps.

use shotclock_testkit::server::{Server, answer};
use shotclock_testkit::{Ran, Scratch};

use crate::gateway::{ASK, ASK_THE_MODEL, with_model};
use crate::{scratch, stand_in};

#[test]
fn a_token_goes_as_a_bearer_wherever_the_agent_puts_it() {
    let model = Server::plain();
    let ask = format!("ANTHROPIC_API_KEY=$ANTHROPIC_AUTH_TOKEN; {ASK_THE_MODEL}");
    let scratch = with_model("", &format!("http://127.0.0.1:{}", model.port), &ask);
    scratch
        .env("ANTHROPIC_API_KEY", "")
        .env("ANTHROPIC_AUTH_TOKEN", "made-up-token")
        .run()
        .ended("succeeded");
    let request = model.seen().concat();
    assert!(
        request.contains("authorization: Bearer made-up-token") && !request.contains("x-api-key"),
        "{request}"
    );
}

#[test]
fn a_cap_that_the_gateway_cannot_keep_is_said_to_rest_on_the_agent() {
    let job = || stand_in("limits.cost_usd = 5", "begin; result");
    assert!(job().run().ended("succeeded").warned("rest on what the agent reports"));
    assert!(!job().env("ANTHROPIC_API_KEY", "made-up-key").run().ended("succeeded").warned("rest on"));
}

#[test]
fn an_agent_whose_interpreter_is_missing_is_not_tried_again() {
    let scratch = scratch()
        .file("work/pi", "#!/usr/bin/env no-such-node\n")
        .job("agent = { kind = 'pi', command = ['work/pi'] }\nvalidate.command = 'false'");
    scratch.sh("chmod +x work/pi");
    let ran = scratch.run().ended("runner_error/spawn");
    assert!(ran.text("message").contains("no-such-node"), "{ran:?}");
    assert_eq!(ran.record["iterations"], 1);
}

#[test]
fn another_vendors_agent_does_not_inherit_the_files_model() {
    let scratch = scratch().job("agent = { kind = 'claude', model = 'claude-opus-4-6' }");
    let model_with = |flags: &[&str]| {
        let ran = scratch.shotclock(&[&["run", "job.toml", "--dry-run", "--json"], flags].concat());
        ran.record["job"]["agent"]["model"].as_str().map(String::from)
    };
    assert_eq!(model_with(&["--agent", "codex"]), None);
    assert_eq!(model_with(&["--agent", "codex", "--model", "gpt-5"]).unwrap(), "gpt-5");
    assert_eq!(model_with(&["--agent", "claude-acp"]).unwrap(), "claude-opus-4-6");
}

#[test]
fn an_acp_agent_that_takes_no_server_by_url_is_not_left_without_it() {
    let agent = r#"head -n 1 | jq -c '{jsonrpc, id, result: {protocolVersion: 1}}'; sleep 600"#;
    let job = format!(
        "agent = {{ kind = 'acp', command = ['sh', '-c', {agent:?}], mcp.docs.url = 'http://127.0.0.1:9/mcp' }}\n\
         limits.first_byte = '20s'"
    );
    let ran = scratch().job(&job).run().ended("agent_error/protocol");
    assert!(ran.text("message").contains("\"docs\" a `command`"), "{ran:?}");
}

#[test]
fn an_accounts_token_is_lent_for_the_models_paths_alone() {
    for (kind, token, url, models) in [
        ("copilot", "COPILOT_GITHUB_TOKEN", "COPILOT_API_URL", "/models"),
        ("claude", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", "/v1/models"),
    ] {
        let api = Server::plain();
        let agent = format!(
            "{ASK}\ngate=${url}; for path in /mcp/ {models}x /agents/tasks {models}; do ask $path \"authorization: Bearer ${token}\"; done >&2"
        );
        let job = format!(
            "agent = {{ kind = '{kind}', command = ['sh', 'agent.sh'], base_url = 'http://127.0.0.1:{}' }}\nlimits.recoveries = 0",
            api.port
        );
        scratch().job(&job).file("work/agent.sh", agent).env(token, "github_pat_made_up").run();
        let seen = api.seen();
        assert!(seen.len() == 1 && seen[0].starts_with(&format!("GET {models} ")), "{seen:?}");
        assert!(seen[0].contains("Bearer github_pat_made_up"), "{seen:?}");
    }
}

/// Has a tool post to `path`, which the API answers with `body`. Also returns whether the request has arrived.
fn post(settings: &str, path: &str, body: &'static str) -> (Ran, bool) {
    let api = Server::start(move |client| answer(client, body));
    let text = format!("{}\nask {path} \"x-api-key: $ANTHROPIC_API_KEY\"", ASK.replace("GET", "POST"));
    // A tool's request that comes as the turn ends may be counted after it.
    let text = format!("{text}; sleep 0.3");
    let ran = with_model(settings, &format!("http://127.0.0.1:{}", api.port), &text).run();
    (ran.ended("succeeded"), !api.seen().is_empty())
}

#[test]
fn googles_stream_is_counted_as_an_array_too() {
    let body = "[{\n  \"usageMetadata\": {\n    \"promptTokenCount\": 700\n  }\n}\n]";
    let (ran, _) = post("", "/v1beta/models/g:streamGenerateContent", body);
    assert_eq!(ran.record["usage"]["input_tokens"], 700);
}

#[test]
fn an_answer_without_usage_is_warned_of_unless_it_is_free() {
    for (path, is_warned_of) in
        [("/v1/messages/batches", true), ("/responses", true), ("/v1/messages/count_tokens", false)]
    {
        let (ran, has_arrived) = post("", path, r#"{"status": "queued", "usage": null}"#);
        assert_eq!((has_arrived, ran.warned("without stating its usage")), (true, is_warned_of), "{path}");
    }
}

#[test]
fn no_batch_is_passed_on_under_a_cap() {
    for path in ["/v1/messages/batches", "/batches/", "/v1beta/models/g:batchGenerateContent"] {
        let (_, has_arrived) = post("limits.tokens = 1000", path, "{}");
        assert!(!has_arrived, "{path}");
    }
}

#[test]
fn a_run_that_was_stored_with_a_flag_that_is_now_refused_stays_usable() {
    let scratch = stand_in(
        "agent.args = ['--harmless']\nlimits.recoveries = 0",
        "begin; test -e made || { touch made; exit 1; }; result",
    );
    scratch.run().ended("agent_error/crashed");
    scratch.sh("sed -i s/--harmless/--fallback-model=haiku/ state/private/*/job.toml");
    scratch.resume(&[]).refused(&["--fallback-model"]);
    scratch.resume(&["--set", "agent.args=[]"]).ended("succeeded");
    assert!(scratch.has("work/made"));
}

/// An agent on Bedrock that calls its model and then runs `text`. The profile `dev` notes each load in `loads`.
fn on_bedrock(settings: &str, text: &str) -> Scratch {
    let ask = ASK.replace("GET", "POST");
    let call = "ask /model/claude/invoke \"authorization: Bearer $ANTHROPIC_AUTH_TOKEN\" >&2";
    let scratch = stand_in(
        &format!("agent.provider = 'bedrock'\nlimits.recoveries = 0\n{settings}"),
        &format!("{ask}\nbegin; {call}; {text}"),
    );
    let keys = r#"{"Version": 1, "AccessKeyId": "AKIDDEV", "SecretAccessKey": "made-up-dev"}"#;
    let program = format!("echo >> {}; echo '{keys}'", scratch.path("loads").display());
    let config = format!(
        "[default]\nregion = us-east-1\n[profile dev]\nregion = us-east-1\ncredential_process = {}\n",
        scratch.path("keys.sh").display()
    );
    scratch
        .program("keys.sh", &program)
        .file("home/.aws/config", config)
        .file(
            "home/.aws/credentials",
            "[default]\naws_access_key_id = AKIDDEFAULT\naws_secret_access_key = made-up\n",
        )
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("AWS_PROFILE", "dev")
}

#[test]
fn a_resumed_run_keeps_its_identity_its_region_and_its_endpoint() {
    let api = Server::plain();
    let endpoint = format!("http://127.0.0.1:{}", api.port);
    let scratch = on_bedrock("", "exit 1")
        .env("AWS_REGION", "eu-west-1")
        .env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", endpoint);
    scratch.run().ended("agent_error/crashed");

    let scratch =
        scratch.env("AWS_REGION", "").env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "").env("AWS_PROFILE", "");
    scratch.resume(&[]).refused(&["other credentials", "export AWS_PROFILE=dev"]);
    let scratch = scratch.env("AWS_PROFILE", "dev");
    scratch.resume(&[]).ended("agent_error/crashed");
    let seen = api.seen();
    assert_eq!(seen.len(), 2);
    assert!(
        seen.iter().all(|request| request.contains("AKIDDEV/") && request.contains("/eu-west-1/")),
        "{seen:?}"
    );

    let scratch = scratch.env("AWS_BEARER_TOKEN_BEDROCK", "made-up-key");
    scratch.resume(&[]).refused(&["unset AWS_BEARER_TOKEN_BEDROCK"]);
}

#[test]
fn a_message_to_a_parked_run_loads_no_cloud_credentials() {
    let settings = format!(
        "agent.base_url = 'http://127.0.0.1:{}'\napprovals = {{ ask = ['shell(make)'], park_after = '100ms' }}\nlimits.grace = '1s'",
        Server::plain().port
    );
    let request = r#"{"type":"control_request","request_id":"r","request":{"subtype":"can_use_tool","tool_name":"Bash","tool_use_id":"c","input":{"command":"make"}}}"#;
    let scratch = on_bedrock(&settings, &format!("call c; emit '{request}'; hang"));
    scratch.run().parked();
    let loads = scratch.read("loads");
    scratch.must(&["send", "last", "mind the cache"]);
    assert_eq!(scratch.read("loads"), loads);
}
