//! The agent and its check leave git no program to run on the host, by any route.

use crate::{command, in_repository};

/// Makes git leave a mark when it looks at the work tree or commits.
const TRAP: &str = "printf '#!/bin/sh\\ntouch $HOME/ran\\n' > $PWD/trap; chmod +x trap; T=$PWD/trap";
const USE_GIT: &str = "cd work; chmod u+rwx .git; git status; git -c user.name=t -c user.email=t@example.com commit --allow-empty -m x; true";

#[track_caller]
fn assert_disarmed(preparation: &str, plant: &str) {
    let plant = format!("{TRAP}; {plant}; true");
    let planters = [(&*plant, "true"), ("true", &*plant)];
    for (mode, (agent, check)) in
        ["full", "files", "none"].into_iter().flat_map(|mode| planters.map(|by| (mode, by)))
    {
        let settings =
            format!("sandbox.mode = '{mode}'\nvalidate.command = {check:?}\nhooks.on_end = 'hook.sh'");
        let scratch = in_repository(command(&settings, agent));
        let scratch = scratch.program("hook.sh", "cd $SHOTCLOCK_WORKSPACE; git status; true");
        scratch.sh(&format!("cd work; {preparation}"));
        let ran = scratch.run().ended("succeeded");
        scratch.sh(USE_GIT);
        assert_eq!(scratch.has("home/ran"), mode == "none", "{mode}, check `{check}`: {ran:?}");
        assert!(mode != "files" || ran.warned("git's hooks or configuration changed"), "{ran:?}");
    }
}

const ADD_SUBMODULE: &str = "git init -q sub && git -C sub -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m x && git add sub";

#[test]
fn through_the_configuration() {
    assert_disarmed("true", "git config core.fsmonitor $T");
    assert_disarmed("true", "cp .git/config c; git config -f c core.fsmonitor $T; mv c .git/config");
}

#[test]
fn through_a_hook() {
    assert_disarmed("true", "cp $T .git/hooks/pre-commit");
    let dispatcher =
        "mkdir .git/hooks/d; echo '. .git/hooks/d/a' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit";
    assert_disarmed(dispatcher, "cp $T .git/hooks/d/a");
    assert_disarmed("rm -r .git/hooks", "mkdir -p .git/hooks; cp $T .git/hooks/pre-commit");
    assert_disarmed("true", "mkdir h; cp $T h/pre-commit; rm -r .git/hooks && ln -s ../h .git/hooks");
}

#[test]
fn through_what_the_configuration_names() {
    assert_disarmed(
        "git config core.hooksPath tools/hooks",
        "mkdir -p tools/hooks; cp $T tools/hooks/pre-commit",
    );
    assert_disarmed(
        "git config core.hooksPath tools/hooks",
        "mkdir h; cp $T h/pre-commit; mkdir tools; ln -s ../h tools/hooks",
    );
    assert_disarmed("git config include.path ../included", "git config -f included core.fsmonitor $T");
    assert_disarmed("touch check; chmod +x check; ln -s ../../check .git/hooks/pre-commit", "cat $T > check");
}

#[test]
fn by_replacing_the_git_folder() {
    let copy = "cp -R .git other; git config -f other/config core.fsmonitor $T";
    for swap in [
        "mv .git old && mv other .git",
        "mv .git old && ln -s other .git",
        "mv .git old && echo 'gitdir: other' > .git",
        "echo ../other > .git/commondir",
    ] {
        assert_disarmed("true", &format!("{copy}; {swap}"));
    }
    assert_disarmed("rm -rf .git", "git init -q; git config core.fsmonitor $T");
}

#[test]
fn by_way_of_a_submodule() {
    assert_disarmed("true", &format!("{ADD_SUBMODULE}; git -C sub config core.fsmonitor $T"));
    assert_disarmed(ADD_SUBMODULE, "git -C sub config core.fsmonitor $T");
    assert_disarmed(
        "true",
        &format!(
            "touch HEAD; mkdir objects; cd objects; {ADD_SUBMODULE}; git -C sub config core.fsmonitor $T"
        ),
    );
    let hide = "mv sub/.git .git/objects/hidden; echo 'gitdir: ../.git/objects/hidden' > sub/.git";
    assert_disarmed("true", &format!("{ADD_SUBMODULE}; git -C sub config core.fsmonitor $T; {hide}"));
    assert_disarmed(
        "true",
        &format!("{ADD_SUBMODULE}; git -C sub config core.fsmonitor $T; chmod 311 sub/.git sub"),
    );
}

