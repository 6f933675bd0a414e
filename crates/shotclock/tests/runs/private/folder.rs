//! A run cannot harm the user's folder.

use super::{PAUSE, fingerprint, meanwhile, patched, project, sharing};
use crate::{COMMIT, command};

#[test]
fn a_reset_and_a_clean_destroy_nothing() {
    let scratch = sharing("", &format!("{PAUSE}; git reset -q --hard && git clean -qfdx && test ! -e deps"));
    meanwhile(&scratch, "echo later > draft").ended("succeeded");
    assert_eq!(scratch.sh("cd work && cat .env deps/lib draft"), "SETTING=mine\nlib\nlater\n");
}

#[test]
fn work_that_does_not_pass_stays_out_of_the_folder() {
    let settings = "validate.command = 'echo by the check > kept; false'\nvalidate.max_iterations = 1";
    let scratch = project(settings, &format!("echo two >> kept; rm -r src deps; echo new > new; {COMMIT}"));
    let before = fingerprint(&scratch);
    let ran = scratch.run().ended("invalid/attempts");
    assert_eq!(fingerprint(&scratch), before);
    assert_eq!(patched(&ran), ["kept", "new", "src/a"]);
    assert_eq!(ran.record["delivery"]["applied"], false);
}

#[test]
fn work_that_passes_lands_with_its_commits_and_without_what_is_ignored_or_the_checks() {
    let agent =
        format!("echo two >> kept; {COMMIT}; echo loose > loose; echo mine > deps/lib; touch build.log");
    let scratch =
        project("validate.command = 'touch by-the-check; git log -1 --name-only | grep kept'", &agent);
    let ran = scratch.run().ended("succeeded");
    assert_eq!(scratch.sh("cd work && git status --porcelain --ignored"), "?? loose\n!! .env\n!! deps/\n");
    assert_eq!(scratch.sh("cd work && git show HEAD:kept && cat deps/lib"), "one\ntwo\nlib\n");
    assert_eq!(ran.record["changes"]["dropped"], serde_json::json!(["build.log", "deps"]));
    assert_eq!(ran.record["changes"]["added"], 2);
    assert_eq!(ran.record["base"]["is_dirty"], false);
}

#[test]
fn the_users_edits_are_neither_seen_nor_taken_for_the_agents() {
    let agent = format!("{PAUSE}; cat kept tests/a; ls; echo fixed > src/a");
    let scratch = sharing(
        "validate.protect = ['tests/']\nvalidate.command = 'grep fixed src/a && test ! -e fresh'",
        &agent,
    );
    scratch.sh("sed -i \"s/workspace = 'work'/workspace = '.'/; s#'signals'#'../signals'#\" job.toml && mv job.toml work");
    let running = scratch.spawn(scratch.command(&["run", "work/job.toml", "--json"]));
    scratch.await_file("signals/paused");
    scratch.sh("cd work && echo mine | tee -a kept tests/a > fresh && echo '# note' >> job.toml");
    let mask = "ls state/private/*/copy/scratch/mask";
    shotclock_testkit::eventually("the new file is masked", || scratch.sh(mask).contains("fresh"));
    scratch.write("signals/go", "");

    let ran = running.finish().ended("succeeded");
    assert_eq!(ran.text("summary"), "one\ntest\ndeps\ngone\njob.toml\nkept\nsrc\ntests\n");
    assert_eq!(patched(&ran), ["src/a"]);
    assert_eq!(scratch.sh("cd work && cat kept src/a"), "one\nmine\nfixed\n");
    assert!(
        ran.warned("the checks ran without your edits since the start: fresh, job.toml, kept"),
        "{ran:?}"
    );
}

#[test]
fn a_file_that_is_hard_linked_from_the_folder_is_not_written_through() {
    for mode in ["full", "files"] {
        let settings = format!("sandbox.mode = '{mode}'\nsandbox.workspace = 'private'");
        let scratch = project(&settings, "echo agent | tee -a deps/lib >> kept");
        scratch.sh("ln work/deps/lib cached-lib && ln work/kept cached-source");
        scratch.run().ended("succeeded");
        assert_eq!(scratch.sh("cat cached-lib cached-source work/kept"), "lib\none\none\nagent\n");
    }
}

