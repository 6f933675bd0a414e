//! A subscription that the runner holds, with the vendor played on loopback.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use shotclock_testkit::model::Model;
use shotclock_testkit::vendor::Vendors;
use shotclock_testkit::{Scratch, eventually};

use crate::gateway::ASK;
use crate::stand_in;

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
