//! SIGKILL of a busy server.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use shotclock_testkit::{Answer, Api, Served, eventually};

use super::{allow, asking, ids_in};
use crate::scratch;

const LIVE: usize = 200;
const QUEUED: usize = 30;

/// Does `work` for each run on several threads, and kills the server three times in the middle of that.
fn amid_kills<'a>(mut server: Served<'a>, work: impl Fn(usize) + Sync) -> Served<'a> {
    let next = AtomicUsize::new(0);
    let work_until_done = || {
        loop {
            let number = next.fetch_add(1, Ordering::Relaxed);
            if number >= LIVE + QUEUED {
                break;
            }
            work(number);
        }
    };
    std::thread::scope(|scope| {
        let workers = [(); 4].map(|()| scope.spawn(work_until_done));
        for quarter in 1..4 {
            eventually("more is done", || {
                next.load(Ordering::Relaxed) > quarter * LIVE / 4
                    || workers.iter().any(|worker| worker.is_finished())
            });
            server = server.restart(|| {});
        }
        server
    })
}

/// The answer to a request that was sent until it got one.
struct Retried {
    answer: Answer,
    attempts: u32,
}

fn post_until_answered(api: &Api, path: &str, body: &Value) -> Retried {
    let mut answer = None;
    let mut attempts = 0;
    eventually("the server answers", || {
        attempts += 1;
        answer = api.attempt("POST", path, &body.to_string());
        answer.is_some()
    });
    Retried { answer: answer.unwrap(), attempts }
}

#[test]
fn under_200_live_runs_and_a_queue_no_run_event_or_decision_is_lost_and_none_starts_twice() {
    let scratch = scratch();
    let server = scratch.serve(&["--max-runs", &LIVE.to_string()]);
    let api = Api::clone(&server);
    let mut job = asking(&format!("echo $SHOTCLOCK_RUN >> {}", scratch.path("calls").display()));
    job["sandbox"] = json!({ "mode": "none" });
    let server = amid_kills(server, |number| {
        let keyed = api.with("idempotency-key", "k");
        post_until_answered(&keyed, &format!("/v1/runs?id=r{number}"), &job).answer.is(201);
    });

    let oldest_first = |state: &str| {
        let mut ids = ids_in(&api.get(&format!("/v1/runs?limit=1000&state={state}")).json);
        ids.reverse();
        ids
    };
    eventually("the most are live", || {
        api.get("/metrics").text.contains(&format!("shotclock_approvals_pending {LIVE}\n"))
    });
    let waiting = oldest_first("waiting");
    let queued = oldest_first("queued");
    assert_eq!(waiting.len(), LIVE);
    assert_eq!(queued.len(), QUEUED);

    let all = [waiting, queued].concat();
    let last = format!("/v1/runs/{}/events", all[LIVE - 1]);
    let stream = api.stream(&last);
    let server = amid_kills(server, |number| {
        let path = format!("/v1/runs/{}", all[number]);
        api.await_state(&path, "waiting");
        let Retried { answer, attempts } =
            post_until_answered(&api, &format!("{path}/approvals/a1"), &allow());
        assert!(answer.status == 200 || (attempts > 1 && answer.status == 409), "{answer:?}");
    });

    let mut watched: Vec<Value> = stream.collect();
    watched.extend(api.with("last-event-id", &watched.len().to_string()).stream(&last));
    assert_eq!(watched, api.stream(&last).collect::<Vec<_>>());
    for id in &all {
        let path = format!("/v1/runs/{id}");
        server.ended(&path, "succeeded");
        let journal = scratch.read(&format!("state/runs/{id}/events.jsonl"));
        let count = |kind: &str| journal.matches(&format!(r#""type":"{kind}""#)).count();
        assert_eq!(["run_dequeued", "agent_started", "approval_resolved"].map(count), [1; 3], "{journal}");
    }
    assert_eq!(scratch.sh("wc -l < calls; sort -u calls | wc -l"), format!("{0}\n{0}\n", LIVE + QUEUED));
}
