//! `deliver.branch` and `apply --branch`. Pushes and pull requests are in the module below.

mod pushes;

use shotclock_testkit::{Ran, Scratch};

use crate::{COMMIT, DIRECT, SIGNALS, command, in_repository};

const BRANCH: &str = "deliver.branch = 'shotclock/{{run}}'";
const EDITS: &str =
    "echo two > kept; rm gone; mkdir made; echo new > made/tool; chmod +x made/tool; ln -s kept link";
/// Waits for the test, which can act as the user meanwhile.
const PAUSE: &str = "touch ../signals/waiting; until [ -e ../signals/go ]; do sleep 0.05; done";

fn start(scratch: &Scratch, flags: &[&str]) -> Ran {
    scratch.spawn(scratch.command(&[&["run", "job.toml", "--json", "--name", "r"], flags].concat())).finish()
}

/// Runs a job whose agent has [`PAUSE`], and calls `meanwhile` there.
fn start_and(scratch: &Scratch, meanwhile: impl FnOnce()) -> Ran {
    let running = scratch.spawn(scratch.command(&["run", "job.toml", "--json", "--name", "r"]));
    scratch.await_file("signals/waiting");
    meanwhile();
    scratch.write("signals/go", "");
    running.finish()
}

fn git(scratch: &Scratch, command: &str) -> String {
    scratch
        .sh(&format!("cd work; git -c user.name=t -c user.email=t@example.com {command}"))
        .trim_end()
        .into()
}

fn files_and_index(scratch: &Scratch) -> String {
    scratch.sh("cd work; find . -name .git -prune -o -type f -exec cksum {} + | sort; git ls-files --stage; cat .git/HEAD")
}

#[test]
fn the_change_is_one_commit_on_the_starting_commit_and_the_folder_stays() {
    let agent =
        format!("{EDITS}; git add -A; git commit -qm own; echo last > later; echo 'Mend the kept file.'");
    let scratch =
        in_repository(command("", &agent)).program("work/.git/hooks/reference-transaction", "exit 1");
    let before = files_and_index(&scratch);
    let ran = start(&scratch, &["--branch", "fix/{{run}}"]).ended("succeeded");
    assert_eq!(files_and_index(&scratch), before);
    assert_eq!(git(&scratch, "rev-parse fix/r~"), git(&scratch, "rev-parse main"));
    assert_eq!(
        git(&scratch, "diff --name-status main fix/r"),
        "D\tgone\nM\tkept\nA\tlater\nA\tlink\nA\tmade/tool"
    );
    assert_eq!(git(&scratch, "ls-tree -r fix/r link made | cut -c1-6"), "120000\n100755");
    assert_eq!(git(&scratch, "log -1 --format=%B fix/r"), "Mend the kept file\n\nShotclock-Run: r");
    assert_eq!(ran.record["delivery"]["branch"], "fix/r");
    assert_eq!(ran.record["delivery"]["commit"], git(&scratch, "rev-parse fix/r"));
    assert!(
        !ran.is_applied() && ran.stderr.contains("on a branch") && ran.stderr.contains("fix/r is at"),
        "{ran:?}"
    );
}

#[test]
fn uncommitted_work_is_a_commit_of_its_own_without_the_jobs_files() {
    let scratch = in_repository(command("", "echo agent >> kept"));
    scratch.sh("cd work; echo mine >> kept; echo new > notes; rm gone; echo x > a.log; grep -v ^workspace ../job.toml > job.toml");
    let ran = scratch.shotclock(&["run", "work/job.toml", "-C", "work", "--json", "--branch", "b"]);
    ran.ended("succeeded");
    assert_eq!(git(&scratch, "diff --name-status main b~"), "D\tgone\nM\tkept\nA\tnotes");
    assert_eq!(git(&scratch, "diff --name-status b~ b"), "M\tkept");
    assert_eq!(git(&scratch, "show b:kept"), "one\nmine\nagent");
}

#[test]
fn an_empty_change_or_a_failed_run_makes_no_branch() {
    for (agent, ending) in [("true", "succeeded"), ("echo two > kept; exit 1", "agent_error/failed")] {
        let scratch = in_repository(command(BRANCH, agent));
        assert!(start(&scratch, &[]).ended(ending).record["delivery"]["branch"].is_null());
        assert_eq!(git(&scratch, "branch --list 'shotclock/*'"), "");
    }
}

#[test]
fn a_name_that_is_taken_is_found_before_the_agent_starts() {
    for name in ["shotclock/r", "shotclock", "shotclock/r/below"] {
        let scratch = in_repository(command(BRANCH, EDITS));
        git(&scratch, &format!("branch {name}"));
        let ran = start(&scratch, &[]).ended("runner_error/conflict");
        assert!(ran.text("message").contains(&format!("has a branch {name} already")), "{ran:?}");
        assert!(ran.events("agent_started").is_empty());
    }
}

