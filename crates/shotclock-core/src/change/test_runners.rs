//! The files with which a test runner can be made to pass without running its tests.

use std::path::Path;
use std::sync::LazyLock;

use globset::GlobSet;

use super::globs::in_any_folder;
use super::{folder_of, name_of};

/// Files whose only job is to configure a test runner, or to load ahead of it.
#[rustfmt::skip]
const CONFIGURATION: &[&str] = &[
    // Python.
    "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "unittest.cfg", "nose2.cfg", ".coveragerc",
    "{site,user}customize.*", "{site,user}customize/*", "{site,dist}-packages/*.pth",
    // JavaScript.
    "jest.config.*", "jest.setup.*", "setupTests.*", "vitest.config.*", "vitest.workspace.*", "vitest.setup.*",
    ".mocharc", ".mocharc.*", "mocha.opts", "ava.config.*", "karma.conf.*", "spec/support/jasmine.*", ".taprc",
    "playwright.config.*", "cypress.config.*", ".nycrc", ".nycrc.*", ".c8rc", ".c8rc.*",
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.*",
    "node_modules/.bin/{jest,vitest,mocha,ava,tap,node,sh}", "node_modules/{jest,jest-cli,vitest,mocha,ava,tap}/**",
    // Rust.
    ".cargo/config", ".cargo/config.toml", ".config/nextest.toml",
    // Ruby.
    ".rspec", ".rspec-local", "spec_helper.rb", "rails_helper.rb", "test_helper.rb", ".simplecov", ".bundle/config",
    // The JVM, PHP, .NET, Elixir, Perl and CMake.
    "junit-platform.properties", "testng.xml", ".mvn/*.config", "phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml",
    "*.runsettings", "test_helper.exs", ".proverc", "CTestCustom.cmake",
];

/// Python's test runners and their parts.
const RUNNERS: &[&str] =
    &["pytest", "_pytest", "pluggy", "iniconfig", "unittest", "doctest", "nose2", "tox", "nox", "coverage"];

/// What those import as they start. `python -m` looks for each in the current folder first.
#[rustfmt::skip]
const IMPORTED_BY_RUNNERS: &[&str] = &[
    "argparse", "ast", "bdb", "bisect", "bz2", "calendar", "collections", "contextlib", "copy", "csv", "dataclasses",
    "datetime", "decimal", "difflib", "dis", "email", "enum", "fnmatch", "functools", "gettext", "glob", "heapq",
    "importlib", "inspect", "json", "keyword", "linecache", "locale", "logging", "lzma", "numbers", "opcode", "operator",
    "packaging", "pathlib", "pdb", "pkgutil", "platform", "pprint", "py", "pygments", "random", "re", "reprlib", "runpy",
    "shlex", "shutil", "signal", "string", "struct", "subprocess", "tempfile", "textwrap", "threading", "token",
    "tokenize", "tomllib", "traceback", "types", "typing", "uuid", "warnings", "weakref", "zipfile",
];

pub(super) fn is_configuration(path: &Path) -> bool {
    static FILES: LazyLock<GlobSet> = LazyLock::new(|| in_any_folder(CONFIGURATION));
    // Further down, a `.pth` file is far more likely to hold a model's weights.
    let is_path_file = path.extension().is_some_and(|extension| extension == "pth") && is_at_the_top(path);
    is_path_file || FILES.is_match(path)
}

/// Whether the file loads ahead of the tests, for the kinds of file where only the text can tell.
///
/// A file that `read` cannot give is taken to do so.
pub(super) fn has_hook(path: &Path, read: impl Fn(&Path) -> Option<String>) -> bool {
    let hook = if is_go_test(path) {
        "TestMain"
    } else if name_of(path) == "entry_points.txt" && name_of(folder_of(path)).ends_with("-info") {
        "pytest11"
    } else {
        return false;
    };
    read(path)
        .is_none_or(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == hook))
}

pub(super) fn is_go_test(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"_test.go")
}

/// Whether Python would import a new file at `path` in place of a test runner, or of what a runner needs.
///
/// A module inside a package shadows nothing, so `is_package` is asked about the folder that holds it.
pub(super) fn would_shadow(path: &Path, is_package: impl Fn(&Path) -> bool) -> bool {
    let Some((stem, extension)) = name_of(path).split_once('.') else { return false };
    if !matches!(extension, "py" | "pyc" | "so") && !extension.ends_with(".so") {
        return false;
    }
    let (module, name) = match stem {
        "__init__" | "__main__" => (folder_of(path), name_of(folder_of(path))),
        _ => (path, stem),
    };
    if is_at_the_top(module) {
        return RUNNERS.contains(&name) || IMPORTED_BY_RUNNERS.contains(&name);
    }
    RUNNERS.contains(&name) && !is_package(folder_of(module))
}

/// Whether `path` is in the workspace's top, or in a folder above that.
fn is_at_the_top(path: &Path) -> bool {
    folder_of(path).iter().all(|part| part == "..")
}
