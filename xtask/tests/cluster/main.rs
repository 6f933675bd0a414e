//! The Kubernetes executor, with the server in a pod under the shipped RBAC and every pod restricted.
//! The tests share one cluster and run one at a time.

mod deployment;
mod node;

use std::fs;

use serde_json::{Value, json};
use shotclock_testkit::{Api, TOKEN, eventually};

use self::deployment::{API, await_server, kill_server};
use self::node::{ADDRESS, sh, succeeds};

const HANG: &str = "{ hang = true }";

fn run(text: &str) -> String {
    format!("{{ run = {text:?} }}")
}

fn in_the_repository(turns: &[&str]) -> Value {
    let mut job = Api::job(turns);
    job["checkout"] = json!({ "url": format!("git://{ADDRESS}/shop"), "ref": "main" });
    job
}

/// A field of each of the run's pods.
fn pods(path: &str, field: &str) -> String {
    let id = path.rsplit('/').next().unwrap();
    sh(&format!(
        r#"kubectl get pods -n shotclock-runs -o jsonpath='{{.items[?(@.metadata.annotations.shotclock/run=="{id}")].{field}}}'"#
    ))
}

fn await_no_pods() {
    eventually("every Job and pod is gone", || {
        sh("kubectl get jobs,pods -n shotclock-runs -o name").is_empty()
    });
}

fn file(path: &str, name: &str) -> String {
    API.get(&format!("{path}/files/{name}")).is(200).text
}

fn started(turns: &[&str]) -> String {
    let path = API.submit(&Api::job(turns));
    API.stream(&format!("{path}/events")).find(|event| event["type"] == "session").expect("it has started");
    path
}

#[test]
fn twenty_runs_finish_and_their_output_and_patches_come_back() {
    let mut job =
        in_the_repository(&[&format!("{}, {{ report = 'done' }}", run("echo $SHOTCLOCK_RUN > file"))]);
    job["report"] = json!({});
    for path in [(); 20].map(|()| API.submit(&job)) {
        let record = API.ended(&path, "succeeded");
        assert_eq!((&record["sandbox"], &record["warnings"]), (&json!("files"), &json!([])));
        assert!(file(&path, "changes.patch").contains(&format!("+{}", record["run"].as_str().unwrap())));
        assert_eq!(file(&path, "iterations/1/output/report.md").trim(), "done");
    }
    await_no_pods();
}

#[test]
fn a_retry_is_live_and_hooks_have_the_pods_secrets_but_the_agent_has_no_token() {
    let mut job = in_the_repository(&[
        &run("env; cat /proc/1/environ /var/lib/shotclock/private/*/report-to.json"),
        &run("echo fixed > file"),
    ]);
    job["validate"] = json!({ "command": "cmp file tests/expected" });
    job["hooks"] = json!({ "on_success": "publish.sh" });
    job["files"]["publish.sh"] = json!("#!/bin/sh\necho $(hostname) $SHOP_TOKEN");
    let path = API.submit(&job);
    assert_eq!(API.ended(&path, "succeeded")["iterations"], 2);
    assert_eq!(API.events(&path, "agent_started").len(), 1);
    let seen = API.events(&path, "tool_ended")[0].to_string();
    let hook = API.events(&path, "hook")[0]["output"].to_string();
    assert!(
        seen.contains("SHOTCLOCK_RUN=") && !seen.contains("_TOKEN") && !seen.contains("is_pod"),
        "{seen}"
    );
    assert!(hook.contains("shotclock-") && hook.contains(" [redacted]"), "{hook}");
}

#[test]
fn a_parked_run_frees_its_pod_and_its_approval_starts_another_with_the_same_session_and_workspace() {
    let push = run("echo pushing $(cat file new) && git log --format=%s -1");
    let commit = run(
        "echo two > file && git -c user.name=t -c user.email=t@example.com commit -qam mine && echo three > new && mkdir .git/shut && touch .git/shut/x && chmod 0 .git/shut/x .git/shut",
    );
    let mut job = in_the_repository(&[&format!("{commit}, {push}"), &push]);
    job["approvals"] = json!({ "ask": ["shell(echo pushing *)"], "park_after": "1s" });
    job["validate"] = json!({ "protect": ["tests"] });
    let path = API.submit(&job);
    let session = API.await_state(&path, "parked")["session_id"].clone();
    await_no_pods();

    API.post(&format!("{path}/approvals/a1"), json!({ "decision": "allow" })).is(200);
    assert_eq!(API.ended(&path, "succeeded")["session_id"], session);
    assert_eq!(API.events(&path, "tool_ended").last().unwrap()["output"], "pushing two three\nmine\n");
    assert!(["+two", "+three"].iter().all(|line| file(&path, "changes.patch").contains(line)));
}