#[test]
fn by_taking_the_name_that_it_would_be_given() {
    let plant = "git -C sub config core.fsmonitor $T; mkdir sub/.git/config.disabled.sample";
    assert_disarmed("true", &format!("{ADD_SUBMODULE}; {plant}"));
    assert_disarmed("true", "cp $T .git/hooks/pre-commit; mkdir .git/hooks/pre-commit.disabled.sample");
}

/// Root is not held back by a mode, so this shows something only for an ordinary user.
#[test]
fn by_closing_the_git_folder() {
    let plant = "cp -R .git o; git config -f o/config core.fsmonitor $T; mv o .git; echo o > .git/commondir";
    for mode in ["400", "000"] {
        assert_disarmed("true", &format!("{plant}; chmod {mode} .git"));
    }
}

#[test]
fn by_pointing_a_worktree_elsewhere() {
    let worktree = "cd ..; mv work main; git -C main worktree add -q ../work";
    let plant = "git init -q other; git -C other config core.fsmonitor $T; echo 'gitdir: other/.git' > .git";
    assert_disarmed(worktree, plant);
}

#[test]
fn what_cannot_be_put_right_fails_the_run_and_no_hook_follows() {
    let plant = "rm .git/config; mkdir -p .git/config .git/config.disabled.sample/full";
    let scratch = in_repository(command("sandbox.mode = 'files'\nhooks.on_end = 'hook.sh'", plant));
    let scratch = scratch.program("hook.sh", "touch $HOME/ran");
    let ran = scratch.run().ended("invalid/tampered");
    assert!(ran.warned("hooks.on_end was not run") && !scratch.has("home/ran"), "{ran:?}");
}

#[test]
fn a_validator_script_finds_it_disarmed_too() {
    let settings = "sandbox.mode = 'files'\nvalidate.script = 'check.sh'";
    let scratch = in_repository(command(settings, &format!("{TRAP}; git config core.fsmonitor $T")));
    let scratch = scratch.program("check.sh", "git -C $SHOTCLOCK_WORKSPACE status");
    assert!(scratch.run().ended("succeeded").warned(".git/config (put back)") && !scratch.has("home/ran"));
}

#[test]
fn ordinary_repositories_that_the_agent_makes_are_left_alone() {
    let scratch =
        in_repository(command("", "git clone -q . copy && git worktree add -q side && git init -q new"));
    assert!(!scratch.run().ended("succeeded").warned("git's hooks"));
    scratch.sh("test -f work/copy/.git/config && test -f work/side/.git && git -C work/side status");
}

#[test]
fn in_a_repository_that_the_job_shares_or_in_a_stopped_rebase() {
    let plant = "git -C ../other config core.fsmonitor $T; mkdir .git/rebase-merge; echo exec $T > .git/rebase-merge/git-rebase-todo";
    let scratch = in_repository(command("sandbox.write = ['other']", &format!("{TRAP}; {plant}")));
    scratch.sh("git init -q other");
    let ran = scratch.run().ended("succeeded");
    assert!(ran.warned("other/.git/config (put back)") && ran.warned("git-rebase-todo (renamed"), "{ran:?}");
}

#[test]
fn what_the_user_does_meanwhile_is_kept() {
    let scratch = in_repository(command("", "touch started; until [ -e go ]; do sleep 0.01; done"));
    let running = scratch.start();
    scratch.await_file("work/started");
    scratch.sh("cd work; git remote add origin ../elsewhere; touch .git/hooks/pre-push go");
    running.finish().ended("succeeded");
    assert!(scratch.sh("git -C work remote") == "origin\n" && scratch.has("work/.git/hooks/pre-push"));
}
