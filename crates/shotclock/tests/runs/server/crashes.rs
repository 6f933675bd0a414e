//! SIGKILL of a busy server.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use shotclock_testkit::{Answer, Api, Served, eventually};

use super::{allow, asking};
use crate::scratch;

const LIVE: usize = 200;
const QUEUED: usize = 30;

/// Does `work` for each run on several threads, and kills the server three times in the middle of that.
fn amid_kills<'a>(mut server: Served<'a>, work: impl Fn(usize) + Sync) -> Served<'a> {
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < LIVE + QUEUED);
    std::thread::scope(|scope| {
        let workers = [(); 4].map(|()| {
            scope.spawn(|| std::iter::repeat_with(take).map_while(|number| number).for_each(&work))
        });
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

/// With whether an earlier attempt went unanswered.
fn insist(api: &Api, path: &str, body: &Value) -> (Answer, bool) {
    let (mut answer, mut attempts) = (None, 0);
    eventually("the server answers", || {
        (answer, attempts) = (api.attempt("POST", path, &body.to_string()), attempts + 1);
        answer.is_some()
    });
    (answer.unwrap(), attempts > 1)
}

#[test]
fn under_200_live_runs_and_a_queue_no_run_event_or_decision_is_lost_and_none_starts_twice() {
    let scratch = scratch();
    let server = scratch.serve(&["--max-runs", &LIVE.to_string()]);
    let (api, mut job) =
        (Api::clone(&server), asking(&format!("echo $SHOTCLOCK_RUN >> {}", scratch.path("calls").display())));
    job["sandbox"] = json!({ "mode": "none" });
    let server = amid_kills(server, |number| {
        _ = insist(&api.with("idempotency-key", "k"), &format!("/v1/runs?id=r{number}"), &job).0.is(201)
    });

    let ids = |state: &str| -> Vec<String> {
        let page = api.get(&format!("/v1/runs?limit=1000&state={state}")).json;
        page["runs"].as_array().unwrap().iter().rev().map(|run| run["run"].as_str().unwrap().into()).collect()
    };
    eventually("the most are live", || {
        api.get("/metrics").text.contains(&format!("shotclock_approvals_pending {LIVE}\n"))
    });
    let (waiting, queued) = (ids("waiting"), ids("queued"));
    assert_eq!((waiting.len(), queued.len()), (LIVE, QUEUED));

    let (all, mut watched) = ([waiting, queued].concat(), Vec::<Value>::new());
    let last = format!("/v1/runs/{}/events", all[LIVE - 1]);
    let stream = api.stream(&last);
    let server = amid_kills(server, |number| {
        let path = format!("/v1/runs/{}", all[number]);
        api.await_state(&path, "waiting");
        let (answer, is_repeated) = insist(&api, &format!("{path}/approvals/a1"), &allow());
        assert!(answer.status == 200 || (is_repeated && answer.status == 409), "{answer:?}");
    });

    watched.extend(stream);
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
