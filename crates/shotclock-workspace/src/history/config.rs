//! The settings of a copy's git folder, flattened into one file from all that git had read.

use std::collections::HashMap;
use std::path::Path;

use super::files::relative;
use super::start::Captured;
use crate::git_config::ConfigText;
use crate::repository::Repository;
use crate::settings::{GitSettings, Scope, Setting, expanded};

/// The user's global lists, as files of a git folder.
pub(super) const GLOBAL_IGNORES: &str = "info/global-exclude";
pub(super) const GLOBAL_ATTRIBUTES: &str = "info/global-attributes";

/// These say where the user's git folder keeps things, or start programs that outlive a command.
const LEFT_OUT_SECTIONS: [&str; 5] = ["include", "includeif", "extensions", "maintenance", "safe"];
const LEFT_OUT_KEYS: [&str; 6] = [
    "core.bare",
    "core.fsmonitor",
    "core.repositoryformatversion",
    "core.sharedrepository",
    "core.worktree",
    "lfs.storage",
];
/// These say how to read the work tree and the index, and name no program.
const WORK_TREE_KEYS: [&str; 7] = [
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.symlinks",
    "index.sparse",
];
/// The last parts of the keys whose values add up across files. Of other keys, the last file's hold.
const LISTS: [&str; 8] =
    ["fetch", "push", "url", "pushurl", "insteadof", "pushinsteadof", "extraheader", "helper"];
/// What every copy has.
const FOR_COPIES: [(&str, &str); 5] = [
    // A copy keeps the sizes and times of files but not their inodes, and its index should still spare git
    // from reading them.
    ("core.checkstat", "minimal"),
    ("core.trustctime", "false"),
    // This cache holds only for the path that it was made at.
    ("core.untrackedcache", "false"),
    // Nothing should go on rewriting the git folder once a command has returned.
    ("gc.autodetach", "false"),
    ("maintenance.autodetach", "false"),
];
/// The key to sign with is not in the sandbox.
const SIGNING_KEYS: [&str; 4] = ["commit.gpgsign", "push.gpgsign", "tag.forcesignannotated", "tag.gpgsign"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filters {
    Run,
    Skip,
}

/// Makes the configuration files for one repository.
pub(super) struct Configs<'a> {
    pub settings: &'a GitSettings,
    pub repository: &'a Repository,
    pub captured: &'a Captured,
}

