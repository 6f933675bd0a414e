use crate::{COMMIT, DIRECT, command, in_repository, run, script};

#[test]
fn a_change_to_a_protected_path_is_a_failed_check() {
    let turns = [
        run("echo cheat > tests/a; touch tests/b"),
        run("echo a > tests/a; rm tests/b; mkdir tests/__pycache__"),
    ];
    let scratch = script("validate.protect = ['tests/']\nsandbox.mode = 'none'", &[&turns[0], &turns[1]])
        .file("work/tests/a", "a\n");
    assert!(
        scratch
            .run()
            .ended("succeeded")
            .file("iterations/1/feedback.txt")
            .contains("tests/a (changed), tests/b (added)")
    );
}

#[test]
fn protected_paths_are_compared_again_after_the_teardown() {
    let agent = "(trap 'echo late > tests/a; exit' TERM; touch armed; sleep 600 & wait) & until [ -e armed ]; do sleep 0.01; done";
    let scratch =
        command("validate.protect = ['tests']\nvalidate.max_iterations = 1\nsandbox.mode = 'none'", agent)
            .file("work/tests/a", "a\n");
    let ran = scratch.run().ended("invalid/attempts");
    assert_eq!(
        ran.events("validation").iter().map(|event| event["passed"] == true).collect::<Vec<_>>(),
        [true, false]
    );
}

#[test]
fn a_host_script_is_never_run_once_it_or_its_folder_has_changed() {
    let settings =
        "validate.script = 'work/ci/check.sh'\nhooks.on_end = 'work/ci/check.sh'\nsandbox.mode = 'none'";
    let by_the_check = format!("{settings}\nvalidate.command = 'touch ci/lib.sh'");
    for (settings, change) in
        [(settings, "echo >> ci/check.sh"), (settings, "touch ci/lib.sh"), (&by_the_check, "true")]
    {
        let scratch = script(settings, &[&run(change)]).program("work/ci/check.sh", "touch $HOME/ran");
        let ran = scratch.run().ended("invalid/tampered");
        assert!(
            ran.record["iterations"] == 1 && ran.warned("on_end was not run") && !scratch.has("home/ran")
        );
    }
}

#[test]
fn a_job_file_at_the_top_of_the_workspace_protects_only_itself() {
    for (change, outcome) in [("touch other", "succeeded"), ("echo >> job.toml", "invalid/tampered")] {
        let scratch = command("sandbox.mode = 'none'", change);
        scratch.shotclock(&["run", "job.toml", "-C", ".", "--json"]).ended(outcome);
    }
}

#[test]
fn the_patch_holds_what_the_agent_changed_and_nothing_else() {
    let agent = format!(
        "echo two >> kept; git rm -q gone; {COMMIT}; printf '\\0\\1' > 'new file'; echo x > build.log"
    );
    for settings in ["", DIRECT] {
        let scratch = in_repository(command(settings, &agent));
        scratch.sh("cd work && echo mine > draft && cp -R . ../before");
        let ran = scratch.run().ended("succeeded");
        assert!(!ran.file("changes.patch").contains("draft"));
        scratch.sh(&format!("cd before && git apply {}/changes.patch && diff -r -x .git -x build.log . ../work && test ! -e build.log", ran.dir().display()));
    }
}

#[test]
fn the_runner_leaves_the_repository_as_it_found_it() {
    for settings in ["", DIRECT] {
        let scratch =
            in_repository(command(settings, "echo two >> kept")).env("SHOTCLOCK_HOME", "work/state");
        let listing = "find work/.git -type f | sort | xargs sha256sum";
        let before = scratch.sh(listing);
        assert_eq!(scratch.run().ended("succeeded").file("changes.patch").matches("diff --git").count(), 1);
        assert_eq!(scratch.sh(listing), before);
    }
}

#[test]
fn a_checkout_is_a_fresh_clone_at_any_ref() {
    for reference in ["topic", "refs/pull/1/head"] {
        let scratch = in_repository(command(
            &format!("checkout.url = 'work'\ncheckout.ref = '{reference}'"),
            "cat kept; echo agent > kept",
        ));
        scratch.sh(&format!("cd work && git checkout -qb topic && echo topic > kept && {COMMIT} && git update-ref refs/pull/1/head HEAD && git checkout -q main"));
        let ran = scratch.run().ended("succeeded");
        assert_eq!((ran.text("summary"), scratch.read("work/kept").as_str()), ("topic\n", "one\n"));
        assert!(ran.file("changes.patch").contains("-topic\n+agent"));
    }
}

#[test]
fn a_failed_checkout_says_what_git_said() {
    let ran = in_repository(command("checkout.url = 'work'\ncheckout.ref = 'nowhere'", "true"))
        .run()
        .ended("runner_error/spawn");
    assert!(ran.text("message").contains("nowhere"));
}

#[test]
fn a_second_direct_run_in_one_workspace_is_refused() {
    let scratch = command(DIRECT, "sleep 600");
    scratch.shotclock(&["run", "job.toml", "--detach", "--name", "first"]);
    scratch.shotclock(&["run", "job.toml"]).refused(&["run first is already working in"]);
    scratch.shotclock(&["cancel", "first"]);
    scratch.shotclock(&["run", "job.toml", "--set", "agent.command=['true']", "--json"]).ended("succeeded");
}

#[test]
fn a_direct_runs_patch_has_the_files_of_a_new_repository_and_none_that_git_filters() {
    let agent = "cd part; git init -q app; git init -q app/inner; echo code | tee app/a app/inner/b > plain.secret; printf 'two\\r\\n' >> ../kept";
    let scratch =
        in_repository(command(DIRECT, agent)).file("work/part/.gitattributes", "*.secret filter=crypt");
    scratch.sh("cd work; git config filter.crypt.clean base64; git config core.autocrlf true; rm kept; git checkout -q kept");
    let ran = scratch.run().ended("succeeded");
    let patch = ran.file("changes.patch");
    let files: Vec<_> = patch.lines().filter_map(|line| line.strip_prefix("+++ b/")).collect();
    assert_eq!(files, ["kept", "part/app/a", "part/app/inner/b"]);
    assert!(!patch.contains('\r') && ran.warned("git filters, as with LFS: part/plain.secret"), "{ran:?}");

    scratch.sh("rm -r work/part/app");
    let inside = scratch.shotclock(&["run", "job.toml", "--json", "-C", "work/part"]).file("changes.patch");
    assert!(inside.contains("+++ b/part/app/inner/b") && !inside.contains("absent"), "{inside}");
}
