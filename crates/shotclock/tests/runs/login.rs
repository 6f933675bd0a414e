//! A subscription that the runner holds, with the vendor played on loopback.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use shotclock_testkit::model::Model;
use shotclock_testkit::vendor::Vendors;
use shotclock_testkit::{Scratch, eventually};

use crate::gateway::ASK;
use crate::{scratch, stand_in};

const FILE: &str = "home/.claude/.credentials.json";
const LIST_MODELS: &str = "ask /v1/models \"authorization: Bearer $CLAUDE_CODE_OAUTH_TOKEN\"";

/// An agent that leaves the output of `text` in `answer`, with a login that has expired.
fn signed_in(settings: &str, text: &str) -> (Scratch, Vendors) {
    let vendors = Vendors::start(&Model::start([]));
    vendors.account().documents.insert("/v1/models", json!("the models"));
    let tokens = json!({
        "accessToken": Vendors::secret_of(0), "refreshToken": Vendors::refresh_token(0), "expiresAt": 1000,
        "subscriptionType": "max",
    });
    let login = json!({ "claudeAiOauth": tokens, "mcpOAuth": { "kept": true } });
    let agent = stand_in(settings, &format!("{ASK}\nbegin; {{ {text}; }} > answer 2>&1; result"));
    (vendors.serve_host(agent).file(FILE, format!("\u{feff}{login:#}\r\n")), vendors)
}

#[test]
fn it_is_renewed_in_every_mode_in_the_file_that_the_host_has() {
    for mode in ["full", "files", "none"] {
        let (scratch, _vendors) = signed_in(&format!("sandbox.mode = '{mode}'"), LIST_MODELS);
        scratch.sh(&format!("mv {FILE} real && chmod 600 real && ln -s $PWD/real {FILE}"));
        let before = scratch.path("real").metadata().unwrap();
        scratch.run().ended("succeeded");

        assert!(scratch.read("work/answer").contains("the models"), "{mode}");
        let login: Value = serde_json::from_str(&scratch.read("real")).unwrap();
        assert_eq!(login["claudeAiOauth"]["refreshToken"], Vendors::refresh_token(1));
        assert_eq!(login["claudeAiOauth"]["subscriptionType"], "max");
        assert_eq!(login["mcpOAuth"]["kept"], true);
        let after = scratch.path("real").metadata().unwrap();
        assert_eq!((after.ino(), after.mode()), (before.ino(), before.mode()));
        assert_eq!(scratch.sh("find home -name '*.lock'"), "");
    }
}

#[test]
fn its_token_is_lent_for_the_model_alone_and_only_to_the_run() {
    let with_token = LIST_MODELS.replace("/v1/models", "/api/oauth/claude_cli/create_api_key");
    let (scratch, vendors) =
        signed_in("", &format!("{with_token}; ask /v1/models 'authorization: Bearer guess'"));
    scratch.run().ended("succeeded");
    assert_eq!(scratch.read("work/answer").matches("HTTP/1.1 403").count(), 2);
    assert_eq!(vendors.account().requests, [""; 0]);
}

#[test]
fn a_cap_does_not_rest_on_the_agents_word() {
    let (scratch, _vendors) = signed_in("limits.cost_usd = 1", "true");
    assert!(!scratch.run().ended("succeeded").warned("rest on"));
}

#[test]
fn a_lock_that_a_crash_has_left_is_taken_over() {
    let (scratch, _vendors) = signed_in("", LIST_MODELS);
    scratch.sh("mkdir home/.claude.lock && touch -d '5 minutes ago' home/.claude.lock");
    scratch.run().ended("succeeded");
    assert!(scratch.read("work/answer").contains("the models"));
}

#[test]
fn an_issuer_that_is_down_is_no_reason_to_sign_in_again() {
    let (scratch, _vendors) = signed_in("", LIST_MODELS);
    let scratch = scratch.env("HTTPS_PROXY", "http://127.0.0.1:1");
    let login = scratch.read(FILE);
    assert!(scratch.run().ended("succeeded").warned("your login could not be renewed"));
    assert!(scratch.read("work/answer").starts_with("HTTP/1.1 502"));
    assert_eq!(scratch.read(FILE), login);
}

