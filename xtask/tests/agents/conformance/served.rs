use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use shotclock_testkit::model::Step;
use shotclock_testkit::server::{Server, request_of, respond};
use shotclock_testkit::{Ran, Scratch, eventually};

use crate::job_for;

/// The job in `scratch`, with a skill sent along and no workspace.
fn to_send(scratch: &Scratch) -> Value {
    let mut job: Value = toml::from_str(&scratch.read("job.toml")).unwrap();
    job["workspace"] = Value::Null;
    job["agent"]["skills"] = json!(["juggling"]);
    job["files"] = json!({ "juggling/SKILL.md": "---\nname: juggling\ndescription: Keeps three balls in the air.\n---\nThrow." });
    job
}

pub fn a_job_from_the_api_has_its_files_and_a_timeline(kind: &str) {
    let (scratch, model) = job_for(kind, "", [Step::bash("sleep 0.3")]);
    let server = scratch.serve(&[]);
    server.ended(&server.submit(&to_send(&scratch)), "succeeded");
    assert!(model.requests()[0].contains("juggling"));
    let page = server.get("/runs/last").text;
    assert!(page.contains(r#"<svg class="k-tool""#), "{page}");
    assert!(page.contains(r#"<svg class="k-model""#), "{page}");
}

/// Runs the container of a Kubernetes Job as a process, with a state folder that is lost afterwards.
fn run_pod(scratch: &Scratch, job: &Value, server_url: &str) -> Ran {
    let container = &job["spec"]["template"]["spec"]["containers"][0];
    let mut command = scratch.command(&[]);
    for arg in container["args"].as_array().unwrap() {
        command.arg(arg.as_str().unwrap().replace("http://server", server_url));
    }
    command.env("SHOTCLOCK_HOME", scratch.path("pod"));
    command.env("SHOTCLOCK_TOKEN", container["env"][1]["value"].as_str().unwrap());
    let ran = scratch.spawn(command).output();
    scratch.sh("chmod -R u+w pod && rm -rf pod");
    ran
}

/// The cluster is a stand-in that keeps Jobs, and each pod is a process with an empty home.
pub fn a_parked_session_goes_on_in_another_pod(kind: &str) {
    let deploy = Step::bash("echo deploy $(cat made)").times(if kind == "claude" { 1 } else { 2 });
    let settings = "approvals = { ask = ['shell(echo deploy *)'], park_after = '1s' }";
    let (scratch, model) = job_for(kind, settings, [Step::bash("printf 'a%s' bc > made"), deploy]);
    let scratch = scratch.file("pod.yaml", "spec: {containers: [{image: none}]}");
    let jobs = Arc::<Mutex<Vec<Value>>>::default();
    let kept = jobs.clone();
    let cluster = Server::start(move |client| {
        let (head, body) = request_of(&client);
        kept.lock().unwrap().extend(serde_json::from_slice(&body).ok());
        respond(client, &json!({ "items": *kept.lock().unwrap() }).to_string());
        head
    });
    let api = format!("--kube-api=http://127.0.0.1:{}", cluster.port);
    let server = scratch.serve(&[
        "--executor=kubernetes",
        "--pod-template=pod.yaml",
        "--link-url=http://server",
        &api,
    ]);
    let pod = |number: usize| {
        eventually("there is a Job", || jobs.lock().unwrap().len() > number);
        let job = jobs.lock().unwrap()[number].clone();
        run_pod(&scratch, &job, &server.url)
    };

    let path = server.submit(&to_send(&scratch));
    assert_eq!(pod(0).code, Some(75));
    let parked = server.post(&format!("{path}/approvals/a1"), json!({ "decision": "allow" })).is(200).json;
    let ran = pod(1);
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_eq!(server.ended(&path, "succeeded")["session_id"], parked["session_id"], "{ran:?}");
    let last = model.requests().pop().unwrap();
    assert!(last.contains("deploy abc"), "{}", last.body);
    assert!(last.contains("bc > made"), "{}", last.body);
    assert!(last.contains("juggling"), "{}", last.body);
}
