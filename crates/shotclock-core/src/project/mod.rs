//! What a project's files say about how to install its dependencies and run its tests.

mod job;
mod node;
mod protect;
mod python;
mod tools;

use std::path::{Path, PathBuf};

use crate::change::installs::{Ecosystem, Install, installs_at_top};

/// Build output and installed packages, whose tests are not the project's.
const NOT_SOURCES: [&str; 9] =
    ["node_modules", "site-packages", "vendor", "venv", "target", "build", "dist", "out", "coverage"];

/// A project's folder. Paths start from its top.
pub trait Folder {
    fn exists(&self, path: &Path) -> bool;
    fn is_executable(&self, path: &Path) -> bool;
    /// The text of a file, with no byte order mark.
    fn read(&self, path: &Path) -> Option<String>;
    /// The files in the folders that [`may_hold_sources`] lets through.
    fn sources(&self) -> &[PathBuf];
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
        installs_at_top(ecosystem, |path| self.has(path))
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
    /// What the setup makes in the project, which should be ignored.
    output: Option<&'static str>,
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

    /// What the setup makes and these ignore rules do not mention, so that it would be part of every change.
    pub fn unignored_outputs(&self, ignore_rules: &str) -> Vec<&'static str> {
        let outputs = self.recipes.iter().filter_map(|recipe| recipe.output);
        outputs.filter(|output| !ignore_rules.contains(output.trim_start_matches("*."))).collect()
    }
}

fn in_sequence<'a>(commands: impl Iterator<Item = &'a Option<String>>) -> Option<String> {
    let commands: Vec<_> = commands.flatten().map(String::as_str).collect();
    (!commands.is_empty()).then(|| commands.join(" && "))
}
