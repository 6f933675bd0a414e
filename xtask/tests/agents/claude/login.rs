use std::io::Write;

use serde_json::json;
use shotclock_testkit::Scratch;
use shotclock_testkit::model::Step;
use shotclock_testkit::server::{Identity, Server, answer, head_of};

use crate::{KEY, claude};

const LOGIN_FILE: &str = "home/.claude/.credentials.json";

fn signed_in(scratch: Scratch, expires: u64) -> Scratch {
    let tokens = json!({
        "accessToken": "made-up-access-token", "refreshToken": "made-up-refresh-token",
        "expiresAt": expires, "scopes": ["user:inference"],
    });
    scratch.file(LOGIN_FILE, json!({ "claudeAiOauth": tokens }).to_string())
}

#[test]
fn the_hosts_login_is_used_in_place_when_it_is_asked_for_and_is_redacted() {
    let (scratch, model) =
        claude("agent.login = 'host'", [Step::bash("env; cat ${PWD%/work}/home/.claude/.cred*")]);
    let scratch = signed_in(scratch, 4_000_000_000_000);
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.text("login"), "host");
    assert!(ran.tool_outputs()[0].contains(r#""refreshToken":"[redacted]""#));
    let request = &model.requests()[1];
    assert_eq!(request.headers["authorization"], "Bearer made-up-access-token");
    assert!(!request.headers.contains_key("x-api-key"));
    assert!(!request.contains(KEY));
    assert_eq!(scratch.sh("grep -rl made-up-refresh-token state/runs || true"), "");
}

#[test]
fn a_login_that_is_renewed_in_the_sandbox_is_renewed_for_the_host() {
    for mode in ["full", "files", "none"] {
        let identity = Identity::of("platform.claude.com");
        let (scratch, model) = claude(&format!("agent.login = 'host'\nsandbox.mode = '{mode}'"), []);
        let scratch = signed_in(scratch, 1000).file("ca.pem", &identity.certificate);
        let proxy = Server::start(move |mut client| {
            if !head_of(&mut client).starts_with("CONNECT platform.claude.com:443") {
                return String::new();
            }
            _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            let tokens = json!({ "access_token": "renewed-access", "refresh_token": "renewed-refresh", "expires_in": 36000, "scope": "user:inference" });
            answer(identity.secure(client), &tokens.to_string())
        });
        let authority = scratch.path("ca.pem");
        let scratch = scratch.env("NODE_EXTRA_CA_CERTS", authority).env("NO_PROXY", "127.0.0.1");
        let scratch = scratch.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", proxy.port));
        let ran = scratch.run().ended("succeeded");
        // Renewing takes locks that `files` cannot allow. What matters is that the host's token is not spent.
        let is_renewed = mode != "files";
        let signs = [
            proxy.seen().concat().contains("/oauth/token"),
            model.requests().last().unwrap().headers["authorization"] == "Bearer renewed-access",
            scratch.read(LOGIN_FILE).contains("renewed-refresh"),
            !ran.warned("cannot renew"),
        ];
        assert_eq!(signs, [is_renewed; 4], "{mode}: {ran:?}");
        assert_eq!(ran.record["refused"], json!([]));
    }
}

#[test]
fn the_agent_holds_a_placeholder_and_its_transcript_is_redacted() {
    let steps = [
        Step::bash("env; cat /proc/*/environ"),
        Step::text(format!("I would guess {KEY} and made-up-deploy-token.")),
    ];
    let (scratch, model) = claude("env.pass = ['DEPLOY_TOKEN']", steps);
    let scratch = scratch.env("DEPLOY_TOKEN", "made-up-deploy-token");
    let ran = scratch.run().ended("succeeded");
    let request = &model.requests()[1];
    assert!(request.contains("DEPLOY_TOKEN=made-up"));
    assert!(!request.contains(KEY));
    assert_eq!(request.headers["x-api-key"], KEY);
    assert!(ran.file("iterations/1/transcript.jsonl").contains("I would guess [redacted] and [redacted]."));
    assert_eq!(scratch.sh(&format!("grep -rl -e {KEY} -e made-up-deploy-token state/runs || true")), "");
}
