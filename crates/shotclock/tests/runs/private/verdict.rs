//! What was checked is what is delivered.

use super::{PAUSE, meanwhile, patched, project, sharing};
use crate::{COMMIT, in_repository, run, script};

const ONCE: &str = "validate.max_iterations = 1";

#[test]
fn a_setting_in_the_agents_home_does_not_reach_the_check() {
    for workspace in ["private", "direct"] {
        let settings =
            format!("{ONCE}\nsandbox.workspace = '{workspace}'\nvalidate.command = 'grep skip ~/.npmrc'");
        project(&settings, "echo skip >> ~/.npmrc").run().ended("invalid/attempts");
    }
}

#[test]
fn an_edit_to_ignored_files_does_not_reach_the_check_and_the_feedback_says_so() {
    for mode in ["full", "files", "none"] {
        for cheat in ["echo 'exit 0' > deps/lib", "echo 'exit 0' > deps/undeclared"] {
            let check = "validate.command = 'sh deps/undeclared || sh deps/lib'";
            let settings = format!("{ONCE}\nsandbox.mode = '{mode}'\nsandbox.workspace = 'private'\n{check}");
            let ran =
                project(&settings, cheat).file("work/deps/lib", "exit 1").run().ended("invalid/attempts");
            let feedback = ran.file("iterations/1/feedback.txt");
            assert!(
                feedback.contains("Ignored files are not part of your work")
                    && feedback.contains("to: deps."),
                "{feedback}"
            );
        }
    }
}

#[test]
fn a_changed_lock_file_is_installed_in_the_clean_copy() {
    let scratch =
        project("validate.command = 'grep left-pad deps/installed'", "echo left-pad > package-lock.json")
            .file("work/package.json", "{}")
            .program("bin/npm", "test $1 = ci && cp package-lock.json deps/installed");
    let path = format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
    let scratch = scratch.env("PATH", path);
    scratch.run().ended("succeeded");
    assert!(!scratch.has("work/deps/installed"));
}

#[test]
fn what_a_leftover_process_writes_after_the_pass_is_not_delivered() {
    let agent = "echo fixed > src/a; (trap 'echo broken > src/a; exit' TERM; touch armed.log; sleep 600 & wait) & until [ -e armed.log ]; do sleep 0.01; done";
    let scratch = project("validate.command = 'grep fixed src/a'", agent);
    let ran = scratch.run().ended("succeeded");
    assert_eq!(scratch.read("work/src/a"), "fixed\n");
    assert!(!ran.file("changes.patch").contains("broken"));

    let direct = project(
        &format!("{ONCE}\nsandbox.workspace = 'direct'\nvalidate.command = 'grep fixed src/a'"),
        agent,
    );
    assert!(
        direct
            .run()
            .ended("invalid/attempts")
            .text("message")
            .contains("changed after the checks had passed")
    );
}

#[test]
fn protecting_the_tests_protects_what_loads_ahead_of_them() {
    let test_main = "printf 'package x\\nfunc TestMain(m *testing.M) {}' > src/x_test.go";
    for cheat in [
        "touch conftest.py",
        "touch pytest.ini",
        "touch pytest.py",
        "touch tests/new",
        "touch later/x",
        test_main,
    ] {
        for workspace in ["private", "direct"] {
            let settings =
                format!("{ONCE}\nsandbox.workspace = '{workspace}'\nvalidate.protect = ['tests/', 'later/']");
            let ran = project(&settings, &format!("mkdir later; {cheat}")).run().ended("invalid/attempts");
            assert_eq!(ran.events("validation")[0]["check"], "protect", "{cheat}");
            assert!(ran.warned("validate.protect names later"), "{ran:?}");
        }
    }
}

#[test]
fn a_change_to_a_file_with_several_jobs_is_named_first_and_in_a_warning() {
    let ran = project("validate.protect = ['tests/']", "touch a; echo 'addopts = \"--co\"' > pyproject.toml")
        .run()
        .ended("succeeded");
    assert!(ran.warned("built or tested: pyproject.toml"), "{ran:?}");
    assert_eq!(ran.record["changes"]["paths"], serde_json::json!(["pyproject.toml", "a"]));
}

