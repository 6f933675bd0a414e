//! The agent's commits, and the state that the repository must be in.

use shotclock_workspace::delivery::{Applied, Conflict, DeliveryError};

use crate::fixture::{Fixture, REPOSITORY};

const COMMIT: &str = "sed -i s/5/agent/ a; mkdir d; git mv b d/b; git commit -qam fix";

/// Applies, calls `check`, and undoes.
#[track_caller]
fn round_trip(fixture: &Fixture, check: impl FnOnce(Applied)) {
    let before = (fixture.listing(), fixture.git_state());
    check(fixture.apply().unwrap());
    fixture.user("git fsck --strict");
    assert_eq!(fixture.undo().unwrap().warnings, [""; 0]);
    assert_eq!((fixture.listing(), fixture.git_state()), before);
}

#[track_caller]
fn assert_landed(fixture: &Fixture, applied: &Applied) {
    let tip = fixture.sh("agent", "git rev-parse HEAD");
    assert_eq!(applied.warnings, [""; 0]);
    assert_eq!(applied.commit.as_ref(), Some(&tip));
    assert_eq!(fixture.user("git rev-parse HEAD"), tip);
}

#[test]
fn the_branch_moves_with_the_index_and_other_staged_work_stays() {
    let fixture = Fixture::new(REPOSITORY, &format!("{COMMIT}; echo loose > loose"));
    fixture.user("echo mine > staged; git add staged");
    round_trip(&fixture, |applied| {
        assert_landed(&fixture, &applied);
        assert_eq!(applied.branch.unwrap(), "main");
        assert_eq!(fixture.user("git status --porcelain"), "A  staged\n?? loose");
    });
}

#[test]
fn commits_land_on_every_kind_of_head() {
    let unborn = "git init -qb main; seq 9 > a; echo b > b".to_owned();
    let detached = format!("{REPOSITORY}; git checkout -q --detach");
    let packed = format!("{REPOSITORY}; git gc -q; git update-index --split-index");
    let sha256 = REPOSITORY.replace("init", "init --object-format=sha256");
    for user in [unborn, detached, packed, sha256] {
        let fixture = Fixture::new(&user, &format!("git add .; {COMMIT}"));
        round_trip(&fixture, |applied| {
            assert_landed(&fixture, &applied);
            assert_eq!(fixture.user("git status --porcelain"), "");
        });
    }
}

#[test]
fn commits_land_in_a_linked_work_tree() {
    let fixture = Fixture::new(REPOSITORY, COMMIT);
    fixture.sh("", "mv root first; cd first; git checkout -qb other; git worktree add -q ../root main");
    round_trip(&fixture, |applied| {
        assert_landed(&fixture, &applied);
        assert_eq!(fixture.user("git status --porcelain; git -C ../first status --porcelain"), "");
    });
}

#[test]
fn a_path_outside_a_sparse_checkout_stays_outside() {
    let user = format!("{REPOSITORY}; git update-index --skip-worktree b; rm b");
    let fixture =
        Fixture::new(&user, "git update-index --cacheinfo 100644 $(git rev-parse :a) b; git commit -qm fix");
    round_trip(&fixture, |_| assert_eq!(fixture.user("git ls-files -t b; git status --porcelain"), "S b"));
}

#[test]
fn only_files_land_if_the_branch_cannot_move_forward() {
    let moved = Fixture::new(REPOSITORY, COMMIT);
    moved.user("git commit -q --allow-empty -m mine");
    let amended = Fixture::new(REPOSITORY, &format!("{COMMIT} --amend"));
    let mut objected = Fixture::new(REPOSITORY, COMMIT);
    objected.change.commits.tips[0].objection = Some("a commit touches b".into());

    for (fixture, reason) in [(moved, "has moved"), (amended, "drop commits"), (objected, "touches b")] {
        let head = fixture.user("git rev-parse HEAD");
        round_trip(&fixture, |applied| {
            assert!(applied.warnings[0].contains(reason), "{applied:?}");
            assert_eq!(applied.commit, None);
            assert_eq!(fixture.user("git rev-parse HEAD"), head);
            assert_eq!(fixture.user("git status --porcelain"), " M a\n D b\n?? d/");
            assert_eq!(fixture.user("git log -1 --format=%s refs/shotclock/r1/heads/main"), "fix");
        });
    }
}

#[test]
fn new_refs_are_made_where_their_names_are_free() {
    let agent =
        "git checkout -qb topic; git commit -q --allow-empty -m work; git tag -am note v1; git branch -f old
        for name in taken nested/x origin/main; do git branch $name; done; echo wip >> a; git stash -q";
    let fixture = Fixture::new(&format!("{REPOSITORY}; git branch old"), agent);
    fixture.user("git branch taken; git branch nested; git update-ref refs/remotes/origin/main HEAD");
    round_trip(&fixture, |applied| {
        let names = "echo $(git for-each-ref --contains topic --format='%(refname:lstrip=2)'";
        assert_eq!(fixture.user(&format!("{names} refs/heads refs/tags)")), "topic v1");
        let kept = "r1/heads/nested/x r1/heads/old r1/heads/origin/main r1/heads/taken r1/heads/topic r1/stash/0 r1/tags/v1";
        assert_eq!(fixture.user(&format!("{names} refs/shotclock)")), kept);
        assert_eq!(applied.warnings.len(), 5, "{applied:?}");
        assert_eq!(applied.branch.unwrap(), "topic");
    });
}

