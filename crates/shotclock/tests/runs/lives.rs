//! A private run across its runners: parked, killed and resumed, and in a clone of its own.

use rustix::process::Signal;
use shotclock_testkit::eventually;

use crate::{COMMIT, command, in_repository, run, script};

const IDENTITY: &str = "[user]\nname = t\nemail = t@example.com";

#[test]
fn an_approver_sees_the_change_so_far_and_the_parked_run_goes_on_in_its_copy() {
    let settings = "approvals = { ask = ['shell(cp *)'], park_after = '100ms' }\nhooks.on_approval = 'ask.sh'\n\
                    validate.command = 'test -s released'";
    let release = run("cp build.log released");
    let first = format!("{}, {release}", run("echo two >> kept; rm gone; echo built > build.log"));
    let scratch = in_repository(script(settings, &[&first, &release]))
        .program("ask.sh", "cd $SHOTCLOCK_WORKSPACE && { git status --short; cat kept; } > $HOME/seen");
    let before = scratch.fingerprint("work");

    scratch.run().parked();
    assert_eq!(scratch.read("home/seen"), " D gone\n M kept\none\ntwo\n");
    assert_eq!(scratch.fingerprint("work"), before);

    scratch.write("work/mine", "meanwhile");
    scratch.must(&["approve", "last"]);
    let ran = scratch.wait().ended("succeeded");
    assert!(ran.is_applied(), "{ran:?}");
    // Only the copy of the first runner had the ignored file that this was made from.
    assert_eq!(scratch.read("work/released"), "built\n");
    assert_eq!(
        scratch.sh("cd work; git status --short --ignored"),
        " D gone\n M kept\n?? mine\n?? released\n"
    );
    assert!(!ran.file("changes.patch").contains("mine"));
}

#[test]
fn a_runner_that_is_killed_leaves_the_folder_alone_and_its_work_is_resumed() {
    for mode in ["full", "files"] {
        let first = run(&format!("echo two >> kept; {COMMIT}; echo draft > new; touch ready.log; sleep 600"));
        let second = run("test -e ready.log && echo done >> new");
        let settings = format!("sandbox = {{ mode = '{mode}', workspace = 'private' }}");
        let scratch = in_repository(script(&settings, &[&first, &second]));
        // With an ignored folder to lend, `full` has the copy under an overlay.
        scratch.write("work/deps.log/lib", "lent");
        let before = scratch.fingerprint("work");

        let running = scratch.start();
        scratch.await_agent_file("ready.log");
        running.signal(Signal::KILL);
        running.output();
        eventually("nothing is left", || scratch.processes().is_empty());
        assert!(!scratch.wait().ended("runner_error/lost").is_applied());
        assert_eq!(scratch.fingerprint("work"), before, "{mode}");

        let ran = scratch.resume(&[]).ended("succeeded");
        assert_eq!(scratch.read("work/new"), "draft\ndone\n", "{ran:?}");
        assert_eq!(
            scratch.sh("cd work; git status --short; git show HEAD:kept"),
            "?? new\none\ntwo\n",
            "{mode}"
        );
    }
}

#[test]
fn the_work_of_a_runner_that_was_killed_can_be_seen_and_applied_by_hand() {
    let scratch = in_repository(command("", "echo two >> kept; touch ready.log; sleep 600"));
    let running = scratch.start();
    scratch.await_agent_file("ready.log");
    running.signal(Signal::KILL);
    running.output();
    scratch.wait().ended("runner_error/lost");
    let shown = scratch.shotclock(&["diff", "last"]);
    assert!(shown.stdout.contains("+two"), "{shown:?}");
    scratch.must(&["apply", "last"]);
    assert_eq!(scratch.read("work/kept"), "one\ntwo\n");
}

#[test]
fn the_clone_of_a_checkout_holds_the_edits_and_commits_after_a_success() {
    let agent = format!("echo two >> kept; {COMMIT}; echo loose > new");
    let scratch = in_repository(command("checkout.url = 'work'", &agent));
    let before = scratch.fingerprint("work");
    let ran = scratch.run().ended("succeeded");
    let clone = ran.text("workspace");
    assert_eq!(
        scratch.sh(&format!("cd {clone}; git status --short; git show HEAD:kept; cat new")),
        "?? new\none\ntwo\nloose\n"
    );
    assert_eq!(scratch.fingerprint("work"), before);
}

#[test]
fn after_a_checkout_on_success_can_commit_and_push() {
    let publish = "set -e; cd $SHOTCLOCK_WORKSPACE; git add -A; git commit -qm published; git push -q origin HEAD:refs/heads/fix";
    for mode in ["full", "files", "none"] {
        let settings =
            format!("sandbox.mode = '{mode}'\ncheckout.url = 'origin.git'\nhooks.on_success = 'publish.sh'");
        let agent = "echo two >> kept; git commit -qam second; echo loose > new";
        let scratch = in_repository(command(&settings, agent))
            .program("publish.sh", publish)
            .file("home/.gitconfig", IDENTITY);
        scratch.sh("git clone -q --bare work origin.git");
        let ran = scratch.run().ended("succeeded");
        assert_eq!(
            scratch.sh("cd origin.git; git log --format=%s fix; git show fix:kept fix:new"),
            "published\nsecond\nchange\none\ntwo\nloose\n",
            "{mode}: {ran:?}"
        );
    }
}
