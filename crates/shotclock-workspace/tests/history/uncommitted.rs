//! Files that a change puts back to `HEAD`, and files that a filter keeps secret.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use shotclock_workspace::change::{FileChange, FileKind};
use shotclock_workspace::history::filtered_paths;

use crate::fixture::{ADD_SUBMODULE, Fixture, finish, names};

/// Keeps the file at `path` as one side of a change.
fn keep(path: PathBuf, side: PathBuf) -> Option<FileKind> {
    if let Ok(target) = path.read_link() {
        fs::write(side, target.as_os_str().as_encoded_bytes()).unwrap();
        return Some(FileKind::Link);
    }
    fs::write(side, fs::read(&path).ok()?).unwrap();
    let is_executable = path.metadata().unwrap().permissions().mode() & 0o100 != 0;
    Some(if is_executable { FileKind::Executable } else { FileKind::Plain })
}

/// Those of `paths` whose change from `start` to `work` discards the user's work.
fn discarding<'a>(fixture: &Fixture, paths: &[&'a str]) -> Vec<&'a str> {
    let mut change = fixture.change(Default::default());
    for (number, path) in paths.iter().enumerate() {
        let mut file = FileChange {
            path: path.into(),
            number,
            before: None,
            after: None,
            is_included: false,
            discards_work: false,
        };
        file.before = keep(fixture.path("start").join(path), change.before(&file));
        file.after = keep(fixture.path("work").join(path), change.after(&file));
        change.files.push(file);
    }
    finish(fixture.history.mark_discarded_work(&fixture.git, &fixture.path("template"), &mut change))
        .unwrap();
    change.files.iter().filter(|file| file.discards_work).map(|file| paths[file.number]).collect()
}

#[test]
fn a_hard_reset_discards_every_kind_of_work() {
    let fixture = Fixture::with(&format!(
        "{ADD_SUBMODULE}; touch deleted mode; ln -s a link; git add -A; git commit -qm more
         echo b > a; rm deleted; chmod +x mode; ln -sf mode link; touch new; git add new; echo m > lib/l"
    ))
    .start();
    let before = fixture.fingerprint("user");
    fixture.agent("git reset -q --hard; git -C lib reset -q --hard");
    let paths = ["a", "deleted", "lib/l", "link", "mode", "new"];
    assert_eq!(discarding(&fixture, &paths), paths);
    assert_eq!(fixture.fingerprint("user"), before);
}

#[test]
fn a_further_edit_discards_nothing() {
    let fixture = Fixture::with("echo b > a").start();
    fixture.agent("echo c >> a; echo u > tests/t");
    assert_eq!(discarding(&fixture, &["a"]), [""; 0]);
    assert_eq!(fixture.without_git(|| discarding(&fixture, &["tests/t"])), [""; 0]);
}

#[test]
fn line_ends_and_filters_do_not_hide_a_reset() {
    let fixture = Fixture::with(
        "git config --global core.autocrlf true; echo 'tests/t filter=rot' > .gitattributes
         git config --global filter.rot.clean 'tr a-z n-za-m'; git config --global filter.rot.smudge 'tr a-z n-za-m'
         git add -A; git commit -qm attributes; echo b > a; echo b > tests/t",
    )
    .start();
    fixture.agent("git show HEAD:a > a; git checkout -q tests/t");
    assert_eq!(discarding(&fixture, &["a", "tests/t"]), ["a", "tests/t"]);
    fixture.agent("echo other > tests/t");
    assert_eq!(discarding(&fixture, &["a", "tests/t"]), ["a"]);
}

#[test]
fn only_a_filter_other_than_lfs_keeps_a_file_secret() {
    let attributes =
        "printf '*.key filter=crypt\n*.bin filter=lfs\n' > .gitattributes; git config filter.lfs.clean cat";
    let paths = ["a", "new/x.key", "y.bin"].map(PathBuf::from);
    let filtered = |fixture: &Fixture| {
        let (template, start) = (fixture.path("template"), fixture.path("start"));
        finish(filtered_paths(&fixture.git, &fixture.history, &template, &start, &paths))
    };
    let with_crypt = Fixture::with(&format!("{attributes}; git config filter.crypt.clean cat")).start();
    assert_eq!(names(&filtered(&with_crypt)), ["new/x.key"]);
    let without = Fixture::with(attributes).start();
    assert!(without.without_git(|| filtered(&without)).is_empty());
}
