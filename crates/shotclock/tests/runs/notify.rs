//! `[notify]`, and the endings that no runner is there to announce.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use shotclock_testkit::server::{Server, request_of, respond};
use shotclock_testkit::{Api, Ran, Scratch, Served, eventually};

use self::receiver::{PATH, Receiver};
use crate::{DIRECT, command, in_repository, run, scratch, script};

pub mod receiver;

const NOTIFY: &str = "notify.url = '${HOOK_URL}'";
const ON_END: &str = "hooks.on_end = 'end.sh'";
const COUNT: &str = "jq -r .outcome >> $HOME/ended";
const HANG: &str = "{ hang = true }";
const PARK: &str = "approvals = { ask = ['shell(echo deploy*)'], park_after = '100ms' }";

/// Starts the job as `r` with variables that later commands lack, and kills its runner once the agent has made `made`.
fn lose(scratch: &Scratch, receiver: &Receiver) {
    let mut start = scratch.command(&["run", "job.toml", "--detach", "--name", "r"]);
    start.env("HOOK_URL", receiver.url()).env("TEAM", "blue");
    assert_eq!(scratch.spawn(start).output().code, Some(0));
    scratch.await_agent_file("made");
    kill(scratch, "--detach");
    await_quiet(scratch);
}

fn kill(scratch: &Scratch, argument: &str) {
    let (process, _) =
        scratch.processes().into_iter().find(|(_, command)| command.contains(argument)).unwrap();
    kill_process(process, Signal::KILL).unwrap();
}

fn stop(server: Served<'_>) {
    server.process.signal(Signal::KILL);
    server.process.output();
}

fn await_quiet(scratch: &Scratch) {
    eventually("every process is gone", || scratch.processes().is_empty());
}

fn making_a_file(settings: &str) -> Scratch {
    script(&format!("{NOTIFY}\n{settings}"), &[&format!("{}, {HANG}", run("echo new > made")), ""])
}

fn show(scratch: &Scratch) -> Ran {
    scratch.shotclock(&["show", "r", "--json"])
}

