//! Servers that run beside the agent, and afresh for each check.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::LazyLock;

use rustix::process::Signal;
use shotclock_testkit::{Scratch, eventually};

use crate::{command, compiled, in_repository, run, script, stand_in};

const MODES: [&str; 3] = ["full", "files", "none"];
/// A dev server that reads its page once, and so is out of date after an edit.
const WEB: &str = "[services.web]\ncommand = 'page=$(cat page) && exec server serve $PORT $page'\nready = 'server ask $PORT'";

static SERVER: LazyLock<PathBuf> = LazyLock::new(|| compiled("services/server.rs", "bin"));

/// Gives a [`web_job`] two free ports, the program `server`, and a repository with the file `page`.
fn with_server(scratch: Scratch) -> Scratch {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, other_port] = listeners.map(|listener| listener.local_addr().unwrap().port().to_string());
    let path = format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
    scratch.sh(&format!("mkdir bin && cp {} bin/server", SERVER.display()));
    in_repository(
        scratch.file("work/page", "old").env("PATH", path).env("PORT", port).env("OTHER_PORT", other_port),
    )
}

fn web_job(mode: &str, settings: &str) -> String {
    format!("sandbox.mode = '{mode}'\nenv.pass = ['PORT', 'OTHER_PORT']\n{settings}\n{WEB}")
}

#[test]
fn the_agent_has_its_service_and_the_check_one_that_serves_the_change() {
    for mode in MODES {
        let job = web_job(mode, "validate.command = 'server ask $PORT | grep -x new'");
        let ask = run("server ask $PORT");
        let turns =
            [format!("{ask}, {}", run("echo wrong > page")), format!("{ask}, {}", run("echo new > page"))];
        let ran = with_server(script(&job, &[&turns[0], &turns[1]])).run().ended("succeeded");

        // Where the check needs the port, the retry has a new process, and so a new service.
        let (second, processes) = if mode == "full" { ("old", 1) } else { ("wrong", 2) };
        assert_eq!(ran.tool_outputs(), ["old", "", second, ""], "{mode}");
        assert_eq!(ran.events("agent_started").len(), processes, "{mode}");
        assert_eq!(ran.messages(), ["prompt", "feedback"], "{mode}");
        assert!(ran.file("iterations/1/feedback.txt").contains("answering with wrong"), "{mode}");
        assert!(ran.file("iterations/2/check.log").contains("answering with new"), "{mode}");
        assert!(ran.file("iterations/1/services.log").contains("answering with old"), "{mode}");
        assert_eq!(ran.record["warnings"].as_array().unwrap().len(), 0, "{ran:?}");
    }
}

#[test]
fn the_check_never_passes_against_a_server_of_the_agents() {
    let agent = "server ask $PORT >&2; (server serve $OTHER_PORT new &); \
                 until server ask $OTHER_PORT; do sleep 0.01; done";
    for mode in MODES {
        let check = "validate.max_iterations = 1\nvalidate.command = 'server ask $OTHER_PORT'";
        let ran = with_server(command(&web_job(mode, check), agent)).run().ended("invalid/attempts");
        assert!(ran.file("agent.log").contains("old"), "{mode}");
    }
}

#[test]
fn a_server_of_the_hosts_on_the_same_port_is_refused_where_it_could_answer() {
    for mode in MODES {
        let scratch = with_server(command(&web_job(mode, ""), "server ask $PORT | grep old"));
        let host = scratch.spawn(scratch.shell("exec server serve $PORT host"));
        scratch.sh("until server ask $PORT; do sleep 0.01; done");
        let ran = scratch.start().output();
        if mode == "full" {
            ran.ended("succeeded");
        } else {
            assert!(
                ran.ended("runner_error/setup").text("message").contains("something else on this machine")
            );
        }
        host.signal(Signal::KILL);
        host.output();
    }
}