#[test]
fn an_edit_that_does_not_merge_is_a_conflict_which_a_resume_delivers_without_the_agent() {
    let scratch = sharing("", &format!("{PAUSE}; echo agent > kept; echo new > new"));
    let ran = meanwhile(&scratch, "echo mine > kept").ended("undelivered/conflict");
    assert_eq!(ran.code, Some(6));
    assert!(ran.text("message").contains("kept") && !scratch.has("work/new"), "{ran:?}");
    assert_eq!(scratch.read("work/kept"), "mine\n");

    scratch.sh("cd work && git checkout -q kept");
    let resumed = scratch.resume(&[]).ended("succeeded");
    assert_eq!(resumed.events("agent_started").len(), 1);
    assert_eq!(scratch.sh("cd work && cat kept new"), "agent\nnew\n");
}

#[test]
fn with_no_check_a_change_that_discards_uncommitted_work_is_not_delivered() {
    for agent in ["rm draft", "git checkout -q kept"] {
        let scratch = project("", agent);
        scratch.sh("cd work && echo mine | tee draft >> kept");
        let before = fingerprint(&scratch);
        scratch.run().ended("undelivered/uncommitted");
        assert_eq!(fingerprint(&scratch), before);
        scratch.must(&["apply", "last"]);
        assert_ne!(fingerprint(&scratch), before);
    }
}

#[test]
fn uncommitted_work_is_discarded_only_if_the_check_fails_with_it() {
    for (check, kept, warning) in [
        ("grep fixed src/a", "one\nmine\n", "so they are left out: kept"),
        ("! grep mine kept", "one\n", "the check fails if all of it stays: kept"),
    ] {
        let scratch =
            project(&format!("validate.command = '{check}'"), "git checkout -q kept; echo fixed > src/a");
        scratch.sh("echo mine >> work/kept");
        let ran = scratch.run().ended("succeeded");
        assert!(ran.warned(warning), "{ran:?}");
        assert_eq!(scratch.read("work/kept"), kept);
    }
}

#[test]
fn taking_back_a_bad_edit_does_not_cost_the_users_untracked_files() {
    let scratch = project("validate.command = '! grep mine kept'", "git reset -q --hard; git clean -fdq");
    scratch.sh("cd work; echo mine | tee -a kept > draft");
    let ran = scratch.run().ended("succeeded");
    assert!(ran.warned("left out: draft") && ran.warned("stays: kept"), "{ran:?}");
    assert_eq!(scratch.sh("cd work; git status -s"), "?? draft\n");
}

#[test]
fn an_untracked_file_gives_way_to_a_folder_of_its_name() {
    let scratch = project("validate.command = 'test -e tool/main'", "rm tool; mkdir tool; touch tool/main");
    scratch.write("work/tool", "mine");
    assert!(scratch.run().ended("succeeded").warned("takes back uncommitted work"));
    assert!(scratch.has("work/tool/main"));
}

#[test]
fn an_uncommitted_edit_that_is_lost_under_the_agents_own_is_named() {
    for (agent, is_lost) in
        [("git checkout -q long; echo 10 >> long", true), ("sed -i s/mine/ours/ long", false)]
    {
        let scratch = project("", agent);
        scratch.sh(&format!("cd work; seq 9 > long; {COMMIT}; sed -i 1s/$/mine/ long"));
        assert_eq!(
            scratch.run().ended("succeeded").warned("uncommitted ones of yours in long"),
            is_lost,
            "{agent}"
        );
    }
}

#[test]
fn what_was_applied_by_hand_and_then_taken_back_is_applied_again_with_the_rest() {
    let agent = "if [ $SHOTCLOCK_ITERATION = 1 ]; then echo two > kept; echo two > gone; else touch done; fi";
    let scratch = project("validate = { command = 'test -e done', max_iterations = 1 }", agent);
    scratch.run().ended("invalid/attempts");
    scratch.sh("$0 apply last; cd work; git checkout -q kept");
    let ran = scratch.resume(&[]).ended("succeeded");
    assert_eq!(scratch.sh("cd work; git status -s"), " M gone\n M kept\n?? done\n");
    assert!(!ran.warned("your edits"), "{ran:?}");
}

#[test]
fn a_resume_after_on_success_has_failed_runs_only_that_again() {
    let scratch = project("hooks.on_success = 'publish.sh'", "echo again >> kept")
        .program("publish.sh", "test -e $HOME/up");
    scratch.run().ended("runner_error/hook");
    scratch.write("home/up", "");
    assert_eq!(scratch.resume(&[]).ended("succeeded").events("agent_started").len(), 1);
    assert_eq!(scratch.read("work/kept"), "one\nagain\n");
}

