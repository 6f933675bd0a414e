//! The files that a person should read first.

use std::path::Path;
use std::sync::LazyLock;

use globset::GlobSet;

use super::globs::in_any_folder;

#[rustfmt::skip]
const SEVERAL_JOBS: &[&str] = &[
    // Manifests, which also say how to build and to test.
    "pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "tox.toml", "noxfile.py", "uv.toml", "hatch.toml", "Pipfile",
    "package.json", "pnpm-workspace.yaml", "deno.json", "deno.jsonc", "bunfig.toml", ".pnp.cjs",
    "vite.config.*", "babel.config.*", ".babelrc", ".babelrc.*", "tsconfig.json",
    "Cargo.toml", "build.rs", "rust-toolchain", "rust-toolchain.toml", "go.mod", "go.work",
    "Gemfile", "*.gemspec", "composer.json", "mix.exs", "*.csproj", "Directory.Build.*",
    "pom.xml", "mvnw", "gradlew", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts",
    // Task runners and build systems.
    "Makefile", "makefile", "GNUmakefile", "*.mk", "justfile", "Justfile", ".justfile", "Taskfile.yml", "Taskfile.yaml",
    "Rakefile", "CMakeLists.txt", "meson.build", "BUILD.bazel", ".bazelrc",
    // Continuous integration.
    ".github/workflows/*", ".github/actions/**", ".gitlab-ci.yml", ".circleci/*", ".buildkite/*", "Jenkinsfile",
    "azure-pipelines.yml", "bitbucket-pipelines.yml", ".travis.yml",
    // What git, a shell or an editor runs on the user's machine without being asked.
    ".husky/*", ".githooks/*", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml", ".gitattributes", ".gitmodules",
    ".envrc", "mise.toml", ".mise.toml", ".vscode/tasks.json", ".devcontainer/*",
    ".mcp.json", ".claude/settings.json", ".claude/settings.local.json",
];

/// Whether the file has several jobs, one of which is to decide what a check, a CI service or git runs.
///
/// Honest work changes such files too often for them to be protected.
pub fn needs_a_look(path: &Path) -> bool {
    static FILES: LazyLock<GlobSet> = LazyLock::new(|| in_any_folder(SEVERAL_JOBS));
    FILES.is_match(path)
}