#[test]
fn a_private_run_is_parked_resumed_and_checked_and_the_server_has_its_change() {
    let ask = run("echo asking");
    let before = run("echo fixed > file && echo out > .gitignore && echo ignored > out");
    let mut job =
        in_the_repository(&[&format!("{before}, {ask}"), &format!("{ask}, {}", run("cp out later"))]);
    job["approvals"] = json!({ "ask": ["shell(echo asking)"], "park_after": "1s" });
    job["validate"] = json!({ "command": "cmp file tests/expected && test -e later && test ! -e out" });
    let path = API.submit(&job);
    API.await_state(&path, "parked");
    await_no_pods();

    API.post(&format!("{path}/approvals/a1"), json!({ "decision": "allow" })).is(200);
    let record = API.ended(&path, "succeeded");
    assert_eq!((&record["iterations"], &record["changes"]["files"]), (&json!(1), &json!(3)), "{record}");
    await_no_pods();

    let id = record["run"].as_str().unwrap();
    let diff = sh(&format!("kubectl exec -n shotclock deployment/server -- shotclock diff {id}"));
    let edits: Vec<_> =
        diff.lines().filter(|line| line.starts_with(['+', '-']) && !line.contains(' ')).collect();
    assert_eq!(edits, ["+out", "-one", "+fixed", "+ignored"], "{diff}");
    let kept = sh(&format!("tar -xzOf /var/lib/runs/private/{id}/session.tar.gz private/{id}/change"));
    assert!(kept.contains("fixed\n") && kept.contains("ignored\n"), "{kept}");
}

#[test]
fn our_own_deadline_ends_a_run_which_can_then_be_resumed() {
    let mut job = Api::job(&[&run("echo kept > file; sleep 600"), &run("cat file")]);
    job["limits"] = json!({ "total": "3s", "wrap_up": "off" });
    let path = API.submit(&job);
    API.ended(&path, "timed_out/total");
    API.post(&format!("{path}/resume"), json!({ "extend": "1m" })).is(200);
    API.ended(&path, "succeeded");
    assert_eq!(API.events(&path, "tool_ended").last().unwrap()["output"], "kept\n");
}

#[test]
fn a_message_and_a_cancel_reach_the_pod() {
    let path = started(&["{ listen = true }, { say = 'heard' }, { hang = true }"]);
    API.post(&format!("{path}/messages"), json!({ "text": "hello" })).is(200);
    API.stream(&format!("{path}/events")).find(|event| event["text"] == "heard\n").unwrap();
    API.post(&format!("{path}/cancel"), "").is(200);
    API.ended(&path, "cancelled");
    await_no_pods();
}

#[test]
fn a_pod_that_is_deleted_or_killed_gives_a_named_outcome() {
    let deleted = started(&[HANG]);
    let killed = started(&[HANG]);
    sh(&format!("kubectl delete pod -n shotclock-runs {}", pods(&deleted, "metadata.name")));
    assert!(API.ended(&deleted, "runner_error/lost")["message"].as_str().unwrap().contains("deleted"));

    // As when it runs out of memory, the runner gets no chance to say anything.
    let container = || pods(&killed, "status.containerStatuses[0].containerID");
    eventually("its container is known", || !container().is_empty());
    node::kill_container(&container());
    assert!(API.ended(&killed, "runner_error/lost")["message"].as_str().unwrap().contains("exit code 137"));
    API.post(&format!("{killed}/resume"), "").is_problem(409, "lost with its pod");
    await_no_pods();
}

