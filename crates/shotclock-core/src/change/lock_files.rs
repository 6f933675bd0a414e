//! Telling a change that alters what a project depends on.

use std::path::Path;

use super::{ChangedPath, frozen_installs, name_of};

/// The files that pin dependencies for the tools that fetch as they build, and so have no frozen install.
#[rustfmt::skip]
const FETCHED_WHILE_BUILDING: &[&str] = &[
    "Cargo.lock", "go.mod", "go.sum", "pom.xml", "build.gradle", "build.gradle.kts", "gradle.lockfile", "libs.versions.toml",
    "deno.lock", "packages.lock.json", "mix.lock", "Package.resolved", "pubspec.lock",
];

/// Whether `setup` has to run again for a change. `exists` is as for [`frozen_installs`].
pub fn touches_a_lock_file(paths: &[ChangedPath], exists: impl Fn(&Path) -> bool) -> bool {
    paths.iter().any(|changed| FETCHED_WHILE_BUILDING.contains(&name_of(&changed.path)))
        || !frozen_installs(paths, exists).is_empty()
}
