//! Installing what a project needs, before the agent.

use serde_json::json;
use shotclock_testkit::Scratch;
use shotclock_testkit::server::Server;

use crate::{COMMIT, DIRECT, command, in_repository, run, script, start_as_root_after};

/// With overlays, and in a plain copy.
const COPIES: [&str; 2] = ["", "sandbox = { mode = 'files', workspace = 'private' }"];

/// A repository that ignores `deps`.
fn project(settings: &str, setup: &str, agent: &str, check: &str) -> Scratch {
    let settings = format!(
        "{settings}\nsetup.command = {setup:?}\nvalidate.command = {check:?}\nvalidate.max_iterations = 1"
    );
    let scratch = in_repository(command(&settings, agent));
    scratch.sh(&format!("cd work && echo deps/ >> .gitignore && {COMMIT}"));
    scratch
}

/// Text for bash that asks the proxy for `url`, and prints the answer's status.
fn ask(url: &str) -> String {
    format!(
        "exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf 'GET {url} HTTP/1.0\\r\\n\\r\\n' >&3; head -n 1 <&3 | cut -d' ' -f2"
    )
}

#[test]
fn what_setup_installs_is_part_of_the_start_and_the_agent_cannot_alter_it_for_the_check() {
    for settings in COPIES {
        let setup = "mkdir -p deps ~/.tool; echo library | tee deps/a deps/b > ~/.tool/c";
        let agent = "cat deps/a ~/.tool/c; echo forged | tee deps/a > ~/.tool/c; rm deps/b; echo two > kept";
        let scratch = project(settings, setup, agent, "cat deps/a deps/b ~/.tool/c");
        let ran = scratch.run().ended("succeeded");
        assert_eq!(ran.text("summary"), "library\nlibrary\n", "{settings}");
        assert_eq!(ran.check_output(), "library\nlibrary\nlibrary\n", "{settings}");
        assert_eq!(scratch.sh("cd work; git status -s --ignored; ls -A ../home"), " M kept\n");
    }
}

#[test]
fn what_setup_installs_is_not_named_as_the_agents() {
    for settings in COPIES {
        let ran =
            project(settings, "mkdir deps; touch deps/a", "true", "test -e deps/a").run().ended("succeeded");
        assert_eq!(ran.record["changes"]["dropped"], json!([]), "{settings}");
    }
}

#[test]
fn setup_adds_to_and_takes_from_the_users_dependencies_and_stores() {
    let setup = "echo new | tee deps/new > ~/.m2/repository/new; rm deps/stale; echo changed > settings.log";
    let look = "ls deps; ls ~/.m2/repository; cat settings.log";
    for hidden in ["", "validate.hidden.files = 'held'"] {
        let scratch = project(hidden, setup, look, look).folder("held");
        scratch.sh("mkdir -p work/deps home/.m2/repository; touch work/deps/old work/deps/stale home/.m2/repository/old");
        scratch.write("work/settings.log", "mine");
        let before = scratch.fingerprint("home") + &scratch.fingerprint("work");
        let ran = scratch.run().ended("succeeded");
        let expected = "new\nold\nnew\nold\nchanged\n";
        assert_eq!(ran.text("summary"), expected);
        assert_eq!(ran.check_output(), expected.repeat(if hidden.is_empty() { 1 } else { 2 }));
        assert_eq!(scratch.fingerprint("home") + &scratch.fingerprint("work"), before);
    }
}

#[test]
fn its_edits_to_files_that_count_are_part_of_the_change() {
    let setup = "echo two | tee kept deps/tracked > deps/built";
    let scratch = project("", setup, "true", "cat deps/tracked deps/other deps/built");
    scratch.sh(&format!(
        "cd work; mkdir deps; echo one | tee deps/tracked > deps/other; git add -f deps; {COMMIT}"
    ));
    assert_eq!(scratch.run().ended("succeeded").check_output(), "two\none\ntwo\n");
    assert_eq!(scratch.sh("cd work; git status -s --ignored"), " M deps/tracked\n M kept\n");
}

