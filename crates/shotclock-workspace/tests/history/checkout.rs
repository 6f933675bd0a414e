//! `[checkout]`.

use shotclock_core::job::Checkout;
use shotclock_workspace::check_out;

use crate::fixture::{ADD_SUBMODULE, Fixture, finish};

const ALL_COMMITS: &str = "git cat-file --batch-all-objects --batch-check | grep -c commit";

/// Checks the folder `user` out into `clone`, and returns the warnings.
fn clone(fixture: &Fixture, reference: Option<&str>, depth: Option<u32>) -> Vec<String> {
    fixture.sh("", "rm -rf clone");
    let url = fixture.path("user").to_str().unwrap().into();
    let checkout = Checkout { url, reference: reference.map(String::from), depth };
    finish(check_out(&fixture.git, &checkout, &fixture.path("clone"))).unwrap()
}

#[test]
fn a_depth_leaves_out_earlier_and_later_commits() {
    let fixture = Fixture::with(
        "git commit -q --allow-empty -m second; git branch side; git tag -a v1 -m one; git update-ref refs/pull/7/head HEAD
         git commit -q --allow-empty -m third; git tag v2",
    );
    let id = fixture.sh("user", "git rev-parse side");
    for reference in ["side", "v1", "refs/pull/7/head", &id, &id[..9], "HEAD~"] {
        assert_eq!(clone(&fixture, Some(reference), Some(1)), [""; 0]);
        assert_eq!(
            fixture.sh("clone", &format!("git log --format=%s; {ALL_COMMITS}")),
            "second\n1",
            "{reference}"
        );
    }
    clone(&fixture, None, Some(2));
    assert_eq!(fixture.sh("clone", &format!("git status -sb; {ALL_COMMITS}")), "## main...origin/main\n2");
}

#[test]
fn submodules_are_filled_at_every_depth() {
    let fixture = Fixture::with(&format!(
        "{ADD_SUBMODULE}; git init -q ../inner; (cd ../inner; echo i > i; git add i; git commit -qm inner)
         cd lib; git -c protocol.file.allow=always submodule -q add ../inner in; git commit -qm unpushed
         cd ..; git commit -qam moved"
    ));
    for depth in [None, Some(1)] {
        assert_eq!(clone(&fixture, None, depth), [""; 0]);
        assert_eq!(fixture.read("clone/lib/in/i"), "i\n");
        assert_eq!(
            fixture.sh("clone", "git submodule update --recursive; git status -s; find . -type f -links +1"),
            ""
        );
        assert_eq!(
            fixture.sh("clone/lib", "git remote get-url origin"),
            fixture.path("library").to_str().unwrap()
        );
    }
}

#[test]
fn a_depth_holds_in_a_submodule_that_comes_from_its_url() {
    let later = "git submodule -q deinit lib; git -C ../library commit -q --allow-empty -m later";
    let fixture = Fixture::with(&format!("{ADD_SUBMODULE}; {later}"));
    clone(&fixture, None, Some(1));
    assert_eq!(fixture.sh("clone/lib", &format!("cat l; {ALL_COMMITS}")), "l\n1");
}

#[test]
fn a_submodule_that_cannot_be_fetched_is_a_warning() {
    let fixture = Fixture::with(&format!("{ADD_SUBMODULE}; git submodule -q deinit lib; rm -rf ../library"));
    assert!(clone(&fixture, None, None)[0].starts_with("the checkout's submodule \"lib\" is empty"));
    assert_eq!(fixture.sh("clone", "git status -s"), "");
}

#[test]
fn a_repository_from_elsewhere_gets_no_submodule_from_this_machine() {
    let fixture = Fixture::with(&format!(
        "{ADD_SUBMODULE}; git config -f .gitmodules submodule.lib.url \"$(realpath ../library)\"; git commit -qam url
         git config --global url.$PWD.insteadOf https://example.invalid/x"
    ));
    let checkout = Checkout { url: "https://example.invalid/x".into(), reference: None, depth: None };
    let warnings = finish(check_out(&fixture.git, &checkout, &fixture.path("clone"))).unwrap();
    assert!(warnings[0].contains("transport 'file' not allowed"), "{warnings:?}");
}

#[test]
fn uncommitted_work_in_a_local_source_is_named() {
    let fixture = Fixture::with("echo b > a; touch new");
    let before = fixture.fingerprint("user");
    assert!(
        clone(&fixture, None, None)[0].ends_with("uncommitted changes, which are not in the clone: a, new")
    );
    assert_eq!(fixture.fingerprint("user"), before);
}

#[test]
fn lfs_files_that_cannot_be_fetched_are_a_warning() {
    let fixture = Fixture::with(
        "echo 'big filter=lfs' > .gitattributes
         printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 4\n' 1 > big
         git add -A; git commit -qm big",
    );
    assert!(clone(&fixture, None, None)[0].starts_with("the checkout's LFS files hold only their pointers"));
}
