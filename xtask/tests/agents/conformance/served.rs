use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::{Value, json};
use shotclock_testkit::model::{Model, Step};
use shotclock_testkit::server::{Server, request_of, respond};
use shotclock_testkit::{Ran, Running, Scratch, Served, eventually};

use super::fallback::handed_to_codex;
use super::review::{assert_revised_and_passed, reviewed_by_codex};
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
    let page = server.last_page().text;
    assert!(page.contains(r#"<svg class="k-tool""#), "{page}");
    assert!(page.contains(r#"<svg class="k-model""#), "{page}");
}

/// Runs the container of a Kubernetes Job as a process.
fn start_pod<'a>(scratch: &'a Scratch, job: &Value, server_url: &str) -> Running<'a> {
    let container = &job["spec"]["template"]["spec"]["containers"][0];
    let mut command = scratch.command(&[]);
    for arg in container["args"].as_array().unwrap() {
        command.arg(arg.as_str().unwrap().replace("http://server", server_url));
    }
    command.env("SHOTCLOCK_HOME", scratch.path("pod"));
    command.env("SHOTCLOCK_TOKEN", container["env"][1]["value"].as_str().unwrap());
    scratch.spawn(command).allow(std::time::Duration::from_mins(2))
}

/// A pod's state folder is lost with it.
fn finish_pod(scratch: &Scratch, pod: Running<'_>) -> Ran {
    let ran = pod.output();
    eventually("only the server is left", || scratch.processes().len() == 1);
    scratch.sh("chmod -R u+w pod && rm -rf pod");
    ran
}

/// A stand-in that keeps Jobs. Each pod is a process with an empty home.
struct Cluster {
    api: Server,
    jobs: Arc<Mutex<Vec<Value>>>,
}

impl Cluster {
    fn start() -> Self {
        let jobs = Arc::<Mutex<Vec<Value>>>::default();
        let kept = jobs.clone();
        let api = Server::start(move |client| {
            let (head, body) = request_of(&client);
            kept.lock().unwrap().extend(serde_json::from_slice(&body).ok());
            respond(client, &json!({ "items": *kept.lock().unwrap() }).to_string());
            head
        });
        Self { api, jobs }
    }

    fn serve<'a>(&self, scratch: &'a Scratch) -> Served<'a> {
        scratch.write("pod.yaml", "spec: {containers: [{image: none}]}");
        let api = format!("--kube-api=http://127.0.0.1:{}", self.api.port);
        scratch.serve(&["--executor=kubernetes", "--pod-template=pod.yaml", "--link-url=http://server", &api])
    }

    fn run_pod(&self, number: usize, scratch: &Scratch, server_url: &str) -> Ran {
        finish_pod(scratch, self.start_pod(number, scratch, server_url))
    }

    fn start_pod<'a>(&self, number: usize, scratch: &'a Scratch, server_url: &str) -> Running<'a> {
        eventually("there is a Job", || self.jobs.lock().unwrap().len() > number);
        let job = self.jobs.lock().unwrap()[number].clone();
        start_pod(scratch, &job, server_url)
    }
}

pub fn a_review_runs_in_a_pod_with_the_rubric_that_was_sent(kind: &str) {
    let (scratch, model, reviewers_model) = reviewed_by_codex(kind);
    scratch.write("job.toml", scratch.read("job.toml").replace("workspace = 'work'", ""));
    let cluster = Cluster::start();
    let server = cluster.serve(&scratch);
    let sent = server.cli(&["run", "job.toml", "--detach", "--name", "reviewed"]);
    assert_eq!(sent.code, Some(0), "{sent:?}");
    scratch.sh("rm rubric.md");
    let ran = cluster.run_pod(0, &scratch, &server.url);
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_revised_and_passed(&server.ended("/v1/runs/reviewed", "succeeded"), &model, &reviewers_model);
    server.get("/v1/runs/reviewed/files/reviews/2/result.json").is(200);
}

/// A fallback and then a reviewer each wait until they are stopped, unless the agent has had a turn since.
fn with_agents_that_wait(kind: &str) -> (Scratch, Model) {
    let settings = "fallback = [{ kind = 'script', script = 'second.toml', on = ['auth'] }]\n\
                    review.agent = { kind = 'script', script = 'reviewer.toml' }";
    let (scratch, model) = job_for(kind, settings, [Step::status(401).times(20)]);
    scratch.write("job.toml", scratch.read("job.toml").replace("workspace = 'work'", ""));
    let second =
        "turn = [{ steps = [{ run = 'sleep 601' }] }, { steps = [] }, { steps = [{ run = 'touch done' }] }]";
    let reviewer =
        r#"turn = [{ steps = [{ run = 'test -e done || sleep 602' }, { report = '{"verdict": "pass"}' }] }]"#;
    (scratch.file("second.toml", second).file("reviewer.toml", reviewer), model)
}

fn await_program(scratch: &Scratch, text: &str) {
    eventually(text, || scratch.processes().iter().any(|(_, command)| command.contains(text)));
}