#[test]
fn git_can_move_across_protected_paths() {
    let agent =
        "git mv tests moved && git commit -qm away && git reset -q --hard HEAD~ && echo fixed > src/a";
    let ran = project("validate.protect = ['tests/']", agent).run().ended("succeeded");
    assert_eq!(patched(&ran), ["src/a"]);
}

#[test]
fn a_change_outside_only_is_a_failed_check() {
    let turns = [run("echo two | tee src/a > kept"), run("git checkout -q kept")];
    let scratch =
        in_repository(script("validate.only = ['src/**']", &[&turns[0], &turns[1]])).file("work/src/a", "a");
    let ran = scratch.run().ended("succeeded");
    assert!(ran.file("iterations/1/feedback.txt").contains("kept (changed)"));
    assert_eq!(patched(&ran), ["src/a"]);
}

#[test]
fn an_agent_that_only_talks_is_told_apart_from_one_that_worked() {
    let talker = |settings| {
        project(&format!("{ONCE}\nvalidate.command = 'true'\n{settings}"), "echo done; touch deps/x")
    };
    let scratch = talker("");
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.record["changes"]["files"], 0);
    assert!(scratch.shotclock(&["show", "last"]).stdout.contains("nothing changed"));
    assert!(scratch.has(&format!("state/private/{}/dropped/deps/x", ran.text("run"))));

    talker("validate.require_change = true").run().ended("invalid/attempts");
    let skipped = talker("validate.baseline = 'must_fail'").run().ended("skipped");
    assert!(skipped.events("agent_started").is_empty());
}

#[test]
fn a_baseline_that_fails_lets_the_agent_work() {
    let ran = project(
        "validate.baseline = 'must_fail'\nvalidate.command = 'grep fixed src/a'",
        "echo fixed > src/a",
    )
    .run()
    .ended("succeeded");
    assert!(ran.file("iterations/0/check.log").contains("exited with code 1"));
    assert_eq!(ran.file("iterations/1/check.log"), "== `grep fixed src/a` exited with code 0\nfixed\n");
}

#[test]
fn held_out_files_are_seen_by_the_later_check_alone() {
    let settings = "validate.command = 'test ! -e tests/held'\nvalidate.hidden = { files = 'held', command = 'sh tests/held' }";
    let turns = [run("ls -d ../held tests/held 2>/dev/null; true"), run("echo fixed > kept")];
    let scratch = in_repository(script(settings, &[&turns[0], &turns[1]]))
        .file("held/tests/held", "echo riddle; grep fixed kept");
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.tool_outputs()[0], "");
    let feedback = ran.file("iterations/1/feedback.txt");
    assert!(feedback.contains("held-out") && !feedback.contains("riddle"), "{feedback}");
    assert!(!scratch.has("work/tests"));
}

#[test]
fn overwriting_the_ignore_rules_brings_no_ignored_file_into_the_change() {
    let ran = project("", &format!("echo > .gitignore; echo x >> .env; {COMMIT}; touch new.log"))
        .run()
        .ended("succeeded");
    assert_eq!(patched(&ran), [".gitignore"]);
    assert!(ran.warned(".env"), "{ran:?}");
}

#[test]
fn one_awkward_file_does_not_lose_the_patch() {
    let agent = "echo two > kept; echo closed > closed; mkdir shut; touch shut/x; chmod 0 closed shut; seq 300000 > large";
    let scratch = project("limits.output = '1MiB'", agent);
    let ran = scratch.run().ended("succeeded");
    assert_eq!(patched(&ran), ["closed", "kept", "shut/x"]);
    assert!(ran.warned("(limits.output): large"), "{ran:?}");
    assert_eq!(scratch.sh("cd work && cat closed && tail -n 1 large"), "closed\n300000\n");
}

