//! What a copy costs, and where one can be made.

use rustix::process::Signal;
use shotclock_testkit::Scratch;

use super::{PAUSE, fingerprint, patched, project, sharing};
use crate::{COMMIT, start_as_root_after};

/// Enough sources for a copy to be kept for the next run.
fn with_many_files(scratch: Scratch) -> Scratch {
    // A file that is younger than a tick of the clock is always copied again.
    scratch.sh(&format!(
        "cd work && mkdir many && for n in $(seq 250); do echo $n > many/$n; done && {COMMIT} && sleep 0.05"
    ));
    scratch
}

fn kibibytes(scratch: &Scratch, path: &str) -> u64 {
    scratch.sh(&format!("du -sk {path} | cut -f1")).trim().parse().unwrap()
}

fn with_agent(scratch: &Scratch, agent: &str) -> shotclock_testkit::Ran {
    scratch.shotclock(&[
        "run",
        "job.toml",
        "--json",
        "--set",
        &format!("agent.command=['sh', '-c', {agent:?}]"),
    ])
}

#[test]
fn the_copy_is_at_the_same_path_with_the_same_times_and_a_warm_index() {
    let look = "pwd; stat -c '%n %Y %a' src src/a deps/lib src/cache.log; git diff-files --name-only";
    let scratch = project(
        &format!("validate.command = {:?}", format!("({look}) | cmp - seen")),
        &format!("({look}) > seen"),
    );
    scratch.sh("cd work && touch src/cache.log && chmod 640 src/a && touch -d 2020-01-01 src/a deps/lib src && git update-index -q --refresh");
    let on_the_host = scratch.sh(&format!("cd work && {look}"));
    scratch.run().ended("succeeded");
    assert_eq!(scratch.read("work/seen"), on_the_host);
}

#[test]
fn a_large_untracked_file_is_lent_and_not_copied() {
    let scratch = sharing("", &format!("test $(stat -c %s src/data) = 67108864 && {PAUSE}"));
    scratch.sh("head -c 64M /dev/zero | tee work/deps/blob > work/src/data");
    let running = scratch.start();
    scratch.await_file("signals/paused");
    assert!(kibibytes(&scratch, "state") < 4096);
    scratch.write("signals/go", "");
    assert_eq!(running.finish().ended("succeeded").record["changes"]["files"], 0);
}

#[test]
fn a_lent_file_counts_once_the_agent_touches_it() {
    for (agent, check) in [
        ("echo more >> src/data", "tail -n 1 src/data | grep -a more"),
        ("rm -r src; mkdir src", "test ! -e src/data"),
    ] {
        let scratch = project(&format!("validate.command = '{check}'"), agent);
        scratch.sh("truncate -s 9M work/src/data");
        scratch.run().ended("succeeded");
        scratch.sh(&format!("cd work && {check}"));
    }
}

#[test]
fn the_next_run_reuses_the_copy_and_finds_nothing_of_the_last_agents_in_it() {
    let scratch = with_many_files(project("deliver.apply = 'never'\nvalidate.command = 'true'", "true"));
    let vandal = "cp -p many/1 old; echo 7 > many/1; touch -r old many/1; rm -r src deps; mkdir deps; chmod 700 tests; ln many/2 two; git config a.b c";
    let first = with_agent(&scratch, vandal).ended("succeeded");
    // The start that is kept for a follow-up shares its files with the spare, and `du` counts those once.
    let own = format!("state/private/.workspaces state/private/{} | tail -n 1", first.text("run"));
    assert!(kibibytes(&scratch, &own) < 1024);
    let inode = "stat -c %i state/private/.workspaces/*/spare/work/many/9";
    let kept = scratch.sh(inode);

    scratch.sh("cd work && echo mine > many/3 && rm many/4 && chmod +x many/5 && mkdir fresh && echo new > fresh/new");
    let listing = "find . -name .git -prune -o -type f -printf '%p %m %n %s\\n' | sort | cksum; cat many/* | cksum; stat -c %a tests; git config a.b; true";
    let second = with_agent(&scratch, listing).ended("succeeded");
    assert_eq!(second.text("summary"), scratch.sh(&format!("cd work && {listing}")));
    assert_eq!(scratch.sh(inode), kept);

    let look = "agent.command=['cat', 'many/1', 'many/3']";
    let follow_up = scratch.shotclock(&["resume", first.text("run"), "-p", "more", "--set", look, "--json"]);
    let seen = follow_up.ended("succeeded").text("summary").to_owned();
    assert!(seen.starts_with("7\n") && !seen.contains("mine"), "{seen}");
}

#[test]
fn a_run_beside_another_shares_its_start() {
    let scratch = with_many_files(project(
        "validate.command = 'false'\nvalidate.max_iterations = 1",
        "echo x > many/1",
    ));
    for _ in 0..2 {
        assert_eq!(patched(&scratch.run().ended("invalid/attempts")), ["many/1"]);
    }
    assert_eq!(scratch.sh("stat -c %h state/private/*/copy/start/many/9"), "2\n2\n");
}

#[test]
fn a_resumed_run_goes_on_in_its_copy_from_its_own_start() {
    let settings = "validate.command = 'grep -c again kept | grep 2'\nvalidate.max_iterations = 1";
    let scratch = project(settings, "echo again >> kept; echo built >> deps/lib; cat deps/lib src/a");
    scratch.run().ended("invalid/attempts");
    scratch.write("work/src/a", "mine\n");
    let ran = scratch.resume(&[]).ended("succeeded");
    assert_eq!(ran.text("summary"), "lib\nbuilt\nbuilt\ncode\n");
    assert_eq!(scratch.sh("cd work && cat kept src/a"), "one\nagain\nagain\nmine\n");
}

