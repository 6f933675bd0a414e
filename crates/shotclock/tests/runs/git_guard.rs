//! In the user's own folders, the agent and its check leave git no program to run on the host, by any route.

use shotclock_testkit::{Running, Scratch};

use crate::{command, in_repository};

const WAIT: &str = "touch started; until [ -e go ]; do sleep 0.01; done";
const STASH: &str = "echo two >> kept; git -c user.name=t -c user.email=t@example.com stash -q";

/// A job whose agent is shell text, and works in a repository itself.
fn direct(settings: &str, agent: &str) -> Scratch {
    in_repository(command(&format!("sandbox.workspace = 'direct'\n{settings}"), agent))
}

/// Starts a job whose agent begins with [`WAIT`].
fn start_waiting(scratch: &Scratch) -> Running<'_> {
    let running = scratch.start();
    scratch.await_file("work/started");
    running
}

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
        let scratch = direct(&settings, agent);
        let scratch = scratch.program("hook.sh", "cd $SHOTCLOCK_WORKSPACE; git status; true");
        scratch.sh(&format!("cd work; {preparation}"));
        let ran = scratch.run().ended("succeeded");
        scratch.sh(USE_GIT);
        assert_eq!(scratch.has("home/ran"), mode == "none", "{mode}, check `{check}`: {ran:?}");
        assert!(mode == "none" || ran.warned("git's hooks or configuration changed"), "{ran:?}");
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
    let take_every_name = "touch config.disabled.sample $(seq -f config.disabled.%g.sample 1000)";
    let plant = format!("cd .git; rm config; mkdir config; {take_every_name}");
    let scratch = direct("hooks.on_end = 'hook.sh'", &plant).program("hook.sh", "touch $HOME/ran");
    let ran = scratch.run().ended("invalid/tampered");
    assert!(ran.warned("hooks.on_end was not run") && !scratch.has("home/ran"), "{ran:?}");
}

#[test]
fn a_validator_script_finds_it_disarmed_too() {
    let scratch = direct("validate.script = 'check.sh'", &format!("{TRAP}; git config core.fsmonitor $T"));
    let scratch = scratch.program("check.sh", "git -C $SHOTCLOCK_WORKSPACE status");
    let ran = scratch.run().ended("succeeded");
    assert!(ran.warned(".git/config (unsafe settings taken back"), "{ran:?}");
    assert!(!scratch.has("home/ran"));
}

#[test]
fn ordinary_repositories_that_the_agent_makes_are_left_alone() {
    let scratch = direct("", "git clone -q . copy && git worktree add -q side && git init -q new");
    assert!(!scratch.run().ended("succeeded").warned("git's hooks"));
    scratch.sh("test -f work/copy/.git/config && test -f work/side/.git && git -C work/side status");
}

#[test]
fn in_a_stopped_rebase() {
    let plant = "mkdir .git/rebase-merge; echo exec $T > .git/rebase-merge/git-rebase-todo";
    let ran = direct("", &format!("{TRAP}; {plant}")).run().ended("succeeded");
    assert!(ran.warned("git-rebase-todo (removed; a copy is"), "{ran:?}");
}

#[test]
fn in_a_repository_that_the_job_shares() {
    for workspace in ["direct", "private"] {
        let settings = format!("sandbox.workspace = '{workspace}'\nsandbox.write = ['other']");
        let scratch = in_repository(command(&settings, "git -C ../other config core.fsmonitor trap"));
        scratch.sh("git init -q other");
        let ran = scratch.run().ended("succeeded");
        assert!(ran.warned("other/.git/config (unsafe settings taken back"), "{ran:?}");
        assert!(!scratch.read("other/.git/config").contains("trap"));
    }
}

