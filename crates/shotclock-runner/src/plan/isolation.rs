//! The rules for the private copy that depend on where a job's paths lead.

use std::path::{Path, PathBuf};

use shotclock_core::job::{Draft, Isolation, Job, JobError};
use shotclock_workspace::copy::Origin;
use shotclock_workspace::{GitSettings, Repository};

/// Makes a job `direct` if `sandbox.write` overlaps its workspace, and returns a warning that says so. Refuses
/// held-out files that the agent could see. The job's paths are absolute by now.
pub(super) fn settle(draft: &Draft, job: &mut Job) -> Result<Option<String>, JobError> {
    if !job.is_private() {
        return Ok(None);
    }
    check_hidden_files(draft, job)?;
    let Some(path) = writable_part_of_the_workspace(job) else { return Ok(None) };

    let overlap = format!("{} overlaps the workspace", path.display());
    let needs_a_copy =
        if draft.has("sandbox.workspace") { Some("sandbox.workspace") } else { job.key_that_needs_a_copy() };
    if let Some(key) = needs_a_copy {
        let remedy = if key == "sandbox.workspace" {
            "remove the path, or set that to \"direct\""
        } else {
            "remove one"
        };
        let problem = format!("{overlap}, which rules out the private copy that `{key}` asks for; {remedy}");
        return Err(draft.mistake("sandbox.write", problem));
    }
    job.sandbox.workspace = Some(Isolation::Direct);
    Ok(Some(format!("sandbox.write: {overlap}, so the agent works in your folder itself, and not in a copy")))
}

pub(super) fn writable_part_of_the_workspace(job: &Job) -> Option<&PathBuf> {
    if job.sandbox.write.is_empty() {
        return None;
    }
    let top = top_of(job.workspace.as_ref()?, job);
    job.sandbox.write.iter().find(|path| overlaps(path, &top))
}

fn check_hidden_files(draft: &Draft, job: &Job) -> Result<(), JobError> {
    let Some(hidden) = &job.validate.hidden else { return Ok(()) };
    let refuse = |seen: &str| {
        let problem =
            format!("{} overlaps {seen}, so the agent could see it; move it", hidden.files.display());
        Err(draft.mistake("validate.hidden.files", problem))
    };
    let repository = match &job.checkout {
        Some(checkout) => Some(Path::new(checkout.url.strip_prefix("file://").unwrap_or(&checkout.url))),
        None => job.workspace.as_deref(),
    };
    if let Some(repository) = repository.filter(|path| path.is_absolute())
        && overlaps(&top_of(repository, job), &hidden.files)
    {
        return refuse("the repository");
    }
    let mut shared =
        vec![("`sandbox.read`".into(), &job.sandbox.read), ("`sandbox.write`".into(), &job.sandbox.write)];
    shared.extend(job.agents().map(|(section, agent)| (format!("`{section}.skills`"), &agent.skills)));
    for (key, paths) in shared {
        if paths.iter().any(|path| overlaps(path, &hidden.files)) {
            return refuse(&key);
        }
    }
    Ok(())
}

/// The folder that a private run copies, as far as can be told without running git.
fn top_of(workspace: &Path, job: &Job) -> PathBuf {
    let repository = Repository::around(workspace, &job.sandbox).ok().flatten();
    Origin::of(workspace, repository.as_ref(), &GitSettings::default(), &[]).root
}

/// Whether `path`, or what it links to, is at, above or below the real path `folder`.
fn overlaps(path: &Path, folder: &Path) -> bool {
    let is_nested = |path: &Path| path.starts_with(folder) || folder.starts_with(path);
    is_nested(path) || path.canonicalize().is_ok_and(|real| is_nested(&real))
}
