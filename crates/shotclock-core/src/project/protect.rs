//! The entries of `validate.protect` that cover a project's tests.

use std::path::PathBuf;

use crate::change::Globs;

/// Where tests usually are. An entry is used if it covers a file that no earlier one does.
#[rustfmt::skip]
const USUAL_TESTS: [&str; 22] = [
    "tests/", "test/", "spec/", "e2e/", "src/test/", "**/src/test/", "**/tests/", "**/test/", "**/__tests__/",
    "**/*_test.go", "**/testdata/", "**/test_*.py", "**/*_test.py", "**/tests.py", "**/tests.rs",
    "**/*.test.*", "**/*.spec.{js,jsx,mjs,cjs,ts,tsx,mts,cts}", "**/__snapshots__/", "**/*_spec.rb", "**/*_test.rb",
    "test.js", "test.sh",
];

pub(super) fn existing_tests(sources: &[PathBuf]) -> Vec<String> {
    let mut uncovered: Vec<_> = sources.iter().collect();
    let mut entries = Vec::new();
    for entry in USUAL_TESTS {
        let (glob, count) = (glob(entry), uncovered.len());
        uncovered.retain(|path| !glob.matches(path));
        if uncovered.len() < count {
            entries.push(entry.into());
        }
    }
    entries
}

fn glob(entry: &str) -> Globs {
    Globs::new(&[entry.into()], |_| false).expect("the built-in globs are valid")
}