#[test]
fn a_private_run_leaves_the_users_own_settings_and_hooks_alone() {
    let wait = format!("cd ../other; {WAIT}");
    let scratch = in_repository(command("sandbox.write = ['other']", &wait));
    scratch.sh("mkdir other; git -C work branch old");
    let running = scratch.start();
    scratch.await_file("other/started");
    scratch.sh("cd work; git config alias.st '!git status'; git branch -D old; touch .git/hooks/pre-push ../other/go");
    let ran = running.finish().ended("succeeded");
    assert!(!ran.warned("git's hooks") && !ran.warned("vanished"), "{ran:?}");
    assert_eq!(scratch.sh("git -C work config alias.st"), "!git status\n");
    assert!(scratch.has("work/.git/hooks/pre-push"));
}

#[test]
fn only_the_unsafe_settings_are_taken_back() {
    let scratch = direct("", WAIT);
    scratch
        .sh("cd work; git remote add origin https://me:password@example.com/x; git config alias.old '!true'");
    let mut expected = scratch.sh("git -C work config --local --list");
    let running = start_waiting(&scratch);
    scratch.sh("cd work; git config alias.new '!true'; git remote add fork ../fork; git config branch.main.remote fork; touch go");
    let ran = running.finish().ended("succeeded");

    expected += "remote.fork.url=../fork\nremote.fork.fetch=+refs/heads/*:refs/remotes/fork/*\nbranch.main.remote=fork\n";
    assert_eq!(scratch.sh("git -C work config --local --list"), expected);
    assert!(ran.warned("a copy is .git/config.disabled.sample"), "{ran:?}");
    assert_eq!(scratch.sh("git config -f work/.git/config.disabled.sample alias.new"), "!true\n");
}

#[test]
fn a_later_run_keeps_the_earlier_copy() {
    let scratch = direct("", "git config alias.mine !$(cat alias)");
    scratch.write("work/alias", "first");
    scratch.run().ended("succeeded");
    scratch.write("work/alias", "second");
    let ran = scratch.run().ended("succeeded");
    assert!(ran.warned("a copy is .git/config.disabled.2.sample"), "{ran:?}");
    assert!(scratch.read("work/.git/config.disabled.sample").contains("!first"));
    assert!(scratch.read("work/.git/config.disabled.2.sample").contains("!second"));
}

#[test]
fn the_agent_can_change_plain_settings() {
    let scratch = direct("", "git remote add origin ../elsewhere && git config user.name Agent");
    scratch.run().ended("succeeded");
    assert_eq!(scratch.sh("cd work; git remote; git config user.name"), "origin\nAgent\n");
}

#[test]
fn refs_and_stashes_that_vanish_are_named_with_their_commits() {
    for mode in ["full", "none"] {
        let agent = "git stash clear; git branch -D loose; git tag -d packed; git pack-refs --all";
        let scratch = direct(&format!("sandbox.mode = '{mode}'"), agent);
        scratch.sh(&format!(
            "cd work; git tag packed; git pack-refs; git branch loose; git branch stays; {STASH}"
        ));
        let [head, stash] =
            ["HEAD", "stash"].map(|name| scratch.sh(&format!("git -C work rev-parse {name}")));
        let ran = scratch.run().ended("succeeded");
        for (name, id) in [("refs/heads/loose", &head), ("refs/tags/packed", &head), ("a stash", &stash)] {
            assert!(ran.warned(&format!("{name} (was {}) in .git", &id[..12])), "{name}: {ran:?}");
        }
        assert!(!ran.warned("stays") && !ran.warned("refs/heads/main"), "{ran:?}");
    }
}

#[test]
fn a_git_folder_that_vanishes_is_named() {
    let ran = direct("", "rm -rf .git").run().ended("succeeded");
    assert!(ran.warned("refs have vanished from git: refs/heads/main"), "{ran:?}");
}

#[test]
fn a_run_in_another_work_tree_of_the_repository_is_refused() {
    let scratch = direct("", WAIT);
    scratch.sh("git -C work worktree add -q ../side; touch side/go");
    let running = start_waiting(&scratch);
    scratch.shotclock(&["run", "job.toml", "-C", "side"]).refused(&["is already working in"]);
    scratch.write("work/go", "");
    running.finish().ended("succeeded");
    scratch.shotclock(&["run", "job.toml", "-C", "side", "--json"]).ended("succeeded");
}
