//! `[checkout]`: a clone that the run has to itself.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use shotclock_core::job::Checkout;
use shotclock_core::text::{list_some, one_line};
use shotclock_store::remove_tree;
use walkdir::WalkDir;

use crate::git::{Git, GitError, GitRunner, IndexEntry, object_id, records};
use crate::repository::Repository;
use crate::settings::GitSettings;

/// One repository to clone: the checkout's own, or a submodule.
struct Source {
    url: String,
    reference: Option<String>,
    depth: Option<u32>,
    /// The folder to clone into.
    tree: PathBuf,
    /// Whether a repository on another machine gave `url`, which then must not name a folder on this one.
    is_named_from_afar: bool,
}

/// Clones into `workspace`, which must not exist yet, with submodules and LFS files. Returns warnings.
pub async fn check_out(
    runner: &impl GitRunner,
    checkout: &Checkout,
    workspace: &Path,
) -> Result<Vec<String>, GitError> {
    let source = Source {
        url: checkout.url.clone(),
        reference: checkout.reference.clone(),
        depth: checkout.depth,
        tree: workspace.into(),
        is_named_from_afar: false,
    };
    source.clone_it(runner).await?;
    let mut warnings = Vec::from_iter(source.warn_of_uncommitted_work(runner).await);
    source.fill(runner, workspace, &mut warnings).await?;
    Ok(warnings)
}

impl Source {
    /// The folder that `url` names, if it is on this machine.
    fn local_folder(&self) -> Option<&Path> {
        let path = Path::new(self.url.strip_prefix("file://").unwrap_or(&self.url));
        path.is_absolute().then_some(path)
    }

