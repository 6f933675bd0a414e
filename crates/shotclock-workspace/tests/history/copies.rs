//! A copy's git folder is like the user's, and apart from it.

use shotclock_workspace::history::{Purpose, tracked_files};

use crate::fixture::{ADD_SUBMODULE, FIRST_COMMIT, Fixture, finish, names};

/// Branches, tags, a remote, stashes, and work that is staged, modified and untracked.
const BUSY: &str = "
    git branch packed; git tag -a v1 -m one; git pack-refs --all; git branch loose
    git remote add origin https://example.com/x.git
    git update-ref refs/remotes/origin/main HEAD; git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main
    echo 1 >> a; git stash -qm older; echo 2 >> a; git stash -qm newer
    echo s > staged; git add staged; echo 3 >> a; echo u > untracked";
const VIEW: &str = "
    git --no-optional-locks status --short --branch; git stash list; git remote -v; git log --format='%H %s'
    git for-each-ref --format='%(refname) %(objectname) %(symref)'";
const HAVOC: &str = "
    git config user.name Eve; git stash pop -q --index || true; git stash clear; git reset -q --hard
    git branch -qD packed loose; git mv tests moved; git commit -qm moved
    git worktree prune; git reflog expire --expire=now --all; git gc -q --prune=now; git fsck --no-dangling";

/// The copy of `root` shows what the user sees, and what the agent does there stays there.
fn assert_alike_and_apart(fixture: Fixture, root: &str) -> Fixture {
    let view = fixture.sh(root, VIEW);
    let before = fixture.fingerprint("user");
    let fixture = fixture.start_in(root);
    assert_eq!(fixture.agent(VIEW), view);
    assert_eq!(names(&fixture.history.dirty), ["a", "staged"]);

    fixture.agent(HAVOC);
    fixture.copy_with_commits("clean", Purpose::Sandbox);
    assert_eq!(fixture.sh("clean", "git fsck --no-dangling; git log -1 --format=%s"), "moved");
    assert_eq!(fixture.fingerprint("user"), before);
    fixture
}

#[test]
fn an_ordinary_repository() {
    let fixture = assert_alike_and_apart(Fixture::with(BUSY), "user");
    assert_eq!(fixture.history.head.branch.as_deref(), Some("refs/heads/main"));
    assert_eq!(fixture.history.head.commit, Some(fixture.sh("user", "git rev-parse HEAD")));
}

#[test]
fn a_repository_with_sha256() {
    let fixture = Fixture::empty();
    fixture.sh("user", &format!("git init -q --object-format=sha256; {FIRST_COMMIT}; {BUSY}"));
    assert_alike_and_apart(fixture, "user");
}

#[test]
fn a_repository_with_a_reftable() {
    let fixture = Fixture::empty();
    fixture.sh("user", &format!("git init -q --ref-format=reftable; {FIRST_COMMIT}; {BUSY}"));
    assert_alike_and_apart(fixture, "user");
}

#[test]
fn a_split_index() {
    assert_alike_and_apart(Fixture::with(&format!("git config core.splitIndex true; {BUSY}")), "user");
}

#[test]
fn a_shallow_clone() {
    let fixture = Fixture::with("git commit -q --allow-empty -m second");
    fixture.sh("", "mv user source; git clone -q --depth 1 --no-local -o source source user");
    fixture.sh("user", BUSY);
    assert_alike_and_apart(fixture, "user");
}

#[test]
fn a_clone_that_borrows_from_a_clone_that_borrows() {
    let fixture = Fixture::with("");
    fixture.sh("", "mv user far; git clone -q --shared far near; git clone -q --shared -o near near user");
    fixture.sh("user", BUSY);
    let fixture = assert_alike_and_apart(fixture, "user");
    let borrowed = fixture.history.borrowed(&fixture.path("borrowed"));
    assert!(borrowed.iter().any(|borrowed| borrowed.target == fixture.path("far/.git/objects")));
}

