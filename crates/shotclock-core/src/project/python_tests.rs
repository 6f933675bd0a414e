//! Which of a project's Python tests each runner finds. One that finds only some passes without a word.

use std::path::{Path, PathBuf};

use super::Folder;

pub(super) struct Tests<'a> {
    folder: &'a dyn Folder,
    /// Where unittest's discovery is to start, which is empty for the top.
    pub start: &'static str,
    files: Vec<&'a PathBuf>,
}

impl<'a> Tests<'a> {
    pub fn of(folder: &'a dyn Folder) -> Self {
        let is_plain_folder = |name: &&str| folder.has(name) && !is_package(folder, Path::new(name));
        let start = ["tests", "test"].into_iter().find(is_plain_folder).filter(|_| !folder.has("manage.py"));
        let is_test = |path: &&PathBuf| has_a_name_for_pytest(path) || path.ends_with("tests.py");
        Self {
            folder,
            start: start.unwrap_or_default(),
            files: folder.sources().iter().filter(is_test).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// A file with tests that unittest would not run, nor Django's runner, which is built on it.
    pub fn missed_by_unittest(&self) -> Option<&Path> {
        let is_missed = |path: &&Path| {
            !self.is_discovered(path) || self.folder.read(path).unwrap_or_default().lines().any(needs_pytest)
        };
        self.files.iter().map(|path| path.as_path()).find(is_missed)
    }

    /// A file that pytest would not run, unless its settings say so.
    pub fn missed_by_pytest(&self) -> Option<&Path> {
        self.files.iter().map(|path| path.as_path()).find(|path| !has_a_name_for_pytest(path))
    }

    /// Discovery enters only packages.
    fn is_discovered(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != Path::new(self.start));
        name_of(path).starts_with("test")
            && path.starts_with(self.start)
            && folders.all(|folder| is_package(self.folder, folder))
    }
}

fn is_package(folder: &dyn Folder, path: &Path) -> bool {
    folder.exists(&path.join("__init__.py"))
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn has_a_name_for_pytest(path: &Path) -> bool {
    name_of(path).strip_suffix(".py").is_some_and(|stem| stem.starts_with("test_") || stem.ends_with("_test"))
}

/// Whether the line imports pytest, or begins a test that is no method of a `TestCase`.
fn needs_pytest(line: &str) -> bool {
    let has_no_base = !line.contains('(') || line.contains("()") || line.contains("(object)");
    ["def test", "async def test", "import pytest", "from pytest"].iter().any(|start| line.starts_with(start))
        || line.starts_with("class Test") && has_no_base
}