    fn git<'a, R: GitRunner>(&self, runner: &'a R, dir: &Path) -> Git<'a, R> {
        let git = Git::as_the_user(runner, dir);
        if self.is_named_from_afar { git.with("GIT_PROTOCOL_FROM_USER", "0") } else { git }
    }

    async fn clone_it(&self, runner: &impl GitRunner) -> Result<(), GitError> {
        if let Some(depth) = self.depth {
            return self.clone_shallow(runner, &format!("--depth={depth}")).await;
        }
        // Through a hard link the agent could write to the original's objects.
        self.run_clone(runner, &["--no-hardlinks"]).await?;

        let Some(reference) = &self.reference else { return Ok(()) };
        let git = self.git(runner, &self.tree);
        if git.text(&["checkout", "--quiet", reference, "--"]).await.is_err() {
            // A clone brings only branches and tags, and not a pull request's head.
            git.text(&["fetch", "--quiet", "origin", reference]).await?;
            git.text(&["checkout", "--quiet", "--detach", "FETCH_HEAD"]).await?;
        }
        Ok(())
    }

    async fn run_clone(&self, runner: &impl GitRunner, options: &[&str]) -> Result<(), GitError> {
        let git = self.git(runner, self.tree.parent().unwrap_or(&self.tree));
        let tree = self.tree.to_string_lossy();
        git.text(&[&["clone", "--quiet", "--origin=origin"], options, &["--", &self.url, &tree]].concat())
            .await?;
        Ok(())
    }

    /// Fetches nothing but the wanted commit and its nearest ancestors.
    async fn clone_shallow(&self, runner: &impl GitRunner, depth: &str) -> Result<(), GitError> {
        // A clone of a local path would copy all its objects, whatever the depth.
        let options = [depth, "--no-local"];
        let Some(reference) = &self.reference else { return self.run_clone(runner, &options).await };
        if object_id(reference.as_bytes()).is_none() {
            match self.run_clone(runner, &[&options[..], &["--branch", reference]].concat()).await {
                Err(error) if error.is_refusal() => {}
                cloned => return cloned,
            }
        }

        // A clone can start only from a branch or a tag.
        let outside = self.git(runner, self.tree.parent().unwrap_or(&self.tree));
        let wanted = self.resolve(runner, reference).await;
        let id_length = match object_id(wanted.as_bytes()) {
            Some(id) => Some(id.len()),
            None => outside.text(&["ls-remote", "--", &self.url, &wanted]).await?.find('\t'),
        };
        let format = if id_length == Some(64) { "--object-format=sha256" } else { "--object-format=sha1" };
        outside.text(&["init", "--quiet", format, "--", &self.tree.to_string_lossy()]).await?;
        let git = self.git(runner, &self.tree);
        git.text(&["remote", "add", "--", "origin", &self.url]).await?;
        git.text(&["fetch", "--quiet", "--no-tags", depth, "origin", &wanted]).await?;
        git.text(&["checkout", "--quiet", "--detach", "FETCH_HEAD"]).await?;
        Ok(())
    }

    /// A fetch takes only a ref or a whole id. A local source can also look up a short id, or `HEAD~2`.
    async fn resolve(&self, runner: &impl GitRunner, reference: &str) -> String {
        if let Some(folder) = self.local_folder()
            && object_id(reference.as_bytes()).is_none()
        {
            let args = ["rev-parse", "--verify", &format!("{reference}^{{commit}}")];
            if let Ok(commit) = Git::as_the_user(runner, folder).text(&args).await {
                return commit;
            }
        }
        reference.into()
    }

    async fn warn_of_uncommitted_work(&self, runner: &impl GitRunner) -> Option<String> {
        let repository = Repository::at(self.local_folder()?)?;
        let git = Git::as_the_user(runner, &repository.top).with("GIT_OPTIONAL_LOCKS", "0");
        let args = ["-c", "core.fsmonitor=", "status", "--porcelain", "-z", "--no-renames"];
        let listed = git.output(&args, Vec::new()).await.ok().filter(|listed| !listed.is_empty())?;
        let paths = records(&listed).filter_map(|record| record.get(3..));
        Some(format!(
            "{} has uncommitted changes, which are not in the clone: {}",
            repository.top.display(),
            list_some(paths.map(|path| one_line(&String::from_utf8_lossy(path), 200)))
        ))
    }

    /// Fills the clone's LFS files and submodules. Much work needs neither, so a failure is a warning.
    async fn fill(
        &self,
        runner: &impl GitRunner,
        workspace: &Path,
        warnings: &mut Vec<String>,
    ) -> Result<(), GitError> {
        match self.fill_lfs_files(runner).await {
            Err(error) if error.is_refusal() => {
                warnings.push(format!("the checkout's LFS files hold only their pointers: {error}"));
            }
            filled => filled?,
        }
        if !self.tree.join(".gitmodules").is_file() {
            return Ok(());
        }
        let filled = self.fill_submodules(runner, workspace, warnings).await;
        match filled {
            Err(error) if error.is_refusal() => {
                warnings.push(format!("the checkout's submodules could not be filled: {error}"));
                Ok(())
            }
            filled => filled,
        }
    }

    async fn fill_lfs_files(&self, runner: &impl GitRunner) -> Result<(), GitError> {
        let git = self.git(runner, &self.tree);
        if git.output(&["ls-files", "-z", ":(attr:filter=lfs)"], Vec::new()).await?.is_empty() {
            return Ok(());
        }
        // With the filter among the user's settings, the clone has fetched them already.
        let settings = GitSettings::read(runner, &self.tree).await;
        if settings.get("filter.lfs.smudge").or(settings.get("filter.lfs.process")).is_none() {
            git.text(&["lfs", "install", "--local"]).await?;
            git.text(&["lfs", "pull"]).await?;
        }
        break_hard_links(&self.tree.join(".git/lfs/objects"));
        Ok(())
    }

    /// `git submodule update` would link a local submodule's objects, and bring later commits despite a depth.
    async fn fill_submodules(
        &self,
        runner: &impl GitRunner,
        workspace: &Path,
        warnings: &mut Vec<String>,
    ) -> Result<(), GitError> {
        let git = self.git(runner, &self.tree);
        let index = git.output(IndexEntry::LIST, Vec::new()).await?;
        let declared = GitSettings::of_submodules(runner, &self.tree).await;
        for entry in IndexEntry::all_in(&index).filter(IndexEntry::is_gitlink) {
            let Some(path) = entry.path.to_str() else { continue };
            let mut settings = declared.all().iter();
            let Some(setting) = settings.rfind(|setting| setting.name() == "path" && setting.value == path)
            else {
                continue;
            };
            let key = |name: &str| format!("{}{name}", setting.key.trim_end_matches("path"));
            if declared.get(&key("update")) == Some("none") {
                continue;
            }
            // This checks the URL, and completes one that is relative to the repository's own.
            let pathspec = format!(":(literal){path}");
            git.text(&["submodule", "--quiet", "init", "--", &pathspec]).await?;
            let url = git.text(&["config", "--get", &key("url")]).await?;

            let submodule = self.submodule(&entry, &url);
            match submodule.clone_it(runner).await {
                Err(error) if error.is_refusal() => {
                    _ = remove_tree(&submodule.tree);
                    _ = fs::create_dir(&submodule.tree);
                    let name = submodule.tree.strip_prefix(workspace).unwrap_or(entry.path);
                    warnings.push(format!("the checkout's submodule {name:?} is empty: {error}"));
                    continue;
                }
                cloned => cloned?,
            }
            let inner = submodule.git(runner, &submodule.tree);
            inner.text(&["remote", "set-url", "--", "origin", &url]).await?;
            Box::pin(submodule.fill(runner, workspace, warnings)).await?;
            git.text(&["submodule", "--quiet", "absorbgitdirs", "--", &pathspec]).await?;
        }
        Ok(())
    }

    fn submodule(&self, entry: &IndexEntry<'_>, url: &str) -> Self {
        // A local source's own clone of the submodule needs no network, and has commits that were never pushed.
        let beside = self.local_folder().and_then(|folder| Repository::at(&folder.join(entry.path)));
        Self {
            url: beside.map_or_else(|| url.into(), |clone| clone.top.to_string_lossy().into_owned()),
            reference: Some(entry.object.into()),
            depth: self.depth,
            tree: self.tree.join(entry.path),
            is_named_from_afar: self.local_folder().is_none(),
        }
    }
}

/// Git LFS links the objects of a local source, and through those the agent could write to the originals.
fn break_hard_links(folder: &Path) {
    let is_linked =
        |entry: &walkdir::DirEntry| entry.metadata().is_ok_and(|file| file.is_file() && file.nlink() > 1);
    let linked: Vec<_> = WalkDir::new(folder).into_iter().flatten().filter(is_linked).collect();
    for object in linked {
        let copy = object.path().with_extension("copy");
        if fs::copy(object.path(), &copy).and_then(|_| fs::rename(&copy, object.path())).is_err() {
            // The work tree has the content, from which Git LFS can make the object again.
            _ = fs::remove_file(copy);
            _ = fs::remove_file(object.path());
        }
    }
}
