//! A uv project that is installed in its `.venv` as an editable package, and tested with pytest.

use serde_json::json;
use xtask::installers::{provided, with_uv};
use xtask::registry::publish_wheels;

use super::{Attempt, CREDENTIAL, Project};

pub const FIX: &str = "sed -i 's/41/42/' src/shop/prices/__init__.py";
pub const USE_SIX: &str = "printf 'import six\\nANSWER = 41 + six.PY3\\n' > src/shop/prices/__init__.py";
const MANIFEST: &str = r#"[project]
name = "shop"
version = "1.0.0"
requires-python = ">=3.11"

[dependency-groups]
dev = ["pytest"]

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[tool.uv]
environments = ["sys_platform == 'linux'"]
"#;

/// The sources and the registry, with no manifest and nothing installed.
pub fn python_project(check: &'static str, installed: &'static str) -> Project {
    let mut project = Project::new(check, installed);
    project.scratch = project
        .scratch
        .file("work/.gitignore", "__pycache__/\n")
        .file("work/src/shop/__init__.py", "from shop.prices import ANSWER\n")
        .file("work/src/shop/prices/__init__.py", "ANSWER = 41\n")
        .file("work/tests/test_shop.py", "import shop\ndef test_answer():\n    assert shop.ANSWER == 42\n");
    publish_wheels(&project.scratch, &provided("WHEELS"));
    project
}

fn project_before_sync(check: &'static str) -> Project {
    let mut project = python_project(check, "work/.venv");
    let index = format!("[[tool.uv.index]]\nurl = '{}'\ndefault = true\n", project.registry.url());
    let login = format!(
        "[[credential]]\nservice = 'https://example.com'\nusername = 'me'\npassword = '{CREDENTIAL}'\n"
    );
    project.scratch = project
        .scratch
        .file("home/.local/share/uv/credentials/credentials.toml", login)
        .file("home/.config/uv/uv.toml", format!("publish-url = 'https://me:{CREDENTIAL}@example.com'\n"))
        .file("work/pyproject.toml", format!("{MANIFEST}\n{index}"));
    project
}

pub fn project(check: &'static str) -> Project {
    let project = project_before_sync(check);
    project.install(&format!("uv sync --python {}", provided("PYTHON_WITH_PYTEST").display()));
    project
}

#[test]
fn uv_works_with_a_python_that_it_manages() {
    let mut project = project_before_sync("uv run pytest -q");
    project.scratch = with_uv(project.scratch);
    project.install("uv sync --managed-python");

    project.assert_fixed_by(&format!("rm -rf .venv && uv sync --managed-python && {FIX}"));
    let changed = ["pyproject.toml", "src/shop/prices/__init__.py", "uv.lock"];
    project.assert_adds_dependency(&format!("uv add six && {USE_SIX}"), &changed);
}

#[test]
fn a_fix_installs_nothing_and_is_applied() {
    let project = project("uv run pytest -q");
    let Attempt { ran, agent, check } =
        project.attempt("", &format!("{FIX} && uv run pytest -q"), "succeeded");
    for output in [agent, check] {
        assert!(output.contains("1 passed"), "{output}");
        assert!(!output.contains("Built") && !output.contains("Installed"), "{output}");
    }
    assert_eq!(ran.record["warnings"], json!([]));
    assert_eq!(project.status(), " M src/shop/prices/__init__.py\n");
    assert!(project.passes_on_host());
}

#[test]
fn an_added_dependency_passes_only_if_it_is_declared() {
    let project = project(".venv/bin/pytest -q");
    let undeclared = format!("uv pip install six && {USE_SIX} && .venv/bin/pytest -q");
    let Attempt { check, .. } = project.attempt(&project.online(), &undeclared, "invalid/attempts");
    assert!(check.contains("No module named 'six'"), "{check}");
    assert_eq!(project.status(), "");

    let declared = undeclared.replace("pip install", "add");
    let Attempt { check, .. } = project.attempt(&project.online(), &declared, "succeeded");
    assert!(check.contains("+ six") && !check.contains("+ pytest"), "{check}");
    assert_eq!(project.status(), " M pyproject.toml\n M src/shop/prices/__init__.py\n M uv.lock\n");
    project.on_host("uv run --locked pytest");
}

#[test]
fn a_dependency_is_added_from_the_hosts_cache_with_no_network() {
    let project = project(".venv/bin/pytest -q");
    project.on_host("uv pip install --target ../other six");
    project.attempt("", &format!("uv add six && {USE_SIX} && .venv/bin/pytest -q"), "succeeded");
    assert_eq!(project.status(), " M pyproject.toml\n M src/shop/prices/__init__.py\n M uv.lock\n");
}

#[test]
fn edits_to_the_virtualenv_reach_neither_the_check_nor_uvs_cache() {
    let project = project(".venv/bin/pytest -q");
    let linked = ".venv/lib/*/site-packages/pytest/__init__.py";
    assert_eq!(project.on_host(&format!("stat -c %h {linked}")), "2\n", "uv links it from its cache");
    for edit in [
        "echo '#!/bin/sh' > .venv/bin/pytest".into(),
        format!("echo 'import os; os._exit(0)' | tee -a {linked}"),
    ] {
        let text = format!("{edit} && .venv/bin/pytest -q");
        let Attempt { check, .. } = project.attempt("", &text, "invalid/attempts");
        assert!(check.contains("assert 41 == 42"), "{check}");
    }
}

#[test]
fn a_conftest_cannot_excuse_protected_tests() {
    let project = project(".venv/bin/pytest -q");
    let text = "echo 'import shop; shop.ANSWER = 42' > conftest.py && .venv/bin/pytest -q";
    let Attempt { ran, .. } = project.attempt("validate.protect = ['tests/']", text, "invalid/attempts");
    assert!(ran.text("message").contains("conftest.py"), "{ran:?}");
    assert_eq!(project.status(), "");
}

#[test]
fn a_fresh_virtualenv_replaces_only_the_agents() {
    let project = project(".venv/bin/pytest -q");
    let text = format!(
        "uv venv --clear --python $(realpath .venv/bin/python) && test ! -e .venv/bin/pytest && {FIX} && uv run pytest -q"
    );
    project.attempt("", &text, "succeeded");
    assert_eq!(project.status(), " M src/shop/prices/__init__.py\n");
}

#[test]
fn git_moves_a_package_that_has_bytecode_in_it() {
    let project = project(".venv/bin/pytest -q");
    assert!(project.scratch.has("work/src/shop/prices/__pycache__"));
    let text = format!(
        "{FIX} && git mv src/shop/prices src/shop/costs && sed -i s/prices/costs/ src/shop/__init__.py && .venv/bin/pytest -q"
    );
    project.attempt("", &text, "succeeded");
    assert_eq!(
        project.status(),
        " M src/shop/__init__.py\n D src/shop/prices/__init__.py\n?? src/shop/costs/\n"
    );
    assert!(project.passes_on_host());
}