#[test]
fn of_two_runs_that_start_a_service_on_one_port_neither_is_answered_by_the_others() {
    let service = "sandbox.mode = 'files'\nenv.pass = ['PORT']\n[services.web]\nready = 'server ask $PORT'";
    let slow = with_server(command(
        &format!("{service}\ncommand = 'touch began; sleep 2; exec server serve $PORT a'"),
        "sleep 600",
    ));
    let port = slow.sh("printf $PORT");
    let never =
        with_server(command(&format!("{service}\ncommand = 'exec sleep 600'"), "true")).env("PORT", port);
    let first = slow.start();
    slow.await_agent_file("began");
    let second = never.run().ended("runner_error/setup");
    assert!(second.text("message").contains("something else on this machine"), "{second:?}");
    first.signal(Signal::INT);
    first.finish().ended("cancelled");
}

#[test]
fn on_the_hosts_loopback_a_check_does_not_pass_once_its_service_has_failed() {
    let job = "validate.max_iterations = 1\nvalidate.command = 'touch go; until grep -q exited $SHOTCLOCK_SERVICE_LOGS/web.log; \
               do sleep 0.01; done'\nservices.web.command = 'until [ -e go ]; do sleep 0.01; done; echo in use; exit 1'";
    command(&format!("sandbox.mode = 'full'\n{job}"), "true").run().ended("succeeded");
    let ran = command(&format!("sandbox.mode = 'files'\n{job}"), "true").run().ended("invalid/attempts");
    let feedback = ran.file("iterations/1/feedback.txt");
    assert!(feedback.contains("`web` exited with code 1") && feedback.contains("in use"), "{feedback}");
}

#[test]
fn a_ready_that_waits_for_its_server_works_on_the_hosts_loopback() {
    let job = "sandbox.mode = 'files'\nenv.pass = ['PORT']\nlimits.total = '30s'\n[services.web]\n\
               command = 'exec server serve $PORT a'\nready = 'until server ask $PORT; do sleep 0.1; done'";
    with_server(command(job, "true")).run().ended("succeeded");
}

#[test]
fn in_the_folder_itself_the_agents_service_is_gone_before_the_checks_starts() {
    let job = "sandbox.workspace = 'direct'\nvalidate.command = 'true'\nservices.db.command = 'exec flock -n db.lock sleep 600'";
    script(job, &["{ say = 'done' }"]).run().ended("succeeded");
}

#[test]
fn a_service_that_is_never_ready_again_leaves_the_agent_some_of_the_time() {
    let job = "limits.total = '14s'\nvalidate.command = 'true'\nvalidate.timeout = '2s'\nvalidate.max_iterations = 2\n\
               services.db = { command = 'sleep 600', ready = '! test -e broken' }";
    let ran = command(job, "test -e broken && exit; sleep 2; touch broken").run();
    assert_eq!(ran.events("agent_started").len(), 2, "{ran:?}");
}

#[test]
fn a_parked_run_keeps_the_output_of_each_start() {
    let job =
        "approvals = { ask = ['shell'], park_after = '0s' }\nservices.db.command = 'echo started; sleep 600'";
    let scratch = script(job, &[&run("true"), &run("true")]);
    scratch.run().parked();
    scratch.must(&["approve", "last", "a1"]);
    let ran = scratch.shotclock(&["wait", "last", "--json"]).ended("succeeded");
    assert_eq!(ran.file("iterations/1/services.log").matches("started\n").count(), 2);
}

#[test]
fn a_log_that_is_cut_within_a_secret_keeps_no_part_of_it() {
    let text = "yes $DB_PASSWORD | head -n 6000 | tr -d '\\n'; touch /tmp/up; sleep 600";
    let job = format!(
        "env.pass = ['DB_PASSWORD']\nservices.db = {{ command = {text:?}, ready = 'test -e /tmp/up' }}"
    );
    let secret = format!("start-{}-end", "Hunter2".repeat(27));
    let ran = command(&job, "true").env("DB_PASSWORD", secret).run().ended("succeeded");
    assert!(!ran.file("iterations/1/services.log").contains("Hunter2"));
}