#[test]
fn in_the_folder_itself_the_check_has_the_home_as_setup_left_it() {
    let scratch =
        project(DIRECT, "echo tool > ~/made; touch built.log", "echo forged > ~/made", "cat ~/made");
    assert_eq!(scratch.run().ended("succeeded").check_output(), "tool\n");
    assert!(scratch.has("work/built.log"));
}

#[test]
fn a_setup_that_fails_or_hangs_ends_the_run_before_the_agent() {
    for (setup, message) in [
        ("echo no such package; exit 4", "setup.command exited with code 4: no such package"),
        ("echo waiting; sleep 600", "setup.command did not finish within 1s (setup.timeout)"),
    ] {
        let ran = project("setup.timeout = '1s'", setup, "true", "true").run().ended("runner_error/setup");
        assert!(ran.text("message").starts_with(message), "{ran:?}");
        assert!(ran.events("agent_started").is_empty());
    }
}

#[test]
fn a_cancel_stops_it() {
    let scratch = project("", "touch begun; sleep 600", "true", "true");
    let running = scratch.start();
    scratch.await_agent_file("begun");
    running.signal(rustix::process::Signal::TERM);
    running.finish().ended("cancelled");
}

#[test]
fn it_runs_once_however_the_run_is_resumed() {
    let settings = "setup.command = 'echo once | tee -a ~/count >> count.log'\nvalidate.command = 'cat ~/count count.log'";
    let scratch =
        in_repository(script(settings, &["{ fail = { message = 'no' } }", &run("cat ~/count count.log")]));
    scratch.run().ended("agent_error/failed");
    let ran = scratch.resume(&[]).ended("succeeded");
    assert_eq!(ran.events("setup_ended").len(), 1);
    assert_eq!(ran.tool_outputs(), ["once\nonce"]);
    assert_eq!(ran.check_output(), "once\nonce\n");
}

#[test]
fn the_check_may_begin_with_a_program_that_it_installs() {
    let setup =
        "mkdir -p ~/tools; printf '#!/bin/sh\\necho checked' > ~/tools/checker; chmod +x ~/tools/checker";
    let scratch = project("", setup, "true", "checker");
    let path = format!("{}:{}", scratch.path("home/tools").display(), std::env::var("PATH").unwrap());
    assert_eq!(scratch.env("PATH", path).run().ended("succeeded").check_output(), "checked\n");
}

#[test]
fn it_runs_again_for_a_changed_lock_file_and_reaches_only_the_hosts_that_it_used() {
    let [registry, other] = [Server::plain(), Server::plain()];
    let settings = format!("setup.allow_hosts = ['127.0.0.1:{}', '127.0.0.1:{}']", registry.port, other.port);
    let scratch = project(&settings, "bash Cargo.lock", "bash Cargo.lock; cat other >> Cargo.lock", "true");
    scratch.write("work/Cargo.lock", ask(&format!("http://127.0.0.1:{}/", registry.port)) + "\n");
    scratch.write("work/other", ask(&format!("http://127.0.0.1:{}/", other.port)));
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.events("setup_ended")[0]["output"].as_str().map(str::trim), Some("200"));
    assert_eq!(ran.text("summary"), "403\n");
    assert_eq!(ran.check_output(), "200\n403\n");
}

#[test]
fn in_a_follow_up_on_a_change_that_is_not_applied_it_reaches_only_the_hosts_that_it_used() {
    let [registry, other] = [Server::plain(), Server::plain()];
    let hosts = format!("setup.allow_hosts = ['127.0.0.1:{}', '127.0.0.1:{}']", registry.port, other.port);
    let scratch =
        project(&format!("{hosts}\ndeliver.apply = 'never'"), "bash fetch", "cat other >> fetch", "true");
    scratch.write("work/fetch", ask(&format!("http://127.0.0.1:{}/", registry.port)) + "\n");
    scratch.write("work/other", ask(&format!("http://127.0.0.1:{}/", other.port)));
    scratch.run().ended("succeeded");
    let ran = scratch.resume(&["-p", "more"]).ended("succeeded");
    assert_eq!(ran.events("setup_ended")[1]["output"].as_str().map(str::trim), Some("200\n403"));
}

