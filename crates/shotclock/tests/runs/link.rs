//! `run --report-to`.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::json;
use shotclock_testkit::{Running, Scratch, eventually};

use crate::{in_repository, run, scratch, script, stand_in};

const REPORTER: &str = "made-up-reporter-token";
const RUN: &str = "/v1/runs/far";
const HANG: &str = "{ hang = true }";

fn hub() -> Scratch {
    scratch().env("SHOTCLOCK_REPORTER_TOKEN", REPORTER)
}

fn report<'a>(scratch: &'a Scratch, url: &str, token: &str) -> Running<'a> {
    let mut command = scratch.command(&["run", "job.toml", "--json", "--name", "far", "--report-to", url]);
    command.env("SHOTCLOCK_TOKEN", token);
    scratch.spawn(command)
}

/// Passes connections on to a server, except while it is cut.
struct Cable {
    url: String,
    /// `None` while it is cut.
    open: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Cable {
    fn to(address: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = address.to_owned();
        let cable = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            open: Arc::new(Some(Vec::new()).into()),
        };
        let open = cable.open.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut open = open.lock().unwrap();
                let Some((open, far)) = open.as_mut().zip(TcpStream::connect(&address).ok()) else {
                    continue;
                };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let mut from = from.try_clone().unwrap();
                    let mut to = to.try_clone().unwrap();
                    std::thread::spawn(move || {
                        (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))
                    });
                }
                open.extend([near, far]);
            }
        });
        cable
    }

    fn cut(&self) {
        let open = self.open.lock().unwrap().take();
        for end in open.unwrap_or_default() {
            _ = end.shutdown(Shutdown::Both);
        }
    }

    fn mend(&self) {
        *self.open.lock().unwrap() = Some(Vec::new());
    }
}

#[track_caller]
fn assert_same_folders(runner: &Scratch, hub: &Scratch) {
    let [ours, theirs] = [runner, hub].map(|side| {
        side.sh("cd state/runs/far && find . -type f ! -name result.json | sort | xargs sha256sum")
    });
    assert_eq!(ours, theirs);
    hub.must(&["verify", "far"]);
}

#[test]
fn a_reported_run_takes_commands_and_the_servers_copy_is_the_same() {
    let first = format!("{{ listen = true }}, {}, {{ report = 'draft' }}", run("echo two > kept"));
    let settings = "approvals.ask = ['shell(echo *)']\nreport = {}\nvalidate.command = 'test -e fixed'\nhooks.on_approval = 'notify.sh'";
    let runner = in_repository(script(
        settings,
        &[&first, &format!("{}, {{ report = 'final' }}", run("touch fixed"))],
    ));
    let runner = runner.program(
        "notify.sh",
        "echo $SHOTCLOCK_APPROVAL_URL > ../../../link.new; mv ../../../link.new ../../../link",
    );
    let hub = hub();
    let server = hub.serve(&["--public-url", "http://hub"]);
    let running = report(&runner, &server.url, REPORTER);
    server.await_state(RUN, "running");
    // The CLI beside the server need not know that the run is elsewhere.
    hub.must(&["send", "far", "go"]);
    runner.await_file("link");
    server.await_state(RUN, "waiting");
    let form = server.anonymous().with("content-type", "application/x-www-form-urlencoded");
    form.post(runner.read("link").trim().strip_prefix("http://hub").unwrap(), "decision=allow").is(200);
    server.post(&format!("{RUN}/approvals/a1"), json!({ "decision": "deny" })).is(409);

    assert_eq!(running.finish().ended("succeeded").record["warnings"], json!([]));
    assert_eq!(server.ended(RUN, "succeeded")["iterations"], 2);
    assert_same_folders(&runner, &hub);
    assert!(server.get("/runs/far").text.contains("+two"));
}

