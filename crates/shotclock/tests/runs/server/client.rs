//! The CLI with `SHOTCLOCK_URL`.

use rustix::process::Signal;
use shotclock_testkit::eventually;

use super::HANG;
use crate::{run, scratch, script};

#[test]
fn a_run_works_in_the_callers_folder_and_exits_with_its_outcome() {
    let scratch = script(
        "validate = { command = 'test -e made', max_iterations = 1 }",
        &[&format!("{}, {{ say = 'Done.' }}", run("touch $NAME"))],
    );
    let server = scratch.serve(&[]);
    server.cli(&["run", "job.toml", "--json", "--set", "env.agent.NAME=other"]).ended("invalid/attempts");
    let ran = server.cli(&["run", "job.toml", "--name", "good", "--set", "env.agent.NAME=made"]);
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_eq!(ran.stdout, "Done.\n");
    assert!(ran.stderr.contains("checks passed"), "{ran:?}");
    assert!(scratch.has("work/made"));

    let same = [
        &["show", "go", "--json"][..],
        &["logs", "last"],
        &["logs", "good", "--json", "--follow"],
        &["ls", "--json"],
        &["stats"],
        &["verify", "good"],
    ];
    for args in same {
        let remote = server.cli(args);
        let local = scratch.shotclock(args);
        assert_eq!(remote.code, Some(0), "{remote:?}");
        assert!(!local.stdout.is_empty(), "{local:?}");
        assert_eq!(remote.stdout, local.stdout, "{args:?}");
    }
    server.cli(&["show", "good", "--html", "page.html"]);
    assert!(scratch.read("page.html").contains("Done."));
    server.cli(&["show", "nothing"]).refused(&["no run matches"]);
    server.cli(&["run", "job.toml", "--set", "limits.totl=1m"]).refused(&["limits.total"]);
    assert_eq!(server.cli(&["prune", "--older-than", "0s"]).stdout, "removed 2 runs\n");
}

#[test]
fn people_steer_approve_and_resume_through_the_server() {
    let call = run("echo pushed");
    let scratch = script(
        "approvals = { ask = ['shell'], park_after = '100ms' }",
        &[&call, &format!("{call}, {HANG}"), "{ say = 'Back.' }"],
    );
    let server = scratch.serve(&[]);
    server.cli(&["run", "job.toml", "--json"]).parked();
    for args in [&["send", "last", "hurry"][..], &["approve", "last"]] {
        assert_eq!(server.cli(args).code, Some(0), "{args:?}");
    }
    server.cli(&["approve", "last", "a1"]).refused(&["was already approved"]);
    eventually("the call has run", || server.cli(&["logs", "last"]).stdout.contains("│ pushed"));
    assert!(server.cli(&["cancel", "last"]).stderr.contains("ended: cancelled"));
    let resumed = server.cli(&["resume", "last", "--json"]);
    assert!(resumed.stderr.contains("Back."), "{resumed:?}");
    assert!(!resumed.stderr.contains("pushed"), "{resumed:?}");
}

#[test]
fn an_attached_run_outlasts_a_restart_and_is_cancelled_by_a_signal() {
    let scratch = script("", &[&format!("{{ say = \"Begun.\\n\" }}, {HANG}")]);
    let server = scratch.serve(&[]);
    let attached = server.client(&["run", "job.toml", "--json"]);
    eventually("it shows progress", || attached.stderr_so_far().contains("Begun."));
    let _server =
        server.restart(|| eventually("it has noticed", || attached.stderr_so_far().contains("trying again")));
    attached.signal(Signal::INT);
    assert_eq!(attached.output().ended("cancelled").stderr.matches("Begun.").count(), 1);
}

#[test]
fn a_missing_token_or_server_is_named() {
    let with = |url: &str, token: &str| {
        scratch().env("SHOTCLOCK_URL", url).env("SHOTCLOCK_TOKEN", token).shotclock(&["ls"])
    };
    with("http://127.0.0.1:1", "").refused(&["SHOTCLOCK_TOKEN"]);
    with("localhost:7410", "t").refused(&["SHOTCLOCK_URL", "not a URL"]);
    let scratch = scratch();
    let server = scratch.serve(&[]);
    with(&server.url, "wrong").refused(&["token"]);
    let url = server.url.clone();
    server.restart(|| {
        let ran = with(&url, "t");
        assert_eq!(ran.code, Some(125), "{ran:?}");
        assert!(ran.stderr.contains("cannot reach"), "{ran:?}");
    });
}

#[test]
fn a_run_through_the_server_waits_for_its_last_hook() {
    let scratch =
        script("hooks.on_end = 'end.sh'", &["{ say = 'hi' }"]).program("end.sh", "sleep 0.5; exit 1");
    let server = scratch.serve(&[]);
    let ran = server.cli(&["run", "job.toml", "--json"]).ended("succeeded");
    assert!(ran.warned("hooks.on_end"));
}

#[test]
fn a_server_elsewhere_is_sent_the_files_that_the_job_names_and_never_the_workspace() {
    let job = "prompt_file = 'task.md'\nagent = { kind = 'command', command = ['./tools/agent.sh'] }\nvalidate.script = 'hooks/check.sh'";
    let caller = scratch()
        .file("job.toml", job)
        .file("task.md", "the task")
        .file("hooks/shared", "exit 0")
        .file("bystander", "");
    let caller = caller
        .program("tools/agent.sh", "head -n 1; ls -A")
        .program("hooks/check.sh", ". \"${0%/*}/shared\"; exit 1");
    let hub = scratch();
    let server = hub.serve(&[]);
    // The same server, under an address that is not loopback's.
    let caller = caller
        .env("SHOTCLOCK_URL", server.url.replace("127.0.0.1", "0.0.0.0"))
        .env("SHOTCLOCK_TOKEN", shotclock_testkit::TOKEN);
    let ran = caller.shotclock(&["run", "job.toml", "--json", "--name", "a"]).ended("succeeded");
    assert_eq!(ran.text("summary").trim(), "the task");
    assert_eq!(hub.sh("cd state/private/a/sent && find . -type f | wc -l"), "4\n");
    caller.shotclock(&["run", "job.toml", "-C", "work"]).refused(&["-C", "[checkout]"]);
}