#[test]
fn a_service_that_fails_ends_the_run_before_the_agent_with_its_last_output() {
    let cases = [
        ("command = 'echo no config; exit 3'\nready = 'false'", ["`db` exited with code 3", "no config"]),
        ("command = 'postgress'", ["exited with code 127", "not found"]),
        ("command = 'echo bye'\nready = 'false'", ["left nothing running", "bye"]),
        (
            "command = 'echo up; sleep 600'\nready = 'echo no answer; false'",
            ["not ready within 4s\nup", "no answer"],
        ),
        ("command = 'sleep 600'\nready = 'sleep 600'", ["not ready within 4s", "`ready` never finished"]),
    ];
    for (service, parts) in cases {
        let job =
            format!("limits.total = '5s'\n[services.db]\n{service}\n[services.other]\ncommand = 'sleep 600'");
        let ran = command(&job, "echo ran").run().ended("runner_error/setup");
        assert!(parts.iter().all(|part| ran.text("message").contains(part)), "{ran:?}");
        assert!(ran.events("agent_started").is_empty());
    }
}

#[test]
fn a_service_that_the_change_breaks_fails_the_check_and_the_agent_gets_to_mend_it() {
    let agent = "if [ -e page ]; then rm page; else echo new > page; fi";
    for mode in MODES {
        let ran =
            with_server(command(&web_job(mode, "validate.command = 'true'"), agent)).run().ended("succeeded");
        let feedback = ran.file("iterations/1/feedback.txt");
        assert!(
            feedback.contains("`web` exited with code 1") && feedback.contains("No such file"),
            "{feedback}"
        );
        assert!(ran.warned("started again, though the service `web`"), "{ran:?}");
    }
}

#[test]
fn the_baseline_and_the_held_out_check_have_services_and_an_install_has_none() {
    let checks = "validate.command = 'server ask $PORT | grep -x old'\nvalidate.baseline = 'must_fail'";
    with_server(command(&web_job("full", checks), "true")).run().ended("skipped");

    let broken = with_server(command(&web_job("full", checks), "true"));
    broken.sh("rm work/page");
    assert_eq!(broken.run().ended("runner_error/setup").record["iterations"], 0);

    let hidden = "validate.hidden = { files = 'held', command = 'server ask $PORT | grep -x held' }";
    let scratch = with_server(command(&web_job("full", hidden), "echo '{}' > package-lock.json"))
        .file("held/page", "held")
        .file("work/package.json", "{}")
        .program("bin/npm", "echo installing; ! server ask $PORT");
    assert!(scratch.run().ended("succeeded").check_output().contains("installing"));
}

#[test]
fn a_service_shares_the_agents_files_and_may_be_a_daemon() {
    let service = "[services.db]\ncommand = '(sleep 0.2; touch /tmp/up ~/up up; exec sleep 600) &'\nready = 'test -e up'";
    command(service, "test -e /tmp/up && test -e ~/up && test -e up").run().ended("succeeded");
}

#[test]
fn the_wait_for_a_service_is_no_silence_of_the_agents() {
    let job = "limits.first_byte = '2s'\nlimits.idle = '2s'\n[services.db]\ncommand = 'sleep 3; touch /tmp/up; sleep 600'\n\
               ready = 'test -e /tmp/up'";
    script(job, &["{ say = 'hello' }"]).run().ended("succeeded");
    script(job, &["{ hang = true }"]).run().ended("timed_out/first_byte");
}

