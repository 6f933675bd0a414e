//! Noting the user's repositories in the template. Nothing in their git folders is changed.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use shotclock_store::{At, remove_tree};

use super::borrowed::stores_of;
use super::config::{Configs, Filters, GLOBAL_ATTRIBUTES, GLOBAL_IGNORES};
use super::error::{HistoryError, Result};
use super::files::{copy_tree, if_present, open_folder, write};
use super::install::Purpose;
use super::refs::{Refs, Target};
use super::start::{Captured, History, Stamp};
use crate::git::{Git, GitError, GitRunner, path_of, records};
use crate::repository::Repository;
use crate::settings::GitSettings;

/// How many repositories are captured at once.
const AT_ONCE: usize = 8;
/// What is copied of the folder that all work trees share. Without its key, git-crypt's filter fails every
/// command that reads a file which the agent has in the clear anyway.
const SHARED_FILES: [&str; 6] =
    ["hooks", "info/attributes", "info/exclude", "info/grafts", "shallow", "git-crypt"];

/// What [`History::capture`] reads, and where it writes.
#[derive(Debug)]
pub struct Capture<'a> {
    /// The user's folder, by its real path.
    pub root: &'a Path,
    /// The repository whose top is `root`, if there is one.
    pub repository: Option<&'a Repository>,
    /// The settings that hold in `root`.
    pub settings: &'a GitSettings,
    /// The folders below `root` that hold a `.git` entry, from `root`.
    pub nested: &'a [PathBuf],
    /// The folder to fill. It will hold the repositories' credentials, so no sandbox may see it.
    pub template: &'a Path,
    /// The folder for the links to the user's objects.
    pub borrowed: &'a Path,
}

/// A repository of the user's, and its place in a copy.
struct Found {
    repository: Repository,
    tree: PathBuf,
    git_dir: PathBuf,
}

/// One repository's part of the history.
struct Part {
    captured: Captured,
    dirty: Vec<PathBuf>,
}

impl History {
    /// Fills the template with all that later copies need of the repositories as they are now.
    pub async fn capture(git: &impl GitRunner, request: Capture<'_>) -> Result<Self> {
        remove_tree(request.template)?;
        fs::create_dir_all(request.template).at("create", request.template)?;
        let mut history = Self::default();
        let found = request.find_repositories(&mut history.warnings);

        let mut captures = Vec::new();
        for (number, found) in found.iter().enumerate() {
            captures.push(request.capture(git, number, found));
        }
        let parts: Vec<_> = futures_util::stream::iter(captures).buffered(AT_ONCE).collect().await;
        for (found, part) in found.iter().zip(parts) {
            match part {
                Ok(part) => {
                    history.repositories.push(part.captured);
                    history.dirty.extend(part.dirty);
                }
                // A broken clone in some corner, as in a test's fixtures, should not stop the run.
                Err(HistoryError::Git(error)) if error.is_refusal() && found.tree.file_name().is_some() => {
                    history.warnings.push(format!("the copy of {:?} has no git folder: {error}", found.tree));
                }
                Err(error) => return Err(error),
            }
        }
        history.dirty.sort();
        history.dirty.dedup();
        history.head = history.top().map(|top| top.head.clone()).unwrap_or_default();
        Ok(history)
    }
}

impl Capture<'_> {
    fn find_repositories(&self, warnings: &mut Vec<String>) -> Vec<Found> {
        let mut found = Vec::new();
        if let Some(repository) = self.repository {
            found.push(Found {
                repository: repository.clone(),
                tree: PathBuf::new(),
                git_dir: ".git".into(),
            });
        }
        let mut nested = self.nested.to_vec();
        nested.sort();
        for tree in nested {
            let Some(repository) = Repository::nested_at(&self.root.join(&tree), self.root, self.repository)
            else {
                warnings.push(format!(
                    "the copy of {tree:?} has no git folder, since its .git leads to none in the workspace"
                ));
                continue;
            };
            let git_dir = submodule_git_dir(&repository, &found).unwrap_or_else(|| tree.join(".git"));
            found.push(Found { repository, tree, git_dir });
        }
        found
    }

    async fn capture(&self, git: &impl GitRunner, number: usize, found: &Found) -> Result<Part> {
        let repository = &found.repository;
        let settings = match found.tree.file_name() {
            Some(_) => &GitSettings::read(git, &repository.top).await,
            None => self.settings,
        };
        let refs = read_refs(git, repository).await?;
        let mut captured = Captured {
            number,
            tree: found.tree.clone(),
            git_dir: found.git_dir.clone(),
            stores: stores_of(repository, settings, self.root),
            head: refs.checked_out(),
            id_length: settings.id_length(),
            index: None,
            is_partial: settings.is_partial_clone(),
            has_other_filters: settings.has_filters_beside_lfs(),
        };

        let folder = captured.folder_in(self.template);
        captured.link_borrowed(self.borrowed)?;
        write(&folder.join("objects/info/alternates"), captured.alternates(self.borrowed))?;
        refs.write(&folder)?;
        keep_times_of_head(&refs, repository, &folder);
        copy_files(repository, settings, &folder)?;
        captured.index = copy_index(repository, &folder)?;

        let configs = Configs { settings, repository, captured: &captured };
        write(&folder.join(Purpose::Sandbox.config_file()), configs.for_sandbox())?;
        write(&folder.join(Purpose::Host.config_file()), configs.for_host())?;
        write(&folder.join("config"), configs.for_template(&folder, Filters::Run))?;

        let git = captured.git(git, self.template, self.root);
        let dirty = match dirty_paths(&git, &found.tree).await {
            // A filter's program may be missing. Without filters, some clean files may count as dirty.
            Err(error) if error.is_refusal() && settings.has_filters() => {
                write(&folder.join("config"), configs.for_template(&folder, Filters::Skip))?;
                dirty_paths(&git, &found.tree).await?
            }
            dirty => dirty?,
        };
        Ok(Part { captured, dirty })
    }
}

