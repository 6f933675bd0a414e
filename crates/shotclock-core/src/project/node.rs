//! npm, pnpm, yarn and bun.

use serde_json::Value;

use super::{Folder, Recipe};
use crate::change::installs::Ecosystem;

const MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];
const DEPENDENCY_KEYS: [&str; 4] = ["dependencies", "devDependencies", "optionalDependencies", "workspaces"];
/// `npm init` writes a test script that prints this and fails.
const PLACEHOLDER: &str = "no test specified";

pub(super) fn detect(folder: &dyn Folder) -> Option<Recipe> {
    if !folder.has("package.json") {
        return None;
    }
    let package: Value = serde_json::from_str(&folder.text("package.json")).unwrap_or_default();
    let declared = package["packageManager"].as_str().and_then(|text| text.split('@').next());
    let declared = MANAGERS.into_iter().find(|manager| Some(*manager) == declared);
    let mut installs = folder.frozen_installs(Ecosystem::Node).into_iter();
    // A project that has changed its manager may still have the old one's lock file.
    let frozen = installs.find(|install| declared.is_none_or(|manager| manager == install.program));
    let is_pnpm_workspace = folder.has("pnpm-workspace.yaml");
    let usual = if is_pnpm_workspace { "pnpm" } else { "npm" };
    let tool = frozen.as_ref().map(|install| install.program).or(declared).unwrap_or(usual);

    let has_dependencies = is_pnpm_workspace || DEPENDENCY_KEYS.iter().any(|key| package.get(key).is_some());
    let setup = match frozen {
        Some(install) => Some(install.command),
        None => has_dependencies.then(|| unlocked_install(tool).into()),
    };
    // Yarn 2 and later keep packages elsewhere unless they are told otherwise.
    let has_node_modules = setup.is_some() && !folder.has(".yarnrc.yml");
    let output = has_node_modules.then_some("node_modules");
    Some(Recipe { tool, setup, check: check(tool, &package, is_pnpm_workspace), output })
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
