//! A Bun project, with Bun where its own installer puts it.

use xtask::installers::{copy, prepend_to_path, provided};

use super::npm::{FIX, USE_SECOND, javascript_project};

#[test]
fn bun_works_from_the_hosts_cache() {
    let mut project = javascript_project("bun run first test.js", "work/node_modules");
    copy(&project.scratch, &provided("BUN"), "home/.bun/bin/bun");
    let folder = project.scratch.path("home/.bun");
    project.scratch = prepend_to_path(project.scratch, "home/.bun/bin").env("BUN_INSTALL", folder);
    project.install("bun add first");

    project.assert_fixed_by(&format!("rm -rf node_modules && bun install && {FIX}"));
    project.assert_adds_dependency(
        &format!("bun add second && {USE_SECOND}"),
        &["bun.lock", "index.js", "package.json"],
    );
}