#[test]
fn a_branch_that_another_makes_meanwhile_stays_and_a_resume_takes_another_name() {
    let scratch = in_repository(command(&format!("{BRANCH}\n{SIGNALS}"), &format!("{EDITS}; {PAUSE}")))
        .folder("signals");
    start_and(&scratch, || _ = git(&scratch, "branch shotclock/r")).ended("undelivered/conflict");
    assert_eq!(git(&scratch, "rev-parse shotclock/r"), git(&scratch, "rev-parse main"));
    let ran = scratch.resume(&["--set", "deliver.branch=other"]).ended("succeeded");
    assert_eq!((git(&scratch, "show other:kept"), ran.events("agent_started").len()), ("two".into(), 1));
}

#[test]
fn a_change_inside_a_submodule_is_no_branch() {
    let scratch = in_repository(command(BRANCH, "echo two > sub/kept"));
    scratch.sh(&format!("git clone -q work lib; cd work; git -c protocol.file.allow=always submodule -q add ../lib sub; {COMMIT}"));
    let ran = start(&scratch, &[]).ended("undelivered/conflict");
    assert!(ran.text("message").contains("sub/kept is in a submodule"), "{ran:?}");
    assert_eq!(git(&scratch, "branch --list 'shotclock/*'"), "");
}

#[test]
fn files_are_stored_through_the_users_filters_and_never_through_the_agents() {
    let agent = "echo plain > a.secret; printf 'a\\r\\n' > a.txt; echo '*.txt text' > .gitattributes; echo 'echo agent' > hide.sh";
    let scratch = in_repository(command(BRANCH, agent))
        .file("work/.gitattributes", "*.secret filter=hide\n")
        .file("work/hide.sh", "tr a-z A-Z\n");
    scratch.sh(&format!("cd work; git config filter.hide.clean 'sh hide.sh'; {COMMIT}"));
    start(&scratch, &[]).ended("succeeded");
    assert_eq!(
        scratch.sh("cd work; git cat-file blob shotclock/r:a.secret; git cat-file blob shotclock/r:a.txt"),
        "PLAIN\na\n"
    );
}

#[test]
fn a_file_for_lfs_is_refused_where_that_is_not_set_up() {
    let scratch = in_repository(command(BRANCH, "echo big > a.bin"))
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .file("work/.gitattributes", "*.bin filter=lfs\n");
    let ran = start(&scratch, &[]).ended("undelivered/conflict");
    assert!(ran.text("message").contains("a.bin belongs in Git LFS"), "{ran:?}");
}

#[test]
fn a_kept_change_becomes_a_branch_by_hand_and_undo_deletes_that() {
    let scratch =
        in_repository(command("deliver.apply = 'never'", EDITS)).file("work/notes", "at the start\n");
    start(&scratch, &[]).ended("succeeded");
    scratch.sh(&format!("cd work; echo later > notes; {COMMIT}"));
    assert_eq!(scratch.shotclock(&["apply", "r", "--branch", "main"]).code, Some(1));
    scratch.shotclock(&["apply", "r", "--branch", "a b"]).refused(&["not a branch's name"]);
    for _ in 0..2 {
        scratch.must(&["apply", "r", "--branch", "b"]);
        assert_eq!(git(&scratch, "rev-parse b~2"), git(&scratch, "rev-parse main~"));
    }
    assert_eq!(git(&scratch, "show b~:notes b:kept"), "at the start\ntwo");
    let branch = || scratch.shotclock(&["show", "r", "--json"]).record["delivery"]["branch"].clone();
    assert_eq!(branch(), "b");

    git(&scratch, "switch -q b");
    assert_eq!(scratch.shotclock(&["undo", "r"]).code, Some(1));
    git(&scratch, "commit -q --allow-empty -m mine; git switch -q main");
    assert!(scratch.shotclock(&["undo", "r"]).stderr.contains("has moved"));
    git(&scratch, "branch -f b b~");
    scratch.must(&["undo", "r"]);
    assert!(git(&scratch, "branch --list b").is_empty() && branch().is_null());
    scratch.must(&["verify", "r"]);
}

#[test]
fn a_clones_branch_is_made_in_the_work_tree_that_it_came_from() {
    let scratch = in_repository(command(&format!("{BRANCH}\ncheckout.url = 'work'"), EDITS));
    start(&scratch, &[]).ended("succeeded");
    assert_eq!(git(&scratch, "show shotclock/r:kept main:kept"), "two\none");
}

#[test]
fn a_branch_that_would_be_only_in_the_runs_own_clone_is_refused() {
    let scratch = in_repository(command(&format!("{BRANCH}\ncheckout.url = 'bare.git'"), EDITS));
    scratch.sh("git clone -q --bare work bare.git");
    let ran = start(&scratch, &[]).ended("runner_error/conflict");
    assert!(ran.text("message").contains("set deliver.push") && ran.events("agent_started").is_empty());
}

#[test]
fn a_job_that_can_have_no_branch_is_refused() {
    for (settings, hint) in [
        (format!("{BRANCH}\n{DIRECT}"), "takes a private copy"),
        (BRANCH.into(), "not in a git repository"),
        ("deliver.branch = 'a/{{id}}'".into(), "only placeholder"),
        ("deliver.branch = 'a..b'".into(), "not a branch's name"),
        ("deliver.push = 'origin'".into(), "no branch to push"),
        (format!("{BRANCH}\ndeliver.pull_request = {{}}"), "takes a pushed branch"),
    ] {
        command(&settings, "true").shotclock(&["run", "job.toml"]).refused(&[hint]);
    }
}