#[test]
fn where_the_state_folder_cannot_hold_an_overlay_everything_is_copied() {
    let scratch = project(
        "validate.command = 'grep -x lib deps/lib && grep two kept'",
        "echo two | tee kept > deps/lib; pwd",
    );
    scratch.sh("mkdir state lower upper overlay-work");
    let overlay = "mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=overlay-work state";
    let ran = start_as_root_after(&scratch, overlay).output().ended("succeeded");
    assert_eq!(ran.text("summary").trim(), scratch.path("work").to_str().unwrap());
    assert_eq!(scratch.sh("cd work && cat kept deps/lib"), "two\nlib\n");
}

#[test]
fn runs_that_are_kept_inside_the_workspace_are_not_copied_or_changed() {
    let scratch = project("validate.command = 'grep lib deps/lib'", "echo two > kept; ls state/runs | wc -l")
        .env("SHOTCLOCK_HOME", "work/state");
    let ran = scratch.run().ended("succeeded");
    assert_eq!((patched(&ran), ran.text("summary")), (vec!["kept".into()], "0\n"));
    assert_eq!(ran.record["changes"]["dropped"], serde_json::json!([]));
}

#[test]
fn a_workspace_that_is_too_large_to_copy_is_refused_with_the_remedy() {
    let scratch = project("", "true");
    scratch.sh(&format!("mkdir state && cd work && head -c 6M /dev/urandom > src/asset && {COMMIT}"));
    let before = fingerprint(&scratch);
    let ran = start_as_root_after(&scratch, "mount -t tmpfs -o size=8m tmpfs state")
        .output()
        .ended("runner_error/storage");
    for part in ["it needs 12", "the largest part is src", "SHOTCLOCK_HOME", "\"direct\""] {
        assert!(ran.text("message").contains(part), "{ran:?}");
    }
    assert_eq!(fingerprint(&scratch), before);
}

#[test]
fn a_disk_that_fills_at_any_step_of_the_start_is_named_as_the_cause() {
    for inodes in (20..110).step_by(6) {
        let scratch = project("", "true");
        scratch.sh("mkdir state");
        let small_disk = format!("mount -t tmpfs -o nr_inodes={inodes} tmpfs state");
        start_as_root_after(&scratch, &small_disk).output().ended("runner_error/storage");
    }
}

#[test]
fn a_slow_start_tells_of_itself_and_a_cancel_does_not_wait_for_it() {
    let scratch = project("validate.protect = ['tests/']", "true");
    let lock = std::fs::File::open(scratch.path("work/.git/objects")).unwrap();
    lock.lock().unwrap();
    let running = scratch.start();
    shotclock_testkit::eventually("the run tells of its copy", || {
        scratch.shotclock(&["logs", "last"]).stdout.contains("working to make the private copy")
    });
    running.signal(Signal::TERM);
    assert!(running.finish().ended("cancelled").events("agent_started").is_empty());
}

#[test]
fn protected_files_are_not_read_but_in_the_change() {
    let scratch = with_many_files(project(
        "validate.protect = ['many/']\nvalidate.command = 'false'\nvalidate.max_iterations = 1",
        "true",
    ));
    let ran = scratch.run().ended("invalid/attempts");
    assert!(!scratch.has(&format!("state/private/{}/guarded.json", ran.text("run"))));
}

#[test]
fn a_copy_at_another_path_warns_of_its_virtualenv() {
    let scratch = project("sandbox.mode = 'files'\nsandbox.workspace = 'private'", "pwd")
        .file("work/.venv/pyvenv.cfg", "");
    let ran = scratch.run().ended("succeeded");
    assert!(ran.warned(".venv still points at") && ran.text("summary").ends_with("/copy/work\n"), "{ran:?}");
}

#[test]
fn a_tree_that_is_deeper_than_the_runner_has_descriptors_is_freed() {
    let scratch =
        project("", "echo two > kept; cd deps; for _ in $(seq 300); do mkdir a; chmod 500 .; cd -P a; done");
    let ran = scratch
        .spawn(scratch.shell("ulimit -n 256; exec $0 run job.toml --json"))
        .finish()
        .ended("succeeded");
    assert!(!scratch.has(&format!("state/private/{}/copy", ran.text("run"))));
}

#[test]
fn the_next_run_finds_none_of_the_attributes_that_were_left_on_a_folder() {
    let scratch = with_many_files(sharing("", PAUSE));
    let running = scratch.start();
    scratch.await_file("signals/paused");
    let folder = scratch.path(&scratch.agent_file("src"));
    for number in 0..10 {
        let name = format!("user.{number:0200}");
        rustix::fs::setxattr(&folder, name, b"", rustix::fs::XattrFlags::empty()).unwrap();
    }
    scratch.write("signals/go", "");
    running.finish().ended("succeeded");
    let spare = scratch.sh("ls -d state/private/.workspaces/*/spare/work/src");
    assert_eq!(rustix::fs::llistxattr_query(scratch.path(spare.trim())), Ok(0));
}

#[test]
fn a_copy_that_a_power_cut_has_left_short_is_not_resumed() {
    let scratch = project("", "test $SHOTCLOCK_ITERATION = 2");
    scratch.run().ended("agent_error/failed");
    let file = scratch.agent_file("kept");
    let boot = scratch.sh("cat /proc/sys/kernel/random/boot_id");
    scratch.sh(&format!(
        "sed -i s/{}/{:036}/ state/private/*/copy/listing.bin; : > {file}; touch -r work/kept {file}",
        boot.trim(),
        0
    ));
    let ran = scratch.resume(&[]).ended("runner_error/storage");
    assert!(ran.text("message").contains("the machine went down"), "{ran:?}");
    assert_eq!(scratch.read("work/kept"), "one\n");
}