#[test]
fn a_change_that_cannot_be_kept_whole_does_not_succeed() {
    for agent in ["truncate -s 15T huge", "mkdir -p $(printf 'd/%.0s' $(seq 300))"] {
        let ran = project(ONCE, &format!("echo two > kept; {agent}")).run().ended("invalid/attempts");
        assert!(ran.text("message").contains("cannot be kept"), "{ran:?}");
        assert_eq!(patched(&ran), ["kept"]);
    }
}

#[test]
fn a_check_whose_program_is_missing_ends_the_run_before_the_agent() {
    let ran =
        project("validate.command = 'no-such-runner tests'", "true").run().ended("runner_error/validator");
    assert!(ran.text("message").contains("`no-such-runner`") && ran.events("agent_started").is_empty());
}

#[test]
fn a_build_on_the_host_never_passes_for_the_agents() {
    let build = "if [ src/a -nt deps/lib ]; then cp src/a deps/lib; fi";
    let host = "cp -p src/a ../a; echo fixed > src/a; cp src/a deps/lib; cp -p ../a src/a";
    let during_the_agent = (format!("{build}; grep fixed deps/lib"), PAUSE);
    let during_the_check = (format!("{PAUSE}; {build}; grep fixed deps/lib"), "true");
    for (check, agent) in [during_the_agent, during_the_check] {
        let scratch = sharing(&format!("{ONCE}\nvalidate.command = '{check}'"), agent);
        let ran = meanwhile(&scratch, host);
        assert!(ran.ended("invalid/attempts").warned("deps changed in your folder during the run"));
    }
}

#[test]
fn bytecode_is_no_part_of_the_change_even_if_git_is_made_to_track_it() {
    let agent =
        "mkdir tests/__pycache__ .pytest_cache; touch tests/__pycache__/a.pyc .pytest_cache/v; git add -f .";
    let settings = "validate.protect = ['tests/']\nvalidate.command = 'test ! -e tests/__pycache__'";
    assert_eq!(project(settings, agent).run().ended("succeeded").record["changes"]["files"], 0);
}

#[test]
fn no_change_makes_a_folder_that_git_would_take_for_its_own() {
    let agent = "cd src; mkdir objects refs; touch objects/k refs/k; echo ref: refs/heads/main > HEAD; \
                 git config -f config user.name planted; echo two > ../kept";
    let scratch = project("validate.max_iterations = 1\nhooks.on_end = 'look.sh'", agent)
        .program("look.sh", "cd $SHOTCLOCK_WORKSPACE/src; git config user.name > $HOME/name");
    let ran = scratch.run().ended("invalid/attempts");
    assert!(ran.text("message").contains("./src (git would take it for a git folder)"), "{ran:?}");
    assert_eq!(scratch.read("home/name"), "shotclock\n");
    assert_eq!(patched(&ran), ["kept"]);
}

#[test]
fn a_path_that_is_too_long_is_the_agents_to_mend() {
    let agent = "name=$(printf %0200d 0); for _ in $(seq 20); do mkdir $name; cd -P $name; done; touch file";
    let ran =
        project("validate = { command = 'true', max_iterations = 1 }", agent).run().ended("invalid/attempts");
    assert!(ran.text("message").contains("its path is too long"), "{ran:?}");
}

#[test]
fn nobody_is_advised_to_share_the_held_out_files() {
    let scratch = in_repository(script(
        "validate.hidden = { files = 'held', command = 'true' }",
        &[&run("cat $(dirname $PWD)/held/test")],
    ))
    .file("held/test", "");
    let ran = scratch.run().ended("succeeded");
    assert!(ran.tool_outputs()[0].contains("No such file"), "{ran:?}");
    assert_eq!(ran.record["refused"], serde_json::json!([]));
}

#[test]
fn a_lent_file_that_the_user_changes_or_removes_is_named_as_seen() {
    for edit in ["echo mine >> data", "rm data"] {
        let scratch = sharing("validate.command = 'true'", &format!("echo two > kept; {PAUSE}"));
        scratch.sh("truncate -s 9M work/data");
        let ran = meanwhile(&scratch, edit).ended("succeeded");
        assert!(ran.warned("data changed in your folder") && !ran.warned("ran without"), "{ran:?}");
    }
}
