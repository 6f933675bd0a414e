//! Git's configuration, as git itself lists it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::credentials;
use crate::git::{Git, GitRunner};
use crate::git_config::{ConfigText, Key};
use crate::paths::{with_home, with_targets};
use crate::repository::Repository;

/// The keys that change what git stores, beside those of filters, authors and committers.
const STORAGE_KEYS: [&str; 8] = [
    "core.autocrlf",
    "core.checkroundtripencoding",
    "core.eol",
    "core.safecrlf",
    "i18n.commitencoding",
    "init.defaultbranch",
    "user.email",
    "user.name",
];
const DEFAULT_IDENTITY: [(&str, &str); 2] =
    [("user.name", "shotclock"), ("user.email", "shotclock@localhost")];

/// The configuration that git has in the workspace before the agent starts.
#[derive(Clone, Debug, Default)]
pub struct GitSettings(Vec<Setting>);

#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub file: PathBuf,
    pub scope: Scope,
    pub key: String,
    pub value: String,
}

/// Whose setting it is. That of an included file belongs to whoever included it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scope {
    /// It holds in all the user's repositories.
    User,
    Repository,
}

impl GitSettings {
    /// Lists the settings that hold in `dir`. There are none on a machine without git.
    pub async fn read(runner: &impl GitRunner, dir: &Path) -> Self {
        let mut git = Git::as_the_user(runner, dir);
        // Git passes over a repository that another user owns, unless it is named. Listing runs no program.
        if Repository::at(dir).is_some() {
            git = git.with("GIT_DIR", dir.join(".git"));
        }
        Self::list(&git, dir, &[]).await
    }

    /// Lists what `.gitmodules` says in the work tree `top`.
    pub(crate) async fn of_submodules(runner: &impl GitRunner, top: &Path) -> Self {
        Self::list(&Git::as_the_user(runner, top), top, &["--file", ".gitmodules"]).await
    }

    async fn list(git: &Git<'_, impl GitRunner>, dir: &Path, source: &[&str]) -> Self {
        let args = [&["config", "--list", "--show-scope", "--show-origin", "-z"], source].concat();
        let Ok(listed) = git.text(&args).await else { return Self::default() };
        let mut settings = Vec::new();
        let mut fields = listed.split('\0');
        while let (Some(scope), Some(origin), Some(setting)) = (fields.next(), fields.next(), fields.next()) {
            // A key without a value is true.
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            settings.push(Setting {
                file: dir.join(origin.trim_start_matches("file:")),
                scope: if matches!(scope, "local" | "worktree") { Scope::Repository } else { Scope::User },
                key: key.into(),
                value: value.into(),
            });
        }
        Self(settings)
    }

    /// The settings of `scope`, in the order in which git reads them.
    pub(crate) fn of(&self, scope: Scope) -> impl DoubleEndedIterator<Item = &Setting> {
        self.0.iter().filter(move |setting| setting.scope == scope)
    }

    pub(crate) fn all(&self) -> &[Setting] {
        &self.0
    }

    /// The value that holds for `key`, which is in lower case.
    pub fn get(&self, key: &str) -> Option<&str> {
        let setting = self.0.iter().rfind(|setting| setting.key == key)?;
        Some(&setting.value)
    }

    pub(crate) fn has_filters(&self) -> bool {
        self.0.iter().any(|setting| setting.key.starts_with("filter."))
    }

    pub(crate) fn has_filters_beside_lfs(&self) -> bool {
        self.0.iter().any(|setting| setting.section() == "filter" && !setting.key.starts_with("filter.lfs."))
    }

    /// The length of an object's id, in hexadecimal digits.
    pub(crate) fn id_length(&self) -> usize {
        if self.get("extensions.objectformat") == Some("sha256") { 64 } else { 40 }
    }

    pub(crate) fn is_partial_clone(&self) -> bool {
        self.of(Scope::Repository).any(|setting| matches!(setting.name(), "promisor" | "partialclone"))
    }

    /// The user's own list of files to ignore in every repository.
    pub fn global_ignores(&self) -> Vec<u8> {
        self.global_file("core.excludesfile", "git/ignore")
    }

    /// The attributes that the user gives to files in every repository.
    pub fn global_attributes(&self) -> Vec<u8> {
        self.global_file("core.attributesfile", "git/attributes")
    }

    /// What the file holds that `key` names, or else the file `default` in the user's configuration folder.
    fn global_file(&self, key: &str, default: &str) -> Vec<u8> {
        // A repository's own setting could name any file of the user's, so it does not count.
        let file = if let Some(setting) = self.of(Scope::User).rfind(|setting| setting.key == key) {
            expanded(&setting.value)
        } else if let Some(folder) = std::env::var_os("XDG_CONFIG_HOME") {
            Path::new(&folder).join(default)
        } else {
            expanded("~/.config").join(default)
        };
        fs::read(file).unwrap_or_default()
    }

