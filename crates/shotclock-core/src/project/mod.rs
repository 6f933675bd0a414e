//! What a project's files say about how to install its dependencies and run its tests.

mod job;
mod missing;
mod node;
mod protect;
mod python;
mod python_tests;
mod tools;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use self::missing::line_about_a_missing_tool;
use crate::change::installs::{Ecosystem, Install, installs_at_top};
use crate::text::{list_some, one_line, path_on_one_line};

/// Build output and installed packages, whose tests are not the project's.
const NOT_SOURCES: [&str; 9] =
    ["node_modules", "site-packages", "vendor", "venv", "target", "build", "dist", "out", "coverage"];

/// The files by which a folder below the top shows that it is a project.
#[rustfmt::skip]
const MANIFESTS: [&str; 12] = [
    "Cargo.toml", "go.mod", "package.json", "pyproject.toml", "requirements.txt", "setup.py", "Pipfile", "pom.xml",
    "build.gradle", "build.gradle.kts", "Gemfile", "composer.json",
];
/// Reaches `apps/web/package.json`.
const MAX_MANIFEST_DEPTH: usize = 3;

/// A folder above the project's, which may be the top of a workspace.
pub struct Parent {
    /// The way up to it, such as `../../`.
    pub up: String,
    /// The way back down, such as `packages/web`.
    pub down: PathBuf,
}

/// A project's folder. Paths start from its top.
pub trait Folder {
    fn exists(&self, path: &Path) -> bool;
    fn is_executable(&self, path: &Path) -> bool;
    /// The text of a file, with no byte order mark.
    fn read(&self, path: &Path) -> Option<String>;
    /// The files in the folders that [`may_hold_sources`] lets through.
    fn sources(&self) -> &[PathBuf];
    /// The folders above this one, the nearest first, as far as the top of its repository.
    fn parents(&self) -> Vec<Parent>;
}

impl dyn Folder + '_ {
    fn has(&self, path: &str) -> bool {
        self.exists(Path::new(path))
    }

    fn has_any(&self, paths: &[&str]) -> bool {
        paths.iter().any(|path| self.has(path))
    }

    /// Empty if there is no such file.
    fn text(&self, path: &str) -> String {
        self.read(Path::new(path)).unwrap_or_default()
    }

    /// Empty if there is no such file, or it does not parse.
    fn toml(&self, path: &str) -> toml::Value {
        toml::Value::Table(self.text(path).parse().unwrap_or_default())
    }

    fn frozen_installs(&self, ecosystem: Ecosystem) -> Vec<Install> {
        self.frozen_installs_in("", ecosystem)
    }

    /// `up` is that of a [`Parent`].
    fn frozen_installs_in(&self, up: &str, ecosystem: Ecosystem) -> Vec<Install> {
        installs_at_top(ecosystem, |path| self.has(&format!("{up}{path}")))
    }
}

/// Whether a folder of this name is worth a look for the project's tests.
pub fn may_hold_sources(name: &str) -> bool {
    !name.starts_with('.') && !NOT_SOURCES.contains(&name)
}

/// What one of a project's tools needs.
#[derive(Debug, Default)]
struct Recipe {
    tool: &'static str,
    /// Shell text that fetches the dependencies.
    setup: Option<String>,
    /// Shell text that runs the tests.
    check: Option<String>,
    /// What the setup makes in the project, which should be ignored. A folder ends in a slash.
    outputs: &'static [&'static str],
    warning: Option<String>,
}

/// What a job needs to know of a project.
#[derive(Debug)]
pub struct Project {
    recipes: Vec<Recipe>,
    protect: Vec<String>,
}

impl Project {
    /// `None` if the folder has no file of a known tool.
    pub fn of(folder: &dyn Folder) -> Option<Self> {
        let detectors =
            [tools::cargo, tools::go, node::detect, python::detect, tools::jvm, tools::ruby, tools::php];
        let mut recipes: Vec<_> = detectors.iter().filter_map(|detect| detect(folder)).collect();
        // A Makefile beside another tool often wraps it with what a sandbox lacks, such as Docker.
        if recipes.iter().all(|recipe| recipe.check.is_none()) {
            recipes.extend(tools::make(folder));
        }
        (!recipes.is_empty()).then(|| Self { recipes, protect: protect::existing_tests(folder.sources()) })
    }

    pub fn tools(&self) -> Vec<&'static str> {
        self.recipes.iter().map(|recipe| recipe.tool).collect()
    }

    pub fn setup(&self) -> Option<String> {
        in_sequence(self.recipes.iter().map(|recipe| &recipe.setup))
    }

    pub fn check(&self) -> Option<String> {
        in_sequence(self.recipes.iter().map(|recipe| &recipe.check))
    }

    pub fn protect(&self) -> &[String] {
        &self.protect
    }

    /// What the setup makes, which is part of every change unless git ignores it. A folder ends in a slash.
    pub fn outputs(&self) -> impl Iterator<Item = &'static str> {
        self.recipes.iter().flat_map(|recipe| recipe.outputs).copied()
    }
}

/// What the job that is written for `folder` may lack, and what to do about it.
pub fn warnings(folder: &dyn Folder, project: Option<&Project>) -> Vec<String> {
    let mut warnings = broken_manifests(folder);
    let recipes = project.iter().flat_map(|project| &project.recipes);
    warnings.extend(recipes.filter_map(|recipe| recipe.warning.clone()));
    let inner = inner_projects(folder.sources());
    if project.and_then(Project::check).is_none() && !inner.is_empty() {
        warnings.push(format!(
            "the job has no check, but there are projects in {}; run `shotclock init` in one, or set validate.command",
            list_some(inner)
        ));
    }
    warnings
}

fn broken_manifests(folder: &dyn Folder) -> Vec<String> {
    let mut warnings = Vec::new();
    for name in ["package.json", "composer.json", "Cargo.toml", "pyproject.toml"] {
        let Some(text) = folder.read(Path::new(name)) else { continue };
        let error = if name.ends_with(".json") {
            serde_json::from_str::<serde_json::Value>(&text).err().map(|error| error.to_string())
        } else {
            text.parse::<toml::Table>().err().map(|error| error.message().to_owned())
        };
        if let Some(error) = error {
            let error = one_line(&error, 200);
            warnings.push(format!(
                "{name} does not parse ({error}), so the job may lack its commands; mend it, and start over"
            ));
        }
    }
    warnings
}

fn inner_projects(sources: &[PathBuf]) -> BTreeSet<String> {
    let is_manifest = |path: &&PathBuf| {
        (2..=MAX_MANIFEST_DEPTH).contains(&path.iter().count())
            && MANIFESTS.iter().any(|name| path.ends_with(name))
    };
    let folders = sources.iter().filter(is_manifest).filter_map(|path| path.parent());
    folders.map(|folder| format!("{}/", path_on_one_line(&folder.to_string_lossy()))).collect()
}

fn in_sequence<'a>(commands: impl Iterator<Item = &'a Option<String>>) -> Option<String> {
    let commands: Vec<_> = commands.flatten().map(String::as_str).collect();
    (!commands.is_empty()).then(|| commands.join(" && "))
}
