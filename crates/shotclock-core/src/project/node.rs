//! npm, pnpm, yarn and bun.

use std::path::Path;

use serde_json::Value;

use super::{Folder, Parent, Recipe};
use crate::change::Globs;
use crate::change::installs::Ecosystem;

const MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];
const DEPENDENCY_KEYS: [&str; 4] = ["dependencies", "devDependencies", "optionalDependencies", "workspaces"];
const PNPM_WORKSPACE: &str = "pnpm-workspace.yaml";
const NODE_MODULES: &[&str] = &["node_modules/"];
/// `npm init` writes a test script that prints this and fails.
const PLACEHOLDER: &str = "no test specified";

pub(super) fn detect(folder: &dyn Folder) -> Option<Recipe> {
    if !folder.has("package.json") {
        return None;
    }
    let package = package_in(folder, "");
    let up = workspace_top(folder).unwrap_or_default();
    let top = package_in(folder, &up);
    let release = top["packageManager"].as_str().unwrap_or_default();
    let declared = MANAGERS.into_iter().find(|manager| release.split('@').next() == Some(manager));
    let mut installs = folder.frozen_installs_in(&up, Ecosystem::Node).into_iter();
    // A project that has changed its manager may still have the old one's lock file.
    let frozen = installs.find(|install| declared.is_none_or(|manager| manager == install.program));
    let is_in_pnpm_workspace = folder.has(&format!("{up}{PNPM_WORKSPACE}"));
    let usual = if is_in_pnpm_workspace { "pnpm" } else { "npm" };
    let tool = frozen.as_ref().map(|install| install.program).or(declared).unwrap_or(usual);

    let has_dependencies = is_in_pnpm_workspace
        || DEPENDENCY_KEYS.iter().any(|key| package.get(key).is_some() || top.get(key).is_some());
    let setup = match frozen {
        Some(install) => Some(install.command),
        None => has_dependencies.then(|| unlocked_install(tool).into()),
    };
    let outputs = match tool {
        _ if setup.is_none() => &[],
        "yarn" => outputs_of_yarn(folder, &up, release),
        _ => NODE_MODULES,
    };
    let check = check(tool, &package, folder.has(PNPM_WORKSPACE));
    Some(Recipe { tool, setup, check, outputs, warning: None })
}

/// Null if there is no `package.json`, or it does not parse.
fn package_in(folder: &dyn Folder, up: &str) -> Value {
    serde_json::from_str(&folder.text(&format!("{up}package.json"))).unwrap_or_default()
}

/// The way up to the workspace that this package is a member of, which has the lock file.
fn workspace_top(folder: &dyn Folder) -> Option<String> {
    if folder.has(PNPM_WORKSPACE) || !folder.frozen_installs(Ecosystem::Node).is_empty() {
        return None;
    }
    let is_top = |Parent { up, down }: &Parent| {
        let listed = &package_in(folder, up)["workspaces"];
        let members = listed.get("packages").unwrap_or(listed).as_array().into_iter().flatten();
        let members: Vec<_> = members.filter_map(Value::as_str).map(String::from).collect();
        folder.has(&format!("{up}{PNPM_WORKSPACE}"))
            || Globs::new(&members, |_| false).is_ok_and(|globs| globs.matches(down))
    };
    Some(folder.parents().into_iter().find(is_top)?.up)
}

/// Yarn 2 and later keep packages elsewhere unless they are told otherwise.
fn outputs_of_yarn(folder: &dyn Folder, up: &str, release: &str) -> &'static [&'static str] {
    let settings = folder.read(Path::new(&format!("{up}.yarnrc.yml")));
    let is_classic = settings.is_none()
        && (release.is_empty() || release.starts_with("yarn@1."))
        && !folder.text(&format!("{up}yarn.lock")).contains("__metadata:");
    let links_packages = |line: &str| {
        line.starts_with("nodeLinker:") && (line.contains("node-modules") || line.contains("pnpm"))
    };
    let has_node_modules = settings.unwrap_or_default().lines().any(links_packages);
    match (is_classic, has_node_modules, up.is_empty()) {
        (true, ..) | (false, true, false) => NODE_MODULES,
        (false, true, true) => &["node_modules/", ".yarn/install-state.gz"],
        (false, false, true) => &[".pnp.cjs", ".pnp.loader.mjs", ".yarn/install-state.gz"],
        // What it writes above a member is no part of the change.
        (false, false, false) => &[],
    }
}

/// A lock file that the setup wrote would be part of the change, so it writes none where it has the choice.
fn unlocked_install(manager: &str) -> &'static str {
    match manager {
        "pnpm" => "pnpm install --no-lockfile",
        "yarn" => "yarn install",
        "bun" => "bun install --no-save",
        _ => "npm install --no-package-lock --no-audit --no-fund",
    }
}

fn check(manager: &str, package: &Value, is_pnpm_workspace: bool) -> Option<String> {
    let has_script = package["scripts"]["test"].as_str().is_some_and(|script| !script.contains(PLACEHOLDER));
    let command = match manager {
        _ if has_script => &format!("{manager} run test"),
        "bun" => "bun test",
        "pnpm" if is_pnpm_workspace => "pnpm --recursive run test",
        "npm" if package.get("workspaces").is_some() => "npm run test --workspaces --if-present",
        _ => return None,
    };
    // Without `CI`, some test runners stay to watch for changes.
    Some(format!("CI=true {command}"))
}