    /// The text of the agent's `~/.gitconfig`. The user's other settings may hold credentials, or name programs
    /// that are not in the sandbox.
    pub fn for_agent_home(&self) -> String {
        let mut config = ConfigText::default();
        for setting in &self.0 {
            let is_for_one_repository = setting.scope == Scope::Repository && setting.section() == "filter";
            if setting.changes_what_is_stored()
                && !is_for_one_repository
                && let Some(setting) = setting.without_credentials()
            {
                config.set(&setting.key, &setting.value);
            }
        }
        self.complete_identity(&mut config);
        // Owners look different from inside, and whatever git runs there is confined too.
        config.set("safe.directory", "*");
        config.to_string()
    }

    /// Makes up as much of an identity as the user lacks, since git makes no commit without one.
    pub(crate) fn complete_identity(&self, config: &mut ConfigText) {
        for (key, value) in self.missing_identity() {
            config.set(key, value);
        }
    }

    /// The made-up settings for what the user's identity lacks.
    pub(crate) fn missing_identity(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        DEFAULT_IDENTITY.into_iter().filter(|(key, _)| self.get(key).is_none_or(str::is_empty))
    }

    /// Whether the user's own git would run the programs that the settings of `repository` name.
    pub(crate) fn trusts(&self, repository: &Repository) -> bool {
        let user = rustix::process::geteuid();
        let behind_sudo = std::env::var("SUDO_UID").ok().filter(|_| user.is_root());
        let is_the_user = |owner: u32| owner == user.as_raw() || behind_sudo == Some(owner.to_string());
        let is_owned = |path: &Path| path.metadata().is_ok_and(|metadata| is_the_user(metadata.uid()));
        if is_owned(&repository.top) && is_owned(&repository.own) {
            return true;
        }
        let mut is_safe = false;
        for setting in self.of(Scope::User).filter(|setting| setting.key == "safe.directory") {
            is_safe = match setting.value.strip_suffix('*') {
                _ if setting.value.is_empty() => false,
                Some(above) => is_safe || repository.top.starts_with(expanded(above)),
                None => is_safe || repository.top == expanded(&setting.value),
            };
        }
        is_safe
    }

    /// The files and folders from which git takes programs to run in `repository`, whether or not they exist.
    pub fn controls(&self, repository: &Repository) -> Vec<PathBuf> {
        let Repository { top, own, common } = repository;
        let hooks = common.join("hooks");
        let mut paths = vec![common.join("config"), own.join("config.worktree"), hooks.clone()];
        if *own != top.join(".git") {
            paths.push(top.join(".git"));
        }
        if let Some(path) = self.get("core.hookspath") {
            paths.push(top.join(expanded(path)));
        }
        if let Ok(entries) = hooks.read_dir() {
            paths.extend(entries.flatten().map(|hook| hook.path()).filter(|hook| hook.is_symlink()));
        }
        paths.extend(self.0.iter().filter_map(Setting::included_file));
        with_targets(paths)
    }

    /// The files that the repository's own configuration includes.
    pub fn included_files(&self) -> Vec<PathBuf> {
        self.of(Scope::Repository).filter_map(Setting::included_file).collect()
    }
}

impl Setting {
    pub fn section(&self) -> &str {
        Key::parse(&self.key).section
    }

    /// The last part of the key.
    pub fn name(&self) -> &str {
        Key::parse(&self.key).name
    }

    /// Whether commits would come out differently without it.
    pub fn changes_what_is_stored(&self) -> bool {
        matches!(self.section(), "filter" | "author" | "committer") || STORAGE_KEYS.contains(&&*self.key)
    }

    /// `None` if nothing is left of it.
    pub fn without_credentials(&self) -> Option<Self> {
        if self.section() == "credential" || credentials::is_named_as_one(self.name()) {
            return None;
        }
        let value = credentials::without_logins(&self.value);
        // An alias or a filter may pass a token to its program.
        if !credentials::find(&value).is_empty() {
            return None;
        }
        Some(Self { key: credentials::without_logins(&self.key), value, ..self.clone() })
    }

    /// The file that an `include.path` or an `includeIf.*.path` names.
    fn included_file(&self) -> Option<PathBuf> {
        if !(self.key.starts_with("include") && self.key.ends_with(".path")) {
            return None;
        }
        let path = self.file.with_file_name(expanded(&self.value));
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    }
}

pub(crate) fn expanded(path: &str) -> PathBuf {
    with_home(Path::new(path))
}
