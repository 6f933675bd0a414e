//! Making the installed dependencies follow a lock file that has changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{ChangedPath, Status, folder_of, has_part, name_of};

/// A command that installs what a lock file lists, and leaves that file as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Install {
    /// The folder to run it in, which is empty at the top.
    pub dir: PathBuf,
    /// The program that it needs: a name on `PATH`, or, with a `/` in it, a path from `dir`.
    pub program: &'static str,
    /// Shell text.
    pub command: String,
}

/// Tools of one ecosystem install to the same place, so only one of them runs in a folder.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ecosystem {
    Node,
    Python,
    Ruby,
    Php,
}

struct Tool {
    ecosystem: Ecosystem,
    lock_file: &'static str,
    /// What must be beside the lock file.
    needs: &'static str,
    program: &'static str,
    command: &'static str,
}

const fn tool(
    ecosystem: Ecosystem,
    lock_file: &'static str,
    needs: &'static str,
    program: &'static str,
    command: &'static str,
) -> Tool {
    Tool { ecosystem, lock_file, needs, program, command }
}

impl Tool {
    fn install_in(&self, dir: &Path) -> Install {
        Install { dir: dir.into(), program: self.program, command: self.command.into() }
    }
}

/// The first that fits is used. Cargo and Go have no row, since they fetch as they build.
#[rustfmt::skip]
const TOOLS: [Tool; 13] = [
    tool(Ecosystem::Node, "pnpm-lock.yaml", "package.json", "pnpm", "CI=true pnpm install --frozen-lockfile"),
    tool(Ecosystem::Node, "yarn.lock", ".yarnrc.yml", "yarn", "yarn install --immutable"),
    tool(Ecosystem::Node, "yarn.lock", "package.json", "yarn", "yarn install --frozen-lockfile"),
    tool(Ecosystem::Node, "bun.lock", "package.json", "bun", "bun install --frozen-lockfile"),
    tool(Ecosystem::Node, "bun.lockb", "package.json", "bun", "bun install --frozen-lockfile"),
    tool(Ecosystem::Node, "npm-shrinkwrap.json", "package.json", "npm", "npm ci --prefer-offline --no-audit --no-fund"),
    tool(Ecosystem::Node, "package-lock.json", "package.json", "npm", "npm ci --prefer-offline --no-audit --no-fund"),
    // Without `--inexact`, uv would remove the extras and the groups that the user had installed.
    tool(Ecosystem::Python, "uv.lock", "pyproject.toml", "uv", "uv sync --frozen --inexact"),
    tool(Ecosystem::Python, "poetry.lock", "pyproject.toml", "poetry", "poetry install --no-interaction"),
    tool(Ecosystem::Python, "pdm.lock", "pyproject.toml", "pdm", "pdm sync"),
    tool(Ecosystem::Python, "Pipfile.lock", "Pipfile", "pipenv", "pipenv sync --dev"),
    tool(Ecosystem::Ruby, "Gemfile.lock", "Gemfile", "bundle", "BUNDLE_FROZEN=true bundle install"),
    tool(Ecosystem::Php, "composer.lock", "composer.json", "composer", "composer install --no-interaction"),
];

/// The interpreters of the usual virtualenvs.
const INTERPRETERS: [&str; 2] = [".venv/bin/python", "venv/bin/python"];

/// A lock file below one of these belongs to a dependency or to a test's data.
const NOT_PROJECTS: &[&str] =
    &["node_modules", "site-packages", "vendor", "fixtures", "__fixtures__", "testdata"];

/// The installs that the changed lock files call for. `exists` looks at the start with the change laid over it.
pub fn frozen_installs(paths: &[ChangedPath], exists: impl Fn(&Path) -> bool) -> Vec<Install> {
    let present = paths.iter().filter(|changed| changed.status != Status::Removed);
    let paths: Vec<_> =
        present.map(|changed| changed.path.as_path()).filter(|path| !has_part(path, NOT_PROJECTS)).collect();

    let mut installs = Vec::new();
    let mut served = BTreeSet::new();
    for tool in &TOOLS {
        for path in paths.iter().filter(|path| name_of(path) == tool.lock_file) {
            let dir = folder_of(path);
            if exists(&dir.join(tool.needs)) && served.insert((tool.ecosystem, dir)) {
                installs.push(tool.install_in(dir));
            }
        }
    }
    for path in paths.iter().filter(|path| is_requirements_file(path)) {
        if let Some(install) = install_requirements(path, &exists)
            && !served.contains(&(Ecosystem::Python, install.dir.as_path()))
        {
            installs.push(install);
        }
    }
    installs
}

/// The installs that fit the lock files at the top of a project, the usual choice first.
pub(crate) fn installs_at_top(ecosystem: Ecosystem, exists: impl Fn(&str) -> bool) -> Vec<Install> {
    let fits = |tool: &&Tool| tool.ecosystem == ecosystem && exists(tool.lock_file) && exists(tool.needs);
    TOOLS.iter().filter(fits).map(|tool| tool.install_in(Path::new(""))).collect()
}

fn is_requirements_file(path: &Path) -> bool {
    let Some(stem) = name_of(path).strip_suffix(".txt") else { return false };
    stem.starts_with("requirements")
        || stem.ends_with("requirements")
        || folder_of(path).ends_with("requirements")
}

/// Installs into the nearest virtualenv. With none, the packages would go to an interpreter that is not the
/// project's.
fn install_requirements(path: &Path, exists: &impl Fn(&Path) -> bool) -> Option<Install> {
    for dir in folder_of(path).ancestors() {
        if let Some(virtualenv) = Virtualenv::in_folder(dir, exists) {
            let file = format!("./{}", path.strip_prefix(dir).ok()?.to_str()?);
            return Some(virtualenv.install(dir, &format!("-r {}", shlex::try_quote(&file).ok()?)));
        }
    }
    None
}

/// One of the usual virtualenvs of a project.
pub(crate) struct Virtualenv {
    pub python: &'static str,
    /// A virtualenv that uv made has no pip.
    has_pip: bool,
}

impl Virtualenv {
    /// What `python3 -m venv .venv` makes.
    pub const NEW: Self = Self { python: INTERPRETERS[0], has_pip: true };

    pub fn in_folder(dir: &Path, exists: &impl Fn(&Path) -> bool) -> Option<Self> {
        INTERPRETERS.into_iter().find_map(|python| {
            let scripts = dir.join(folder_of(Path::new(python)));
            exists(&scripts).then(|| Self { python, has_pip: exists(&scripts.join("pip")) })
        })
    }

    /// `arguments` are those of `pip install`, as shell text.
    pub fn install(&self, dir: &Path, arguments: &str) -> Install {
        let python = self.python;
        let (program, command) = if self.has_pip {
            (python, format!("{python} -m pip install {arguments}"))
        } else {
            ("uv", format!("uv pip install --python {python} {arguments}"))
        };
        Install { dir: dir.into(), program, command }
    }
}
