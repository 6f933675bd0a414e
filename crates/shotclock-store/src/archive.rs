//! The archives in which a run travels to a pod, and its session and workspace travel back.
//!
//! A server only stores what a pod has packed. It is unpacked nowhere but in that run's next pod.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::{PrivateDir, RunFolder};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use walkdir::WalkDir;

/// What a later runner needs of a private folder, beside the job.
fn session_paths(private: &PrivateDir) -> [PathBuf; 5] {
    [private.agent_home(), private.workspace(), private.sent(), private.git(), private.guarded()]
}

/// The run's record and its job, and unless a pod has had them, the files that came with it.
pub fn of_the_job(folder: &RunFolder) -> io::Result<File> {
    let first_time =
        session_paths(&folder.private).into_iter().filter(|_| !folder.private.saved_session().exists());
    pack(folder, [folder.dir.clone(), folder.private.job()].into_iter().chain(first_time))
}

pub fn of_the_session(folder: &RunFolder) -> io::Result<File> {
    session_paths(&folder.private).into_iter().for_each(let_the_owner_read);
    pack(folder, session_paths(&folder.private).into_iter())
}

/// An agent may leave files that even it cannot read.
fn let_the_owner_read(root: PathBuf) {
    let mut paths = vec![root];
    while let Some(path) = paths.pop() {
        let Some(found) = path.symlink_metadata().ok().filter(|found| !found.is_symlink()) else { continue };
        let (mode, needed) = (found.permissions().mode(), if found.is_dir() { 0o500 } else { 0o400 });
        if mode & needed != needed {
            _ = fs::set_permissions(&path, Permissions::from_mode(mode | needed));
        }
        paths.extend(
            found
                .is_dir()
                .then(|| path.read_dir())
                .into_iter()
                .flatten()
                .flatten()
                .flatten()
                .map(|entry| entry.path()),
        );
    }
}

fn pack(folder: &RunFolder, roots: impl Iterator<Item = PathBuf>) -> io::Result<File> {
    let home = folder.dir.ancestors().nth(2).unwrap_or(Path::new("/"));
    let file = tempfile::tempfile_in(folder.private.path())?;
    let mut archive = tar::Builder::new(GzEncoder::new(BufWriter::new(&file), Compression::fast()));
    archive.follow_symlinks(false);
    for entry in roots
        .filter(|root| root.symlink_metadata().is_ok())
        .flat_map(|root| WalkDir::new(root).follow_root_links(false))
    {
        let entry = entry?;
        let kind = entry.file_type();
        if kind.is_file() || kind.is_dir() || kind.is_symlink() {
            archive.append_path_with_name(
                entry.path(),
                entry.path().strip_prefix(home).map_err(io::Error::other)?,
            )?;
        }
    }
    archive.into_inner()?.finish()?.flush()?;
    (&file).rewind().map(|()| file)
}

pub fn unpack(archive: impl Read, home: &Path) -> io::Result<()> {
    tar::Archive::new(GzDecoder::new(archive)).unpack(home)
}