pub fn a_pod_is_cancelled_under_a_fallback_and_in_a_review_and_another_goes_on(kind: &str) {
    let (scratch, _model) = with_agents_that_wait(kind);
    let cluster = Cluster::start();
    let server = cluster.serve(&scratch);
    server.cli(&["run", "job.toml", "--detach", "--name", "stopped"]);
    for (number, waiting) in ["601", "602"].into_iter().enumerate() {
        let pod = cluster.start_pod(number, &scratch, &server.url);
        await_program(&scratch, &format!("sleep {waiting}"));
        server.cli(&["cancel", "stopped"]);
        finish_pod(&scratch, pod);
        server.ended("/v1/runs/stopped", "cancelled");
        let resumed = server.cli(&["resume", "stopped", "--detach"]);
        assert_eq!(resumed.code, Some(0), "{resumed:?}");
    }
    cluster.run_pod(2, &scratch, &server.url);
    let record = server.ended("/v1/runs/stopped", "succeeded");
    assert_eq!(
        (&record["attempts"][1]["outcome"], &record["reviews"][1]["verdict"]),
        (&json!("succeeded"), &json!("pass"))
    );
}

pub fn a_pod_that_is_killed_in_a_review_of_a_fallback_is_lost_and_leaves_nothing(kind: &str) {
    let (scratch, _model) = with_agents_that_wait(kind);
    scratch.write("second.toml", "turn = [{ steps = [] }]");
    let cluster = Cluster::start();
    let server = cluster.serve(&scratch);
    server.cli(&["run", "job.toml", "--detach", "--name", "killed"]);
    let pod = cluster.start_pod(0, &scratch, &server.url);
    await_program(&scratch, "sleep 602");
    eventually("the server knows of the review", || {
        !server.events("/v1/runs/killed", "review_started").is_empty()
    });
    pod.signal(Signal::KILL);
    finish_pod(&scratch, pod);
    cluster.jobs.lock().unwrap().clear();
    let record = server.ended("/v1/runs/killed", "runner_error/lost");
    assert_eq!(
        (&record["attempts"][0]["reason"], &record["attempts"][1]["reason"]),
        (&json!("auth"), &json!("lost"))
    );
}

pub fn a_fallback_parks_and_goes_on_in_another_pod(kind: &str) {
    let settings = "approvals = { ask = ['shell(touch second)'], park_after = '1s' }";
    let (scratch, _model, second_model) =
        handed_to_codex(kind, settings, vec![Step::bash("touch second").times(2)]);
    scratch.write("job.toml", scratch.read("job.toml").replace("workspace = 'work'", ""));
    let cluster = Cluster::start();
    let server = cluster.serve(&scratch);
    server.cli(&["run", "job.toml", "--detach", "--name", "handed"]);
    assert_eq!(cluster.run_pod(0, &scratch, &server.url).code, Some(75));
    server.cli(&["approve", "handed"]);
    let ran = cluster.run_pod(1, &scratch, &server.url);
    assert_eq!(ran.code, Some(0), "{ran:?}");

    let record = server.ended("/v1/runs/handed", "succeeded");
    assert_eq!((&record["agent"], record["attempts"].as_array().unwrap().len()), (&json!("codex"), 2));
    assert!(second_model.requests().pop().unwrap().contains("The run was parked"));
}

pub fn a_parked_session_goes_on_in_another_pod(kind: &str) {
    let deploy = Step::bash("echo deploy $(cat made)").times(if kind == "claude" { 1 } else { 2 });
    let settings = "approvals = { ask = ['shell(echo deploy *)'], park_after = '1s' }";
    let (scratch, model) = job_for(kind, settings, [Step::bash("printf 'a%s' bc > made"), deploy]);
    let cluster = Cluster::start();
    let server = cluster.serve(&scratch);
    let pod = |number| cluster.run_pod(number, &scratch, &server.url);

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

/// A pod has the mode `files`, in which the session lies in the home that a success frees and `setup` fills.
pub fn a_follow_up_goes_on_in_another_pod(kind: &str) {
    let steps = [
        Step::bash("echo first-$((6 * 7)) | tee one"),
        Step::text("first answer"),
        Step::bash("cp one two"),
        Step::text("second answer"),
    ];
    let settings =
        "sandbox.mode = 'files'\nsetup.command = 'mkdir -p ~/tool'\nvalidate.require_change = true";
    let (scratch, model) = job_for(kind, settings, steps);
    scratch.sh(
        "cd work; git init -q; git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m a",
    );
    let cluster = Cluster::start();
    let server = cluster.serve(&scratch);
    let mut job = to_send(&scratch);
    job["checkout"] = json!({ "url": scratch.path("work") });

    let path = server.submit(&job);
    cluster.run_pod(0, &scratch, &server.url);
    let first = server.ended(&path, "succeeded");
    server.post(&format!("{path}/resume"), json!({ "prompt": "copy it" })).is(200);
    let ran = cluster.run_pod(1, &scratch, &server.url);
    let second = server.ended(&path, "succeeded");
    assert_eq!(second["session_id"], first["session_id"], "{ran:?}");
    assert_eq!(second["changes"]["paths"], json!(["one", "two"]));
    assert!(["first-42", "copy it"].iter().all(|text| model.requests()[2].contains(text)));
    assert!(server.get(&format!("{path}/files/changes.patch")).text.contains("b/two"));
}
