//! Taking the agent's commits out of its copy, and judging them.

use shotclock_workspace::change::Commits;
use shotclock_workspace::history::{HistoryError, Purpose};

use crate::fixture::{ADD_SUBMODULE, Fixture, SECRET, finish, names};

const EDIT: &str = "echo more >> a; git commit -qam edit";
const TOUCH_TEST: &str = "echo more >> tests/t; git commit -qam test";

/// Each tip that `script` leaves, with its objection.
fn tips_after(fixture: &Fixture, script: &str) -> Vec<String> {
    fixture.agent(script);
    let collected = fixture.collect();
    assert_eq!(collected.warnings, [""; 0]);
    let mut tips = Vec::new();
    for tip in collected.commits.tips {
        let name = tip.name.rsplit('/').next().unwrap();
        tips.push(tip.objection.map_or(name.into(), |objection| format!("{name}: {objection}")));
    }
    tips
}

/// Commits a pointer to `content` as the LFS file `big`, and stores the content as Git LFS would.
fn commit_lfs_file(content: &str) -> String {
    format!(
        "id=$(echo {content} | sha256sum | cut -c1-64)
         folder=.git/lfs/objects/$(echo $id | cut -c1-2)/$(echo $id | cut -c3-4)
         mkdir -p $folder; echo {content} > $folder/$id
         printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 4\n' $id > big
         git add big; git commit -qm big"
    )
}

#[test]
fn no_process_starts_while_the_refs_are_as_they_were() {
    let fixture = Fixture::with("git tag v1; echo b > a; git stash -q").start();
    fixture.without_git(|| {
        assert!(finish(fixture.history.tracked_by_agent(&fixture.git, &fixture.path("work"))).is_empty())
    });
    fixture.agent("echo c > a; git add a; git gc -q");
    assert_eq!(fixture.without_git(|| fixture.collect()).commits, Commits::default());
    fixture.without_git(|| fixture.copy_with_commits("clean", Purpose::Sandbox));
}

#[test]
fn branches_tags_and_stashes_are_collected() {
    let fixture = Fixture::with("git branch gone; git branch same; echo u > a; git stash -q").start();
    let script = format!(
        "{EDIT}; git branch -qD gone; git checkout -qb gone/new; {EDIT}; git tag -a v1 -m one
         echo 1 > a; git stash -q; echo 2 > a; git stash -q"
    );
    assert_eq!(tips_after(&fixture, &script), ["new", "main", "v1"]);
    let commits = fixture.collect().commits;
    assert_eq!(commits.tips[1].start, fixture.history.head.commit);
    assert_eq!(commits.head.unwrap().branch.unwrap(), "refs/heads/gone/new");
    assert_eq!(commits.stashes.join("\n"), fixture.agent("git rev-parse stash@{0} stash@{1}"));

    fixture.copy_with_commits("clean", Purpose::Sandbox);
    let view = "git log --format='%H %d'; git ls-files --stage";
    assert_eq!(fixture.sh("clean", view), fixture.agent(view));
    fixture.sh("clean", &format!("git show {}", commits.stashes[1]));
}

#[test]
fn a_detached_head_that_moved_is_a_tip() {
    let fixture = Fixture::with("").start();
    assert_eq!(tips_after(&fixture, &format!("git checkout -q --detach; {EDIT}")), ["HEAD"]);
    fixture.copy_with_commits("clean", Purpose::Sandbox);
    assert_eq!(fixture.sh("clean", "git log -1 --format='%s%d'"), "edit (HEAD)");
}

#[test]
fn a_branch_at_the_users_commit_needs_no_pack() {
    let fixture = Fixture::with("").start();
    assert_eq!(tips_after(&fixture, "git branch new"), ["new"]);
    assert!(!fixture.path("change/commits.pack").exists());
}

#[test]
fn commits_are_collected_from_a_reftable_that_the_agent_made() {
    let fixture = Fixture::with("").start();
    assert_eq!(
        tips_after(&fixture, &format!("{EDIT}; rm -r .git/logs; git refs migrate --ref-format=reftable")),
        ["main"]
    );
}