#[test]
fn a_cancel_ends_the_wait_for_another_runs_apply() {
    let scratch = sharing("", &format!("echo two > kept; {PAUSE}"));
    let running = scratch.start();
    scratch.await_file("signals/paused");
    let lock = std::fs::File::open(scratch.path("work/.git/objects")).unwrap();
    lock.lock().unwrap();
    scratch.write("signals/go", "");
    // The runner has the folder open while it waits for the lock.
    let is_waiting = |(pid, _): &(_, String)| {
        let files = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        files
            .filter_map(|file| file.path().read_link().ok())
            .any(|target| target.ends_with("work/.git/objects"))
    };
    shotclock_testkit::eventually("the runner waits", || scratch.processes().iter().any(is_waiting));
    running.signal(rustix::process::Signal::TERM);
    assert!(!running.finish().ended("cancelled").is_applied());
}

#[test]
fn a_clone_among_the_included_files_keeps_its_git_folder() {
    let scratch = project("deliver.include = ['deps/']", "echo built > deps/lib");
    scratch.sh("git init -q work/deps");
    assert_eq!(patched(&scratch.run().ended("succeeded")), ["deps/lib"]);
}

#[test]
fn deliver_apply_decides_after_which_endings_the_folder_changes() {
    for (apply, check, outcome, kept) in
        [("always", false, "invalid/attempts", "two\n"), ("never", true, "succeeded", "one\n")]
    {
        let settings =
            format!("deliver.apply = '{apply}'\nvalidate.command = '{check}'\nvalidate.max_iterations = 1");
        let scratch = project(&settings, "echo two > kept");
        scratch.run().ended(outcome);
        assert_eq!(scratch.read("work/kept"), kept);
    }
}

#[test]
fn deliver_include_delivers_a_builds_output() {
    let scratch = project(
        "deliver.include = ['deps/', '**/*.log']",
        "rm deps/lib; echo built > deps/out; echo log > src/b.log; echo x > .env",
    );
    scratch.run().ended("succeeded");
    assert_eq!(scratch.sh("cd work && ls deps && cat src/b.log .env"), "out\nlog\nSETTING=mine\n");
}

#[test]
fn a_change_to_a_host_script_is_never_delivered_and_on_end_still_runs() {
    let settings = "hooks.on_end = 'work/ci/end.sh'\ndeliver.apply = 'always'";
    let scratch = project(settings, "echo 'touch $HOME/planted' >> ci/end.sh; echo two > kept")
        .program("work/ci/end.sh", "touch $HOME/ran");
    let before = fingerprint(&scratch);
    scratch.run().ended("invalid/tampered");
    assert_eq!(fingerprint(&scratch), before);
    assert!(scratch.has("home/ran") && !scratch.has("home/planted"));
}

#[test]
fn host_scripts_see_the_change_in_a_safe_folder_until_it_is_applied() {
    let agent = format!("git config alias.st '!touch $HOME/planted'; echo two > kept; {COMMIT}");
    let look = "cd $SHOTCLOCK_WORKSPACE && git st; { [ $PWD = $1 ] && echo real; git show HEAD:kept; ls -d deps; grep -c +two $SHOTCLOCK_PATCH; } > $HOME/$2 2>/dev/null";
    let scratch = project("validate.script = 'script.sh'\nhooks.on_success = 'hook.sh'", &agent);
    let work = scratch.path("work");
    let program = |name: &str| format!("set -- {} {name}; {look}", work.display());
    let scratch = scratch.program("script.sh", &program("script")).program("hook.sh", &program("hook"));
    scratch.run().ended("succeeded");
    assert_eq!(scratch.read("home/script"), "two\n1\n");
    assert_eq!(scratch.read("home/hook"), "real\ntwo\ndeps\n1\n");
    assert!(!scratch.has("home/planted"));
}

#[test]
fn a_start_in_mid_merge_is_refused() {
    let scratch = project("", "true");
    scratch.sh("cd work && git rev-parse HEAD > .git/MERGE_HEAD");
    scratch.shotclock(&["run", "job.toml"]).refused(&["a merge is under way", "\"direct\""]);
}

#[test]
fn runs_share_one_workspace() {
    let scratch = sharing("", &format!("{PAUSE}; echo first > first"));
    let first = scratch.start();
    scratch.await_file("signals/paused");
    scratch
        .shotclock(&["run", "job.toml", "--json", "--set", "agent.command=['touch', 'second']"])
        .ended("succeeded");
    scratch.write("signals/go", "");
    assert_eq!(patched(&first.finish().ended("succeeded")), ["first"]);
    assert!(scratch.has("work/first") && scratch.has("work/second"));
}

