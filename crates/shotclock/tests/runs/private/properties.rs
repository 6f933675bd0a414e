//! Random trees, ignore rules, agents and users, against what a private run promises.
//!
//! What counts is worked out here with git alone, and not with the runner's own code.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use shotclock_testkit::Scratch;

use super::PAUSE;
use crate::command;

/// As `printf` reads them. Few names make steps collide.
const NAMES: [&str; 9] =
    ["a", "b", "out", "x.log", "two words", "-n", "line\\nbreak", "\\377\\376", "q\"\\\\*"];
const RULES: [&str; 8] = ["*.log", "out", "/b", "a/", "!a/x.log", "**/b/*", "two*", "!out"];
const GIT_COMMANDS: [&str; 9] = [
    "git add -A; git commit -qm work",
    "git checkout -q -- .",
    "git stash -u",
    "git stash pop",
    "git clean -qfdx",
    "git checkout -qb topic",
    "git gc -q --prune=now",
    "git config core.pager planted",
    "rm -rf .git",
];

/// Each path with its kind and its content.
type Tree = BTreeMap<PathBuf, (Kind, Vec<u8>)>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Folder,
    Plain,
    Executable,
    Link,
}

#[derive(Debug)]
struct Case {
    mode: &'static str,
    is_in_git: bool,
    committed: Vec<String>,
    uncommitted: Vec<String>,
    agent: Vec<String>,
    user: Vec<String>,
}

/// A word of shell text that names a path.
fn path() -> impl Strategy<Value = String> {
    let names = proptest::collection::vec(select(&NAMES[..]), 1..=3);
    names.prop_map(|names| format!("\"$(printf './{}')\"", names.join("/")))
}

/// Shell text that changes some files. It may well fail, which is one more case.
fn file_step() -> impl Strategy<Value = String> {
    let parent = |path: &str| format!("mkdir -p \"$(dirname {path})\"");
    prop_oneof![
        6 => (path(), 0..99).prop_map(move |(path, n)| format!("{}; test -L {path} || echo {n} >> {path}", parent(&path))),
        1 => path().prop_map(|path| format!("rm -rf {path}; printf '\\0\\r\\n' > {path}")),
        2 => path().prop_map(|path| format!("rm -rf {path}")),
        1 => path().prop_map(|path| format!("rm -rf {path}; mkdir -p {path}; echo in > {path}/a")),
        1 => (path(), select(&["missing", "/missing", "../missing"][..])).prop_map(|(path, to)| format!("rm -rf {path}; ln -s {to} {path}")),
        1 => (path(), select(&["+x", "-x", "go-r"][..])).prop_map(|(path, mode)| format!("test -f {path} && chmod {mode} {path}")),
        1 => (path(), path()).prop_map(|(from, to)| format!("mv -T {from} {to}")),
        2 => (select(&RULES[..]), select(&[".", ".", "a"][..]), select(&[">>", ">"][..]))
            .prop_map(|(rule, folder, how)| format!("echo '{rule}' {how} {folder}/.gitignore")),
    ]
}

fn case() -> impl Strategy<Value = Case> {
    let steps = |most| proptest::collection::vec(file_step(), 0..most);
    let with_git = |most| {
        proptest::collection::vec(
            prop_oneof![4 => file_step(), 1 => select(&GIT_COMMANDS[..]).prop_map(String::from)],
            0..most,
        )
    };
    let mode = select(&["full", "full", "files"][..]);
    (mode, proptest::bool::weighted(0.8), steps(25), steps(8), with_git(14), steps(4)).prop_map(
        |(mode, is_in_git, committed, uncommitted, agent, user)| Case {
            mode,
            is_in_git,
            committed,
            uncommitted,
            agent,
            user,
        },
    )
}

/// All below `top`, with or without its git folder.
fn read_tree(top: &Path, with_git: bool) -> Tree {
    let mut tree = Tree::new();
    let walk = walkdir::WalkDir::new(top).min_depth(1).into_iter();
    for entry in walk.filter_entry(|entry| with_git || entry.file_name() != ".git") {
        let entry = entry.unwrap();
        let file = if entry.file_type().is_dir() {
            (Kind::Folder, Vec::new())
        } else if entry.file_type().is_symlink() {
            (Kind::Link, fs::read_link(entry.path()).unwrap().as_os_str().as_bytes().into())
        } else {
            let is_executable = entry.metadata().unwrap().permissions().mode() & 0o100 != 0;
            (if is_executable { Kind::Executable } else { Kind::Plain }, fs::read(entry.path()).unwrap())
        };
        tree.insert(entry.path().strip_prefix(top).unwrap().into(), file);
    }
    tree
}

fn files_of(top: &Path) -> Tree {
    let mut tree = read_tree(top, false);
    tree.retain(|_, (kind, _)| *kind != Kind::Folder);
    tree
}

fn paths_in(scratch: &Scratch, text: &str) -> BTreeSet<PathBuf> {
    let listed = scratch.shell(text).output().unwrap().stdout;
    listed
        .split(|byte| *byte == 0)
        .filter(|path| !path.is_empty())
        .map(|path| OsStr::from_bytes(path).into())
        .collect()
}

