//! Landlock: the only wall of `files`, and the second of `full`.

use std::io;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};

use super::mounts::DEVICES;
use super::{Access, Layout, Step};

/// Whatever of this the kernel has is enforced.
const NEWEST: ABI = ABI::V9;
/// Before this, any file could be truncated.
const OLDEST: ABI = ABI::V3;

fn has(abi: ABI) -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset
        .handle_access(AccessFs::from_all(abi))
        .and_then(|ruleset| match Scope::from_all(abi) {
            scopes if scopes.is_empty() => Ok(ruleset),
            scopes => ruleset.scope(scopes),
        })
        .is_ok()
}

pub(super) fn guards_sockets() -> bool {
    has(ABI::V9)
}

/// Where `files` falls short on this kernel.
pub fn landlock_gaps() -> Vec<&'static str> {
    let gaps = [
        (ABI::V6, "the agent can signal your other processes (before Linux 6.12)"),
        (ABI::V9, "the agent can use no Unix socket, not even its own (before Linux 7.1)"),
    ];
    gaps.into_iter().filter(|(abi, _)| !has(*abi)).map(|(_, gap)| gap).collect()
}

fn read() -> BitFlags<AccessFs> {
    AccessFs::from_read(NEWEST)
}

fn write() -> BitFlags<AccessFs> {
    AccessFs::from_all(NEWEST)
}

fn ruleset(rules: Vec<(impl AsRef<Path>, BitFlags<AccessFs>)>) -> io::Result<RulesetCreated> {
    let rules = rules.into_iter().flat_map(|(path, access)| path_beneath_rules([path], access));
    Ruleset::default()
        .handle_access(write())
        .and_then(|ruleset| ruleset.scope(Scope::from_all(NEWEST))?.create()?.add_rules(rules))
        .to("build the Landlock rules")
}

/// The mounts decide what exists. Should one of them be wrong, this still keeps writes in their place.
pub(super) fn second_wall(layout: &Layout) -> io::Result<Option<RulesetCreated>> {
    let writable = layout
        .grants()
        .filter(|(_, access)| matches!(access, Access::Write | Access::Cache | Access::Scratch));
    let rules = writable.map(|(path, _)| path).chain([Path::new("/dev")]).map(|path| (path, write()));
    has(OLDEST).then(|| ruleset(rules.chain([(Path::new("/"), read())]).collect())).transpose()
}

pub(super) fn only_wall(layout: &Layout) -> io::Result<RulesetCreated> {
    if !has(OLDEST) {
        return Err(io::Error::other("this kernel offers no Landlock, or one older than that of Linux 6.2"));
    }
    let mut rules: Vec<_> = DEVICES.into_iter().map(|device| (device.into(), write())).collect();
    rules.push(("/proc".into(), read()));
    let mut readable = Vec::new();
    for (path, access) in layout.grants().filter(|(_, access)| access.shows_host()) {
        if *access != Access::Write {
            readable.push(path.to_owned());
        } else if let Some((hole, _)) = layout.holes_in(path).next() {
            return Err(io::Error::other(format!(
                "{} must be hidden from the agent, which Landlock cannot do inside {}; move it out of there",
                hole.display(),
                path.display()
            )));
        } else {
            rules.push((path.to_owned(), write()));
        }
    }
    // A rule covers all that is below it, so a folder with a hole in it is granted entry by entry.
    while let Some(path) = readable.pop() {
        if layout.holes_in(&path).next().is_none() {
            rules.push((path, read()));
            continue;
        }
        let entries = path.read_dir().into_iter().flatten().flatten();
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        readable.extend(entries.map(|entry| entry.path()).filter(|entry| layout.is_readable(entry)));
        rules.push((path, AccessFs::ReadDir.into()));
    }
    ruleset(rules)
}
