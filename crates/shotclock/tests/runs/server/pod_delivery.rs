//! A pull request from a pod. The test starts what a cluster would: the runner, with the Job's token and an empty home.

use shotclock_testkit::forge::{Flavor, Forge, TOKEN};
use shotclock_testkit::{Api, Ran, Scratch, Served, eventually};

use super::storage::{FakeCluster, serve_pods};
use crate::{in_repository, run, scratch};

const RUN: &str = "/v1/runs/r";

/// Plays the pod of the one Job in `cluster`, and waits until the server has deleted that.
fn play_pod(node: &Scratch, server: &Served<'_>, cluster: &FakeCluster) -> Ran {
    let jobs = || Api::new(&cluster.url()).get("/jobs").json["items"].clone();
    eventually("there is a Job", || jobs()[0].is_object());
    let job = jobs()[0].clone();
    assert!(!job.to_string().contains(TOKEN));
    let variables = job["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
    let link = variables.iter().find(|variable| variable["name"] == "SHOTCLOCK_TOKEN").unwrap();

    node.sh("rm -rf state");
    let mut command = node.command(&["run", "--report-to", &server.url, "--queued", "r"]);
    command.env("SHOTCLOCK_TOKEN", link["value"].as_str().unwrap());
    let ran = cluster.with_pods(|| node.spawn(command).output());
    eventually("the Job is deleted", || jobs()[0].is_null());
    ran
}

#[test]
fn a_pod_clones_and_pushes_with_its_own_token_and_a_later_pod_completes_the_delivery() {
    let forge = Forge::start(Flavor::GitHub);
    let node = in_repository(scratch()).env("GH_TOKEN", TOKEN);
    node.sh(&format!("git -C work push -q {} main", forge.repository().display()));
    let (hub, cluster) = (scratch(), FakeCluster::start());
    let server = serve_pods(&hub, &cluster, "1");

    let look = run("echo two > kept; { env; git config -l; cat /proc/*/environ; } | tr a-z A-Z > seen");
    let mut job = Api::job(&[&look, &run("echo three >> kept")]);
    job["checkout"] = serde_json::json!({ "url": forge.remote_url(), "depth": 1 });
    job["deliver"] = serde_json::json!({
        "branch": "shotclock/{{run}}", "push": "origin", "pull_request": { "api_url": forge.api_url() },
    });
    server.post("/v1/runs?id=r", job).is(201);
    forge.state().refuses_pushes = true;
    play_pod(&node, &server, &cluster);
    server.ended(RUN, "undelivered/push");

    forge.state().refuses_pushes = false;
    server.post(&format!("{RUN}/resume"), "");
    play_pod(&node, &server, &cluster);
    assert!(server.ended(RUN, "succeeded")["delivery"]["pull_request"].is_string());
    assert_eq!(server.events(RUN, "agent_started").len(), 1);
    let seen = forge.git("show origin/shotclock/r:seen");
    assert!(seen.contains("SHOTCLOCK_RUN=R") && !seen.contains(&TOKEN.to_uppercase()), "{seen}");

    server.post(&format!("{RUN}/resume"), serde_json::json!({ "prompt": "more" }));
    play_pod(&node, &server, &cluster);
    server.ended(RUN, "succeeded");
    assert_eq!(forge.git("show origin/shotclock/r:kept origin/shotclock/r~:kept"), "two\nthree\ntwo\n");
    assert_eq!(forge.state().pull_requests.len(), 1);
}
