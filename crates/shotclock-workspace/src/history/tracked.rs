//! The paths that git tracks, which count even where a rule ignores them.

use std::path::{Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt};
use shotclock_store::stays_inside;

use super::error::Result;
use super::files::{open_file, open_folder};
use super::start::{Captured, History, Stamp};
use crate::git::{Git, GitRunner, IndexEntry, path_of, records};
use crate::paths::is_git;
use crate::repository::Repository;

/// How many submodules are listed at once.
const AT_ONCE: usize = 8;
/// The most that is read of the paths in one of the agent's indexes.
pub(super) const MAX_LISTING_BYTES: u64 = 128 << 20;

/// The paths in the index of `repository` and in those of its submodules, from its top. The submodules' own
/// paths are among them.
pub async fn tracked_files(git: &impl GitRunner, repository: &Repository) -> Result<Vec<PathBuf>> {
    let root = &repository.top;
    let mut paths = Vec::new();
    let mut unlisted = vec![repository.clone()];
    while !unlisted.is_empty() {
        let level = std::mem::take(&mut unlisted);
        let mut listings = Vec::new();
        for inner in &level {
            listings.push(list_index(git, inner, root));
        }
        let listings: Vec<_> = futures_util::stream::iter(listings).buffered(AT_ONCE).try_collect().await?;

        for (inner, listing) in level.iter().zip(&listings) {
            let tree = inner.top.strip_prefix(root).unwrap_or(Path::new(""));
            for entry in IndexEntry::all_in(listing) {
                let path = tree.join(entry.path);
                // A path with a conflict has several entries.
                if paths.last() == Some(&path) {
                    continue;
                }
                if entry.is_gitlink() {
                    let top = root.join(&path);
                    if top.canonicalize().is_ok_and(|real| real == top) {
                        unlisted.extend(Repository::nested_at(&top, root, Some(repository)));
                    }
                }
                paths.push(path);
            }
        }
    }
    Ok(paths)
}

async fn list_index(git: &impl GitRunner, repository: &Repository, root: &Path) -> Result<Vec<u8>> {
    match Git::isolated(git, &repository.own, &repository.top).output(IndexEntry::LIST, Vec::new()).await {
        // A broken submodule gets no git folder in the copy either, and the capture warns of it.
        Err(error) if error.is_refusal() && repository.top != root => Ok(Vec::new()),
        listed => Ok(listed?),
    }
}

impl History {
    /// The paths in each index that the agent's git has written, from the root. A damaged index has none.
    ///
    /// `confined` is as for [`Self::collect`].
    pub async fn tracked_by_agent(&self, confined: &impl GitRunner, work: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for repository in self.repositories.iter().filter(|repository| repository.has_new_index(work)) {
            let git = Git::in_agents_tree(confined, &work.join(&repository.tree));
            let Ok(listed) = git.output_at_most(&["ls-files", "-z"], Vec::new(), MAX_LISTING_BYTES).await
            else {
                continue;
            };
            for path in records(&listed).map(path_of) {
                if stays_inside(path) && !path.iter().any(is_git) {
                    paths.push(repository.tree.join(path));
                }
            }
        }
        paths
    }
}

impl Captured {
    fn has_new_index(&self, work: &Path) -> bool {
        let index =
            open_folder(work, &self.git_dir).and_then(|folder| open_file(&folder, Path::new("index")));
        match index.and_then(|index| index.metadata()) {
            Ok(metadata) => self.index != Some(Stamp::of(&metadata)),
            Err(_) => false,
        }
    }
}