#[test]
fn a_cancel_in_the_middle_of_a_renewal_does_not_lose_the_new_token() {
    let (scratch, vendors) = signed_in("", &format!("{LIST_MODELS}; hang"));
    let running = scratch.start();
    eventually("the renewal has begun", || vendors.account().generation == 1);
    running.signal(rustix::process::Signal::TERM);
    running.finish().ended("cancelled");
    assert!(scratch.read(FILE).contains(&Vendors::refresh_token(1)));
}

#[test]
fn a_new_token_is_kept_whatever_its_life_and_though_the_file_cannot_be_read_again() {
    for (expires_in, is_emptied) in [(json!("3600"), false), (json!(3599.5), false), (json!(3600), true)] {
        let (scratch, vendors) = signed_in("", LIST_MODELS);
        vendors.account().expires_in = Some(expires_in);
        vendors.account().empties = is_emptied.then(|| scratch.path(FILE));
        scratch.run().ended("succeeded");
        let login = scratch.read(FILE);
        assert!(login.contains(&Vendors::refresh_token(1)) && login.contains("mcpOAuth"), "{login}");
    }
}

const PI_FILE: &str = "home/.pi/agent/auth.json";
const LOCAL_MODEL: &str = "agent.model = 'local/qwen'\nagent.base_url = 'http://127.0.0.1:1/v1'";

/// A pi that leaves the login file that it is given in `seen/login`. The host's has `entries` beside a subscription.
fn pi_with_login(settings: &str, mut entries: Value) -> Scratch {
    entries["anthropic"] = json!({ "type": "oauth", "access": "made-up-access" });
    let agent = "cat $PI_CODING_AGENT_DIR/auth.json > ../seen/login";
    let job = format!(
        "agent.kind = 'pi'\nagent.command = ['sh', '-c', '{agent}']\nsandbox.write = ['seen']\nlimits.recoveries = 0\n{settings}"
    );
    scratch().job(&job).folder("seen").file(PI_FILE, entries.to_string())
}