/// Where `git submodule` looks for the git folder of `repository` in a copy, if an outer one keeps it.
fn submodule_git_dir(repository: &Repository, outer: &[Found]) -> Option<PathBuf> {
    for parent in outer.iter().rev() {
        if let Ok(name) = repository.own.strip_prefix(parent.repository.own.join("modules")) {
            let git_dir = parent.git_dir.join("modules").join(name);
            let is_free = outer.iter().all(|other| other.git_dir != git_dir);
            return (is_free && repository.own == repository.common).then_some(git_dir);
        }
    }
    None
}

async fn read_refs(git: &impl GitRunner, repository: &Repository) -> Result<Refs> {
    let open = |folder| open_folder(folder, Path::new("")).at("open", folder);
    if let Ok(refs) = Refs::from_files(&open(&repository.own)?, &open(&repository.common)?, u64::MAX) {
        return Ok(refs);
    }
    Ok(Refs::from_git(&Git::isolated(git, &repository.own, &repository.top), u64::MAX).await?)
}

/// Build scripts that embed the commit run again when these files are newer than their output.
fn keep_times_of_head(refs: &Refs, repository: &Repository, folder: &Path) {
    let keep_time = |original: &Path, name: &Path| {
        let modified = original.join(name).metadata()?.modified()?;
        File::open(folder.join(name))?.set_modified(modified)
    };
    _ = keep_time(&repository.own, Path::new("HEAD"));
    _ = keep_time(&repository.common, Path::new("packed-refs"));
    if let Target::Symbolic(branch) = &refs.head {
        _ = keep_time(&repository.common, Path::new(branch));
    }
}

fn copy_files(repository: &Repository, settings: &GitSettings, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("info")).at("create", folder)?;
    for name in SHARED_FILES {
        copy_tree(&repository.common.join(name), &folder.join(name))?;
    }
    copy_tree(&repository.own.join("info/sparse-checkout"), &folder.join("info/sparse-checkout"))?;
    for (name, content) in
        [(GLOBAL_IGNORES, settings.global_ignores()), (GLOBAL_ATTRIBUTES, settings.global_attributes())]
    {
        if !content.is_empty() {
            write(&folder.join(name), content)?;
        }
    }
    Ok(())
}

fn copy_index(repository: &Repository, folder: &Path) -> Result<Option<Stamp>> {
    let index = folder.join("index");
    copy_tree(&repository.own.join("index"), &index)?;
    for entry in fs::read_dir(&repository.own).at("read", &repository.own)?.flatten() {
        if entry.file_name().as_bytes().starts_with(b"sharedindex.") {
            copy_tree(&entry.path(), &folder.join(entry.file_name()))?;
        }
    }

    // Git reads again each file that is not older than the index. A copy compares whole seconds, so with a
    // fraction here it could miss an edit that was made in the same second.
    let round_down = || {
        let file = shotclock_store::open_regular(&index)?;
        let seconds = file.metadata()?.mtime().max(0).unsigned_abs();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))?;
        Ok(Stamp::of(&file.metadata()?))
    };
    Ok(if_present(round_down()).at("copy", &repository.own.join("index"))?)
}

async fn dirty_paths(
    git: &Git<'_, impl GitRunner>,
    tree: &Path,
) -> std::result::Result<Vec<PathBuf>, GitError> {
    let args = ["status", "--porcelain", "-z", "--untracked-files=no", "--no-renames", "--ignore-submodules"];
    let listed = git.output(&args, Vec::new()).await?;
    // Two letters and a space stand before each path.
    Ok(records(&listed).filter_map(|record| record.get(3..)).map(|path| tree.join(path_of(path))).collect())
}
