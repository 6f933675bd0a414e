//! A state folder that is damaged, removed or written by a later release.

use std::io::Write;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rustix::fs::inotify;
use serde_json::json;
use shotclock_testkit::server::{Server, request_of, respond};
use shotclock_testkit::{Api, Scratch, Served, eventually};

use super::HANG;
use crate::{scratch, script};

const GREETING: &str = "{ say = 'hi' }";

/// The flags of a server that makes its pods in `cluster`.
fn pod_flags(scratch: &Scratch, cluster: &FakeCluster) -> Vec<String> {
    scratch.write("pod.yaml", "spec: { containers: [{ name: run, image: shotclock }] }");
    let template = scratch.path("pod.yaml").display().to_string();
    let flags = ["--executor", "kubernetes", "--pod-template", &template, "--kube-api", &cluster.url()];
    flags.into_iter().chain(["--link-url", &cluster.url()]).map(String::from).collect()
}

/// A Kubernetes API that lists the Jobs that were made and not deleted, and starts no pods.
pub(super) struct FakeCluster {
    server: Server,
    lists_pods: Arc<AtomicBool>,
}

impl FakeCluster {
    pub fn start() -> Self {
        Self::after_conflicts(0)
    }

    /// Lists a pod for each Job while `play` stands in for its runner.
    pub fn with_pods<T>(&self, play: impl FnOnce() -> T) -> T {
        self.lists_pods.store(true, Ordering::SeqCst);
        let result = play();
        self.lists_pods.store(false, Ordering::SeqCst);
        result
    }

    /// The first `conflicts` Jobs are not made, as when two race for a quota.
    fn after_conflicts(conflicts: usize) -> Self {
        let lists_pods = Arc::new(AtomicBool::new(false));
        let has_pods = lists_pods.clone();
        let attempts = AtomicUsize::new(0);
        let jobs = std::sync::Mutex::new(Vec::<serde_json::Value>::new());
        let server = Server::start(move |client| {
            let (head, body) = request_of(&client);
            let mut jobs = jobs.lock().unwrap();
            if head.starts_with("POST") && attempts.fetch_add(1, Ordering::Relaxed) < conflicts {
                _ = (&client)
                    .write_all(b"HTTP/1.1 409 Conflict\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
                return "a conflict".into();
            } else if head.starts_with("POST") {
                jobs.push(serde_json::from_slice(&body).unwrap());
            } else if head.starts_with("DELETE") {
                jobs.clear();
            }
            let pods = jobs
                .iter()
                .filter(|_| has_pods.load(Ordering::SeqCst))
                .map(|job| job["spec"]["template"].clone());
            let items = if head.contains("/jobs") { json!(*jobs) } else { pods.collect() };
            respond(&client, &json!({ "items": items }).to_string());
            head.lines().next().unwrap_or_default().to_owned()
        });
        Self { server, lists_pods }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.server.port)
    }

    /// The first lines of the requests since the last call, once `count` of them begin with `start`.
    fn await_requests(&self, start: &str, count: usize) -> Vec<String> {
        let mut seen = Vec::new();
        eventually(&format!("the cluster has seen {start}"), || {
            seen.extend(self.server.seen());
            seen.iter().filter(|line| line.starts_with(start)).count() >= count
        });
        seen
    }
}

pub(super) fn serve_pods<'a>(scratch: &'a Scratch, cluster: &FakeCluster, max_runs: &str) -> Served<'a> {
    let flags = pod_flags(scratch, cluster);
    let mut flags: Vec<_> = flags.iter().map(String::as_str).collect();
    flags.extend(["--max-runs", max_runs]);
    scratch.serve(&flags)
}

#[test]
fn a_pods_run_whose_file_cannot_be_read_stays_in_the_queue_and_the_file_is_named() {
    let scratch = scratch();
    let cluster = FakeCluster::start();
    let server = serve_pods(&scratch, &cluster, "0");
    server.post("/v1/runs?id=pod", Api::job(&[GREETING])).is(201);
    let intact = scratch.read("state/private/pod/tether.json");
    scratch.write("state/private/pod/tether.json", "{");

    // The queue starts the oldest first, so it has passed over that run once a later one has ended.
    let server = server.restart_with(&["--max-runs", "1"]);
    server.ended(&server.submit(&Api::job(&[GREETING])), "succeeded");
    assert_eq!(server.get("/v1/runs/pod").json["state"], "queued");
    assert_eq!(
        server.process.stderr_so_far().matches("run pod stays in the queue: could not read").count(),
        1
    );
    server.post("/v1/runs/pod/messages", json!({ "text": "hi" })).is_problem(500, "tether.json");

    let flags = pod_flags(&scratch, &cluster);
    let server = server.restart_with(&flags.iter().map(String::as_str).collect::<Vec<_>>());
    server.get("/v1/runs").is(200);
    scratch.write("state/private/pod/tether.json", intact);
    cluster.await_requests("POST", 1);
}