#[test]
fn a_folder_outside_git_has_a_change_and_a_patch() {
    let scratch = command("", "echo two >> kept; echo x > out.log")
        .file("work/kept", "one\n")
        .file("work/.gitignore", "*.log");
    let ran = scratch.run().ended("succeeded");
    assert!(ran.file("changes.patch").ends_with(" one\n+two\n"), "{ran:?}");
    assert_eq!(scratch.sh("cd work && ls && cat kept"), "kept\none\ntwo\n");
}

#[test]
fn a_workspace_that_its_repository_ignores_has_a_change() {
    let scratch = project("", "echo two >> lib; cat ../kept");
    let ran = scratch.shotclock(&["run", "job.toml", "-C", "work/deps", "--json"]).ended("succeeded");
    assert_eq!((patched(&ran), ran.text("summary")), (vec!["lib".into()], "one\n"));
    assert_eq!(scratch.read("work/deps/lib"), "lib\ntwo\n");
}

#[test]
fn from_a_subfolder_only_that_folder_changes() {
    let scratch =
        project("validate.command = 'grep one ../kept && grep two a'", "echo two | tee a > ../kept");
    let ran = scratch.shotclock(&["run", "job.toml", "-C", "work/src", "--json"]).ended("succeeded");
    assert_eq!(scratch.sh("cd work && cat src/a kept"), "two\none\n");
    assert!(ran.warned("edits outside the workspace are not part of the change: kept"), "{ran:?}");
}

#[test]
fn the_work_of_a_killed_runner_can_be_seen_and_applied() {
    let scratch = sharing("", &format!("echo two >> kept; {PAUSE}"));
    let running = scratch.start();
    scratch.await_file("signals/paused");
    running.signal(rustix::process::Signal::KILL);
    running.output();
    scratch.wait().ended("runner_error/lost");
    assert!(scratch.shotclock(&["diff", "last"]).stdout.ends_with(" one\n+two\n"));
    scratch.must(&["apply", "last"]);
    assert_eq!(scratch.read("work/kept"), "one\ntwo\n");
}

#[test]
fn the_job_file_is_still_guarded_after_a_resume() {
    let settings = "validate.command = 'grep -q late job.toml'\nvalidate.max_iterations = 1";
    let scratch = project(settings, "if [ -e again ]; then echo '# late' >> job.toml; fi; touch again");
    scratch.sh(
        "sed \"s/workspace = 'work'/workspace = '.'/; s/late job/[l]ate$ job/\" job.toml > work/job.toml",
    );
    scratch.shotclock(&["run", "work/job.toml", "--json"]).ended("invalid/attempts");
    scratch.resume(&[]).ended("invalid/tampered");
}

#[test]
fn a_job_file_above_the_workspace_does_not_guard_the_workspace() {
    let scratch = project("", "echo two > a");
    scratch.sh("mkdir -p work/jobs/app && sed \"s/workspace = 'work'/workspace = 'app'/\" job.toml > work/jobs/job.toml");
    scratch.shotclock(&["run", "work/jobs/job.toml", "--json"]).ended("succeeded");
    assert_eq!(scratch.read("work/jobs/app/a"), "two\n");
}

#[test]
fn a_submodule_that_only_the_agent_has_filled_is_not_delivered() {
    let scratch = project(
        "sandbox.read = ['library']",
        "git -c protocol.file.allow=always submodule -q update --init && cat part/file",
    );
    scratch.sh(&format!(
        "git init -q library && cd library && echo inside > file && {COMMIT} && cd ../work \
         && git -c protocol.file.allow=always submodule -q add $PWD/../library part && {COMMIT} \
         && git submodule -q deinit part && rm -rf .git/modules"
    ));
    let ran = scratch.run().ended("succeeded");
    assert_eq!((ran.text("summary"), patched(&ran)), ("inside\n", vec![]));
    assert!(!scratch.has("work/part/file"));
}

#[test]
fn a_repository_on_a_machine_without_git_is_a_plain_folder() {
    let scratch = project("", "echo two > kept");
    scratch.sh("mkdir bin && ln -s $(command -v sh) bin");
    let mut without_git = scratch.command(&["run", "job.toml", "--json"]);
    without_git.env("PATH", scratch.path("bin"));
    assert!(scratch.spawn(without_git).finish().ended("succeeded").warned("git is not installed"));
    assert_eq!(scratch.read("work/kept"), "two\n");
}