#[test]
fn staged_work_that_gives_way_is_named_and_comes_back() {
    let fixture = Fixture::new(&format!("{REPOSITORY}; echo staged >> a; git add a"), COMMIT);
    round_trip(&fixture, |applied| {
        assert!(applied.warnings[0].contains("staged for a "), "{applied:?}");
        assert_eq!(fixture.user("git status --porcelain"), "");
    });
}

#[test]
fn a_pack_that_git_refuses_costs_only_the_commits() {
    let agent = "echo more >> a; tree=$(printf '100644 blob %s\\t.git\\n' $(git rev-parse :a) | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m bad $tree)";
    let fixture = Fixture::new(REPOSITORY, agent);
    round_trip(&fixture, |applied| {
        assert!(applied.warnings[0].contains("git refuses"), "{applied:?}");
        assert_eq!(fixture.user("git status --porcelain; ls .git/objects/pack"), " M a");
    });
}

#[test]
fn no_hook_or_monitor_runs() {
    let fixture = Fixture::new(REPOSITORY, COMMIT);
    fixture.user(
        "mkdir -p .git/hooks; cd .git/hooks; printf '#!/bin/sh\\ntouch ~/ran\\n' > any; chmod +x any
        ln any reference-transaction; ln any post-index-change; git config core.fsmonitor $PWD/any",
    );
    fixture.apply().unwrap();
    fixture.undo().unwrap();
    assert!(!fixture.path("ran").exists());
}

#[test]
fn another_branch_or_an_operation_under_way_is_a_conflict() {
    let fixture = Fixture::new(REPOSITORY, "touch c");
    fixture.user("git checkout -qb other; git commit -q --allow-empty -m other");
    let expected = Conflict::OtherBranch { expected: "branch main".into(), found: "branch other".into() };
    assert_eq!(fixture.conflict_of(Fixture::apply), expected);
    fixture.user("git checkout -q main; git merge -q --no-ff --no-commit other");
    assert!(matches!(fixture.conflict_of(Fixture::apply), Conflict::UnderWay(_)));
    fixture.user("git merge --abort");
    fixture.apply().unwrap();
    fixture.user("git checkout -q other");
    assert_eq!(fixture.conflict_of(Fixture::undo), expected);
}

#[test]
fn an_undo_keeps_the_users_later_commits() {
    let fixture = Fixture::new(REPOSITORY, &format!("{COMMIT}; git branch topic"));
    fixture.apply().unwrap();
    fixture.user("git commit -q --allow-empty -m mine; git branch -f topic");
    assert_eq!(fixture.conflict_of(Fixture::undo), Conflict::BranchMoved("branch main".into()));
    fixture.user("git reset -q --soft HEAD^");
    assert!(fixture.undo().unwrap().warnings[0].contains("branch topic stays"));
    assert_eq!(fixture.user("git log -1 --format=%s main; git log -1 --format=%s topic"), "first\nmine");
}

#[test]
fn later_commits_follow_those_that_landed() {
    let mut fixture = Fixture::new(REPOSITORY, &format!("{COMMIT}; git branch topic"));
    let before = (fixture.listing(), fixture.git_state());
    let first = fixture.apply().unwrap();
    assert_eq!(fixture.apply().unwrap(), first);
    fixture.agent("echo again >> a; git commit -qam again; git branch -f topic");
    assert_landed(&fixture, &fixture.apply().unwrap());
    assert_eq!(fixture.user("git status --porcelain; git log -1 --format=%s topic"), "again");
    fixture.undo().unwrap();
    assert_eq!((fixture.listing(), fixture.git_state()), before);
}

#[test]
fn a_lock_of_the_users_git_stays_and_nothing_lands() {
    for lock in ["index.lock", "refs/heads/main.lock"] {
        let fixture = Fixture::new(REPOSITORY, COMMIT);
        fixture.user(&format!("touch -d 2001-01-01 .git/{lock}"));
        let before = (fixture.listing(), fixture.git_state());
        let error = fixture.apply().unwrap_err();
        assert!(matches!(error, DeliveryError::Busy { .. } | DeliveryError::Git { .. }), "{error}");
        assert!(error.to_string().contains(lock), "{error}");
        assert_eq!((fixture.listing(), fixture.git_state()), before);
    }
}

/// An ordinary user can give nothing away, so for one this shows only that no owner changes.
#[test]
fn all_that_is_written_has_the_repositorys_owner() {
    let fixture = Fixture::new(REPOSITORY, &format!("{COMMIT}; git tag new/v1; ln -s a link"));
    fixture.user("[ $(id -u) != 0 ] || chown -R 4321:4322 .");
    fixture.user(&format!(
        "mkdir -p {lfs:?}/ab/cd; touch {lfs:?}/ab/cd/abcd",
        lfs = fixture.change.dir.join("lfs")
    ));
    let owners = "find . -printf '%U:%G\\n' | sort -u";
    let before = fixture.user(owners);
    assert!(fixture.apply().unwrap().commit.is_some());
    assert!(fixture.path("root/.git/lfs/objects/ab/cd/abcd").exists());
    assert_eq!(fixture.user(owners), before);
    fixture.undo().unwrap();
    assert_eq!(fixture.user(owners), before);
}
