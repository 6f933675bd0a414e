//! Finding the files, folders and programs that a job names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use shotclock_core::job::{Draft, Job, JobError, McpServer, Mode};

/// Makes every path of `job` absolute, and refuses those that lead nowhere.
pub(super) fn resolve(draft: &Draft, job: &mut Job) -> Result<(), JobError> {
    let find = |key: &str, path: &Path, check: fn(&Path) -> io::Result<PathBuf>| {
        let written = draft.base(key).join(path);
        let found = check(&written).and_then(|found| match found.to_str() {
            Some(_) => Ok(found),
            None => Err(io::Error::other("its path is not UTF-8; rename it")),
        });
        found.map_err(|error| draft.mistake(key, format!("cannot use {}: {error}", written.display())))
    };
    for (key, path) in job.files_mut() {
        *path = find(key, path, locate)?;
    }
    for (key, path) in job.host_scripts_mut() {
        *path = find(key, path, program)?;
    }
    for (key, paths) in [("sandbox.read", &mut job.sandbox.read), ("sandbox.write", &mut job.sandbox.write)] {
        for path in paths {
            if path.as_os_str().is_empty() {
                return Err(draft.mistake(key, "a path is empty; name a file or a folder"));
            }
            *path = find(key, &with_home(path), shareable)?;
        }
    }
    for path in &mut job.agent.skills {
        *path = find("agent.skills", &with_home(path), skill)?;
    }
    for server in job.agent.mcp.values_mut() {
        if let McpServer::Command(argv) = server
            && argv[0].contains('/')
        {
            argv[0] = find("agent.mcp", Path::new(&argv[0]), program)?.display().to_string();
        }
    }
    // A missing agent is the machine's fault and not the job's, so it is left for the run to report.
    if let Some(name) = job.agent.command.first_mut().filter(|name| name.contains('/')) {
        *name = find("agent.command", Path::new(name), agent_program)?.display().to_string();
    }

    if let Some(checkout) = &mut job.checkout {
        if !checkout.url.contains(':') {
            checkout.url = find("checkout.url", Path::new(&checkout.url), |path| path.canonicalize())?
                .display()
                .to_string();
        }
        if checkout
            .reference
            .as_ref()
            .is_some_and(|reference| reference.is_empty() || reference.starts_with('-'))
        {
            return Err(draft.mistake("checkout.ref", "give a branch, a tag or a commit"));
        }
        return Ok(());
    }
    let workspace = match &job.workspace {
        Some(path) => find("workspace", path, folder)?,
        None => find("workspace", &std::env::current_dir().unwrap_or_default(), folder)?,
    };
    if job.sandbox.mode != Mode::None {
        find("workspace", &workspace, shareable)?;
    }
    // A misspelt path would protect nothing. A `before` hook may yet make it.
    let missing = job.validate.protect.iter().find(|path| workspace.join(path).symlink_metadata().is_err());
    if let Some(path) = missing.filter(|_| job.hooks.before.is_none()) {
        return Err(draft.mistake(
            "validate.protect",
            format!("there is no {path:?} in {}; give paths, not patterns", workspace.display()),
        ));
    }
    job.workspace = Some(workspace);
    Ok(())
}

/// The real folder and the name as it was written, which a program may go by.
pub(super) fn locate(path: &Path) -> io::Result<PathBuf> {
    path.metadata()?;
    let absolute = std::path::absolute(path)?;
    match absolute.parent().zip(absolute.file_name()) {
        Some((parent, name)) => Ok(parent.canonicalize()?.join(name)),
        None => absolute.canonicalize(),
    }
}

/// With the user's home in place of a leading `~`.
pub fn with_home(path: &Path) -> PathBuf {
    path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(path.into())
}

fn shareable(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("it does not exist; check the path, or create it first"),
        _ => error,
    })?;
    if real.parent().is_none() || real.starts_with("/proc") {
        return Err(io::Error::other("that would leave nothing of the sandbox; name a smaller folder"));
    }
    locate(path)
}

fn folder(path: &Path) -> io::Result<PathBuf> {
    if path.metadata()?.is_dir() { path.canonicalize() } else { Err(io::ErrorKind::NotADirectory.into()) }
}

fn skill(path: &Path) -> io::Result<PathBuf> {
    let found = folder(path)?;
    found
        .join("SKILL.md")
        .is_file()
        .then_some(found)
        .ok_or(io::Error::other("it has no SKILL.md; name the skill's own folder"))
}

fn program(path: &Path) -> io::Result<PathBuf> {
    let found = locate(path)?;
    if !is_executable(&found) {
        return Err(io::Error::other("it is not an executable file; run `chmod +x` on it"));
    }
    unless_saved_on_windows(found)
}

/// Resolved up to its last `..` only, since an earlier agent may have left a link in the rest.
fn agent_program(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let above = path.ancestors().find(|above| above.ends_with(".."));
    let resolved =
        above.and_then(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    unless_saved_on_windows(resolved.unwrap_or(path))
}

/// The kernel would report such a script as a missing file, and perhaps only once the agent had done its work.
fn unless_saved_on_windows(found: PathBuf) -> io::Result<PathBuf> {
    let mut start = Vec::new();
    if found.is_file() {
        _ = File::open(&found).and_then(|file| file.take(256).read_to_end(&mut start));
    }
    let first_line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
    if first_line.starts_with(b"\xef\xbb\xbf#!")
        || (first_line.starts_with(b"#!") && first_line.ends_with(b"\r"))
    {
        return Err(io::Error::other(
            "it has Windows line endings or a byte order mark; save it as plain UTF-8 with LF",
        ));
    }
    Ok(found)
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

pub fn find_on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|dir| dir.join(program))
        .find(|path| is_executable(path))
}
