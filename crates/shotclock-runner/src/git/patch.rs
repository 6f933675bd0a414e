//! `changes.patch`.
//!
//! The agent can write to the repository's configuration, and git runs programs that are named there. So
//! the patch is made with a git folder of our own, which borrows the repository's objects and nothing
//! else, and with plumbing that never enters a submodule.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use shotclock_core::text::list_some;
use shotclock_store::redact::Redacting;

use super::{Git, Repository, Settings};
use crate::context::Context;
use crate::env::{self, Env};
use crate::sandbox::Guest;

/// Names the tree of the start, once the index has moved on from it.
const TREE_FILE: &str = "baseline";
const DEEPEST_NESTING: usize = 8;

/// The workspace as it was before the agent started, uncommitted changes included: our index.
#[derive(Debug)]
pub(crate) struct Baseline {
    folder: PathBuf,
    env: Env,
    /// The way from the top of the repository to the workspace.
    prefix: String,
    has_filters: bool,
    /// An object id of the right length, for an entry that is only passing through the index.
    any_id: String,
}

impl Baseline {
    pub async fn take(
        context: &Context,
        repository: &Repository,
        settings: &Settings,
    ) -> Result<Self, String> {
        let folder = context.folder.private.git();
        // A resumed run goes on from the index or the tree that its first runner made.
        let is_taken_up = context.scribe.borrow().past().has_started_an_agent && folder.exists();
        if !is_taken_up {
            _ = shotclock_store::remove_tree(&folder);
            borrow_repository(&folder, repository, settings)
                .map_err(|error| format!("could not set up {}: {error}", folder.display()))?;
        }
        let mut env: Env = env::of_the_host(context).into_iter().filter(|(name, _)| name == "PATH").collect();
        let places = [
            ("GIT_DIR", &*folder),
            ("GIT_WORK_TREE", &repository.top),
            ("GIT_CONFIG_GLOBAL", Path::new("/dev/null")),
        ];
        env.extend(places.map(|(name, path)| (name.into(), path.into())));
        env.push(("GIT_CONFIG_NOSYSTEM".into(), "1".into()));

        let git = Git::new(context, env.clone(), &context.workspace, 0);
        let any_id =
            "1".repeat(if settings.get("extensions.objectformat") == Some("sha256") { 64 } else { 40 });
        let prefix = context
            .workspace
            .strip_prefix(&repository.top)
            .into_iter()
            .flatten()
            .map(|part| format!("{}/", part.display()))
            .collect();
        let baseline = Self { folder, env, prefix, has_filters: settings.has_filters(), any_id };
        if !is_taken_up {
            baseline.stage(&git, changed_files(&git, baseline.unfiltered()).await?).await?;
        }
        Ok(baseline)
    }

    /// Writes `changes.patch`. To be called once the tree is gone.
    pub async fn write_patch(self, context: &Context) -> Result<(), String> {
        let mut git = Git::new(context, self.env.clone(), &context.workspace, context.cancels.count());
        git.confinement =
            context.sandbox.get().map(|sandbox| sandbox.around(Guest::Git { folder: &self.folder }, context));
        let (path, most) = (context.folder.patch(), context.plan.job.limits.output);
        if self.has_filters {
            let filtered = changed_files(&git, ":(exclude,attr:!filter)").await?;
            if !filtered.is_empty() {
                let names =
                    list_some(String::from_utf8_lossy(&filtered).split_terminator('\0').map(String::from));
                context
                    .warn(format!("changes.patch leaves out files that git filters, as with LFS: {names}"));
            }
        }
        let changed = changed_files(&git, self.unfiltered()).await?;
        let before = match fs::read_to_string(self.folder.join(TREE_FILE)) {
            Ok(tree) => tree,
            Err(_) if changed.is_empty() => return fs::write(&path, "").map_err(|error| error.to_string()),
            Err(_) => git.text(&["write-tree", "--missing-ok"]).await?,
        };
        fs::write(self.folder.join(TREE_FILE), &before).map_err(|error| error.to_string())?;
        self.stage(&git, changed).await?;
        let redactor = context.plan.redactor().without_shapes();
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

    /// A filter is a program, which we do not run. Without it, what git-crypt guards would be in the clear.
    fn unfiltered(&self) -> &'static str {
        if self.has_filters { ":(attr:!filter)" } else { "." }
    }

    /// As `git add`, which would run git in each submodule, under that submodule's configuration.
    async fn stage(&self, git: &Git<'_>, mut changed: Vec<u8>) -> Result<(), String> {
        for _ in 0..DEEPEST_NESTING {
            // Git looks into a new repository only if the index already has something from there.
            let repositories = changed.split(|byte| *byte == 0).filter(|path| path.ends_with(b"/"));
            let entry = |folder| {
                [b"100644 ", self.any_id.as_bytes(), b"\t", self.prefix.as_bytes(), folder, b".absent\0"]
                    .concat()
            };
            let entries: Vec<u8> = repositories.flat_map(entry).collect();
            if entries.is_empty() {
                break;
            }
            git.output(&["update-index", "-z", "--index-info"], entries).await?;
            changed = changed_files(git, self.unfiltered()).await?;
        }
        if !changed.is_empty() {
            git.output(&["update-index", "-z", "--add", "--remove", "--replace", "--stdin"], changed).await?;
        }
        Ok(())
    }
}

fn borrow_repository(ours: &Path, repository: &Repository, settings: &Settings) -> io::Result<()> {
    let Repository { own, common, .. } = repository;
    let object_format = settings.get("extensions.objectformat").unwrap_or("sha1");
    let setting = |key| Some(format!("{key} = {}\n", settings.get(&format!("core.{key}"))?));
    let own_settings: String = ["autocrlf", "eol", "filemode"].into_iter().filter_map(setting).collect();
    for folder in ["objects/info", "refs", "info"] {
        fs::create_dir_all(ours.join(folder))?;
    }
    fs::write(ours.join("HEAD"), "ref: refs/heads/main\n")?;
    fs::write(
        ours.join("config"),
        format!(
            "[core]\nrepositoryformatversion = 1\n{own_settings}[extensions]\nobjectformat = {object_format}\n"
        ),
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

async fn changed_files(git: &Git<'_>, among: &str) -> Result<Vec<u8>, String> {
    let mut args = vec!["ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", among];
    let runs = git
        .context
        .home
        .path()
        .strip_prefix(&git.dir)
        .map(|inside| format!(":(exclude,literal){}", inside.display()));
    args.extend(runs.as_deref());
    git.output(&args, Vec::new()).await
}