#[test]
fn a_linked_worktree_becomes_an_ordinary_repository() {
    let fixture = Fixture::with("git worktree add -q ../linked; git config extensions.worktreeConfig true");
    fixture.sh("linked", &format!("git config --worktree alias.mine status; {BUSY}"));
    let fixture = assert_alike_and_apart(fixture, "linked");
    assert_eq!(fixture.agent("git worktree list | wc -l; git config alias.mine"), "1\nstatus");
}

#[test]
fn a_detached_head() {
    let fixture = Fixture::with("git checkout -q --detach").start();
    assert_eq!(fixture.history.head.branch, None);
    assert_eq!(fixture.agent("git status -sb"), "## HEAD (no branch)");
}

#[test]
fn a_repository_without_a_commit() {
    let fixture = Fixture::empty();
    fixture.sh("user", "git init -q; echo a > a; git add a");
    let fixture = fixture.start();
    assert_eq!((&fixture.history.head.commit, names(&fixture.history.dirty)), (&None, vec!["a"]));
    fixture.agent("git commit -qm first");
    fixture.copy_with_commits("clean", Purpose::Sandbox);
    assert_eq!(fixture.sh("clean", "git log --format=%s; git status -s"), "first");
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    let fixture = Fixture::with("git sparse-checkout set --sparse-index elsewhere").start();
    fixture.agent("echo b > a; git commit -qam second");
    fixture.copy_with_commits("clean", Purpose::Sandbox);
    assert_eq!(fixture.sh("clean", "echo b > a; git status -s; git sparse-checkout list"), "elsewhere");
}

#[test]
fn the_index_spares_git_from_reading_files() {
    let fixture = Fixture::with("touch -d 2020-01-01 a tests/t; git status -s").start();
    // This command compares only what the index knows of each file.
    assert_eq!(fixture.agent("git diff-files --name-only"), "");
}

#[test]
fn an_edit_in_the_second_of_the_index_is_seen() {
    let script = "touch -d @1700000000.1 a; git status -s; touch -d @1700000000.2 .git/index";
    let fixture = Fixture::with(script).start();
    assert_eq!(fixture.agent("echo b > a; touch -d @1700000000.3 a; git status -s"), " M a");
}

#[test]
fn what_the_user_does_later_does_not_reach_a_copy() {
    let fixture = Fixture::with("").start();
    fixture
        .sh("user", "git commit -q --allow-empty -m later; git config alias.later x; git gc -q --prune=now");
    fixture.copy("second", Purpose::Sandbox);
    assert_eq!(fixture.sh("second", "git log --all --format=%s; git config alias.later || true"), "first");
}

#[test]
fn the_work_of_other_runs_is_not_in_a_copy() {
    let fixture = Fixture::with("git update-ref refs/shotclock/other/heads/main HEAD").start();
    assert_eq!(fixture.agent("git for-each-ref --format='%(refname)'"), "refs/heads/main");
}

#[test]
fn submodules_work_without_their_source() {
    let fixture = Fixture::with(&format!("{ADD_SUBMODULE}; echo edit >> lib/l; rm -rf ../library"));
    let before = fixture.fingerprint("user");
    let tracked = finish(tracked_files(&fixture.git, &fixture.repository("user").unwrap())).unwrap();
    assert_eq!(names(&tracked), [".gitmodules", "a", "lib", "tests/t", "lib/l"]);

    let fixture = fixture.start();
    assert_eq!(names(&fixture.history.dirty), ["lib/l"]);
    assert_eq!(fixture.agent("git status -s; git -C lib status -s"), " m lib\n M l");
    assert_eq!(
        fixture
            .agent("git submodule -q deinit -f lib; git submodule -q update --init 2>/dev/null; cat lib/l"),
        "l"
    );
    assert_eq!(fixture.fingerprint("user"), before);
}

#[test]
fn a_submodule_of_a_linked_worktree() {
    let fixture = Fixture::with(&format!("{ADD_SUBMODULE}; git worktree add -q ../linked"));
    fixture.sh("linked", "git -c protocol.file.allow=always submodule -q update --init");
    let fixture = fixture.start_in("linked");
    assert_eq!(
        fixture.agent("git submodule -q update; git status -s; cat lib/.git"),
        "gitdir: ../.git/modules/lib"
    );
}

