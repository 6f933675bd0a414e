//! Telling a change that alters what a project depends on.

use super::{ChangedPath, frozen_installs, name_of};

/// The files that pin dependencies for the tools that fetch as they build, and so have no frozen install.
#[rustfmt::skip]
const FETCHED_WHILE_BUILDING: &[&str] = &[
    "Cargo.lock", "go.mod", "go.sum", "pom.xml", "build.gradle", "build.gradle.kts", "gradle.lockfile", "libs.versions.toml",
    "deno.lock", "packages.lock.json", "mix.lock", "Package.resolved", "pubspec.lock",
];

/// Whether `setup` has to run again for a change. It may have made what an install needs, so only names count.
pub fn touches_a_lock_file(paths: &[ChangedPath]) -> bool {
    paths.iter().any(|changed| FETCHED_WHILE_BUILDING.contains(&name_of(&changed.path)))
        || !frozen_installs(paths, |_| true).is_empty()
}