#[test]
fn a_pod_that_cannot_be_scheduled_or_whose_job_cannot_start_says_why() {
    let mut job = Api::job(&[HANG]);
    job["env"] = json!({ "pass": ["NOT_IN_THE_POD"] });
    assert!(
        API.ended(&API.submit(&job), "runner_error/spawn")["message"]
            .as_str()
            .unwrap()
            .contains("NOT_IN_THE_POD")
    );

    sh("kubectl cordon node");
    let [stuck, cancelled] = [(); 2].map(|()| API.submit(&Api::job(&[HANG])));
    eventually("it has a pod", || pods(&cancelled, "status.phase") == "Pending");
    assert_eq!(API.post(&format!("{cancelled}/cancel"), "").json["outcome"], "cancelled");
    let record = API.await_state(&stuck, "ended");
    await_no_pods();
    sh("kubectl uncordon node");
    assert!(
        record["reason"] == "spawn" && record["message"].as_str().unwrap().contains("Unschedulable"),
        "{record}"
    );
}

#[test]
fn a_server_that_is_killed_in_mid_run_loses_and_repeats_no_event() {
    let steps: Vec<_> = (0..100).map(|number| run(&format!("echo {number}; sleep 0.05"))).collect();
    let path = started(&[&steps.join(", ")]);
    let mut seen: Vec<_> = API.stream(&format!("{path}/events")).take(30).collect();
    let just_queued = API.submit(&Api::job(&["{ say = 'hi' }"]));
    kill_server();
    await_server();

    API.ended(&path, "succeeded");
    seen.extend(API.with("last-event-id", "30").stream(&format!("{path}/events")));
    assert!(seen.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    let outputs =
        seen.iter().filter(|event| event["type"] == "tool_ended").map(|event| event["output"].clone());
    assert!(outputs.eq((0..100).map(|number| json!(format!("{number}\n")))));
    API.ended(&just_queued, "succeeded");
    assert_eq!(API.events(&just_queued, "agent_started").len(), 1);
    await_no_pods();
}

#[test]
fn a_batch_keeps_its_cap_through_a_restart_and_is_carried_on() {
    let spend = "{ usage = { cost_usd = 0.25 } }";
    // Two runs pass. The next two reach the cap only after the restart.
    let script = |steps: &str| format!("[[turn]]\nsteps = [{steps}]\n");
    fs::write("quick.toml", script(&format!("{spend}, {}", run("echo $SHOTCLOCK_ITEM_N > file")))).unwrap();
    fs::write("slow.toml", script(&format!("{spend}, {{ think = '8s' }}, {spend}, {HANG}"))).unwrap();
    fs::write("rows.csv", "n,script\n1,quick\n2,quick\n3,slow\n4,slow\n5,quick\n").unwrap();
    let job = format!(
        "prompt = 'row {{{{n}}}}'\nagent = {{ kind = 'script', script = '{{{{script}}}}.toml' }}\n\
         checkout = {{ url = 'git://{ADDRESS}/shop', ref = 'main' }}"
    );
    fs::write("job.toml", job).unwrap();
    let client =
        |args: &str| format!("SHOTCLOCK_URL={} SHOTCLOCK_TOKEN={TOKEN} $SHOTCLOCK_BIN {args}", API.url);
    let batch = |flags: &str| client(&format!("batch job.toml --each rows.csv --name b -j 2 {flags}"));

    sh(&batch("--budget 1.5 --detach"));
    eventually("the slow runs have begun", || API.get("/v1/batches/b").json["usage"]["cost_usd"] == 1.0);
    kill_server();
    await_server();
    assert_eq!(sh(&format!("{} || echo $?", client("wait --batch b"))).trim(), "4");
    let stopped = API.get("/v1/batches/b").json;
    assert_eq!(stopped["outcomes"], json!({ "succeeded": 2, "over_budget": 2 }), "{stopped}");
    assert_eq!((&stopped["usage"]["cost_usd"], &stopped["not_started"]), (&json!(1.5), &json!(1)));

    fs::copy("quick.toml", "slow.toml").unwrap();
    sh(&batch("--budget 3"));
    assert_eq!(API.get("/v1/batches/b").json["usage"]["cost_usd"], 2.25);
    assert!(file("/v1/runs/b-3.2", "changes.patch").contains("+3"));
    await_no_pods();
}

#[test]
fn the_server_may_do_no_more_than_it_needs() {
    API.get("/healthz").is(200);
    let may = |what: &str| {
        succeeds(&format!("kubectl auth can-i --as=system:serviceaccount:shotclock:server {what}"))
    };
    assert!(may("create jobs -n shotclock-runs"));
    for what in [
        "create jobs -n shotclock",
        "get secrets -n shotclock-runs",
        "create pods --subresource=exec -n shotclock-runs",
        "list nodes",
    ] {
        assert!(!may(what), "{what}");
    }
}