#[test]
fn with_its_link_cut_a_run_keeps_its_limits_and_then_catches_up() {
    let steps = format!(
        "{}, {{ say = 'offline' }}, {HANG}",
        run("touch started; until [ -e cut ]; do sleep 0.01; done")
    );
    let runner = script("limits.idle = '1s'", &[&steps]);
    let hub = hub();
    let server = hub.serve(&[]);
    let cable = Cable::to(server.address());
    let running = report(&runner, &cable.url, REPORTER);
    server.await_state(RUN, "running");
    runner.await_agent_file("started");
    cable.cut();
    runner.write(&runner.agent_file("cut"), "");
    runner.await_file("state/runs/far/result.json");
    assert_eq!(runner.processes().len(), 1);

    let server =
        server.restart(|| assert_eq!(hub.shotclock(&["show", "far", "--json"]).record["state"], "running"));
    cable.mend();
    assert_eq!(running.finish().ended("timed_out/idle").record["warnings"], json!([]));
    server.ended(RUN, "timed_out/idle");
    assert_same_folders(&runner, &hub);
}

#[test]
fn a_cancel_waits_for_the_link_and_a_resume_is_reported_too() {
    let runner = script("", &[HANG, "{ say = 'back' }"]);
    let hub = hub();
    let server = hub.serve(&[]);
    let cable = Cable::to(server.address());
    // Down from the start.
    cable.cut();
    let running = report(&runner, &cable.url, REPORTER);
    eventually("the agent is up", || {
        runner.shotclock(&["logs", "far", "--json"]).stdout.contains("session_id")
    });
    cable.mend();
    server.await_state(RUN, "running");
    cable.cut();
    let cancelling = hub.spawn(hub.command(&["cancel", "far"]));
    eventually("the cancel is stored", || {
        hub.read("state/private/far/tether.json").contains(r#""cancels":1"#)
    });
    let server = server.restart(|| cable.mend());
    running.finish().ended("cancelled");
    assert!(cancelling.output().stderr.contains("ended: cancelled"));

    server.post(&format!("{RUN}/resume"), "").is_problem(409, "where it was started");
    runner.resume(&[]).ended("succeeded");
    server.ended(RUN, "succeeded");
    assert_same_folders(&runner, &hub);
}

#[test]
fn a_run_that_stays_silent_past_its_worst_case_is_lost() {
    let runner = script("limits = { total = '4s', grace = '100ms', idle = 'off' }", &[HANG]);
    let hub = hub();
    let server = hub.serve(&[]);
    let running = report(&runner, &server.url, REPORTER);
    server.await_state(RUN, "running");
    running.signal(Signal::STOP);
    assert!(
        server.ended(RUN, "runner_error/lost")["message"].as_str().unwrap().contains("nothing was heard")
    );
    running.signal(Signal::CONT);
    assert!(running.finish().ended("timed_out/total").warned("the server's copy of the run is incomplete"));
    server.ended(RUN, "runner_error/lost");
}

#[test]
fn a_reporter_reaches_only_its_own_run_and_the_agent_never_has_the_token() {
    let runner = script(
        "sandbox.mode = 'files'",
        &[&format!("{}, {HANG}", run("env; cat /proc/*/environ $SHOTCLOCK_OUTPUT_DIR/../report-to.json"))],
    );
    let hub = hub();
    let server = hub.serve(&[]);
    report(&runner, &server.url, "wrong").output().refused(&["--report-to", "token"]);
    assert_eq!(runner.sh("ls state/runs state/private"), "state/private:\n\nstate/runs:\n");
    let _running = report(&runner, &server.url, REPORTER);
    eventually("the call is reported", || {
        server.get(RUN).status == 200 && !server.events(RUN, "tool_ended").is_empty()
    });
    let seen = server.events(RUN, "tool_ended")[0].to_string();
    assert!(
        seen.contains("SHOTCLOCK_RUN=far") && !seen.contains("SHOTCLOCK_TOKEN") && !seen.contains("is_pod"),
        "{seen}"
    );

    report(&script("", &[HANG]), &server.url, REPORTER).output().refused(&["exists already"]);
    server.with_token(REPORTER).post("/v1/links/far/events?longest_seconds=1", "").is(401);
    let address: serde_json::Value =
        serde_json::from_str(&runner.read("state/private/far/report-to.json")).unwrap();
    let link = server.with_token(address["key"].as_str().unwrap());
    link.get(RUN).is(401);
    link.get("/v1/links/far/parcel").is(403);
    // A second start would make the copy pass for another run, and be handed that run's approval links.
    let receipt = link.post("/v1/links/far/events?longest_seconds=60", "").json;
    let start = runner.sh("head -n 1 state/runs/far/events.jsonl | cut -d, -f3-");
    let forged =
        format!(r#"{{"seq":{},"prev":{},{start}"#, receipt["seq"].as_u64().unwrap() + 1, receipt["head"]);
    link.post("/v1/links/far/events?longest_seconds=60", forged).is_problem(409, "does not follow");
    link.post("/v1/links/far/events?longest_seconds=60", "{\"seq\":99}\n").is_problem(409, "does not follow");
    for name in ["events.jsonl", "result.json", "..%2Fother", "%2Ftmp%2Fx"] {
        link.call("PUT", &format!("/v1/links/far/files/{name}"), "x").is(400);
    }
}

#[test]
fn a_run_that_was_resumed_and_has_ended_behind_a_cut_link_is_not_stopped_by_a_late_cancel() {
    let runner = script("hooks.on_end = 'end.sh'", &["{ fail = { message = 'no' } }", "{ say = 'yes' }"])
        .program("end.sh", "exit 3");
    let hub = hub();
    let server = hub.serve(&[]);
    let cable = Cable::to(server.address());
    report(&runner, &cable.url, REPORTER).finish().ended("agent_error/failed");
    cable.cut();
    let resumed = runner.spawn(runner.command(&["resume", "far", "--json"]));
    eventually("its hook has run", || {
        let ran = runner.shotclock(&["show", "far", "--json"]);
        ran.record["outcome"] == "succeeded"
            && runner.has("state/runs/far/result.json")
            && runner.read("state/runs/far/result.json").contains("on_end")
    });
    runner.shotclock(&["cancel", "far"]).refused(&["already ended"]);
    cable.mend();
    resumed.finish().ended("succeeded");
    assert!(
        server.ended(RUN, "succeeded")["warnings"].to_string().contains("hooks.on_end exited with code 3")
    );
}

#[test]
fn a_cancel_does_not_wait_behind_a_message_while_a_hook_holds_up_the_start() {
    let hub = hub();
    let server = hub.serve(&[]);
    let runner = script("hooks.before = './hook'", &[HANG])
        .program("hook", "touch $SHOTCLOCK_WORKSPACE/started; sleep 600");
    let running = report(&runner, &server.url, REPORTER);
    runner.await_file("work/started");
    // Whether or not the message is taken, the cancel must get through.
    let sent = hub.shotclock(&["send", "far", "one more thing"]);
    hub.must(&["cancel", "far"]);
    let ran = running.finish().ended("cancelled");
    assert_eq!(sent.code, Some(0), "{sent:?}");
    assert_eq!(ran.events("message_accepted").len(), 1);
}

#[test]
fn a_call_reaches_the_servers_copy_whatever_its_input() {
    for value in [format!("{}{}", "[".repeat(128), "]".repeat(128)), "1e999".into()] {
        let call = format!(r#"{{"type":"tool_use","id":"c","name":"Awkward","input":{{"n":{value}}}}}"#);
        let line = format!(r#"{{"type":"assistant","message":{{"content":[{call}]}}}}"#);
        let runner = stand_in("", &format!("begin; emit '{line}'; answer c; say after; result ''"));
        let hub = hub();
        let server = hub.serve(&[]);
        let ran = report(&runner, &server.url, REPORTER).finish().ended("succeeded");
        assert_eq!(ran.record["warnings"], json!([]));
        server.ended(RUN, "succeeded");
        assert_same_folders(&runner, &hub);
        assert!(hub.read("state/runs/far/events.jsonl").contains(&value));
    }
}