#[test]
fn any_host_is_for_setup_alone_and_a_refusal_is_named() {
    command("sandbox.allow_hosts = ['*']", "true").run().refused(&["setup.allow_hosts"]);
    let server = Server::plain();
    let ask = format!("{} | grep 200", ask(&format!("http://127.0.0.1:{}/", server.port)));
    let scratch = project("setup.allow_hosts = ['*']", "bash ask", "true", "true").file("work/ask", ask);
    let ran = scratch.run().ended("runner_error/setup");
    assert_eq!(ran.record["refused"][0]["what"], format!("127.0.0.1:{}", server.port), "{ran:?}");
}

#[test]
fn it_runs_again_for_changed_requirements_though_it_made_the_virtualenv() {
    let scratch =
        project("", "mkdir -p deps; cp requirements.txt deps", "echo new > requirements.txt", "cat deps/*");
    assert_eq!(scratch.file("work/requirements.txt", "old").run().ended("succeeded").check_output(), "new\n");
}

#[test]
fn a_clean_copy_at_another_path_gets_an_installation_of_its_own() {
    let scratch = project(COPIES[1], "mkdir deps; pwd > deps/path", "true", "test $(cat deps/path) = $PWD");
    scratch.run().ended("succeeded");
}

#[test]
fn its_edits_are_neither_credited_to_the_agent_nor_blamed_on_it() {
    let setup = "echo generated > kept";
    project("validate.require_change = true", setup, "true", "true").run().ended("invalid/attempts");
    project("validate.baseline = 'must_fail'", setup, "true", "grep generated kept").run().ended("skipped");
    project("validate.protect = ['kept']", setup, "true", "true").run().ended("succeeded");
    project("validate.protect = ['kept']", setup, "echo more >> kept", "true")
        .run()
        .ended("invalid/attempts");
}

#[test]
fn the_home_is_the_same_for_the_check_in_its_path_and_its_modes() {
    let setup = "mkdir -m 700 ~/data; ln -s ~/data ~/link";
    let ran = project("sandbox.read = ['~']", setup, "true", "stat -Lc %a ~/link").run().ended("succeeded");
    assert_eq!(ran.check_output(), "700\n");
}

#[test]
fn a_resumed_agent_still_has_its_settings() {
    let turns = ["{ fail = { message = 'no' } }", &run("git config --global tool.name")];
    let scratch = script("setup.command = 'git config --global tool.name mine'", &turns);
    scratch.run().ended("agent_error/failed");
    assert_eq!(scratch.resume(&[]).ended("succeeded").tool_outputs(), ["mine"]);
}

#[test]
fn where_the_state_folder_cannot_hold_an_overlay_the_check_gets_a_copy_of_what_was_installed() {
    let setup = "mkdir -p deps ~/.m2/repository; echo library | tee -a deps/a >> ~/.m2/repository/a";
    let scratch =
        project("", setup, "echo forged | tee deps/a > ~/.m2/repository/a", "cat deps/a ~/.m2/repository/a");
    scratch.sh("mkdir -p state lower upper scratch home/.m2/repository");
    let overlay = "mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=scratch state";
    let run = start_as_root_after(&scratch, overlay).output().ended("succeeded").text("run").to_owned();
    let log = scratch.read(&format!("upper/runs/{run}/iterations/1/check.log"));
    assert!(log.ends_with("code 0\nlibrary\nlibrary\n"), "{log}");
}

#[test]
fn a_run_that_succeeds_keeps_its_session_and_nothing_that_was_installed_in_its_home() {
    let install =
        "mkdir -p ~/.cache/tool ~/.local/share/tool && touch ~/.cache/tool/big ~/.local/share/tool/big";
    let job = format!("sandbox.mode = 'files'\nsetup.command = '{install}'");
    let scratch = command(&job, "mkdir ~/.claude && touch ~/.claude/session");
    scratch.run().ended("succeeded");
    assert_eq!(scratch.sh("find state/private -name big -printf %f -o -name session -printf %f"), "session");
}
