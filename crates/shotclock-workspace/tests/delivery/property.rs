//! Random trees, changes and edits of the user's.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use shotclock_store::remove_tree;
use shotclock_workspace::delivery::DeliveryError;

use crate::fixture::{Fixture, files_of, list};

/// Few, so that actions meet.
const NAMES: [&[u8]; 4] = [b"a", b"-b \n*", b"\xff\xfe", &[b'n'; 255]];

#[derive(Clone, Debug)]
enum Action {
    /// Changes one line of a text, or makes one.
    Edit {
        line: usize,
        word: u8,
    },
    Binary(u8),
    Link(&'static str),
    Folder,
    Mode(u32),
    Remove,
}

fn actions(most: usize) -> impl Strategy<Value = Vec<(PathBuf, Action)>> {
    let name = select(&NAMES[..]).prop_map(OsStr::from_bytes);
    let path = prop::collection::vec(name, 1..=3).prop_map(PathBuf::from_iter);
    let action = prop_oneof![
        6 => (0..9_usize, 0..3_u8).prop_map(|(line, word)| Action::Edit { line, word }),
        1 => (0..3_u8).prop_map(Action::Binary),
        1 => select(&["a", "..", "/nowhere"][..]).prop_map(Action::Link),
        1 => Just(Action::Folder),
        2 => select(&[0o600, 0o700, 0o664, 0o755][..]).prop_map(Action::Mode),
        2 => Just(Action::Remove),
    ];
    prop::collection::vec((path, action), 0..most)
}

fn act(root: &Path, actions: &[(PathBuf, Action)]) {
    for (name, action) in actions {
        let mut path = root.to_owned();
        for part in name {
            if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                remove_tree(&path).unwrap();
                fs::create_dir(&path).unwrap();
            }
            path.push(part);
        }
        let found = path.symlink_metadata().ok();
        let is_file = found.as_ref().is_some_and(|found| found.is_file());
        if let Action::Mode(mode) = action {
            if let Some(found) = found.filter(|found| !found.is_symlink()) {
                let mode = if found.is_dir() { mode | 0o700 } else { *mode };
                fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
            }
            continue;
        }
        if !(is_file && matches!(action, Action::Edit { .. })) {
            remove_tree(&path).unwrap();
        }
        match action {
            Action::Edit { line, word } => {
                let text = fs::read_to_string(&path).unwrap_or_default();
                let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
                lines.extend((lines.len()..9).map(|number| number.to_string()));
                lines[*line] = format!("word {word}");
                fs::write(&path, lines.join("\n")).unwrap();
            }
            Action::Binary(byte) => fs::write(&path, [0, *byte]).unwrap(),
            Action::Link(target) => symlink(target, &path).unwrap(),
            Action::Folder => fs::create_dir(&path).unwrap(),
            Action::Mode(_) | Action::Remove => {}
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_apply_is_whole_and_an_undo_gives_back_what_was_there(
        start in actions(14),
        turns in prop::collection::vec(actions(8), 1..=2),
        user in actions(4),
    ) {
        let mut fixture = Fixture::empty();
        let root = fixture.path("root");
        act(&root, &start);
        fixture.start();
        let start = list(&root);
        act(&root, &user);
        let before = list(&root);

        let mut is_applied = false;
        let mut touched = BTreeSet::new();
        for turn in turns {
            act(&fixture.path("agent"), &turn);
            fixture.agent("");
            touched.extend(fixture.change.files.iter().map(|file| file.path.clone()));
            let previous = list(&root);
            match fixture.apply() {
                Ok(_) => is_applied = true,
                Err(DeliveryError::Conflict { .. }) => {
                    prop_assert_ne!(&before, &start, "a conflict with no edit of the user's");
                    prop_assert_eq!(list(&root), previous);
                    continue;
                }
                Err(error) => panic!("{error}"),
            }
            let (agents, after) = (list(&fixture.path("agent")), list(&root));
            let [start, users, agents, after] = [&start, &before, &agents, &after].map(files_of);
            let paths: BTreeSet<_> = [&start, &users, &agents, &after].into_iter().flat_map(|files| files.keys()).collect();
            for path in paths {
                if users.get(path) == start.get(path) {
                    prop_assert_eq!(after.get(path), agents.get(path), "{:?}", path);
                } else if !touched.contains(*path) {
                    prop_assert_eq!(after.get(path), users.get(path), "{:?}", path);
                }
            }
        }
        if is_applied {
            fixture.undo().unwrap();
        }
        prop_assert_eq!(list(&root), before);
    }
}
