//! The folders on the host that hold what a confined program writes outside its workspace.

use std::path::{Path, PathBuf};

use shotclock_agents::Content;
use shotclock_core::job::Mode;
use shotclock_sandbox::{CacheLayers, SandboxKind};
use shotclock_store::{At, PrivateDir, Result, copy_tree, copy_tree_where, create_private_dir, remove_tree};

use super::contents::{kind_of, real_home};
use crate::environment::agent_files::fill;

const HOME: &str = "home";
const LAYERS: &str = "layers";
/// Says that a home has been given its first files. It is in the home, so that each copy of that has it too.
const FILLED: &str = ".shotclock-filled";
/// What a later runner can do without.
const TEMPORARY: &str = "temporary";

/// The folders of the agent, or those of a check.
#[derive(Clone, Debug)]
pub(super) struct GuestFolders {
    private: PrivateDir,
    top: PathBuf,
    pub home: PathBuf,
    pub tmp: PathBuf,
}

impl GuestFolders {
    pub fn of_the_agent(private: &PrivateDir, kind: SandboxKind) -> Self {
        let folders = Self::in_folder(private, private.user());
        if kind.has_own_mounts() {
            folders
        } else {
            Self { home: private.agent_home(), tmp: private.tmp(), ..folders }
        }
    }

    /// What `setup` installs may link into its home, as a virtualenv does to its interpreter. With mounts, every home is
    /// at one path. Without, `setup` works in the home that is kept, which later programs can read.
    pub fn of_setup(private: &PrivateDir, kind: SandboxKind) -> Self {
        let folders = Self::of_the_agent(private, kind);
        if kind.has_own_mounts() { folders } else { Self { home: folders.home_of_setup(), ..folders } }
    }

    pub fn of_a_check(private: &PrivateDir) -> Self {
        Self::in_folder(private, private.check_home())
    }

    fn in_folder(private: &PrivateDir, top: PathBuf) -> Self {
        Self { private: private.clone(), home: top.join(HOME), tmp: top.join(TEMPORARY).join("tmp"), top }
    }

    pub fn home_of_setup(&self) -> PathBuf {
        self.setup().join(HOME)
    }

    /// Where `setup` has left its work. A reviewer has a link to its author's, whose private folder holds its own.
    fn setup(&self) -> PathBuf {
        self.private.setup().read_link().unwrap_or_else(|_| self.private.setup())
    }

    pub fn var_tmp(&self) -> PathBuf {
        self.top.join(TEMPORARY).join("var")
    }

    /// For one start of a program.
    pub fn cache_layers(&self) -> CacheLayers {
        let setup = self.setup();
        let base = setup.parent().unwrap_or(self.private.path());
        let inside = |path: PathBuf| path.strip_prefix(base).unwrap_or(&path).to_owned();
        CacheLayers {
            base: base.into(),
            upper: inside(self.top.join(LAYERS)),
            work: inside(self.top.join(TEMPORARY).join(uuid::Uuid::new_v4().to_string())),
            earlier: inside(setup.join(LAYERS)),
        }
    }

    /// Makes the folders. A home that is new gets `files`.
    pub fn create(&self, files: &[(PathBuf, Content)]) -> Result<()> {
        for folder in [&self.home, &self.tmp, &self.var_tmp()] {
            create_private_dir(folder)?;
        }
        if self.home.join(FILLED).symlink_metadata().is_ok() {
            return Ok(());
        }
        fill(&self.home, files)?;
        fill(&self.home, &[(FILLED.into(), Content::Text(String::new()))])
    }

    /// Makes the folders anew, with the home as `setup` has left it, or else with `files`.
    pub fn reset(&self, files: &[(PathBuf, Content)]) -> Result<()> {
        remove_tree(&self.top)?;
        let after_setup = self.home_of_setup();
        if !after_setup.exists() {
            return self.create(files);
        }
        self.create(&[])?;
        copy_tree(&after_setup, &self.home)
    }

    /// Replaces the home with a copy of the one that `setup` has left, if there is one.
    pub fn take_home_of_setup(&self) -> Result<()> {
        if !self.home_of_setup().exists() {
            return Ok(());
        }
        remove_tree(&self.home)?;
        copy_tree(&self.home_of_setup(), &self.home)
    }

    /// Puts what `setup` has left out of the agent's reach, for every check to start from, and gives the agent the same.
    pub fn keep_as_setup(&self, kind: SandboxKind, has_sessions: bool) -> Result<()> {
        if !kind.has_own_mounts() {
            if has_sessions {
                return copy_over(&self.home_of_setup(), &self.home);
            }
            remove_tree(&self.home)?;
            return copy_tree(&self.home_of_setup(), &self.home);
        }
        let kept = self.private.setup();
        create_private_dir(&kept)?;
        let layers = self.top.join(LAYERS);
        if layers.exists() {
            std::fs::rename(&layers, kept.join(LAYERS)).at("move", &layers)?;
        }
        copy_tree(&self.home, &kept.join(HOME))
    }
}

/// Copies the folder `from` into `to`, and follows no link that an agent has left there.
fn copy_over(from: &Path, to: &Path) -> Result<()> {
    let make_way = |source: &Path| {
        let target = to.join(source.strip_prefix(from).unwrap_or(source));
        match target.symlink_metadata() {
            Ok(found) if found.is_dir() => source.symlink_metadata().is_ok_and(|source| source.is_dir()),
            Ok(_) => std::fs::remove_file(&target).is_ok(),
            Err(_) => true,
        }
    };
    copy_tree_where(from, to, make_way)
}

/// Whether `setup` has left anything at `path` of the sandbox, in its home or in a lent cache.
pub(super) fn is_left_by_setup(private: &PrivateDir, path: &Path) -> bool {
    let has = |folder: &str, top: &Path| {
        path.strip_prefix(top)
            .is_ok_and(|inside| private.setup().join(folder).join(inside).symlink_metadata().is_ok())
    };
    has(LAYERS, Path::new("/")) || real_home().is_some_and(|home| has(HOME, home))
}

/// Takes away all that an agent has kept outside the workspace and the lent caches, so that the next cannot read its sessions.
pub(crate) fn renew_agent_home(private: &PrivateDir, mode: Mode) -> Result<()> {
    remove_tree(&private.agent_home())?;
    let Some(kind) = kind_of(mode) else { return Ok(()) };
    let folders = GuestFolders::of_the_agent(private, kind);
    for folder in [&folders.home, &folders.tmp, &folders.var_tmp()] {
        remove_tree(folder)?;
    }
    folders.take_home_of_setup()
}

/// Frees the folders of a run that has come to rest, or with `may_resume` those that a later runner can do without.
pub(crate) fn free_folders(private: &PrivateDir, may_resume: bool) -> Result<()> {
    let mut folders = vec![private.check_home(), private.review(), private.user().join(TEMPORARY)];
    if !may_resume {
        folders.extend([private.user(), private.tmp()]);
        // The list of the hosts that `setup` has used stays, for a follow-up.
        folders.extend([HOME, LAYERS].map(|name| private.setup().join(name)));
        // A follow-up has to fill the home again.
        folders.push(private.agent_home().join(FILLED));
    }
    folders.iter().try_for_each(|folder| remove_tree(folder))
}
