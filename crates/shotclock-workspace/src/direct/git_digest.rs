//! What the git guard leaves for whoever finds that its runner has died.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shotclock_store::{Hash, PrivateDir, Result, json_file};

use super::survey::{Area, Content, Survey};

/// Enough to tell that git's hooks or settings have changed, but not to mend them. They may hold credentials.
#[derive(Debug, Serialize, Deserialize)]
pub struct GitDigest {
    roots: Vec<PathBuf>,
    skipped: PathBuf,
    named: Vec<PathBuf>,
    digest: String,
}

impl GitDigest {
    pub(super) fn save(area: &Area, survey: &Survey, private: &PrivateDir) -> Result<()> {
        let (roots, skipped, named) = (area.roots.clone(), area.skipped.clone(), area.named.clone());
        json_file::write(&private.git_digest(), &Self { roots, skipped, named, digest: digest_of(survey) })
    }

    /// Whether a runner has left changes to git's hooks or settings that it has not looked at.
    pub fn shows_changes(private: &PrivateDir) -> Result<bool> {
        let Some(Self { roots, skipped, named, digest }) = json_file::read(&private.git_digest())? else {
            return Ok(false);
        };
        Ok(digest_of(&Area { roots, skipped, named, may_mend: false }.survey()) != digest)
    }
}

fn digest_of(survey: &Survey) -> String {
    let mut listing = String::new();
    for (path, content) in &survey.controls {
        let content = match content {
            Content::File { start, bytes, mode } => format!("{} {bytes} {mode}", Hash::of(start)),
            Content::Link(target) => Hash::of(target.as_os_str().as_bytes()).to_string(),
            Content::Other => String::new(),
        };
        listing += &format!("{} {content}\n", Hash::of(path.as_os_str().as_bytes()));
    }
    Hash::of(listing.as_bytes()).to_string()
}
