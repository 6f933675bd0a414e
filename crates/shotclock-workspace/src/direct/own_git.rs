//! A git folder of our own for the user's work tree.
//!
//! The agent can write to the repository's configuration, and git runs programs that are named there. So this
//! folder borrows the repository's objects and nothing else.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::repository::Repository;
use crate::settings::GitSettings;

/// Makes the git folder `ours`, with the objects, ignore rules and index of `repository`, if there is one.
pub(super) fn create(ours: &Path, repository: Option<&Repository>, settings: &GitSettings) -> io::Result<()> {
    for folder in ["objects/info", "refs", "info"] {
        fs::create_dir_all(ours.join(folder))?;
    }
    fs::write(ours.join("HEAD"), "ref: refs/heads/main\n")?;
    fs::write(ours.join("config"), config(settings))?;
    let Some(repository) = repository else {
        return fs::write(ours.join("info/exclude"), settings.global_ignores());
    };

    let objects = repository.common.join("objects");
    fs::write(ours.join("objects/info/alternates"), format!("{}\n", objects.display()))?;
    let excluded = fs::read(repository.common.join("info/exclude")).unwrap_or_default();
    fs::write(ours.join("info/exclude"), [settings.global_ignores(), excluded].join(&b'\n'))?;
    // The index spares git from reading every file.
    for entry in fs::read_dir(&repository.own)?.flatten() {
        let name = entry.file_name();
        if name == "index" || name.to_string_lossy().starts_with("sharedindex.") {
            copy_index(&entry.path(), &ours.join(&name))?;
        }
    }
    Ok(())
}

/// Git trusts the files that are older than the index, so the copy keeps its time.
pub(super) fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let modified = from.metadata()?.modified()?;
    fs::copy(from, to)?;
    File::options().write(true).open(to)?.set_modified(modified)
}

/// The settings that change what git stores, and none that names a program.
fn config(settings: &GitSettings) -> String {
    let mut config = String::from("[core]\nrepositoryformatversion = 1\n");
    for key in ["autocrlf", "eol", "filemode"] {
        if let Some(value) = settings.get(&format!("core.{key}")) {
            config += &format!("{key} = {value}\n");
        }
    }
    let object_format = settings.get("extensions.objectformat").unwrap_or("sha1");
    config + &format!("[extensions]\nobjectformat = {object_format}\n")
}
