//! An npm project with its `node_modules` installed.

use serde_json::json;
use xtask::installers::with_nvm;

use super::{Attempt, CREDENTIAL, Project};

pub const FIX: &str = "sed -i 's/41/42/' index.js";
pub const USE_SECOND: &str = r#"sed -i 's/41/41 + require("second")/' index.js"#;

/// Each package has a program of its own name, which runs a script, and says when it is installed.
fn publish(project: &Project, name: &str) {
    let scratch = &project.scratch;
    let mut manifest = json!({
        "name": name, "version": "1.0.0", "bin": { name: "run.js" },
        "scripts": { "postinstall": "date +%N > built" },
    });
    scratch.write("package/package.json", manifest.to_string());
    scratch.write("package/index.js", "module.exports = 1;");
    scratch
        .write("package/run.js", "#!/usr/bin/env node\nrequire(require('path').resolve(process.argv[2]));");
    scratch.sh(&format!("mkdir -p registry && tar czf registry/{name}.tgz package"));
    let checksum = scratch.sh(&format!("sha1sum registry/{name}.tgz"));
    manifest["dist"] =
        json!({ "tarball": format!("{}/{name}.tgz", project.registry.url()), "shasum": checksum[..40] });
    let versions = json!({
        "name": name, "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": manifest },
        "time": { "1.0.0": "2020-01-01T00:00:00.000Z" },
    });
    scratch.write(&format!("registry/{name}"), versions.to_string());
}

/// The sources and the registry, with nothing installed.
pub fn javascript_project(check: &'static str, installed: &'static str) -> Project {
    let mut project = Project::new(check, installed);
    let settings = format!(
        "registry={}\naudit=false\nfund=false\n//example.com/:_authToken={CREDENTIAL}\n",
        project.registry.url()
    );
    let manifest =
        json!({ "name": "shop", "scripts": { "test": "cat node_modules/first/built && first test.js" } });
    project.scratch = project
        .scratch
        .file("home/.npmrc", settings)
        .file("work/.gitignore", "node_modules/\n")
        .file("work/package.json", manifest.to_string())
        .file("work/index.js", "module.exports = 41;\n")
        .file("work/test.js", "require('assert').equal(require('.'), 42);\n");
    publish(&project, "first");
    publish(&project, "second");
    project
}

pub fn project() -> Project {
    let project = javascript_project("npm test", "work/node_modules");
    project.install("npm install first");
    project
}

/// What the tests print if they have the host's own installation.
pub fn hosts_build(project: &Project) -> String {
    project.scratch.read("work/node_modules/first/built")
}

#[test]
fn npm_under_nvm_works_from_the_hosts_cache() {
    let mut project = javascript_project("npm test", "work/node_modules");
    project.scratch = with_nvm(project.scratch);
    project.install("npm install first");
    project.assert_fixed_by(&format!("npm ci && {FIX}"));
    let add = format!("npm install second && {USE_SECOND}");
    project.assert_adds_dependency(&add, &["index.js", "package-lock.json", "package.json"]);
}

#[test]
fn a_fix_installs_nothing_and_is_applied() {
    let project = project();
    let Attempt { ran, agent, check } = project.attempt("", &format!("{FIX} && npm test"), "succeeded");
    for output in [agent, check] {
        assert!(output.contains(&hosts_build(&project)), "{output}");
    }
    assert_eq!(ran.record["warnings"], json!([]));
    assert_eq!(project.status(), " M index.js\n");
    assert!(project.passes_on_host());
}

#[test]
fn an_added_dependency_passes_only_if_it_is_declared() {
    let project = project();
    let undeclared = format!("npm install --no-save second && {USE_SECOND} && npm test");
    let Attempt { check, .. } = project.attempt(&project.online(), &undeclared, "invalid/attempts");
    assert!(check.contains("Cannot find module 'second'"), "{check}");
    assert_eq!(project.status(), "");

    project.attempt(&project.online(), &undeclared.replace("--no-save", ""), "succeeded");
    assert_eq!(project.status(), " M index.js\n M package-lock.json\n M package.json\n");
    project.on_host("npm ci; npm test");
}

#[test]
fn a_dependency_is_added_from_the_hosts_cache_with_no_network() {
    let project = project();
    project.scratch.sh("mkdir other && cd other && npm install second");
    project.attempt("", &format!("npm install second && {USE_SECOND} && npm test"), "succeeded");
    assert_eq!(project.status(), " M index.js\n M package-lock.json\n M package.json\n");
}

#[test]
fn a_fresh_install_replaces_only_the_agents_packages() {
    let project = project();
    let text = format!("rm -rf node_modules && npm ci && {FIX} && npm test");
    let Attempt { agent, check, .. } = project.attempt("", &text, "succeeded");
    assert!(!agent.contains(&hosts_build(&project)), "{agent}");
    assert!(check.contains(&hosts_build(&project)), "{check}");
}

#[test]
fn a_shell_that_runs_no_scripts_does_not_reach_the_check() {
    let project = project();
    let text = "echo script-shell=/bin/true >> ~/.npmrc && npm test";
    let Attempt { check, .. } = project.attempt("", text, "invalid/attempts");
    assert!(check.contains("41 == 42"), "{check}");
}

#[test]
fn an_upgrade_replaces_a_package_of_the_hosts() {
    let project = project();
    project
        .scratch
        .sh("echo 'module.exports = 42;' > package/index.js && sed -i s/1.0.0/2.0.0/ package/package.json");
    project
        .scratch
        .sh("sed -i s/second/first/g package/package.json && tar czf registry/first-2.tgz package");
    let text = format!(
        "npm install {}/first-2.tgz && echo 'module.exports = require(\"first\");' > index.js && npm test",
        project.registry.url()
    );
    project.attempt(&project.online(), &text, "succeeded");
}

#[test]
fn nodes_fetch_reaches_an_allowed_host() {
    let mut project = javascript_project("node fetch.mjs", "");
    let script = format!("console.log(await (await fetch('{}/first')).json());", project.registry.url());
    project.scratch = project.scratch.file("work/fetch.mjs", script);
    let project = project.with_named_registry("work/fetch.mjs");
    let Attempt { agent, check, .. } = project.attempt(&project.online(), "node fetch.mjs", "succeeded");
    for output in [agent, check] {
        assert!(output.contains("name: 'first'"), "{output}");
    }
}
