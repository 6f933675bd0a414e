//! The tools whose commands follow from a few files.

use std::path::Path;

use super::{Folder, Recipe};
use crate::change::installs::Ecosystem;

pub(super) fn cargo(folder: &dyn Folder) -> Option<Recipe> {
    if !folder.has("Cargo.toml") {
        return None;
    }
    let setup = if folder.has("Cargo.lock") { "cargo fetch --locked" } else { "cargo fetch" };
    let is_workspace = folder.toml("Cargo.toml").get("workspace").is_some();
    let check = if is_workspace { "cargo test --workspace" } else { "cargo test" };
    Some(Recipe { tool: "cargo", setup: Some(setup.into()), check: Some(check.into()), ..Recipe::default() })
}

pub(super) fn go(folder: &dyn Folder) -> Option<Recipe> {
    let is_workspace = folder.has("go.work");
    if !is_workspace && !folder.has("go.mod") {
        return None;
    }
    let has_downloads = (is_workspace || folder.has("go.sum")) && !folder.has("vendor/modules.txt");
    // `./...` stops at the edge of a module.
    let check = if is_workspace { "go test $(go list -m -f '{{.Path}}/...')" } else { "go test ./..." };
    let setup = has_downloads.then(|| "go mod download".into());
    Some(Recipe { tool: "Go", setup, check: Some(check.into()), ..Recipe::default() })
}

/// Maven and Gradle fetch parts of a test run only when they come to them. So the setup runs the tests, and lets
/// them fail. It then fails only if what needs no working code cannot be had either.
pub(super) fn jvm(folder: &dyn Folder) -> Option<Recipe> {
    let gradle_files = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
    let (tool, setup, check);
    let outputs: &[&str];
    if folder.has("pom.xml") {
        let maven = wrapper_or(folder, "mvnw", "mvn");
        (tool, outputs) = ("Maven", &["target/"]);
        setup = format!(
            "({maven} --batch-mode -Dmaven.test.failure.ignore test || {maven} --batch-mode -Dmaven.main.skip -Dmaven.test.skip test)"
        );
        check = format!("{maven} --batch-mode --offline test");
    } else if folder.has_any(&gradle_files) {
        let gradle = wrapper_or(folder, "gradlew", "gradle");
        (tool, outputs) = ("Gradle", &["build/", ".gradle/"]);
        // The first command still fails the setup if Gradle itself cannot be had.
        setup = format!(
            "{gradle} --version && ({gradle} --no-daemon --continue test || ! {gradle} --no-daemon --offline testClasses 2>&1 | grep 'for offline mode')"
        );
        check = format!("{gradle} --no-daemon --offline test");
    } else {
        return None;
    }
    Some(Recipe { tool, setup: Some(setup), check: Some(check), outputs, warning: None })
}

/// A wrapper that was committed on Windows is not executable.
fn wrapper_or(folder: &dyn Folder, wrapper: &str, installed: &str) -> String {
    if folder.is_executable(Path::new(wrapper)) {
        format!("./{wrapper}")
    } else if folder.has(wrapper) {
        format!("sh ./{wrapper}")
    } else {
        installed.into()
    }
}

pub(super) fn ruby(folder: &dyn Folder) -> Option<Recipe> {
    if !folder.has("Gemfile") {
        return None;
    }
    let check = if folder.has_any(&[".rspec", "spec/spec_helper.rb"]) {
        Some("bundle exec rspec")
    } else if folder.has("bin/rails") {
        Some("bundle exec ruby bin/rails test")
    } else if folder.has("Rakefile") && folder.has("test") {
        Some("bundle exec rake test")
    } else {
        None
    };
    let setup = frozen_or(folder, Ecosystem::Ruby, "bundle install");
    Some(Recipe { tool: "Bundler", setup: Some(setup), check: check.map(String::from), ..Recipe::default() })
}

pub(super) fn php(folder: &dyn Folder) -> Option<Recipe> {
    if !folder.has("composer.json") {
        return None;
    }
    let has_phpunit = folder.has_any(&["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"]);
    Some(Recipe {
        tool: "Composer",
        setup: Some(frozen_or(folder, Ecosystem::Php, "composer install --no-interaction")),
        check: has_phpunit.then(|| "vendor/bin/phpunit".into()),
        outputs: &["vendor/"],
        warning: None,
    })
}

fn frozen_or(folder: &dyn Folder, ecosystem: Ecosystem, unlocked: &str) -> String {
    let frozen = folder.frozen_installs(ecosystem).into_iter().next();
    frozen.map_or_else(|| unlocked.into(), |install| install.command)
}

pub(super) fn make(folder: &dyn Folder) -> Option<Recipe> {
    let name = ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| folder.has(name))?;
    let text = folder.text(name);
    let target = ["test", "check", "tests"]
        .into_iter()
        .find(|target| text.lines().any(|line| is_rule_for(line, target)));
    Some(Recipe { tool: "make", check: target.map(|target| format!("make {target}")), ..Recipe::default() })
}

fn is_rule_for(line: &str, target: &str) -> bool {
    let Some((targets, rest)) = line.split_once(':') else { return false };
    let is_assignment = targets.contains('=') || rest.trim_start_matches(':').starts_with('=');
    let is_recipe_or_comment = line.starts_with('\t') || targets.contains('#');
    !is_assignment && !is_recipe_or_comment && targets.split_whitespace().any(|name| name == target)
}