#[test]
fn a_submodule_as_the_root() {
    let fixture = Fixture::with(ADD_SUBMODULE).start_in("user/lib");
    assert_eq!(fixture.agent("git rev-parse --show-toplevel"), fixture.path("work").to_str().unwrap());
}

#[test]
fn clones_in_a_folder_outside_git() {
    let fixture = Fixture::empty();
    fixture.sh(
        "user",
        &format!("git init -q one; cd one; {FIRST_COMMIT}; git worktree add -q ../two; echo b > a"),
    );
    let fixture = fixture.start();
    assert_eq!(fixture.history.head, Default::default());
    assert_eq!(names(&fixture.history.dirty), ["one/a"]);
    assert_eq!(fixture.agent("git -C one status -sb; git -C two status -sb"), "## main\n M a\n## two");
    assert_eq!(fixture.collect().warnings, [""; 0]);
}

#[test]
fn a_nested_git_file_that_leads_elsewhere_is_not_followed() {
    let fixture =
        Fixture::with("git init -q ../other; mkdir in; echo 'gitdir: ../../other/.git' > in/.git").start();
    assert!(!fixture.path("work/in/.git").exists());
    assert_eq!(fixture.history.borrowed(&fixture.path("borrowed")).len(), 1);
    assert!(fixture.history.warnings[0].contains("\"in\" has no git folder"));
}

#[test]
fn an_alternate_that_holds_no_objects_is_not_borrowed() {
    let fixture = Fixture::with("echo $HOME > .git/objects/info/alternates").start();
    assert_eq!(fixture.history.borrowed(&fixture.path("borrowed")).len(), 1);
}

#[test]
fn a_broken_nested_clone_is_a_warning() {
    let fixture = Fixture::with("git init -q in; echo junk > in/.git/index").start();
    assert!(fixture.history.warnings[0].contains("\"in\" has no git folder"));
}

#[test]
fn no_git_folder_is_written_through_a_link_in_a_submodules_place() {
    let fixture = Fixture::with(ADD_SUBMODULE).start();
    fixture.sh("", "mkdir elsewhere; rm -r start/lib; ln -s ../elsewhere start/lib");
    fixture.copy("clean", Purpose::Sandbox);
    assert_eq!(fixture.sh("elsewhere", "ls -A"), "");
}

#[test]
fn the_links_to_the_users_objects_can_be_made_again() {
    let fixture = Fixture::with("").start();
    fixture.sh("", "rm -r borrowed");
    fixture.history.link_borrowed(&fixture.path("borrowed")).unwrap();
    assert_eq!(fixture.agent("git log --format=%s"), "first");
}

#[test]
fn an_unfinished_operation_is_named() {
    let fixture = Fixture::with("git checkout -qb side; echo s > a; git commit -qam s; git checkout -q main");
    fixture.sh("user", "echo m > a; git commit -qam m");
    let repository = fixture.repository("user").unwrap();
    for operation in ["merge", "rebase", "cherry-pick"] {
        fixture.sh("user", &format!("git {operation} side || true"));
        assert_eq!(repository.operation_under_way(), Some(operation));
        fixture.sh("user", &format!("git {operation} --abort"));
        assert_eq!(repository.operation_under_way(), None);
    }
}

#[test]
fn a_partial_clone_that_lacks_files() {
    for (filter, sparse) in
        [("blob:none", "elsewhere"), ("blob:none", "--no-cone /a"), ("tree:0", "elsewhere")]
    {
        let fixture =
            Fixture::with("echo b > b; git add b; git commit -qm b; git config uploadpack.allowFilter true");
        fixture.sh(
            "",
            &format!("mv user source; git clone -q --no-local --no-checkout --filter={filter} source user"),
        );
        fixture
            .sh("user", &format!("git sparse-checkout set {sparse}; git checkout -q main; rm -rf ../source"));
        let fixture = fixture.start();
        fixture.agent("echo more >> a; git commit -qam second; git gc -q");
        fixture.copy_with_commits("clean", Purpose::Sandbox);
        assert_eq!(fixture.sh("clean", "git log -1 --format=%s"), "second");
    }
}
