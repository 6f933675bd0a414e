//! The files of a change.

use std::path::PathBuf;

use shotclock_workspace::delivery::{Conflict, DeliveryError, acknowledge, applied};

use crate::fixture::{Fixture, REPOSITORY, files_of, list};

fn in_files(paths: &[&str]) -> Conflict {
    Conflict::Files(paths.iter().map(PathBuf::from).collect())
}

/// Applies, compares the folder with the agent's, and undoes.
#[track_caller]
fn round_trip(fixture: &Fixture) {
    let before = fixture.listing();
    fixture.apply().unwrap();
    assert_eq!(files_of(&fixture.listing()), files_of(&list(&fixture.path("agent"))));
    fixture.undo().unwrap();
    assert_eq!(fixture.listing(), before);
    assert!(!fixture.run.private.undo().exists());
}

#[test]
fn files_folders_and_links_take_each_others_places() {
    let user =
        "echo 1 > file; mkdir -p folder/deep folder/empty; echo 2 > folder/deep/x; chmod 750 folder/deep
        ln -s folder link; echo 3 > plain; ln -s plain pointer";
    let agent = "rm -r file folder link plain pointer; mkdir -p file/deep link; echo 4 > file/deep/x; ln -s file folder
        echo 5 > link/x; ln -s /nowhere plain; echo 6 > pointer";
    round_trip(&Fixture::new(user, agent));
}

#[test]
fn a_change_of_files_alone_starts_no_git() {
    let fixture = Fixture::new(REPOSITORY, "echo more >> a; rm b; echo c > c");
    round_trip(&fixture);
    assert!(fixture.git_calls.borrow().is_empty());
}

#[test]
fn a_change_of_many_files_is_applied_whole() {
    round_trip(&Fixture::new("mkdir $(seq 150)", "for n in $(seq 150); do echo $n > $n/file; done"));
}

#[test]
fn emptied_folders_go_and_others_stay() {
    let fixture = Fixture::new("mkdir -p a/b c empty; touch a/b/x c/x", "rm -r a c");
    fixture.user("touch c/mine");
    fixture.apply().unwrap();
    assert_eq!(fixture.user("find . | sort"), ".\n./c\n./c/mine\n./empty");
}

#[test]
fn the_users_edits_are_kept_by_an_apply_and_by_an_undo() {
    let fixture = Fixture::new("seq 9 > a", "sed -i s/5/agent/ a");
    fixture.user("sed -i s/1/before/ a; chmod +x a");
    fixture.apply().unwrap();
    assert_eq!(fixture.user("test -x a; echo $(cat a)"), "before 2 3 4 agent 6 7 8 9");
    fixture.user("sed -i s/9/after/ a");
    fixture.undo().unwrap();
    assert_eq!(fixture.user("test -x a; echo $(cat a)"), "before 2 3 4 5 6 7 8 after");
}

#[test]
fn a_conflict_names_every_file_and_changes_none() {
    let user = "seq 9 | tee text gone edited fine; printf '\\0\\n1\\n2\\n3\\n4\\n' > binary; mkdir folder; touch folder/x";
    let agent =
        "sed -i s/1/agent/ text gone fine binary; rm -r edited folder; echo agent | tee new folder pipe";
    let fixture = Fixture::new(user, agent);
    fixture.user(
        "sed -i s/1/user/ text edited; sed -i s/4/user/ binary; rm gone; touch new folder/cache; mkfifo pipe",
    );
    let expected = in_files(&["binary", "edited", "folder", "gone", "new", "pipe", "text"]);
    assert_eq!(fixture.conflict_of(Fixture::apply), expected);
    assert!(!fixture.run.private.undo().exists());
}

#[test]
fn an_undo_refuses_to_lose_an_edit() {
    let fixture = Fixture::new("echo old > a", "echo new | tee a b");
    fixture.apply().unwrap();
    fixture.user("echo mine >> b");
    assert_eq!(fixture.conflict_of(Fixture::undo), in_files(&["b"]));
    fixture.user("rm b");
    fixture.undo().unwrap();
    assert_eq!(fixture.user("cat *"), "old");
    assert!(matches!(fixture.undo(), Err(DeliveryError::NotApplied)));
}

#[test]
fn a_file_that_is_saved_during_the_apply_is_a_conflict() {
    let mut fixture = Fixture::new("echo 1 | tee a b; seq 9 > c", "echo 2 | tee a b; sed -i s/1/agent/ c");
    fixture.user("sed -i s/9/user/ c");
    fixture.meanwhile = Some(("merge-file", "echo saved > b"));
    assert!(
        matches!(fixture.apply(), Err(DeliveryError::Conflict { conflict, .. }) if conflict == in_files(&["b"]))
    );
    assert_eq!(fixture.user("echo $(ls -A; cat a b)"), "a b c 1 saved");
}

