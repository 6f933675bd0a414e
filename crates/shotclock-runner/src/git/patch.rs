//! `changes.patch`.
//!
//! The agent can write to the repository's configuration, and git runs programs that are named there. So
//! the patch is made with a git folder of our own, which borrows the repository's objects and nothing
//! else, and with plumbing that never enters a submodule.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use shotclock_store::redact::Redacting;

use super::{Git, Repository, Settings};
use crate::context::Context;
use crate::env::Env;
use crate::sandbox::Guest;

/// The workspace as it was before the agent started, uncommitted changes included: our index.
#[derive(Debug)]
pub(crate) struct Baseline {
    folder: PathBuf,
    env: Env,
}

impl Baseline {
    pub async fn take(
        context: &Context,
        repository: &Repository,
        settings: &Settings,
    ) -> Result<Self, String> {
        let folder = context.folder.private.join("git");
        borrow_repository(&folder, repository, settings)
            .map_err(|error| format!("could not set up {}: {error}", folder.display()))?;
        let mut env: Env = std::env::vars_os().filter(|(name, _)| name == "PATH").collect();
        let places = [
            ("GIT_DIR", &*folder),
            ("GIT_WORK_TREE", &repository.top),
            ("GIT_CONFIG_GLOBAL", Path::new("/dev/null")),
        ];
        env.extend(places.map(|(name, path)| (name.into(), path.into())));
        env.push(("GIT_CONFIG_NOSYSTEM".into(), "1".into()));

        let git = Git::new(context, env, &context.workspace, 0);
        stage(&git, changed_files(&git).await?).await?;
        Ok(Self { folder, env: git.env })
    }

    /// Writes `changes.patch`. To be called once the tree is gone.
    pub async fn write_patch(self, context: &Context) -> Result<(), String> {
        let mut git = Git::new(context, self.env, &context.workspace, context.cancels.count());
        git.confinement =
            context.sandbox.get().map(|sandbox| sandbox.around(Guest::Git { folder: &self.folder }, context));
        let (path, most) = (context.folder.patch(), context.plan.job.limits.output);
        let changed = changed_files(&git).await?;
        if changed.is_empty() {
            return fs::write(&path, "").map_err(|error| error.to_string());
        }
        let before = git.text(&["write-tree", "--missing-ok"]).await?;
        stage(&git, changed).await?;
        let redactor = context.plan.redactor.without_shapes();
        let (mut patch, mut bytes) = (File::create(&path).map(|file| Redacting::new(&redactor, file)), 0);
        let write = |piece: &[u8]| {
            bytes += piece.len() as u64;
            let written = match &mut patch {
                Ok(_) if bytes > most.0 => {
                    Err(io::Error::other(format!("it is larger than {most} (limits.output)")))
                }
                Ok(file) => file.write_all(piece),
                Err(_) => Ok(()),
            };
            if let Err(error) = written {
                patch = Err(error);
            }
        };
        let diff = [
            "diff-index",
            "--cached",
            "--patch",
            "--binary",
            "--find-renames",
            "--no-ext-diff",
            "--no-textconv",
            &before,
            "--",
        ];
        let diffed = git.stream(&diff, Vec::new(), write).await;
        // Part of a patch would apply without a word.
        let has_masks = diffed
            .and(patch.and_then(Redacting::finish).map_err(|error| error.to_string()))
            .inspect_err(|_| _ = fs::remove_file(&path))?;
        if has_masks {
            context.warn("a secret was redacted from changes.patch, so it differs from the workspace and may not apply");
        }
        Ok(())
    }
}

fn borrow_repository(ours: &Path, repository: &Repository, settings: &Settings) -> io::Result<()> {
    let Repository { own, common, .. } = repository;
    let object_format = settings.get("extensions.objectformat").unwrap_or("sha1");
    for folder in ["objects/info", "refs", "info"] {
        fs::create_dir_all(ours.join(folder))?;
    }
    fs::write(ours.join("HEAD"), "ref: refs/heads/main\n")?;
    fs::write(
        ours.join("config"),
        format!("[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {object_format}\n"),
    )?;
    fs::write(ours.join("objects/info/alternates"), format!("{}\n", common.join("objects").display()))?;
    let excluded = fs::read(common.join("info/exclude")).unwrap_or_default();
    fs::write(ours.join("info/exclude"), [settings.ignored_everywhere(), excluded].join(&b'\n'))?;
    // The index spares git from reading every file. It trusts those that are older than the index itself.
    for entry in fs::read_dir(own)?.flatten() {
        let name = entry.file_name();
        if name == "index" || name.to_string_lossy().starts_with("sharedindex.") {
            fs::copy(entry.path(), ours.join(&name))?;
            File::options()
                .write(true)
                .open(ours.join(&name))?
                .set_modified(entry.metadata()?.modified()?)?;
        }
    }
    Ok(())
}

async fn changed_files(git: &Git<'_>) -> Result<Vec<u8>, String> {
    let mut args = vec!["ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", "."];
    let runs = git
        .context
        .home
        .path()
        .strip_prefix(&git.dir)
        .map(|inside| format!(":(exclude,literal){}", inside.display()));
    args.extend(runs.as_deref());
    git.output(&args, Vec::new()).await
}

/// As `git add`, which would run git in each submodule, under that submodule's configuration.
async fn stage(git: &Git<'_>, changed: Vec<u8>) -> Result<(), String> {
    if !changed.is_empty() {
        git.output(&["update-index", "-z", "--add", "--remove", "--replace", "--stdin"], changed).await?;
    }
    Ok(())
}
