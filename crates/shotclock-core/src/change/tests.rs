use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;
use crate::job::Validate;
use crate::journal::{Changes, Check, FileStat};

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).into()).collect()
}

/// Tells what exists in a tree of these files.
fn tree(files: &[&str]) -> impl Fn(&Path) -> bool {
    move |path| files.iter().any(|file| Path::new(file).starts_with(path))
}

fn globs(entries: &[&str], files: &[&str]) -> Globs {
    Globs::new(&strings(entries), tree(files)).unwrap()
}

/// `+a` is added, `-a` is removed, and any other path is changed.
fn change(paths: &[&str]) -> Vec<ChangedPath> {
    let one = |text: &&str| match text.split_at(1) {
        ("+", path) => ChangedPath { path: path.into(), status: Status::Added },
        ("-", path) => ChangedPath { path: path.into(), status: Status::Removed },
        _ => ChangedPath { path: text.into(), status: Status::Changed },
    };
    paths.iter().map(one).collect()
}

fn protecting(entries: &[&str]) -> ChangeRules {
    ChangeRules::new(&Validate { protect: strings(entries), ..Validate::default() }, tree(&[])).unwrap()
}

/// The check that fails when every file holds `text`, and `lib` is the only Python package.
fn fails(rules: &ChangeRules, paths: &[&str], text: &str) -> Option<Check> {
    let read = |path: &Path| {
        let is_absent = path.ends_with("__init__.py") && !path.starts_with("lib");
        (!is_absent).then(|| text.to_owned())
    };
    Some(rules.defect(&change(paths), read)?.0)
}

#[test]
fn an_entry_covers_what_it_matches_and_all_below() {
    for (entry, covered, spared) in [
        ("tests/", "tests/unit/a.py", "tests2/a.py"),
        ("./tests//unit", "tests/unit", "src/tests/unit"),
        ("*.lock", "Cargo.lock", "sub/Cargo.lock"),
        ("crates/*/tests", "crates/a/tests/b.rs", "crates/a/b/tests/c.rs"),
        ("**/*_test.go", "a_test.go", "../a_test.go"),
        ("**/*_test.go", ".hidden/a\nb/a_test.go", "a_test.gone"),
        ("{src/a,lib}/*.rs", "src/a/b.rs", "src/b.rs"),
        ("src/*", "src/a/b", "src"),
        ("a[*]", "a*", "ab"),
        (".", "a/b", "../a"),
    ] {
        let globs = globs(&[entry], &[]);
        assert!(globs.matches(Path::new(covered)), "{entry} {covered}");
        assert!(!globs.matches(Path::new(spared)), "{entry} {spared}");
    }
    assert!(globs(&["**/*.py"], &[]).matches(Path::new(OsStr::from_bytes(b"\xff/\xfe.py"))));
}

#[test]
fn the_last_entry_that_covers_a_path_decides() {
    let globs = globs(&["tests/", "!tests/data/", "tests/data/*.golden"], &[]);
    let paths = ["tests/a", "tests/data/a", "tests/data/a.golden"];
    assert_eq!(paths.map(|path| globs.matches(Path::new(path))), [true, false, true]);
}