#[test]
fn only_an_included_file_replaces_one_that_is_there() {
    let mut fixture = Fixture::new("", "echo agent | tee built same");
    fixture.user("echo user > built; echo agent > same");
    assert_eq!(fixture.conflict_of(Fixture::apply), in_files(&["built"]));
    fixture.change.files[0].is_included = true;
    round_trip(&fixture);
}

#[test]
fn no_link_is_followed_or_written_through() {
    let fixture = Fixture::new("mkdir d; echo old | tee a d/x", "echo new | tee a d/y; rm d/x");
    fixture.user("ln a ../twin; mv d ../outside; ln -s ../outside d");
    assert_eq!(fixture.conflict_of(Fixture::apply), in_files(&["d/y"]));
    fixture.user("rm d");
    fixture.apply().unwrap();
    assert_eq!(fixture.user("echo $(cat a ../twin ../outside/*)"), "new old old");
}

#[test]
fn nothing_is_written_in_a_git_folder_or_outside() {
    let mut fixture = Fixture::new("git init -qb main --separate-git-dir store .", "touch x");
    for path in [".git", "sub/.GiT/hooks/x", "store/hooks/x", "../x", "/x"] {
        fixture.change.files[0].path = path.into();
        assert_eq!(fixture.conflict_of(Fixture::apply), Conflict::Forbidden(vec![path.into()]));
    }
}

#[test]
fn a_replaced_file_keeps_its_mode_and_is_dated_now() {
    let user = "touch -d 2001-01-01 a b c; chmod 640 a b; chmod 4750 c";
    let fixture = Fixture::new(user, "echo 1 | tee a c; chmod +x b; mkdir d; touch d/e; chmod 700 d d/e");
    let before = fixture.listing();
    fixture.apply().unwrap();
    assert_eq!(fixture.user("echo $(stat -c %a a b c)"), "640 750 750");
    let by_umask = fixture.user("mkdir ../new; stat -c %a ../new");
    assert_eq!(fixture.user("stat -c %a d d/e | uniq"), by_umask);
    assert_eq!(fixture.user("find . ! -newermt 2002-01-01"), "");
    fixture.undo().unwrap();
    assert_eq!(fixture.listing(), before);
}

#[test]
fn applying_twice_changes_nothing_more() {
    let fixture = Fixture::new("seq 9 > a", "sed -i s/5/agent/ a");
    fixture.apply().unwrap();
    fixture.user("sed -i s/agent/mended/ a");
    let before = fixture.listing();
    fixture.apply().unwrap();
    assert_eq!(fixture.listing(), before);
}

#[test]
fn a_change_that_was_reverted_by_hand_can_be_applied_again() {
    let fixture = Fixture::new("echo old > a", "echo new | tee a b");
    fixture.apply().unwrap();
    fixture.user("echo old > a; rm b");
    round_trip(&fixture);
}

#[test]
fn a_later_change_merges_from_the_one_that_was_applied() {
    let mut fixture = Fixture::new("seq 9 > a; echo b > b", "sed -i s/5/first/ a; rm b; touch c");
    fixture.apply().unwrap();
    fixture.user("sed -i s/1/user/ a");
    fixture.agent("sed -i s/first/second/ a; echo b > b; rm c");
    fixture.apply().unwrap();
    assert_eq!(fixture.user("echo $(ls; cat a)"), "a b user 2 3 4 second 6 7 8 9");
    fixture.undo().unwrap();
    assert_eq!(fixture.user("echo $(ls; cat a)"), "a b user 2 3 4 5 6 7 8 9");
}

#[test]
fn a_folder_that_a_later_change_brings_back_has_its_mode_again() {
    let mut fixture = Fixture::new("mkdir -m 700 secret; touch secret/a", "rm -r secret");
    fixture.apply().unwrap();
    fixture.agent("mkdir secret; touch secret/a");
    fixture.apply().unwrap();
    assert_eq!(fixture.user("stat -c %a secret"), "700");
}

#[test]
fn a_run_is_named_for_recovery_until_its_record_is_acknowledged() {
    let fixture = Fixture::new("", "touch a");
    assert_eq!(fixture.recover().len(), 0);
    fixture.apply().unwrap();
    assert_eq!(fixture.recover().len(), 1);
    assert!(applied(&fixture.run).unwrap().is_some());
    acknowledge(&fixture.home, &fixture.run);
    assert_eq!(fixture.recover().len(), 0);
}