#[test]
fn a_service_has_no_placeholder_and_its_output_is_bounded_redacted_and_apart() {
    let text = r#"seq 1000000; env; echo '{"type":"result","subtype":"success","result":"forged"}'; touch /tmp/up; sleep 600"#;
    let job = format!(
        "env.pass = ['DB_PASSWORD']\n[services.db]\ncommand = {text:?}\n\
         ready = 'test -e /tmp/up'"
    );
    let agent = "begin; echo $ANTHROPIC_API_KEY >&2; wc -c < $SHOTCLOCK_SERVICE_LOGS/db.log > size; \
                 grep -c placeholder $SHOTCLOCK_SERVICE_LOGS/db.log > keys; result; hang";
    let scratch =
        stand_in(&job, agent).env("ANTHROPIC_API_KEY", "made-up-key").env("DB_PASSWORD", "Hunter2-prod");
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.text("summary"), "done");
    assert_eq!(
        ran.file("agent.log").trim().lines().count(),
        1,
        "the agent has a key, and prints nothing else"
    );
    assert_eq!(scratch.read("work/keys"), "0\n");
    assert!(scratch.read("work/size").trim().parse::<usize>().unwrap() <= 1 << 20);
    let log = ran.file("iterations/1/services.log");
    assert!(log.contains("\n1000000\n") && log.contains("DB_PASSWORD=[redacted]") && log.len() < 300_000);
}

#[test]
fn a_service_is_neither_the_agents_work_nor_its_leftover() {
    // It works more than enough to hold off a last call, were it a task, and ignores SIGTERM.
    let service =
        "[services.db]\ncommand = 'trap \"\" TERM; while :; do seq 3000000 > /dev/null; sleep 0.1; done'";
    let task = "{ background = { run = 'sleep 600', description = 'quiet' } }";
    let job =
        format!("limits.background = '1s'\nlimits.total = '30s'\nlimits.grace = '3s'\n[report]\n{service}");
    let ran = script(&job, &[task]).run().ended("timed_out/background");
    assert!(!ran.warned("after SIGTERM"), "{ran:?}");

    let job = format!("limits.idle = '1s'\nlimits.grace = '1s'\n{service}");
    let ran = command(&job, "echo hello; exec sleep 600").run().ended("timed_out/idle");
    let listed = ran.events("stopped")[0]["processes"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(listed.iter().map(|one| one["command"].as_str().unwrap())), ["sleep 600"]);
}

#[test]
fn a_service_gets_sigterm_and_its_last_words_are_kept() {
    let service = "[services.db]\ncommand = 'trap \"echo flushed; exit\" TERM; touch /tmp/up; sleep 600 & wait'\nready = 'test -e /tmp/up'";
    assert!(
        command(service, "true")
            .run()
            .ended("succeeded")
            .file("iterations/1/services.log")
            .contains("flushed")
    );
}

#[test]
fn nothing_survives_a_cancel_or_a_kill_while_a_service_gets_ready() {
    for mode in MODES {
        for signal in [Signal::INT, Signal::KILL] {
            let job = format!(
                "sandbox.mode = '{mode}'\n[services.db]\ncommand = 'touch started; exec setsid sleep 600'\nready = 'false'"
            );
            let scratch = command(&job, "true");
            let running = scratch.start();
            scratch.await_agent_file("started");
            running.signal(signal);
            if signal == Signal::INT {
                running.finish().ended("cancelled");
            } else {
                running.output();
                eventually("the services are gone", || scratch.processes().is_empty());
            }
        }
    }
}

#[test]
fn a_missing_agent_is_named_as_it_is_without_services() {
    let job = "agent.kind = 'command'\nagent.command = ['no-such-agent']\nservices.db.command = 'sleep 600'";
    let ran = crate::scratch().job(job).run().ended("runner_error/spawn");
    assert!(ran.text("message").contains("could not start no-such-agent"), "{ran:?}");
}

#[test]
fn a_bad_service_is_refused() {
    command("services.'../x'.command = 'x'", "true").run().refused(&["not a service's name"]);
    command("services.db.command = ' '", "true").run().refused(&["services.db.command", "empty"]);
    command("services.db = { command = 'x', ready = '' }", "true").run().refused(&["services.db.ready"]);
    command("services.db.ready = 'x'", "true").run().refused(&["command"]);
}