#[test]
fn an_ending_is_posted_once_and_signed_and_outlasts_a_busy_receiver() {
    let receiver = Receiver::answering(&[503, 429]);
    let scratch = script(
        &format!("{NOTIFY}\nnotify.secret_env = 'HOOK_KEY'"),
        &[r#"{ say = "Fixed.\n<!channel> @all" }"#],
    )
    .env("HOOK_URL", receiver.url())
    .env("HOOK_KEY", "whsec_YWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFh");
    let ran = scratch.run().ended("succeeded");
    scratch.must(&["ls"]);
    await_quiet(&scratch);

    let [first, _, last] = receiver.posts().try_into().unwrap();
    assert_eq!((first.header("webhook-id"), &first.body), (last.header("webhook-id"), &last.body));
    assert_eq!(last.json()["record"], ran.record);
    assert!(last.json()["text"].as_str().unwrap().ends_with("`Fixed. ‹!channel› ＠all`"), "{last:?}");
    last.assert_signed_with(&[b'a'; 24]);
}

#[test]
fn a_webhook_that_fails_leaves_a_warning_and_its_url_is_nowhere() {
    for (statuses, tries) in [(&[404][..], 1..=1), (&[307], 1..=1), (&[500; 9], 1..=3)] {
        let receiver = Receiver::answering(statuses);
        let settings = format!("notify = {{ url = '{}', timeout = '3s' }}\n{ON_END}", receiver.url());
        let scratch = script(&settings, &[""]).program("end.sh", &format!("echo {}; exit 1", receiver.url()));
        let ran = scratch.run().ended("succeeded");
        assert!(ran.warned("notify.url was not told") && ran.warned("hooks.on_end exited"), "{ran:?}");
        assert!(tries.contains(&receiver.posts().len()));
        assert!(!format!("{ran:?}").contains(PATH));
        assert_eq!(scratch.sh(&format!("grep -rl {PATH} state/runs state/private/*/runner.log; true")), "");
        scratch.must(&["verify", "last"]);
    }
}

#[test]
fn the_agent_finds_the_url_in_no_variable_and_no_file() {
    for mode in ["full", "files"] {
        let receiver = Receiver::answering(&[]);
        let look = "(env; cat \"$(cat state-path)\"/private/*/announce.json) 2>&1 | grep -c 'T000[/]'; true";
        let scratch =
            command(&format!("{NOTIFY}\nsandbox.mode = '{mode}'"), look).env("HOOK_URL", receiver.url());
        scratch.write("work/state-path", scratch.path("state").to_str().unwrap());
        assert_eq!(scratch.run().ended("succeeded").text("summary").trim(), "0");
    }
}

#[test]
fn a_webhook_that_cannot_be_used_is_refused_before_anything_starts() {
    for (settings, hint) in [
        ("notify.url = '${UNSET}'", "UNSET is not set"),
        ("notify.url = 'chat.example.com/made-up'", "not a URL"),
        ("notify.url = 'http://127.0.0.1:99999/made-up'", "not a URL"),
        ("notify.url = 'http://127.0.0.1:1/${SHOTCLOCK_HOME}'", "belong to the runner"),
        ("notify = { url = '${HOOK_URL}', secret_env = 'HOOK_URL' }", "Base64"),
        ("notify = { url = '${HOOK_URL}', on = ['started'] }", "notify.on"),
        ("notify.url = '${HOOK_URL}'\nenv.pass = ['HOOK_URL']", "to the agent"),
    ] {
        let scratch = script(settings, &[""]).env("HOOK_URL", "http://127.0.0.1:1/made-up");
        scratch.run().refused(&[hint]);
        assert!(!scratch.has("state/runs"));
    }
}

#[test]
fn a_killed_runners_ending_is_announced_once_by_commands_that_lack_its_variables() {
    let receiver = Receiver::answering(&[]);
    let hook = "echo $GROUP $(cat $SHOTCLOCK_WORKSPACE/made) $(grep -c +new $SHOTCLOCK_PATCH) >> $HOME/ended";
    let scratch = making_a_file(&format!("{ON_END}\nenv.host.GROUP = '${{TEAM}}'")).program("end.sh", hook);
    lose(&scratch, &receiver);

    // The receiver answers nobody meanwhile, and no command waits for it.
    let held = receiver.hold();
    for listing in [(); 4].map(|()| scratch.spawn(scratch.command(&["ls"]))) {
        assert!(listing.output().stdout.contains("lost"));
    }
    assert!(!scratch.has("home/ended"));
    drop(held);
    await_quiet(&scratch);
    scratch.wait().ended("runner_error/lost");

    assert_eq!(receiver.statuses(), ["runner_error"]);
    assert_eq!(scratch.read("home/ended"), "blue new 1\n");
    assert_eq!(scratch.sh(&format!("grep -rl {PATH} state; true")), "");
    scratch.must(&["verify", "r"]);
}

#[test]
fn a_lost_ending_is_announced_before_a_resume_an_apply_or_a_removal() {
    for (args, expected) in [
        (&["resume", "r"][..], &["runner_error", "succeeded"][..]),
        (&["apply", "r"], &["runner_error"]),
        (&["rm", "r"], &["runner_error"]),
        (&["prune", "--older-than", "0s"], &["runner_error"]),
    ] {
        let receiver = Receiver::answering(&[]);
        let scratch = making_a_file("").env("HOOK_URL", receiver.url());
        lose(&scratch, &receiver);
        scratch.must(args);
        assert_eq!(receiver.statuses(), expected);
    }
}

#[test]
fn a_resume_or_a_removal_waits_for_an_announcement_that_is_under_way() {
    for (command, expected) in [("resume", &["runner_error", "succeeded"][..]), ("rm", &["runner_error"])] {
        let receiver = Receiver::answering(&[]);
        let hook = "touch $HOME/began; sleep 2";
        let scratch = making_a_file(ON_END).program("end.sh", hook).env("HOOK_URL", receiver.url());
        lose(&scratch, &receiver);
        scratch.must(&["ls"]);
        scratch.await_file("home/began");
        scratch.must(&[command, "r"]);
        assert_eq!(receiver.statuses(), expected);
    }
}

#[test]
fn the_next_run_of_a_job_that_notifies_finds_a_lost_one() {
    let receiver = Receiver::answering(&[]);
    let scratch = making_a_file("").env("HOOK_URL", receiver.url());
    lose(&scratch, &receiver);
    scratch.must(&["run", "job.toml", "--detach", "--name", "next"]);
    eventually("the lost run is posted", || receiver.statuses() == ["runner_error"]);
    scratch.must(&["cancel", "next"]);
    assert_eq!(receiver.statuses(), ["runner_error", "cancelled"]);
}

#[test]
fn a_server_announces_for_a_runner_that_is_killed_as_it_posts() {
    let receiver = Receiver::answering(&[]);
    let scratch = scratch().env("HOOK_URL", receiver.url()).program("end.sh", COUNT);
    let server = scratch.serve(&[]);
    let mut job = Api::job(&[&run("true")]);
    job["notify"] = json!({ "url": "${HOOK_URL}", "timeout": "5m" });
    job["hooks"] = json!({ "on_end": scratch.path("end.sh") });
    let held = receiver.hold();
    let path = server.submit(&job);
    eventually("the runner posts", || receiver.has_been_called());
    server.await_state(&path, "ended");
    server.get("/v1/runs").is(200);
    kill(&scratch, "start-queued");
    drop(held);

    scratch.await_file("home/ended");
    stop(server);
    scratch.wait().ended("succeeded");
    let posts = receiver.posts();
    assert!(
        posts.len() > 1
            && posts.iter().all(|post| post.header("webhook-id") == posts[0].header("webhook-id"))
    );
    assert_eq!(scratch.read("home/ended"), "succeeded\n");
}

#[test]
fn each_ending_of_a_followed_up_run_is_announced_once_and_a_shell_is_none() {
    for apply in ["success", "never"] {
        let receiver = Receiver::answering(&[]);
        let turns = [run("touch first"), format!("{}, {HANG}", run("touch made")), String::new()];
        let hook = "echo $(jq -r .outcome) $(ls $SHOTCLOCK_WORKSPACE) >> $HOME/ended";
        let settings = format!("{NOTIFY}\n{ON_END}\ndeliver.apply = '{apply}'");
        let scratch = script(&settings, &turns.each_ref().map(String::as_str))
            .program("end.sh", hook)
            .env("HOOK_URL", receiver.url());
        scratch.run().ended("succeeded");
        scratch.must(&["shell", "last", "--", "true"]);
        scratch.must(&["resume", "last", "-p", "more", "--detach"]);
        scratch.await_agent_file("made");
        kill(&scratch, "--detach");
        await_quiet(&scratch);
        scratch.must(&["shell", "last", "--", "true"]);
        scratch.resume(&[]).ended("succeeded");
        scratch.wait();

        assert_eq!(receiver.statuses(), ["succeeded", "runner_error", "succeeded"]);
        let ids =
            HashSet::<_>::from_iter(receiver.posts().iter().map(|post| post.header("webhook-id").to_owned()));
        assert_eq!(ids.len(), 3);
        assert_eq!(
            scratch.read("home/ended"),
            "succeeded first\nrunner_error first made\nsucceeded first made\n"
        );
    }
}

#[test]
fn a_copy_and_a_folder_given_by_path_announce_nothing() {
    let receiver = Receiver::answering(&[]);
    let scratch = making_a_file("sandbox.mode = 'none'");
    lose(&scratch, &receiver);
    scratch
        .sh("cp -a state copy && SHOTCLOCK_HOME=copy $0 ls && $0 show copy/runs/r && $0 show state/runs/r");
    await_quiet(&scratch);
    assert!(receiver.posts().is_empty());
    scratch.wait();
    assert_eq!(receiver.statuses(), ["runner_error"]);
}

#[test]
fn a_late_on_end_does_not_run_after_tampering() {
    for (plant, named) in
        [("echo true >> ci/end.sh", "ci/end.sh"), ("echo true > .git/hooks/post-commit", "git's hooks")]
    {
        let receiver = Receiver::answering(&[]);
        let steps = format!("{}, {HANG}", run(&format!("{plant} && touch made")));
        let scratch = script(&format!("{NOTIFY}\n{DIRECT}\nhooks.on_end = 'work/ci/end.sh'"), &[&steps]);
        let scratch = in_repository(scratch.program("work/ci/end.sh", COUNT));
        lose(&scratch, &receiver);
        assert!(scratch.wait().warned(named), "{:?}", show(&scratch));
        assert!(!scratch.has("home/ended"));
        assert_eq!(receiver.statuses(), ["runner_error"]);
        scratch.must(&["verify", "r"]);
    }
}

#[test]
fn a_request_is_posted_and_so_is_its_expiry() {
    let receiver = Receiver::answering(&[]);
    let settings = "approvals = { ask = ['shell(echo deploy*)'], park_after = '100ms', expires = '3s' }";
    let steps = format!("{}, {}", run("echo new > made"), run("echo deploy"));
    let scratch = script(&format!("{NOTIFY}\n{ON_END}\n{settings}"), &[&steps])
        .program("end.sh", "cat $SHOTCLOCK_WORKSPACE/made >> $HOME/ended")
        .env("HOOK_URL", receiver.url());
    scratch.shotclock(&["run", "job.toml", "--name", "r", "--json"]).parked();
    eventually("it has expired", || show(&scratch).record["reason"] == "approval");
    await_quiet(&scratch);
    let [request, ending] = receiver.posts().try_into().unwrap();
    assert_eq!(request.json()["approval"], "a1");
    assert!(request.json()["text"].as_str().unwrap().contains("echo deploy"));
    assert_eq!(ending.json()["record"]["outcome"], "timed_out");
    assert_eq!(scratch.read("home/ended"), "new\n");
}

#[test]
fn on_chooses_what_is_posted() {
    for (on, expected) in [("ended", "cancelled"), ("approval", "waiting")] {
        let receiver = Receiver::answering(&[]);
        let scratch = script(&format!("{NOTIFY}\nnotify.on = ['{on}']\n{PARK}"), &[&run("echo deploy")])
            .env("HOOK_URL", receiver.url());
        scratch.run().parked();
        scratch.must(&["cancel", "last"]);
        assert_eq!(receiver.statuses(), [expected]);
    }
}

#[test]
fn a_server_announces_a_cancel_in_its_queue_and_gives_the_hook_no_token() {
    let receiver = Receiver::answering(&[]);
    let scratch = scratch()
        .env("HOOK_URL", receiver.url())
        .env("SHOTCLOCK_REVIEWER_TOKEN", "made-up-token-of-a-reviewer-0123456789")
        .program("end.sh", "echo $(jq -r .outcome) $SHOTCLOCK_REVIEWER_TOKEN >> $HOME/ended");
    let server = scratch.serve(&["--max-runs", "0"]);
    let mut job = Api::job(&[HANG]);
    job["notify"] = json!({ "url": "${HOOK_URL}" });
    job["hooks"] = json!({ "on_end": scratch.path("end.sh") });
    server.post(&format!("{}/cancel", server.submit(&job)), "").is(200);
    scratch.await_file("home/ended");
    stop(server);
    scratch.wait().ended("cancelled");
    assert_eq!(receiver.statuses(), ["cancelled"]);
    assert_eq!(scratch.read("home/ended"), "cancelled\n");
}

#[test]
fn a_reported_run_is_announced_by_its_own_machine_alone() {
    let receiver = Receiver::answering(&[]);
    let token = "made-up-token-of-a-reporter-0123456789";
    let host = scratch().env("HOOK_URL", receiver.url()).env("SHOTCLOCK_REPORTER_TOKEN", token);
    let server = host.serve(&[]);
    let runner = script(NOTIFY, &[""]).env("HOOK_URL", receiver.url()).env("SHOTCLOCK_TOKEN", token);
    runner.must(&["run", "job.toml", "--report-to", &server.url]);
    stop(server);
    host.wait().ended("succeeded");
    assert_eq!(receiver.statuses(), ["succeeded"]);
}

/// The cluster is a stand-in that keeps Jobs, and the pod is a process that lacks the server's variables.
#[test]
fn a_server_posts_for_its_pods_to_its_own_webhooks_and_runs_no_hook() {
    let receiver = Receiver::answering(&[]);
    let jobs = Arc::<Mutex<Vec<Value>>>::default();
    let kept = jobs.clone();
    let cluster = Server::start(move |client| {
        let (head, body) = request_of(&client);
        kept.lock().unwrap().extend(serde_json::from_slice(&body).ok());
        respond(client, &json!({ "items": *kept.lock().unwrap() }).to_string());
        head
    });
    let host = scratch()
        .file("pod.yaml", "spec: {containers: [{image: none}]}")
        .program("end.sh", COUNT)
        .env("NOTIFY_CHAT", receiver.url())
        .env("HOOK_URL", receiver.url());
    let api = format!("--kube-api=http://127.0.0.1:{}", cluster.port);
    let server =
        host.serve(&["--executor=kubernetes", "--pod-template=pod.yaml", "--link-url=http://server", &api]);

    let mut job = Api::job(&[&run("echo deploy")]);
    job["sandbox"] = json!({ "mode": "none" });
    job["approvals"] = json!({ "ask": ["shell"] });
    job["hooks"] = json!({ "on_end": host.path("end.sh") });
    for url in [receiver.url(), "${HOOK_URL}".into(), "${NOTIFY_CHAT}/more".into()] {
        job["notify"] = json!({ "url": url });
        server.post("/v1/runs", &job).is_problem(422, "NOTIFY_");
    }
    job["notify"] = json!({ "url": "${NOTIFY_CHAT}" });
    let path = server.submit(&job);
    eventually("there is a Job", || !jobs.lock().unwrap().is_empty());

    let container = jobs.lock().unwrap()[0]["spec"]["template"]["spec"]["containers"][0].clone();
    let pod = scratch().env("SHOTCLOCK_TOKEN", container["env"][1]["value"].as_str().unwrap());
    let mut start = pod.command(&[]);
    for arg in container["args"].as_array().unwrap() {
        start.arg(arg.as_str().unwrap().replace("http://server", &server.url));
    }
    let running = pod.spawn(start);
    eventually("the request is posted", || receiver.posts().len() == 1);
    server.post(&format!("{path}/approvals/a1"), json!({ "decision": "allow" })).is(200);
    assert_eq!(running.output().code, Some(0));
    eventually("the ending is posted", || receiver.posts().len() == 2);
    stop(server);
    host.wait();
    assert_eq!(receiver.statuses(), ["waiting", "succeeded"]);
    assert_eq!((pod.read("home/ended").as_str(), host.has("home/ended")), ("succeeded\n", false));
    assert_eq!(pod.sh(&format!("grep -rl {PATH} state; true")), "");
}
