//! A pnpm project, whose `node_modules` is linked from the store in the user's home.

use shotclock_testkit::Scratch;
use xtask::installers::{with_global_package, with_pnpm};

use super::npm::{FIX, USE_SECOND, hosts_build, javascript_project};
use super::{Attempt, Project};

fn project(install: impl Fn(Scratch) -> Scratch) -> Project {
    let mut project = javascript_project("pnpm test", "work/node_modules");
    // pnpm 10 has the first of these settings, and pnpm 12 the second.
    let builds = "onlyBuiltDependencies: [first, second]\nallowBuilds: { first: true, second: true }\n";
    project.scratch = install(project.scratch).file("work/pnpm-workspace.yaml", builds);
    project.install("pnpm add first");
    project
}

fn assert_works(project: &Project) {
    let Attempt { agent, check, .. } = project.assert_fixed_by(&format!("pnpm install --offline && {FIX}"));
    for output in [agent, check] {
        assert!(output.contains(&hosts_build(project)), "{output}");
    }

    project.assert_fixed_by(&format!("rm -rf node_modules && pnpm install --offline && {FIX}"));

    let add = format!("pnpm add second && {USE_SECOND}");
    project.assert_adds_dependency(&add, &["index.js", "package.json", "pnpm-lock.yaml"]);
}

#[test]
fn pnpm_10_under_nvm_works_from_the_hosts_store() {
    assert_works(&project(|scratch| with_global_package(scratch, "pnpm-10", "pnpm", "bin/pnpm.cjs")));
}

#[test]
fn pnpm_12_on_its_own_works_from_the_hosts_store() {
    assert_works(&project(with_pnpm));
}
