//! A Poetry project, whose virtualenv is in the user's home, over a Python of pyenv's.

use xtask::installers::{copy_python, prepend_to_path, provided};

use super::uv::{FIX, USE_SIX, python_project};
use super::{CREDENTIAL, Project};

const MANIFEST: &str = r#"[project]
name = "shop"
version = "1.0.0"
requires-python = ">=3.11"

[build-system]
requires = ["poetry-core"]
build-backend = "poetry.core.masonry.api"
"#;

fn project() -> Project {
    let mut project = python_project("poetry run pytest -q", "");
    copy_python(&project.scratch, "home/.pyenv/versions/3");
    // This is what Poetry's own installer makes.
    project.scratch.sh(&format!(
        "set -e; venv=$HOME/.local/share/pypoetry/venv; $HOME/.pyenv/versions/3/bin/python -m venv --without-pip $venv
         uv pip install --no-cache --no-index --find-links {} --python $venv poetry
         mkdir home/.local/bin; ln -s $venv/bin/poetry home/.local/bin",
        provided("POETRY_WHEELS").display()
    ));
    let scratch = prepend_to_path(project.scratch, "home/.pyenv/versions/3/bin");
    let logins =
        format!("[pypi-token]\npypi = '{CREDENTIAL}'\n[http-basic.other]\npassword = '{CREDENTIAL}'\n");
    project.scratch = prepend_to_path(scratch, "home/.local/bin")
        .file("home/.config/pypoetry/auth.toml", logins)
        .file("work/pyproject.toml", MANIFEST);
    project.install(&format!(
        "poetry source add own {}; poetry add --group dev --platform linux pytest; poetry install",
        project.registry.url()
    ));
    project
}

#[test]
fn poetry_works_in_the_hosts_virtualenv() {
    let project = project();
    assert!(project.scratch.has("home/.cache/pypoetry/virtualenvs"));
    project.assert_fixed_by(FIX);
    let changed = ["poetry.lock", "pyproject.toml", "src/shop/prices/__init__.py"];
    project.assert_adds_dependency(&format!("poetry add six && {USE_SIX}"), &changed);
}