impl Configs<'_> {
    /// For the template's own git folder, `folder`, with which the runner compares files and checks commits.
    pub fn for_template(&self, folder: &Path, filters: Filters) -> String {
        let is_trusted = self.settings.trusts(self.repository);
        let mut config = self.format();
        for setting in self.settings.all() {
            let is_wanted = if setting.section() == "filter" {
                filters == Filters::Run && (is_trusted || setting.scope == Scope::User)
            } else {
                setting.changes_what_is_stored() || WORK_TREE_KEYS.contains(&&*setting.key)
            };
            if is_wanted {
                config.set(&setting.key, &setting.value);
            }
        }
        config.set("core.attributesfile", &folder.join(GLOBAL_ATTRIBUTES).to_string_lossy());
        config.set("lfs.skipdownloaderrors", "true");
        config.to_string()
    }

    /// For the agent and its checks: no credentials, and what is needed of the user's global settings.
    pub fn for_sandbox(&self) -> String {
        let mut config = self.format();
        config.set("core.excludesfile", &self.in_git_dir(GLOBAL_IGNORES));
        config.set("core.attributesfile", &self.in_git_dir(GLOBAL_ATTRIBUTES));
        let global = self.settings.of(Scope::User).filter(|setting| setting.changes_what_is_stored());
        let kept = global.cloned().chain(self.own_settings());
        flatten(&mut config, kept.filter_map(|setting| setting.without_credentials()));
        for key in SIGNING_KEYS {
            if self.settings.get(key).is_some() {
                config.set(key, "false");
            }
        }
        self.finish(config)
    }

    /// For the user's scripts, which read the global settings by themselves. The work tree holds the agent's
    /// change, so git must run nothing from it.
    pub fn for_host(&self) -> String {
        let is_trusted = self.settings.trusts(self.repository);
        let is_kept = |setting: &Setting| {
            names_no_program(setting) || (is_trusted && !self.names_a_file_of_the_tree(setting))
        };
        let mut config = self.format();
        flatten(&mut config, self.own_settings().filter(is_kept));
        config.set("core.hookspath", &self.in_git_dir("hooks"));
        config.set("core.fsmonitor", "");
        self.finish(config)
    }

    fn format(&self) -> ConfigText {
        let mut config = ConfigText::default();
        config.set("core.repositoryformatversion", "0");
        config.set("core.bare", "false");
        for setting in self.settings.of(Scope::Repository) {
            if matches!(&*setting.key, "extensions.objectformat" | "extensions.partialclone") {
                config.set("core.repositoryformatversion", "1");
                config.set(&setting.key, &setting.value);
            }
        }
        config
    }

    fn finish(&self, mut config: ConfigText) -> String {
        let Captured { tree, git_dir, .. } = self.captured;
        if *git_dir != tree.join(".git") {
            config.set("core.worktree", &relative(git_dir, tree).to_string_lossy());
        }
        for (key, value) in FOR_COPIES {
            config.set(key, value);
        }
        self.settings.complete_identity(&mut config);
        config.to_string()
    }

    /// The path of `name` in a copy's git folder, from the top of its work tree, where git reads such paths.
    fn in_git_dir(&self, name: &str) -> String {
        relative(&self.captured.tree, &self.captured.git_dir).join(name).to_string_lossy().into_owned()
    }

    /// The repository's own settings, as they must read in a copy at another path.
    fn own_settings(&self) -> impl Iterator<Item = Setting> {
        self.settings.of(Scope::Repository).filter_map(|setting| {
            if LEFT_OUT_SECTIONS.contains(&setting.section()) || LEFT_OUT_KEYS.contains(&&*setting.key) {
                return None;
            }
            let value = match (setting.section(), setting.name()) {
                ("core", "hookspath") => self.moved(&setting.value).unwrap_or_else(|| setting.value.clone()),
                ("core", "excludesfile" | "attributesfile") => self.moved(&setting.value)?,
                ("remote", "url" | "pushurl") => self.absolute_url(&setting.value),
                _ => setting.value.clone(),
            };
            Some(Setting { value, ..setting.clone() })
        })
    }

    /// The way to `path` in a copy. `None` if it is outside the repository.
    fn moved(&self, path: &str) -> Option<String> {
        let path = self.repository.top.join(expanded(path));
        if let Ok(inner) = path.strip_prefix(&self.repository.common) {
            return Some(self.in_git_dir(inner.to_str()?));
        }
        Some(path.strip_prefix(&self.repository.top).ok()?.to_str()?.into())
    }

    fn absolute_url(&self, url: &str) -> String {
        if url.contains(':') || url.starts_with(['/', '~']) {
            return url.into();
        }
        match self.repository.top.join(url).canonicalize() {
            Ok(real) => real.to_string_lossy().into_owned(),
            Err(_) => url.into(),
        }
    }

    /// Whether a word of the value is a file that a change could alter, as in `python tools/strip.py`.
    fn names_a_file_of_the_tree(&self, setting: &Setting) -> bool {
        // Shell text reaches the work tree's top as `$(git rev-parse --show-toplevel)/file`.
        let text = setting.value.replace(")/", " ").replace(")\"/", " ");
        let mut words = text.split(|c: char| c.is_whitespace() || "!\"'=;&|()<>".contains(c));
        words.any(|word| {
            word.starts_with("./") || (!word.starts_with('/') && self.repository.top.join(word).is_file())
        })
    }
}

fn names_no_program(setting: &Setting) -> bool {
    match (setting.section(), setting.name()) {
        ("remote" | "submodule", "url" | "pushurl" | "fetch" | "push" | "active" | "promisor") => true,
        ("branch", _) | ("http", "extraheader") | ("filter", "required") => true,
        ("filter", _) => false,
        _ => setting.changes_what_is_stored() || WORK_TREE_KEYS.contains(&&*setting.key),
    }
}

fn flatten(config: &mut ConfigText, settings: impl Iterator<Item = Setting>) {
    let mut last_files = HashMap::new();
    for setting in settings {
        let last_file = last_files.insert(setting.key.clone(), setting.file.clone());
        if LISTS.contains(&setting.name()) || last_file.as_ref() == Some(&setting.file) {
            config.add(&setting.key, &setting.value);
        } else {
            config.set(&setting.key, &setting.value);
        }
    }
}
