//! Finding the files, folders and programs that a job names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use shotclock_core::change::Globs;
use shotclock_core::job::{Checkout, Draft, Job, JobError, McpServer, Mode};
use shotclock_sandbox::platform::is_executable;
use shotclock_workspace::with_home;

/// Makes a path absolute, or says why it is not fit for its purpose.
type Resolver = fn(&Path) -> io::Result<PathBuf>;

/// Makes every path of `job` absolute, and refuses those that lead nowhere.
pub(super) fn resolve(draft: &Draft, job: &mut Job) -> Result<(), JobError> {
    job.for_each_file(|key, path| find(draft, key, path, locate).map(|found| *path = found))?;
    for (key, path) in job.host_scripts_mut() {
        *path = find(draft, key, path, program)?;
    }
    for (key, paths) in [("sandbox.read", &mut job.sandbox.read), ("sandbox.write", &mut job.sandbox.write)] {
        for path in paths {
            if path.as_os_str().is_empty() {
                return Err(draft.mistake(key, "a path is empty; name a file or a folder"));
            }
            *path = find(draft, key, &with_home(path), shareable)?;
        }
    }
    if let Some(hidden) = &mut job.validate.hidden {
        if hidden.files.as_os_str().is_empty() {
            return Err(draft.mistake("validate.hidden.files", "the path is empty; name a folder"));
        }
        hidden.files = find(draft, "validate.hidden.files", &with_home(&hidden.files), folder)?;
    }
    for (section, agent) in job.agents_mut() {
        for path in &mut agent.skills {
            *path = find(draft, &format!("{section}.skills"), &with_home(path), skill)?;
        }
        for server in agent.mcp.values_mut() {
            if let McpServer::Command(argv) = server {
                resolve_program(draft, &format!("{section}.mcp"), argv, program)?;
            }
        }
        resolve_program(draft, &format!("{section}.command"), &mut agent.command, agent_program)?;
    }
    match &mut job.checkout {
        Some(checkout) => resolve_checkout(draft, checkout)?,
        None => resolve_workspace(draft, job)?,
    }
    check_globs(draft, job)
}

fn check_globs(draft: &Draft, job: &Job) -> Result<(), JobError> {
    let exists =
        |path: &Path| job.workspace.as_ref().is_some_and(|top| top.join(path).symlink_metadata().is_ok());
    for (key, entries) in job.path_lists() {
        Globs::new(entries, exists).map_err(|error| draft.mistake(key, error))?;
    }
    Ok(())
}

fn find(draft: &Draft, key: &str, path: &Path, resolver: Resolver) -> Result<PathBuf, JobError> {
    let written = draft.base(key).join(path);
    let cause = match resolver(&written) {
        Ok(found) if found.to_str().is_some() => return Ok(found),
        Ok(_) => io::Error::other("its path is not UTF-8; rename it"),
        Err(cause) => cause,
    };
    Err(draft.mistake(key, format!("cannot use {}: {cause}", written.display())))
}

/// A bare name is left for the `PATH`.
fn resolve_program(
    draft: &Draft,
    key: &str,
    argv: &mut [String],
    resolver: Resolver,
) -> Result<(), JobError> {
    if let Some(name) = argv.first_mut()
        && name.contains('/')
    {
        *name = find(draft, key, Path::new(name), resolver)?.display().to_string();
    }
    Ok(())
}

fn resolve_checkout(draft: &Draft, checkout: &mut Checkout) -> Result<(), JobError> {
    if !checkout.url.contains(':') {
        let folder = find(draft, "checkout.url", Path::new(&checkout.url), Path::canonicalize)?;
        checkout.url = folder.display().to_string();
    }
    if let Some(reference) = &checkout.reference
        && (reference.is_empty() || reference.starts_with('-'))
    {
        return Err(draft.mistake("checkout.ref", "give a branch, a tag or a commit"));
    }
    Ok(())
}

fn resolve_workspace(draft: &Draft, job: &mut Job) -> Result<(), JobError> {
    let written = job.workspace.clone().unwrap_or_else(|| std::env::current_dir().unwrap_or_default());
    let workspace = find(draft, "workspace", &written, folder)?;
    if job.sandbox.mode != Mode::None {
        find(draft, "workspace", &workspace, shareable)?;
    }
    job.workspace = Some(workspace);
    Ok(())
}

/// The real folder, and in it the name as it was written, which a program may go by.
pub(super) fn locate(path: &Path) -> io::Result<PathBuf> {
    path.metadata()?;
    let absolute = std::path::absolute(path)?;
    match absolute.parent().zip(absolute.file_name()) {
        Some((parent, name)) => Ok(parent.canonicalize()?.join(name)),
        None => absolute.canonicalize(),
    }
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
    if !found.join("SKILL.md").is_file() {
        return Err(io::Error::other("it has no SKILL.md; name the skill's own folder"));
    }
    Ok(found)
}

fn program(path: &Path) -> io::Result<PathBuf> {
    let found = locate(path)?;
    if !is_executable(&found) {
        return Err(io::Error::other("it is not an executable file; run `chmod +x` on it"));
    }
    check_line_endings(&found)?;
    Ok(found)
}

/// The path is resolved up to its last `..` only, since an earlier agent may have left a link in the rest.
/// A missing agent is the machine's fault and not the job's, so that is left for the run to report.
fn agent_program(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    if let Some(above) = path.ancestors().find(|above| above.ends_with(".."))
        && let (Ok(real), Ok(rest)) = (above.canonicalize(), path.strip_prefix(above))
    {
        path = real.join(rest);
    }
    check_line_endings(&path)?;
    Ok(path)
}

/// The kernel would report a script that was saved on Windows as a missing file, and perhaps only once the
/// agent had done its work.
fn check_line_endings(program: &Path) -> io::Result<()> {
    let mut start = Vec::new();
    if program.is_file()
        && let Ok(file) = File::open(program)
    {
        _ = file.take(256).read_to_end(&mut start);
    }
    let first_line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let has_byte_order_mark = first_line.starts_with(b"\xef\xbb\xbf#!");
    if has_byte_order_mark || (first_line.starts_with(b"#!") && first_line.ends_with(b"\r")) {
        return Err(io::Error::other(
            "it has Windows line endings or a byte order mark; save it as plain UTF-8 with LF",
        ));
    }
    Ok(())
}

pub fn find_on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|dir| dir.join(program))
        .find(|path| is_executable(path))
}
