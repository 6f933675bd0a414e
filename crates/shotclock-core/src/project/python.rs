//! uv, poetry, pdm, pipenv and pip.

use std::path::Path;

use toml::Value;

use super::python_tests::Tests;
use super::{Folder, Parent, Recipe};
use crate::change::Globs;
use crate::change::installs::{Ecosystem, Virtualenv};
use crate::text::path_on_one_line;

#[rustfmt::skip]
const REQUIREMENTS: [&str; 10] = [
    "requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt", "requirements-test.txt",
    "requirements_test.txt", "test-requirements.txt", "requirements/base.txt", "requirements/dev.txt", "requirements/test.txt",
];
const MANIFESTS: [&str; 5] = ["pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "tox.ini"];
const PYTEST_FILES: [&str; 4] = ["pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py"];
const TASK_FILES: [&str; 6] =
    ["Makefile", "makefile", "GNUmakefile", "justfile", "noxfile.py", "Taskfile.yml"];
#[rustfmt::skip]
const DEPENDENCY_KEYS: [&str; 6] = [
    "project.dependencies", "project.optional-dependencies", "dependency-groups", "tool.uv.dev-dependencies",
    "tool.pdm.dev-dependencies", "tool.poetry",
];
/// Before Python 3.13, a virtualenv does not ignore itself.
const MAKE_VIRTUALENV: &str = "python3 -m venv .venv && echo '*' > .venv/.gitignore";

pub(super) fn detect(folder: &dyn Folder) -> Option<Recipe> {
    if ![&MANIFESTS[..], &REQUIREMENTS, &PYTEST_FILES].into_iter().any(|files| folder.has_any(files)) {
        return None;
    }
    let project = Python::new(folder);
    let recipe = match project.manager() {
        Some((tool, install)) => project.with_manager(tool, install),
        None => project.with_pip(),
    };
    Some(Recipe { warning: project.warning(), ..recipe })
}

fn setting_in<'a>(file: &'a Value, dotted_key: &str) -> Option<&'a Value> {
    dotted_key.split('.').try_fold(file, |table, key| table.get(key))
}

struct Python<'a> {
    folder: &'a dyn Folder,
    pyproject: Value,
    tests: Tests<'a>,
    uses_pytest: bool,
}

impl<'a> Python<'a> {
    fn new(folder: &'a dyn Folder) -> Self {
        let mut files = MANIFESTS.iter().chain(&REQUIREMENTS).chain(&TASK_FILES);
        let is_named = files.any(|file| folder.text(file).contains("pytest"));
        let tests = Tests::of(folder);
        // pytest runs the tests of unittest too, but not those of Django without a plugin.
        let is_needed = !folder.has("manage.py") && tests.missed_by_unittest().is_some();
        let uses_pytest = is_named || is_needed || folder.has_any(&PYTEST_FILES);
        Self { folder, pyproject: folder.toml("pyproject.toml"), tests, uses_pytest }
    }

    fn warning(&self) -> Option<String> {
        let chooses_its_files =
            MANIFESTS.iter().chain(&PYTEST_FILES).any(|file| self.folder.text(file).contains("python_files"));
        let missed = if self.uses_pytest {
            self.tests.missed_by_pytest().filter(|_| !chooses_its_files)
        } else {
            self.tests.missed_by_unittest()
        };
        let path = path_on_one_line(&missed?.to_string_lossy());
        Some(format!("the check may not run the tests in {path}; see that validate.command does"))
    }

    fn depends_on_pytest(&self) -> bool {
        let mut lists = DEPENDENCY_KEYS.iter().filter_map(|key| self.setting(key));
        lists.any(|list| list.to_string().contains("pytest"))
            || self.folder.text("Pipfile").contains("pytest")
    }

    /// Whether this is a member of a workspace of uv's, which has the lock file.
    fn is_in_a_uv_workspace(&self) -> bool {
        self.folder.parents().iter().any(|Parent { up, down }| {
            let top = self.folder.toml(&format!("{up}pyproject.toml"));
            let members = setting_in(&top, "tool.uv.workspace.members").and_then(Value::as_array);
            let members: Vec<_> =
                members.into_iter().flatten().filter_map(Value::as_str).map(String::from).collect();
            self.folder.has(&format!("{up}uv.lock"))
                && Globs::new(&members, |_| false).is_ok_and(|globs| globs.matches(down))
        })
    }

    fn setting(&self, dotted_key: &str) -> Option<&Value> {
        setting_in(&self.pyproject, dotted_key)
    }

