//! Files that git stores only through a filter, as git-crypt does to keep them secret.

use std::path::{Path, PathBuf};

use super::start::History;
use crate::git::{GitRunner, path_input, path_of};

/// Those of `paths` that have a filter other than LFS, by the attributes in the copy `start`. If git cannot
/// tell, that is all which could have one.
pub async fn filtered_paths(
    host: &impl GitRunner,
    history: &History,
    template: &Path,
    start: &Path,
    paths: &[PathBuf],
) -> Vec<PathBuf> {
    let mut filtered = Vec::new();
    for repository in history.repositories.iter().filter(|repository| repository.has_other_filters) {
        let mut asked = Vec::new();
        for (owner, inner) in paths.iter().filter_map(|path| history.owner_of(path)) {
            if owner.number == repository.number {
                asked.push(inner);
            }
        }
        if asked.is_empty() {
            continue;
        }
        let git = repository.git(host, template, start);
        let Ok(listed) = git.output(&["check-attr", "-z", "--stdin", "filter"], path_input(&asked)).await
        else {
            filtered.extend(asked.iter().map(|path| repository.tree.join(path)));
            continue;
        };
        let mut fields = listed.split(|byte| *byte == 0);
        while let (Some(path), Some(_), Some(filter)) = (fields.next(), fields.next(), fields.next()) {
            if !matches!(filter, b"unspecified" | b"unset" | b"lfs") {
                filtered.push(repository.tree.join(path_of(path)));
            }
        }
    }
    filtered
}
