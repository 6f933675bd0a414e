//! The order of writes, syncs and renames, seen by making one system call fail.
//!
//! The store syncs a file with `fdatasync` and a folder with `fsync`.

use std::fs;

use libc::{SYS_fdatasync, SYS_fsync, SYS_pwrite64, SYS_syncfs, c_long};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use shotclock_core::journal::Event;
use shotclock_store::audit::verify;
use shotclock_store::{History, Home, sync_tree, write_durably};

use crate::{Run, create, ending};

/// Runs `act` on a thread for which one system call fails with `EIO`.
fn with_failing<T: Send>(call: c_long, act: impl FnOnce() -> T + Send) -> T {
    let failure = SeccompAction::Errno(libc::EIO.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new([(call, Vec::new())].into(), SeccompAction::Allow, failure, architecture);
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    std::thread::scope(|scope| {
        let filtered = scope.spawn(|| {
            seccompiler::apply_filter(&program).unwrap();
            act()
        });
        filtered.join().unwrap()
    })
}

#[test]
fn a_file_is_synced_before_its_rename_and_its_folder_after() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    fs::write(&path, "old").unwrap();

    with_failing(SYS_fdatasync, || write_durably(&path, b"new")).unwrap_err();
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);

    with_failing(SYS_fsync, || write_durably(&path, b"new")).unwrap_err();
    assert_eq!(fs::read_to_string(&path).unwrap(), "new");
}

#[test]
fn a_run_that_could_not_be_synced_does_not_appear() {
    for call in [SYS_fdatasync, SYS_fsync] {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path()).unwrap();
        let claim = home.claim(Some("a")).unwrap();
        let mut history = History::new(&claim.folder);
        with_failing(call, || create(claim, &mut history)).unwrap_err();
        for folder in home.folders() {
            assert_eq!(folder.read_dir().unwrap().count(), 0);
        }
    }
}

#[test]
fn a_record_is_on_the_disk_before_the_head_that_vouches_for_it() {
    let mut run = Run::new();
    run.write(ending()).unwrap();
    let record = run.record();
    let (folder, _home) = run.exit();

    with_failing(SYS_fdatasync, || folder.write_result(&record)).unwrap_err();
    assert!(!folder.result().exists());
    with_failing(SYS_fsync, || folder.write_result(&record)).unwrap_err();
    assert!(!folder.private.chain_head().is_symlink());

    folder.write_result(&record).unwrap();
    with_failing(SYS_fsync, || folder.forget_result()).unwrap_err();
    assert!(folder.result().exists());
}

#[test]
fn a_sync_that_has_failed_stays_failed() {
    let mut run = Run::new();
    run.write(ending()).unwrap();
    with_failing(SYS_fdatasync, || run.journal.sync()).unwrap_err();
    run.journal.sync().unwrap_err();
    assert!(!run.journal.is_stored());
}

#[test]
fn what_was_shown_and_could_not_be_written_goes_in_before_the_ending() {
    let mut run = Run::new();
    with_failing(SYS_pwrite64, || run.write(Event::warning("the disk is full"))).unwrap_err();
    run.journal.sync().unwrap();
    assert!(!run.journal.is_stored());

    run.write(ending()).unwrap();
    run.journal.sync().unwrap();
    assert!(run.journal.is_stored());
    let record = run.record();
    let (folder, _home) = run.exit();
    folder.write_result(&record).unwrap();
    assert_eq!(verify(&folder).unwrap().record.warnings, ["the disk is full"]);
}

#[test]
fn a_tree_is_synced_file_by_file_or_with_its_file_system() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().join("root");
    sync_tree(&root).unwrap();

    fs::create_dir_all(root.join("deep")).unwrap();
    fs::write(root.join("deep/file"), "text").unwrap();
    std::os::unix::fs::symlink("nowhere", root.join("link")).unwrap();
    with_failing(SYS_syncfs, || sync_tree(&root)).unwrap();
    with_failing(SYS_fsync, || sync_tree(&root)).unwrap_err();
    let error = with_failing(SYS_fdatasync, || sync_tree(&root)).unwrap_err();
    assert!(error.to_string().contains("deep/file"), "{error}");

    for number in 0..300 {
        fs::write(root.join(number.to_string()), "").unwrap();
    }
    with_failing(SYS_syncfs, || sync_tree(&root)).unwrap_err();
}