    /// The tool that keeps the project's environment, and its install.
    fn manager(&self) -> Option<(&'static str, String)> {
        if let Some(install) = self.folder.frozen_installs(Ecosystem::Python).into_iter().next() {
            return Some((install.program, install.command));
        }
        let (tool, command) = if self.setting("tool.poetry").is_some() {
            ("poetry", "poetry install --no-interaction")
        } else if self.is_in_a_uv_workspace() {
            ("uv", "uv sync --frozen --inexact")
        } else if self.setting("tool.uv").is_some() {
            ("uv", "uv sync --inexact")
        } else if self.folder.has("Pipfile") {
            ("pipenv", "pipenv install --dev")
        } else {
            return None;
        };
        Some((tool, command.into()))
    }

    fn with_manager(&self, tool: &'static str, mut install: String) -> Recipe {
        let extra = self.list_with_pytest("project.optional-dependencies");
        match (tool, self.list_with_pytest("dependency-groups"), extra) {
            ("uv" | "poetry" | "pdm", Some("dev"), _) => {}
            ("uv" | "pdm", Some(name), _) | ("pdm", None, Some(name)) => {
                install += &format!(" --group {name}")
            }
            ("uv", None, Some(name)) => install += &format!(" --extra {name}"),
            ("poetry", None, Some(name)) => install += &format!(" --extras {name}"),
            _ => {}
        }
        if self.uses_pytest && !self.depends_on_pytest() {
            install += &match tool {
                "uv" => " && uv pip install pytest".into(),
                "pdm" => " && pdm run python -m ensurepip && pdm run python -m pip install pytest".into(),
                _ => format!(" && {tool} run python -m pip install pytest"),
            };
        }
        // The check has no network to resolve with, and the setup has installed all that it needs.
        let python =
            if tool == "uv" { "uv run --no-sync python".into() } else { format!("{tool} run python") };
        Recipe { tool, setup: Some(install), check: self.check(&python), ..Recipe::default() }
    }

    fn with_pip(&self) -> Recipe {
        let top = Path::new("");
        let existing = Virtualenv::in_folder(top, &|path| self.folder.exists(path));
        let arguments = self.pip_arguments();
        if arguments.is_empty() {
            let python = existing.map_or("python3", |virtualenv| virtualenv.python);
            return Recipe { tool: "Python", check: self.check(python), ..Recipe::default() };
        }
        let virtualenv = existing.as_ref().unwrap_or(&Virtualenv::NEW);
        let mut setup = virtualenv.install(top, &arguments.join(" ")).command;
        if existing.is_none() {
            setup = format!("{MAKE_VIRTUALENV} && {setup}");
        }
        let uses_setuptools =
            self.setting("build-system").is_none_or(|system| system.to_string().contains("setuptools"));
        let outputs: &[&str] = if self.is_package() && uses_setuptools { &["*.egg-info/"] } else { &[] };
        Recipe {
            tool: "pip",
            setup: Some(setup),
            check: self.check(virtualenv.python),
            outputs,
            warning: None,
        }
    }

    fn pip_arguments(&self) -> Vec<String> {
        let requirements = REQUIREMENTS.iter().filter(|file| self.folder.has(file));
        let mut arguments: Vec<_> = requirements.clone().map(|file| format!("-r {file}")).collect();
        let mut has_pytest = requirements.clone().any(|file| self.folder.text(file).contains("pytest"));
        if self.is_package() {
            let extra = self.list_with_pytest("project.optional-dependencies");
            has_pytest |= extra.is_some();
            arguments.push(extra.map_or("-e .".into(), |name| format!("-e '.[{name}]'")));
        }
        if self.uses_pytest && !has_pytest {
            arguments.push("pytest".into());
        }
        arguments
    }

    /// An application may have a `[project]` beside its requirements, and yet not build.
    fn is_package(&self) -> bool {
        self.folder.has("setup.py")
            || self.setting("build-system").is_some()
            || (self.setting("project").is_some() && !self.folder.has_any(&REQUIREMENTS))
    }

    /// The name of the extra or the group that has pytest. A name that is not plain is none, so it needs no quotes.
    fn list_with_pytest(&self, table: &str) -> Option<&str> {
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let has_pytest = |list: &Value| {
            list.as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .any(|entry| entry.starts_with("pytest"))
        };
        let mut lists = self.setting(table)?.as_table()?.iter();
        Some(lists.find(|(name, list)| is_plain(name) && has_pytest(list))?.0)
    }

    fn check(&self, python: &str) -> Option<String> {
        if self.uses_pytest {
            return Some(format!("{python} -m pytest"));
        }
        if self.folder.has("manage.py") {
            return Some(format!("{python} manage.py test"));
        }
        match self.tests.start {
            _ if self.tests.is_empty() => None,
            "" => Some(format!("{python} -m unittest discover")),
            start => Some(format!("{python} -m unittest discover -s {start}")),
        }
    }
}
