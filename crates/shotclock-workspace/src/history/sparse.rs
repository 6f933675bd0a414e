//! Keeping the files that a sparse checkout shows and hides out of the change.

use std::collections::HashSet;
use std::path::Path;

use super::error::Result;
use super::files::{open_file, open_folder};
use super::start::History;
use super::tracked::MAX_LISTING_BYTES;
use crate::change::{Change, FileChange};
use crate::git::{Git, GitRunner, path_of, records};

const PATTERNS: &str = "info/sparse-checkout";

impl History {
    /// Takes out of `change` the files that git has only hidden from the agent's copy, or only brought into it.
    ///
    /// `confined` is as for [`Self::collect`].
    pub async fn drop_sparse_edits(
        &self,
        confined: &impl GitRunner,
        host: &impl GitRunner,
        template: &Path,
        work: &Path,
        change: &mut Change,
    ) -> Result<()> {
        let Some(top) = self.top() else { return Ok(()) };
        let is_clean = |file: &FileChange| self.dirty.binary_search(&file.path).is_err();

        let is_sparse = open_folder(work, &top.git_dir)
            .and_then(|folder| open_file(&folder, Path::new(PATTERNS)))
            .is_ok();
        if is_sparse && change.files.iter().any(|file| file.after.is_none()) {
            let git = Git::in_agents_tree(confined, work);
            let listed = git.output_at_most(&["ls-files", "-t", "-z"], Vec::new(), MAX_LISTING_BYTES).await;
            // A damaged index hides nothing.
            let listed = listed.unwrap_or_default();
            let hidden: HashSet<_> =
                records(&listed).filter_map(|record| record.strip_prefix(b"S ")).map(path_of).collect();
            change.files.retain(|file| file.after.is_some() || !hidden.contains(file.path.as_path()));
        }

        let added: Vec<_> =
            change.files.iter().filter(|file| file.before.is_none() && is_clean(file)).collect();
        if top.folder_in(template).join(PATTERNS).exists() && !added.is_empty() {
            let shown = top.compare_with_head(host, template, change, &added).await?.whole;
            let shown: HashSet<_> = shown.into_iter().collect();
            change.files.retain(|file| !shown.contains(&file.number));
        }
        Ok(())
    }
}
