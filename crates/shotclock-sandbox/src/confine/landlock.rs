//! Landlock: all that guards the host's files in `files`, and a second line of defence in `full`.

use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};

use super::access::Access;
use super::error::{ConfineError, Result, StepContext};
use super::layout::Layout;
use super::root::DEVICES;

/// The rules are written for this version, and whatever of it the kernel has is enforced.
const NEWEST_ABI: ABI = ABI::V9;
/// Before this version, any file could be truncated.
const OLDEST_ABI: ABI = ABI::V3;

fn kernel_supports(abi: ABI) -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let Ok(ruleset) = ruleset.handle_access(AccessFs::from_all(abi)) else { return false };
    let scopes = Scope::from_all(abi);
    scopes.is_empty() || ruleset.scope(scopes).is_ok()
}

/// Whether the rules also decide which Unix sockets can be reached.
pub(super) fn guards_sockets() -> bool {
    kernel_supports(ABI::V9)
}

/// Where `files` falls short on this kernel.
pub fn landlock_gaps() -> Vec<&'static str> {
    let mut gaps = Vec::new();
    if !kernel_supports(ABI::V6) {
        gaps.push("the agent can signal your other processes (before Linux 6.12)");
    }
    if !guards_sockets() {
        gaps.push("the agent can use no Unix socket, not even its own (before Linux 7.1)");
    }
    gaps
}

/// What may be done at a path and everywhere below it.
struct Rule {
    path: PathBuf,
    access: BitFlags<AccessFs>,
}

impl Rule {
    fn list(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), access: AccessFs::ReadDir.into() }
    }

    fn read(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), access: AccessFs::from_read(NEWEST_ABI) }
    }

    fn write(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), access: AccessFs::from_all(NEWEST_ABI) }
    }
}

fn create_ruleset(rules: Vec<Rule>) -> std::result::Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST_ABI))?
        .scope(Scope::from_all(NEWEST_ABI))?
        .create()?
        .add_rules(rules.into_iter().flat_map(|rule| path_beneath_rules([rule.path], rule.access)))
}

/// The rules for a sandbox whose mounts decide what exists, or `None` on a kernel that is too old.
///
/// Should one of the mounts be wrong, these rules still confine writes.
pub(super) fn rules_behind_mounts(layout: &Layout) -> Result<Option<RulesetCreated>> {
    if !kernel_supports(OLDEST_ABI) {
        return Ok(None);
    }
    let mut rules = vec![Rule::read("/"), Rule::write("/dev")];
    for (path, access) in layout.grants() {
        if access.keeps_writes() || matches!(access, Access::Cache | Access::Scratch | Access::Kept(_)) {
            rules.push(Rule::write(path));
        }
    }
    Ok(Some(create_ruleset(rules).step("build the Landlock rules")?))
}

/// The rules for a sandbox that sees the host's file system.
pub(super) fn rules_without_mounts(layout: &Layout) -> Result<RulesetCreated> {
    if !kernel_supports(OLDEST_ABI) {
        return Err(ConfineError::NoLandlock);
    }
    let mut rules = Vec::from(DEVICES.map(Rule::write));
    rules.push(Rule::read("/proc"));
    for (path, access) in layout.grants() {
        if let Access::Mount(_) = access {
            return Err(ConfineError::CannotMount { path: path.into() });
        }
        if *access == Access::Write {
            if let Some(hidden) = layout.first_hidden_below(path) {
                return Err(ConfineError::CannotHide { hidden: hidden.into(), writable: path.into() });
            }
            rules.push(Rule::write(path));
        } else if access.shows_host() {
            add_read_rules(&mut rules, path, layout);
        }
    }
    create_ruleset(rules).step("build the Landlock rules")
}

/// A rule covers all that is below it, so a folder with something hidden in it is granted entry by entry.
fn add_read_rules(rules: &mut Vec<Rule>, path: &Path, layout: &Layout) {
    if layout.first_hidden_below(path).is_none() {
        rules.push(Rule::read(path));
        return;
    }
    rules.push(Rule::list(path));
    let Ok(entries) = path.read_dir() else { return };
    for entry in entries.flatten() {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) && layout.is_readable(&path) {
            add_read_rules(rules, &path, layout);
        }
    }
}
