//! Projects of Yarn 1, and of Yarn 4, whose packages stay in the cache in the user's home.

use xtask::installers::with_global_package;
use xtask::registry::NAME;

use super::npm::{FIX, USE_SECOND, javascript_project};
use super::{CREDENTIAL, Project};

fn assert_adds_dependency(project: &Project) {
    let add = format!("yarn add second && {USE_SECOND}");
    project.assert_adds_dependency(&add, &["index.js", "package.json", "yarn.lock"]);
}

#[test]
fn yarn_1_works_from_the_hosts_cache() {
    let mut project = javascript_project("yarn test", "work/node_modules");
    let settings =
        format!("registry \"{}\"\n\"//example.com/:_authToken\" \"{CREDENTIAL}\"\n", project.registry.url());
    project.scratch =
        with_global_package(project.scratch, "yarn", "yarn", "bin/yarn.js").file("home/.yarnrc", settings);
    project.install("yarn add first");

    project.assert_fixed_by(&format!("rm -rf node_modules && yarn install --offline && {FIX}"));
    assert_adds_dependency(&project);
}

#[test]
fn yarn_4_works_from_the_hosts_cache() {
    let mut project = javascript_project("yarn first test.js", "work/.yarn work/.pnp.cjs");
    let settings = format!(
        "npmRegistryServer: '{}'\nunsafeHttpWhitelist: [127.0.0.1, {NAME}]\nenableTelemetry: false\n\
         npmScopes:\n  own:\n    npmAuthToken: {CREDENTIAL}\n    npmAuthIdent: 'me:{CREDENTIAL}'\n",
        project.registry.url()
    );
    project.scratch = with_global_package(project.scratch, "@yarnpkg/cli-dist", "yarn", "bin/yarn.js")
        .file("home/.yarnrc.yml", settings)
        .file("work/.gitignore", ".yarn/\n.pnp.*\n");
    project.install("yarn add first");

    project.assert_fixed_by(FIX);
    project.assert_fixed_by(&format!("rm -rf .yarn .pnp.cjs && yarn install && {FIX}"));
    assert_adds_dependency(&project.with_named_registry("home/.yarnrc.yml"));
}
