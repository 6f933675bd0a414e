//! The archives in which a run travels to a pod, and its session and workspace travel back.
//!
//! A server only stores what a pod has packed. It is unpacked nowhere but in that run's next pod.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use walkdir::WalkDir;

use crate::layout::{PrivateDir, RunFolder};

/// What a later runner needs of a private folder, beside the job.
fn session_paths(private: &PrivateDir) -> Vec<PathBuf> {
    let mut paths = vec![private.agent_home(), private.workspace(), private.sent(), private.git()];
    paths.extend([private.guarded(), private.change(), private.undo(), private.dropped()]);
    paths.extend([private.earlier_changes(), private.applied_to_clone(), private.guarded_in_copy()]);
    paths.extend([
        private.branch(),
        private.setup(),
        private.user().join("home"),
        private.credentials_origins(),
    ]);
    if let Ok(entries) = private.copy().read_dir() {
        let kept = entries.flatten().filter(|entry| !is_made_again(&entry.file_name()));
        paths.extend(kept.map(|entry| entry.path()));
    }
    paths
}

/// Whether a runner makes this part of a private copy from the others.
fn is_made_again(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"clean") || name == "scratch"
}

/// Packs the run's record and its job, and unless a pod has had them, the files that came with it.
pub fn of_the_job(folder: &RunFolder) -> io::Result<File> {
    let mut roots = vec![folder.dir.clone(), folder.private.job(), folder.private.membership()];
    if !folder.private.saved_session().exists() {
        roots.extend(session_paths(&folder.private));
    }
    pack(folder, &roots)
}

/// Packs the agent's session, its workspace and its change, with the files' times and modes.
pub fn of_the_session(folder: &RunFolder) -> io::Result<File> {
    let roots = session_paths(&folder.private);
    for root in &roots {
        make_readable(root);
    }
    pack(folder, &roots)
}

/// An agent may leave files that even their owner cannot read.
fn make_readable(root: &Path) {
    let mut paths = vec![root.to_owned()];
    while let Some(path) = paths.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        if found.is_symlink() {
            continue;
        }
        let mode = found.permissions().mode();
        let needed = if found.is_dir() { 0o500 } else { 0o400 };
        if mode & needed != needed {
            _ = fs::set_permissions(&path, Permissions::from_mode(mode | needed));
        }
        if found.is_dir()
            && let Ok(entries) = path.read_dir()
        {
            paths.extend(entries.flatten().map(|entry| entry.path()));
        }
    }
}

fn pack(folder: &RunFolder, roots: &[PathBuf]) -> io::Result<File> {
    let home = folder.dir.ancestors().nth(2).unwrap_or(Path::new("/"));
    let mut file = tempfile::tempfile_in(folder.private.path())?;
    let mut archive = tar::Builder::new(GzEncoder::new(BufWriter::new(&file), Compression::fast()));
    archive.follow_symlinks(false);
    for root in roots.iter().filter(|root| root.symlink_metadata().is_ok()) {
        for entry in WalkDir::new(root).follow_root_links(false) {
            let appended = entry.map_err(io::Error::from).and_then(|entry| {
                let kind = entry.file_type();
                if !(kind.is_file() || kind.is_dir() || kind.is_symlink()) {
                    return Ok(());
                }
                let name = entry.path().strip_prefix(home).map_err(io::Error::other)?;
                archive.append_path_with_name(entry.path(), name)
            });
            match appended {
                // A runner that has stored its ending is meanwhile freeing what no later one needs.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                appended => appended?,
            }
        }
    }
    archive.into_inner()?.finish()?.flush()?;
    file.rewind()?;
    Ok(file)
}

pub fn unpack(archive: impl Read, home: &Path) -> io::Result<()> {
    tar::Archive::new(GzDecoder::new(archive)).unpack(home)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::layout::Home;

    #[test]
    fn a_session_has_the_change_and_the_copy_but_not_the_clean_copy() {
        let (here, there) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::create_dir_all(here.path().join("runs/r")).unwrap();
        let folder = Home::at(here.path()).unwrap().get("r").unwrap();
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
        let kept = ["change/0.after", "undo/contents", "copy/start/a", "copy/work/a", "copy/listing.bin"];
        for name in kept.iter().chain(&["copy/clean/a"]) {
            let path = folder.private.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            let file = File::create(path).unwrap();
            file.set_permissions(Permissions::from_mode(0o750)).unwrap();
            file.set_modified(time).unwrap();
        }

        unpack(of_the_session(&folder).unwrap(), there.path()).unwrap();
        let private = there.path().join("private/r");
        for name in kept {
            let found = private.join(name).metadata().unwrap();
            assert_eq!(
                (found.permissions().mode() & 0o777, found.modified().unwrap()),
                (0o750, time),
                "{name}"
            );
        }
        assert!(!private.join("copy/clean").exists());
    }
}