/// Which of `paths` the `.gitignore` files of `rules` ignore, as git sees it in an empty repository.
fn ignored_by(scratch: &Scratch, rules: &Tree, paths: &BTreeSet<&PathBuf>) -> BTreeSet<PathBuf> {
    scratch.sh("rm -rf oracle && git init -q oracle");
    for (path, (_, text)) in rules.iter().filter(|(path, _)| path.ends_with(".gitignore")) {
        let is_below_a_file =
            path.ancestors().any(|above| above != path && paths.contains(&above.to_owned()));
        if !is_below_a_file
            || paths
                .iter()
                .any(|other| other.starts_with(path.parent().unwrap()) && **other != path.parent().unwrap())
        {
            let place = scratch.path("oracle").join(path);
            fs::create_dir_all(place.parent().unwrap()).unwrap();
            fs::write(place, text).unwrap();
        }
    }
    let listed: Vec<u8> =
        paths.iter().flat_map(|path| [b"./", path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    scratch.write("paths", listed);
    let ignored = paths_in(scratch, "cd oracle && git check-ignore -z --stdin --no-index < ../paths");
    ignored.iter().map(|path| path.strip_prefix(".").unwrap_or(path).into()).collect()
}

/// The start plus the change, by the rules that the manual gives.
fn expected_tree(scratch: &Scratch, start: &Tree, end: &Tree, tracked: &BTreeSet<PathBuf>) -> Tree {
    let by_the_agent = paths_in(scratch, "cat signals/index");
    let ignored_at_start = ignored_by(scratch, start, &start.keys().collect());
    let new: BTreeSet<_> = end.keys().filter(|path| !start.contains_key(*path)).collect();
    let new_but_ignored = &ignored_by(scratch, start, &new) | &ignored_by(scratch, end, &new);

    let mut expected = start.clone();
    expected.retain(|path, _| ignored_at_start.contains(path) && !tracked.contains(path));
    for (path, file) in end {
        let counts = if start.contains_key(path) {
            !expected.contains_key(path)
        } else {
            !new_but_ignored.contains(path) || by_the_agent.contains(path)
        };
        if counts {
            expected.retain(|other, _| !other.starts_with(path) && !path.starts_with(other));
            expected.insert(path.clone(), file.clone());
        }
    }
    expected
}

fn check(case: &Case) {
    // The check fails, so that its last run is on the whole change, with what would discard uncommitted work.
    let settings = format!(
        "sandbox.mode = '{}'\nsandbox.workspace = 'private'\nsandbox.write = ['signals']\nenv.pass = ['SIGNALS']\n\
         deliver.apply = 'never'\nvalidate.max_iterations = 1\n\
         validate.command = 'rm -rf $SIGNALS/checked; cp -a . $SIGNALS/checked; false'",
        case.mode
    );
    let agent =
        format!("{PAUSE}; sh $SIGNALS/agent; cp -a . $SIGNALS/end; git ls-files -z > $SIGNALS/index; true");
    let scratch = command(&settings, &agent).file("signals/agent", case.agent.join("\n"));
    let signals = scratch.path("signals");
    let scratch =
        scratch.env("SIGNALS", &signals).file("home/.gitconfig", "[user]\nname = t\nemail = t@example.com\n");
    let work = scratch.path("work");
    let in_work = |steps: &[String]| scratch.sh(&format!("cd work\n{}\ntrue", steps.join("\n")));

    in_work(&case.committed);
    if case.is_in_git {
        scratch.sh("cd work && git init -q && git add -A && git commit -q --allow-empty -m start");
    }
    in_work(&case.uncommitted);
    scratch.sh("cp -a work start");
    let start = files_of(&work);
    let tracked = paths_in(&scratch, "cd work && git ls-files -z");

    let untouched = read_tree(&work, true);
    let running = scratch.start();
    scratch.await_file("signals/paused");
    assert_eq!(read_tree(&work, true), untouched, "the start has changed the folder");
    // What is lent is live, so with lending the user edits only while the agent does not look.
    if case.mode == "files" {
        in_work(&case.user);
    } else {
        in_work(
            &start
                .keys()
                .filter(|path| tracked.contains(*path) && start[*path].0 == Kind::Plain)
                .filter_map(|path| path.to_str())
                .filter(|path| !path.contains(['\'', '\n']))
                .take(case.user.len())
                .map(|path| format!("echo user >> './{path}'"))
                .collect::<Vec<_>>(),
        );
    }
    let edited = read_tree(&work, true);
    scratch.write("signals/go", "");
    let ran = running.finish().ended("invalid/attempts");
    assert_eq!(read_tree(&work, true), edited, "the run has changed the folder");

    let checked = files_of(&signals.join("checked"));
    let expected = expected_tree(&scratch, &start, &files_of(&signals.join("end")), &tracked);
    assert_eq!(checked, expected, "the checked tree is not the start plus the change");

    let patch = ran.dir().join("changes.patch");
    let displaced = start.keys().filter(|path| !checked.contains_key(*path) && !tracked.contains(*path));
    let displaced: BTreeSet<_> = displaced.collect();
    // An ignored file in the way of the change is no part of the patch, and is a conflict.
    if ignored_by(&scratch, &start, &displaced).is_empty() {
        // Git does not replace a folder that has empty folders in it.
        scratch.sh(&format!("cd start && rm -rf .git && find . -mindepth 1 -type d -empty -delete && git apply --allow-empty {}", patch.display()));
        assert_eq!(files_of(&scratch.path("start")), checked, "the patch does not give the checked tree");
    }

    if case.mode == "full" {
        in_work(&case.user);
    }
    let before_apply = files_of(&work);
    let history = || scratch.sh("cd work && git rev-parse HEAD --branches && git ls-files --stage; true");
    let history_before = history();
    let applied = scratch.shotclock(&["apply", "last"]);
    if applied.code == Some(0) {
        if before_apply == start {
            assert_eq!(files_of(&work), checked, "what was applied is not what was checked");
        }
        scratch.must(&["undo", "last"]);
    }
    assert_eq!(files_of(&work), before_apply, "{applied:?}");
    assert_eq!(history(), history_before);
}

proptest! {
    #![proptest_config(Config { cases: 48, max_shrink_iters: 200, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_run_changes_nothing_until_it_delivers_just_what_was_checked(case in case()) {
        check(&case);
    }
}