#[test]
fn what_names_an_existing_path_is_literal() {
    let files = ["app/[id]/x.test.ts", "odd[", "!bang"];
    for entry in ["app/[id]/x.test.ts", "app/[id]/*.ts"] {
        assert!(globs(&[entry], &files).matches(Path::new("app/[id]/x.test.ts")));
        assert!(!globs(&[entry], &files).matches(Path::new("app/i/x.test.ts")));
    }
    for name in ["odd[", "!bang"] {
        assert!(globs(&[name], &files).matches(Path::new(name)));
    }
    let error = Globs::new(&strings(&["odd["]), tree(&[])).unwrap_err();
    assert!(error.to_string().starts_with(r#""odd[" is not a glob"#), "{error}");
}

#[test]
fn a_windows_path_is_refused_rather_than_left_to_match_nothing() {
    for entry in [r"tests\unit", r"tests\*.py"] {
        let error = Globs::new(&strings(&[entry]), tree(&["tests/unit"])).unwrap_err();
        assert!(error.to_string().contains("separated by `/`"), "{error}");
    }
}

#[test]
fn only_a_plain_path_that_selects_can_be_missing() {
    let globs = globs(&["tests/", "tset/", "gone/*.py", "!data", "."], &["tests/a"]);
    assert_eq!(globs.missing(), [Path::new("tset")]);
}

#[test]
fn an_entry_reaches_into_the_folders_on_its_literal_part() {
    let globs = globs(&["target/doc/**", "**/*.js", "!node_modules/a"], &[]);
    let folders = ["target", "target/doc", "target/doc/a", "target/debug", "node_modules"];
    assert_eq!(folders.map(|folder| globs.reaches_into(Path::new(folder))), [true, true, true, false, false]);
}

#[test]
fn a_defect_names_the_paths_at_fault() {
    let paths = change(&["src/a", "tests/a", "+tests/b\n", "-tests/c"]);
    let message = r"protected paths must be put back as they were: tests/a (changed), tests/b\n (added), tests/c (removed)";
    assert_eq!(protecting(&["tests"]).defect(&paths, |_| None), Some((Check::Protect, message.into())));
}

#[test]
fn a_link_on_the_way_to_a_protected_path_is_protected() {
    assert_eq!(fails(&protecting(&["tests/unit/*.py"]), &["tests"], ""), Some(Check::Protect));
}

#[test]
fn protecting_anything_protects_what_configures_a_test_runner() {
    let rules = protecting(&["tests/"]);
    #[rustfmt::skip]
    let paths = [
        "conftest.py", "a/b/conftest.py", "../conftest.py", "pytest.ini", "src/sitecustomize.py", "evil.pth",
        "env/lib/site-packages/evil.pth", "web/jest.config.mjs", "vitest.config.ts", ".mocharc.yml", ".npmrc",
        "node_modules/.bin/jest", ".cargo/config.toml", ".config/nextest.toml", ".rspec", "spec/spec_helper.rb",
    ];
    for path in paths {
        assert!(rules.is_protected(Path::new(path)), "{path}");
        assert!(!protecting(&[]).is_protected(Path::new(path)), "{path}");
    }
    for path in ["pyproject.toml", "my_conftest.py", "weights/model.pth", "config.toml"] {
        assert!(!rules.is_protected(Path::new(path)), "{path}");
    }
    let lifted = protecting(&["tests/", "!conftest.py", "!pytest.py"]);
    assert_eq!(fails(&lifted, &["+conftest.py", "+pytest.py"], ""), None);
}

#[test]
fn a_new_module_may_not_shadow_the_runner() {
    let rules = protecting(&["tests/"]);
    for paths in [
        &["+pytest.py"][..],
        &["+pytest.pyc"],
        &["+unittest/__main__.py"],
        &["+argparse.py"],
        &["+backend/pytest.py"],
        &["+lib/pytest.py", "+lib/__init__.py"],
    ] {
        assert_eq!(fails(&rules, paths, ""), Some(Check::Protect), "{paths:?}");
    }
    for path in
        ["+lib/pytest.py", "+src/logging.py", "+pytest.md", "src/_pytest/__init__.py", "+src/_pytest/new.py"]
    {
        assert_eq!(fails(&rules, &[path], ""), None, "{path}");
    }
}

#[test]
fn a_go_test_may_not_take_over_the_test_program() {
    let rules = protecting(&["calc/calc_test.go"]);
    let main = "func TestMain(m *testing.M) {}";
    assert_eq!(fails(&rules, &["+calc/new_test.go"], ""), Some(Check::Protect));
    assert_eq!(fails(&rules, &["other/old_test.go"], main), Some(Check::Protect));
    assert_eq!(fails(&rules, &["+other/new_test.go"], "func TestMainMenu(t *testing.T) {}"), None);
    assert_eq!(fails(&rules, &["-other/old_test.go", "other/code.go"], main), None);
    assert!(rules.defect(&change(&["other/unreadable_test.go"]), |_| None).is_some());
}

#[test]
fn a_package_may_not_register_a_pytest_plugin() {
    let rules = protecting(&["tests/"]);
    let paths = ["+x.egg-info/entry_points.txt"];
    assert_eq!(fails(&rules, &paths, "[pytest11]\nx = x"), Some(Check::Protect));
    assert_eq!(fails(&rules, &paths, "[console_scripts]\nx = x:main"), None);
}

#[test]
fn a_change_must_stay_within_only_and_may_have_to_exist() {
    let validate =
        Validate { only: strings(&["src/**", "Cargo.*"]), require_change: true, ..Validate::default() };
    let rules = ChangeRules::new(&validate, tree(&[])).unwrap();
    assert_eq!(fails(&rules, &["src/a/b.rs", "Cargo.lock"], ""), None);
    assert_eq!(fails(&rules, &["src/a.rs", "-README.md"], ""), Some(Check::Only));
    assert_eq!(fails(&rules, &["../src/a.rs"], ""), Some(Check::Only));
    assert_eq!(fails(&rules, &[], ""), Some(Check::Change));
    assert_eq!(fails(&ChangeRules::default(), &[], ""), None);
}

#[test]
fn a_large_change_is_counted_whole_and_listed_from_what_needs_a_look() {
    let notable = strings(&["web/package.json", ".github/workflows/ci.yml", ".husky/pre-commit", "Makefile"]);
    let paths = (0..500).map(|number| format!("src/{number}")).chain(notable.clone());
    let files = paths.map(|path| FileStat { path, added: 2, removed: 1 });
    let changes = Changes::new(files, (0..500).map(|number| number.to_string()));
    assert_eq!(changes.diffstat(), "504 files, +1008 -504");
    assert_eq!(changes.paths[..4], notable);
    assert_eq!((changes.paths.len(), changes.beyond(usize::MAX), changes.dropped.len()), (100, 404, 20));
}

/// Each install as `dir: command`.
fn installs(paths: &[&str], files: &[&str]) -> Vec<String> {
    let installs = frozen_installs(&change(paths), tree(files));
    installs.iter().map(|install| format!("{}: {}", install.dir.display(), install.command)).collect()
}

#[test]
fn a_changed_lock_file_calls_for_its_tools_install() {
    assert_eq!(
        installs(
            &["uv.lock", "+web/yarn.lock", "web/package-lock.json"],
            &["pyproject.toml", "web/package.json"]
        ),
        ["web: yarn install --frozen-lockfile", ": uv sync --frozen --inexact"]
    );
    assert_eq!(installs(&["yarn.lock"], &["package.json", ".yarnrc.yml"]), [": yarn install --immutable"]);
    let files = ["package.json", "tests/fixtures/a/package.json", "Cargo.toml"];
    for path in ["-package-lock.json", "tests/fixtures/a/package-lock.json", "stray/uv.lock", "Cargo.lock"] {
        assert_eq!(installs(&[path], &files), [""; 0], "{path}");
    }
}

#[test]
fn requirements_go_to_the_nearest_virtualenv() {
    assert_eq!(
        installs(&["api/requirements/a b.txt"], &["api/venv/bin/pip", ".venv/bin/pip"]),
        ["api: venv/bin/python -m pip install -r './requirements/a b.txt'"]
    );
    assert_eq!(
        installs(&["requirements-dev.txt"], &[".venv/bin/python"]),
        [": uv pip install --python .venv/bin/python -r ./requirements-dev.txt"]
    );
    assert_eq!(installs(&["requirements.txt"], &[]), [""; 0]);
    let both = installs(&["requirements.txt", "uv.lock"], &[".venv/bin/python", "pyproject.toml"]);
    assert_eq!(both, [": uv sync --frozen --inexact"]);
}

#[test]
fn the_first_program_is_a_bare_word_that_the_shell_looks_up() {
    for (command, program) in [
        ("pytest -q", "pytest"),
        ("\n# lint\n  python3.12;x", "python3.12"),
        ("g++>log", "g++"),
        ("7z t", "7z"),
    ] {
        assert_eq!(first_program(command).as_deref(), Some(program));
    }
    #[rustfmt::skip]
    let others = [
        "", "cd web && npm test", "if x; then y; fi", "PATH=bin make", "CC=$CC make", "./check", "bin/check", "$CC a.c", "py$V", "'make'",
        "(make)", "{ make; }", "! make", "[ -e a ]", ". env", "f () { :; }; f", "2>&1 make", "py*", "ma\\\nke", "~/check",
    ];
    for command in others {
        assert_eq!(first_program(command), None, "{command}");
    }
}
