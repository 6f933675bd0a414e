//! Private runs from the server's queue.

use serde_json::{Value, json};
use shotclock_testkit::Api;

use crate::{in_repository, run, scratch};

fn checked(agent: &str, check: &str) -> Value {
    let mut job = Api::job(&[&run(agent)]);
    job["validate"] = json!({ "command": check, "max_iterations": 1 });
    job
}

#[test]
fn a_run_with_no_workspace_has_a_change_and_its_own_folder_gets_it() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let path = server.submit(&checked("echo 42 > answer", "grep -q 42 answer && touch litter"));
    let record = server.ended(&path, "succeeded");
    assert_eq!(record["delivery"]["applied"], true, "{record}");
    assert!(server.get(&format!("{path}/files/changes.patch")).text.contains("+42"));
    let workspace = record["workspace"].as_str().unwrap();
    assert_eq!(scratch.sh(&format!("cd {workspace}; ls -A; cat answer")), "answer\n42\n");
}

#[test]
fn runs_in_one_workspace_work_at_once_and_only_those_that_pass_land() {
    let scratch = in_repository(scratch()).folder("signals");
    let server = scratch.serve(&[]);
    let before = scratch.fingerprint("work");
    let submit = |name: &str, check: &str| {
        let agent =
            format!("touch {name} ../signals/{name}; until [ -e ../signals/go ]; do sleep 0.01; done; ls");
        let mut job = checked(&agent, check);
        job["workspace"] = json!(scratch.path("work"));
        job["sandbox"] = json!({ "write": [scratch.path("signals")] });
        let path = server.submit(&job);
        scratch.await_file(&format!("signals/{name}"));
        path
    };
    let first = submit("first", "true");
    let second = submit("second", "true");
    let failing = submit("failing", "false");
    assert_eq!(scratch.fingerprint("work"), before);

    scratch.write("signals/go", "");
    server.ended(&first, "succeeded");
    server.ended(&second, "succeeded");
    server.ended(&failing, "invalid/attempts");
    assert_eq!(server.events(&second, "tool_ended")[0]["output"], "gone\nkept\nsecond\n");
    assert_eq!(scratch.sh("cd work; git status --short"), "?? first\n?? second\n");
}

#[test]
fn a_run_from_a_checkout_is_checked_on_its_change_and_leaves_the_source_alone() {
    let scratch = in_repository(scratch());
    let server = scratch.serve(&[]);
    let before = scratch.fingerprint("work");
    let mut job = checked("echo two >> kept; touch build.log", "grep -q two kept && test ! -e build.log");
    job["checkout"] = json!({ "url": scratch.path("work") });
    let path = server.submit(&job);
    let record = server.ended(&path, "succeeded");
    assert_eq!(record["delivery"]["applied"], false, "{record}");
    assert_eq!(record["base"]["commit"], scratch.sh("git -C work rev-parse HEAD").trim());
    assert!(server.get(&format!("{path}/files/changes.patch")).text.contains(" one\n+two"));
    assert_eq!(scratch.fingerprint("work"), before);
}