#[test]
fn commits_survive_the_users_gc() {
    let fixture = Fixture::with(&format!("git checkout -qb old; {EDIT}; git checkout -q main")).start();
    fixture.sh("user", "git branch -qD old; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_eq!(tips_after(&fixture, "echo other > a; git commit -qam other"), ["main"]);
}

#[test]
fn a_forbidden_path_taints_only_what_descends_from_it() {
    let fixture = Fixture::with("").start();
    let script = format!(
        "{EDIT}; git branch before; {TOUCH_TEST}; git revert --no-edit HEAD; {EDIT}; git tag -a after -m x"
    );
    let objection = "a commit touches tests/t";
    assert_eq!(
        tips_after(&fixture, &script),
        ["before".into(), format!("main: {objection}"), format!("after: {objection}")]
    );
}

#[test]
fn a_merge_is_judged_by_what_it_adds() {
    let fixture = Fixture::with(&format!("git branch old; {TOUCH_TEST}")).start();
    let honest =
        format!("git checkout -q old; {EDIT}; git checkout -qb honest main; git merge -q --no-edit old");
    let evil =
        "git checkout -qb evil main; git merge -q --no-commit old; git checkout old tests; git commit -qm m";
    assert_eq!(
        tips_after(&fixture, &format!("{honest}; {evil}")),
        ["evil: a commit touches tests/t", "honest", "old"]
    );
}

#[test]
fn a_branch_is_judged_by_where_it_moves_among_the_users_commits() {
    let fixture =
        Fixture::with(&format!("git checkout -qb ahead; {TOUCH_TEST}; git checkout -q main")).start();
    assert_eq!(tips_after(&fixture, "git merge -q ahead"), ["main: a commit touches tests/t"]);
}

#[test]
fn a_replacement_does_not_hide_a_commit() {
    let fixture = Fixture::with("").start();
    let script = format!("{TOUCH_TEST}; git replace HEAD $(git commit-tree -p HEAD~ -m fine HEAD~^{{tree}})");
    assert_eq!(tips_after(&fixture, &script), ["main: a commit touches tests/t"]);
}

#[test]
fn a_known_secret_is_found_wherever_it_is() {
    let fixture = Fixture::with("").start();
    let script = format!(
        "git checkout -qb blob main; echo {SECRET} > a; git commit -qam add; echo a > a; git commit -qam remove
         git checkout -qb message main; git commit -q --allow-empty -m {SECRET}
         git checkout -qb name main; touch {SECRET}; git add -A; git commit -qm name
         git checkout -qb shaped main; echo ghp_$(printf 'aB3%.0s' $(seq 12)) > a; git commit -qam shaped
         git tag -a tag -m {SECRET} main; git tag tree main^{{tree}}"
    );
    let expected = [
        "blob: a commit holds a secret in a",
        "message: a commit holds a secret",
        "name: a commit holds a secret",
        "shaped",
        "tag: the tag holds a secret",
        "tree: it does not name a commit",
    ];
    assert_eq!(tips_after(&fixture, &script), expected);
}

#[test]
fn a_submodule_may_move_only_to_a_commit_that_the_user_has() {
    let script = format!("{ADD_SUBMODULE}; git -C lib commit -q --allow-empty -m known");
    let fixture = Fixture::with(&script).start();
    assert_eq!(tips_after(&fixture, "git commit -qam known"), ["main"]);

    fixture.agent("git -C lib commit -q --allow-empty -m new; git commit -qam new");
    let collected = fixture.collect();
    let objection = collected.commits.tips[0].objection.as_deref();
    assert_eq!(objection, Some("a commit points the submodule lib at a commit that you lack"));
    assert!(collected.warnings[0].contains("moved HEAD in \"lib\""));
}

#[test]
fn a_submodule_at_a_new_path_does_not_land() {
    let fixture = Fixture::with(ADD_SUBMODULE).start();
    let expected = ["main: a commit has a submodule at other, where you have none checked out"];
    assert_eq!(tips_after(&fixture, "git mv lib other; git commit -qm moved"), expected);
}

#[test]
fn new_lfs_objects_are_kept_and_the_users_are_borrowed() {
    let fixture = Fixture::with(&commit_lfs_file("old")).start();
    assert_eq!(fixture.agent("cat $(dirname $(cat .git/objects/info/alternates))/lfs/objects/*/*/*"), "old");
    assert_eq!(tips_after(&fixture, &commit_lfs_file("new")), ["main"]);
    fixture.copy_with_commits("clean", Purpose::Sandbox);
    assert_eq!(fixture.sh("clean", "cat .git/lfs/objects/*/*/*"), "new");
}

#[test]
fn an_lfs_object_must_be_sound_and_hold_no_secret() {
    let fixture = Fixture::with("").start();
    let script = format!(
        "git checkout -qb damaged; {}; echo other > $folder/$id; git checkout -qb secret main; {}",
        commit_lfs_file("new"),
        commit_lfs_file(SECRET)
    );
    let expected = ["damaged: the LFS object of big is damaged", "secret: a commit holds a secret in big"];
    assert_eq!(tips_after(&fixture, &script), expected);
    assert_eq!(fixture.sh("change", "find lfs -type f"), "");
}

#[test]
fn a_wrecked_git_folder_gives_a_warning_and_no_commits() {
    let bad_tree = "git update-ref HEAD $(git commit-tree -m x $(printf '040000 tree %s\t.git' $(git rev-parse HEAD:tests) | git mktree))";
    for wreck in [
        "rm -rf .git",
        "rm -rf .git; ln -s ../user/.git .git",
        "rm .git/HEAD; mkfifo .git/HEAD",
        "rm -r .git/refs; ln -s ../../user/.git/refs .git/refs",
        "truncate -s 1G .git/packed-refs",
        "echo [broken > .git/config",
        "rm -rf .git/objects/??",
        "git rev-parse HEAD:a > .git/refs/heads/blob",
        "git commit -q --allow-empty -m hidden; git rev-parse HEAD > .git/shallow",
        bad_tree,
    ] {
        let fixture = Fixture::with("").start();
        fixture.agent(&format!("{EDIT}; {wreck}"));
        let collected = fixture.collect();
        assert_eq!(collected.commits, Commits::default(), "{wreck}");
        assert!(collected.warnings[0].contains("gone or damaged"), "{wreck}");
        assert!(!fixture.path("change/commits.pack").exists(), "{wreck}");
    }
}

#[test]
fn commits_that_are_too_large_are_an_error() {
    let fixture = Fixture::with("").start();
    fixture.agent("head -c 20000 /dev/urandom > a; git commit -qam large");
    assert!(matches!(fixture.collect_at_most(10_000), Err(HistoryError::TooLarge(_))));
    assert!(!fixture.path("change/commits.pack").exists());
}

#[test]
fn adding_commits_runs_no_filter_on_the_agents_files() {
    let script = "echo 'a filter=own' > .gitattributes; git config filter.own.clean 'touch ran; cat'; touch -d tomorrow a; git add -A";
    let fixture = Fixture::with(script).start();
    fixture.agent("git commit -qm attributes");
    fixture.sh("", "rm start/ran");
    fixture.copy_with_commits("clean", Purpose::Sandbox);
    assert!(!fixture.path("clean/ran").exists());
}

#[test]
fn a_file_that_is_added_by_force_is_tracked() {
    let fixture = Fixture::with(&format!("{ADD_SUBMODULE}; echo '*.log' > .git/info/exclude")).start();
    fixture.agent("touch x.log lib/y.log; git add -f x.log; git -C lib add y.log");
    let tracked = finish(fixture.history.tracked_by_agent(&fixture.git, &fixture.path("work")));
    assert_eq!(names(&tracked), [".gitmodules", "a", "lib", "tests/t", "x.log", "lib/l", "lib/y.log"]);
}

#[test]
fn a_push_by_the_users_script_has_the_users_lfs_objects() {
    let hook = "echo 'git lfs pre-push \"$@\"' > .git/hooks/pre-push; git init -q --bare ../remote";
    let fixture = Fixture::with(&format!("{}; {hook}", commit_lfs_file("old"))).start();
    fixture.copy("preview", Purpose::Host);
    // In place of Git LFS, this names the object that it would upload, or prints its content.
    let lfs = r#"
        [ "$2" = --dry-run ] && exec echo "push $(sed -n s/oid.sha256://p big) => big"
        cat .git/lfs/objects/*/*/*"#;
    let script = format!(
        "mkdir ../bin; echo '#!/bin/sh{lfs}' > ../bin/git-lfs; chmod +x ../bin/git-lfs
         PATH=$PWD/../bin:$PATH git push -q ../remote HEAD"
    );
    assert_eq!(fixture.sh("preview", &script), "old");
}
