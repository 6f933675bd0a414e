use serde_json::json;
use shotclock_testkit::model::Step;
use shotclock_testkit::server::{Identity, Server, answer};

use crate::claude;

#[test]
fn a_question_is_answered_at_once() {
    let options = json!([{ "label": "A", "description": "a" }, { "label": "B", "description": "b" }]);
    let question = json!({ "questions": [{ "question": "Which?", "header": "H", "options": options, "multiSelect": false }] });
    let (scratch, model) = claude("", [Step::tool("AskUserQuestion", question)]);
    scratch.run().ended("succeeded");
    assert!(model.requests()[1].contains("No one is there"));
}

#[test]
fn a_call_that_the_agents_own_settings_deny_blocks_the_run() {
    let (scratch, _model) =
        claude("agent.args = ['--disallowedTools', 'Bash(touch *)']", [Step::bash("touch x")]);
    assert_eq!(scratch.run().ended("blocked/denied").record["denials"], 1);
}

#[test]
fn web_fetch_reaches_an_allowed_host() {
    let identity = Identity::of("127.0.0.1");
    let certificate = identity.certificate.clone();
    let site = Server::start(move |client| answer(identity.secure(client), "a page"));
    let host = format!("127.0.0.1:{}", site.port);
    let settings = format!("sandbox.allow_hosts = ['{host}']\nenv.agent.NODE_EXTRA_CA_CERTS = 'ca.pem'");
    let fetch = Step::tool("WebFetch", json!({ "url": format!("https://{host}/page"), "prompt": "read it" }));
    let (scratch, _model) = claude(&settings, [fetch]);
    let ran = scratch.file("work/ca.pem", certificate).run().ended("succeeded");
    assert!(site.seen().concat().contains("GET /page"), "{:?}", ran.tool_outputs());
}

#[test]
fn one_flag_takes_the_example_to_claude_code() {
    let fix =
        "echo 'pub fn is_leap(y: u32) -> bool { y % 4 == 0 && (y % 100 != 0 || y % 400 == 0) }' > src/lib.rs";
    let (scratch, model) = claude("", [Step::text("Looks fine to me."), Step::bash(fix)]);
    scratch.sh(&format!("cp -R {}/../examples/fix-the-test example", env!("CARGO_MANIFEST_DIR")));
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    let scratch = scratch
        .env("ANTHROPIC_BASE_URL", model.url())
        .env("PATH", format!("{toolchain}:{}", std::env::var("PATH").unwrap()));
    let ran =
        scratch.shotclock(&["run", "example/job.toml", "--agent", "claude", "--json"]).ended("succeeded");
    assert_eq!(ran.record["iterations"], 2);
    assert!(model.requests()[1].contains("test result: FAILED"));
}

/// Here because it needs a file system of its own, which the namespace allows.
#[test]
fn a_full_disk_ends_the_tree_and_leaves_a_readable_journal() {
    let (scratch, _model) =
        claude("", [Step::background("cat /dev/zero > $CLAUDE_CODE_TMPDIR/flood; sleep 600", "flood")]);
    let on_a_small_disk = "mkdir state; exec unshare --map-current-user --keep-caps --mount sh -c \
                           'mount -t tmpfs -o size=8m none state; $0 run job.toml --json; code=$?; $0 logs last --json > journal; exit $code' $0";
    scratch.spawn(scratch.shell(on_a_small_disk)).finish().ended("runner_error/storage");
    let journal: Vec<serde_json::Value> =
        scratch.read("journal").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(journal.last().unwrap()["reason"], "storage");
}