#[test]
fn a_job_on_another_provider_is_not_given_the_file() {
    let with_key = json!({ "local": { "type": "api_key", "key": "made-up-key" } });
    for (entries, login) in [(json!({}), "none"), (with_key, "host")] {
        let scratch = pi_with_login(LOCAL_MODEL, entries);
        assert_eq!(scratch.run().text("login"), login);
        assert_eq!(scratch.read("seen/login"), "");
    }
    let scratch = pi_with_login(&format!("{LOCAL_MODEL}\nagent.login = 'host'"), json!({}));
    scratch.run().refused(&["has no login for local"]);

    let signed_out = stand_in("", "begin; result").file(FILE, r#"{"mcpOAuth": {"mail": "made-up"}}"#);
    assert_eq!(signed_out.run().text("login"), "none");
}

#[test]
fn a_file_that_cannot_be_read_is_not_given_to_the_agent() {
    let pi = pi_with_login(LOCAL_MODEL, json!({}));
    for (scratch, file) in [(pi, PI_FILE), (stand_in("", "begin; result"), FILE)] {
        scratch.file(file, r#"{"anthropic": {"acc"#).run().refused(&["cannot read", "sign in again"]);
    }
}

#[test]
fn a_cap_rests_on_an_agent_that_has_its_own_way_to_the_model() {
    let settings = "agent.model = 'github-copilot/gpt-5'\nlimits.tokens = 1000";
    assert!(
        pi_with_login(settings, json!({ "github-copilot": { "type": "oauth" } })).run().warned("rest on")
    );
    for variables in [
        "CLAUDE_CODE_USE_BEDROCK = '1'",
        "ANTHROPIC_BASE_URL = 'http://127.0.0.1:1', ANTHROPIC_AUTH_TOKEN = 'made-up-token'",
    ] {
        let (scratch, _vendors) =
            signed_in(&format!("limits.cost_usd = 1\nenv.agent = {{ {variables} }}"), "true");
        assert!(scratch.run().ended("succeeded").warned("rest on"), "{variables}");
    }
}

#[test]
fn a_server_in_the_agents_variables_is_refused_where_the_gateway_signs_in() {
    let url = |name: &str| format!("env.agent.{name} = 'http://127.0.0.1:1'");
    let (claude, _vendors) = signed_in(&url("ANTHROPIC_BASE_URL"), "true");
    let pi = pi_with_login(&url("ANTHROPIC_BASE_URL"), json!({}));
    let gemini = scratch()
        .job(&format!("agent.kind = 'gemini'\n{}", url("GOOGLE_GEMINI_BASE_URL")))
        .env("GEMINI_API_KEY", "made-up-key");
    for scratch in [claude, pi, gemini] {
        scratch.shotclock(&["run", "job.toml", "--dry-run"]).refused(&["use agent.base_url"]);
    }
}

#[test]
fn managed_settings_that_do_not_hold_are_warned_of() {
    let run = |key: &str, settings: Option<Value>| {
        let (scratch, vendors) = signed_in("", "true");
        if let Some(settings) = settings {
            vendors.account().documents.insert("/api/claude_code/settings", json!({ "settings": settings }));
        }
        scratch.env("ANTHROPIC_API_KEY", key).run().ended("succeeded")
    };
    assert!(!run(Vendors::KEY, None).warned("managed settings"));
    assert!(run("made-up-wrong-key", None).warned("they do not hold"));
    assert!(run(Vendors::KEY, Some(json!({ "claudeMd": "x".repeat(200_000) }))).warned("too large"));
}

#[test]
fn a_file_that_the_agent_is_given_is_warned_of() {
    let scratch = pi_with_login(
        "agent.model = 'github-copilot/gpt-5'",
        json!({ "github-copilot": { "type": "oauth" } }),
    );
    assert!(scratch.run().warned("with any other logins in it"));
    assert!(scratch.read("seen/login").contains("github-copilot"));
}

#[test]
fn a_held_login_is_hidden_in_a_folder_that_the_agent_has() {
    let look = |folder| format!("cat {folder}/other; grep -c made-up {folder}/.credentials.json");
    for (settings, folder, seen_at) in [
        ("sandbox.read = ['home/.claude']", "home/.claude", "${PWD%/work}/home/.claude"),
        (
            "sandbox = { mode = 'files', read = ['home/.claude'] }",
            "home/.claude",
            "${PWD%/work}/home/.claude",
        ),
        ("", "work/config", "config"),
        ("sandbox.workspace = 'direct'", "work/config", "config"),
    ] {
        let (scratch, _vendors) = signed_in(settings, &look(seen_at));
        scratch.sh(&format!("mv home/.claude moved; echo visible > moved/other; mv moved {folder}"));
        let path = scratch.path(folder);
        let scratch = scratch.env("CLAUDE_CONFIG_DIR", path);
        assert_eq!(scratch.run().ended("succeeded").text("login"), "host");
        let answer = scratch.read("work/answer");
        assert!(answer.starts_with("visible\n") && !answer.ends_with("\n1\n"), "{settings}: {answer}");
        assert!(scratch.read(&format!("{folder}/.credentials.json")).contains("made-up"));
    }
    let (scratch, _vendors) = signed_in("sandbox = { mode = 'files', write = ['home/.claude'] }", "true");
    scratch.run().refused(&["cannot hide", "move it out"]);
}

#[test]
fn a_token_that_the_runner_has_renewed_is_redacted() {
    let say_it = "result() { emit '{\"type\":\"result\",\"subtype\":\"success\",\"result\":\"made-up-refresh-token-1\"}'; }";
    let (scratch, _vendors) = signed_in("", &format!("{LIST_MODELS}; {say_it}"));
    assert_eq!(scratch.run().ended("succeeded").text("summary"), "[redacted]");
}