#[test]
fn the_job_of_a_run_whose_file_cannot_be_read_is_not_deleted() {
    let scratch = scratch();
    let cluster = FakeCluster::start();
    let server = serve_pods(&scratch, &cluster, "1");
    server.post("/v1/runs?id=pod", Api::job(&[GREETING])).is(201);
    eventually("its Job is made", || {
        scratch.read("state/private/pod/tether.json").contains(r#""is_made":true"#)
    });
    scratch.write("state/private/pod/tether.json", "{");
    cluster.server.seen();

    let seen = cluster.await_requests("GET /apis/batch", 2);
    assert!(!seen.iter().any(|line| line.starts_with("DELETE")), "{seen:?}");
    assert!(server.process.stderr_so_far().contains("tether.json"));
    // A 401 would tell the pod to give its link up for good.
    server.with_token("any").post("/v1/links/pod/orders", "{}").is_problem(500, "tether.json");
}

#[test]
fn a_request_digest_that_cannot_be_read_is_not_taken_for_another_body() {
    let scratch = scratch();
    let server = scratch.serve(&["--max-runs", "0"]);
    let keyed = server.with("idempotency-key", "k");
    keyed.post("/v1/runs?id=a", Api::job(&[HANG])).is(201);
    scratch.sh("rm state/private/a/request && mkdir state/private/a/request");
    keyed.post("/v1/runs?id=a", Api::job(&[HANG])).is_problem(500, "private/a/request");
}

#[test]
fn a_key_that_cannot_be_read_is_named_and_not_replaced() {
    let scratch = scratch().file("state/private/.server/key", b"\xff\xfe");
    let server = scratch.spawn(scratch.command(&["serve", "--listen", "127.0.0.1:0"]));
    eventually("the server has said something", || server.stderr_so_far().contains('\n'));
    let said = server.stderr_so_far();
    assert!(said.contains("could not read"), "{said}");
    assert!(said.contains(".server/key"), "{said}");
    assert_ne!(server.output().code, Some(0));
    assert_eq!(std::fs::read(scratch.path("state/private/.server/key")).unwrap(), b"\xff\xfe");
}

#[test]
fn runs_still_start_after_their_folder_was_removed_or_moved() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    for removal in ["true", "rm -r state/runs", "mv state/runs state/old", "rm -r state"] {
        scratch.sh(removal);
        server.ended(&server.submit(&Api::job(&[GREETING])), "succeeded");
        assert_eq!(server.get("/v1/runs").json["runs"].as_array().unwrap().len(), 1, "{removal}");
        server.get("/healthz").is(200);
    }
}

#[test]
fn a_server_that_cannot_keep_runs_is_unhealthy_and_takes_none() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    scratch.sh("rm -r state/runs && touch state/runs");
    server.anonymous().get("/healthz").is_problem(503, "cannot keep runs");
    server.post("/v1/runs", Api::job(&[GREETING])).is_problem(503, "state/runs");

    scratch.sh("rm state/runs");
    server.anonymous().get("/healthz").is(200);
    server.ended(&server.submit(&Api::job(&[GREETING])), "succeeded");
}

/// Starts the copy of the run `id`, as a link does, and returns a client with the link's token.
fn register_link(server: &Api, id: &str) -> Api {
    let origin = script("", &[GREETING]);
    origin.must(&["run", "job.toml", "--name", id]);
    let journal = origin.read(&format!("state/runs/{id}/events.jsonl"));
    let first_line = journal.split_inclusive('\n').next().unwrap();
    let hello = json!({ "key": "link", "job": "", "first_line": first_line, "longest_seconds": 600 });
    server.post("/v1/links", hello).is(200);
    server.with_token("link")
}

/// Makes a run read as one that a later release began. The journal must have one line, or its chain breaks.
fn raise_version(scratch: &Scratch, id: &str) {
    scratch.sh(&format!(r#"sed -i 's/"version":"[^"]*"/"version":"99.0.0"/' state/runs/{id}/events.jsonl"#));
}

#[test]
fn a_link_cannot_add_a_file_to_a_run_of_a_later_release() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let link = register_link(&server, "later");
    let _server = server.restart(|| raise_version(&scratch, "later"));

    link.call("PUT", "/v1/links/later/files/agent.log", "text").is_problem(409, "newer shotclock");
    assert!(!scratch.has("state/runs/later/agent.log"));
}

/// A folder has to be opened to be synced, and inotify reports that.
#[test]
fn the_folders_of_an_upload_are_opened_for_syncing_after_its_rename() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let link = register_link(&server, "linked");
    scratch.sh("mkdir -p state/runs/linked/iterations/1");
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    let flags = inotify::WatchFlags::OPEN | inotify::WatchFlags::MOVED_TO;
    let folders = ["iterations/1", "iterations"].map(|name| {
        inotify::add_watch(&watcher, scratch.path("state/runs/linked").join(name), flags).unwrap()
    });
    link.call("PUT", "/v1/links/linked/files/iterations/1/feedback.txt", "text").is(204);

    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut events = inotify::Reader::new(&watcher, &mut buffer);
    let mut opened_since_rename = Vec::new();
    while let Ok(event) = events.next() {
        if event.events().contains(inotify::ReadFlags::MOVED_TO) {
            opened_since_rename.clear();
        } else if event.file_name().is_none() {
            opened_since_rename.push(event.wd());
        }
    }
    assert_eq!(opened_since_rename, folders);
}

#[test]
fn a_job_whose_making_meets_a_conflict_is_made_again() {
    let (scratch, cluster) = (scratch(), FakeCluster::after_conflicts(1));
    let server = serve_pods(&scratch, &cluster, "1");
    server.post("/v1/runs?id=r", Api::job(&[GREETING])).is(201);
    cluster.await_requests("POST", 1);
    assert_eq!(server.get("/v1/runs/r").json["state"], "queued");
}
