//! The branch on a remote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use shotclock_store::{create_private_dir, write_atomically};

use super::error::{BranchError, Result};
use super::log::{Commit, Place, Proposal};
use super::trees::Trees;
use super::{Branch, name_in_the_way};
use crate::change::Head;
use crate::credentials::without_logins;
use crate::git::{GitRunner, object_id};
use crate::with_token::WithToken;

/// A server that sends nothing for a minute is given up, unless the user's settings say otherwise.
const STALL: [(&str, &str); 2] = [("http.lowspeedlimit", "1"), ("http.lowspeedtime", "60")];
/// How many LFS objects one command uploads.
const LFS_BATCH: usize = 500;

/// Where a branch is pushed to, and with what.
#[derive(Clone)]
pub struct Remote {
    /// `deliver.push`, without a login.
    written: String,
    /// It may hold a login.
    url: String,
    /// For a server that wants a password which git does not have.
    pub token: Option<String>,
}

impl Remote {
    /// Without a login.
    pub fn url(&self) -> String {
        without_logins(&self.url)
    }
}

impl<R: GitRunner> Branch<'_, R> {
    /// The remote that `written` names, or is the URL of. Once that has been checked, no setting changes where it is.
    pub async fn remote(&mut self, written: &str) -> Result<Remote> {
        let is_a_url = written.contains(':') || written.starts_with(['/', '.']);
        let found = match self.git().text(&["remote", "get-url", "--push", "--", written]).await {
            Err(error) if error.is_refusal() => is_a_url.then(|| written.to_owned()),
            url => Some(url?),
        };
        let written = without_logins(written);
        let fixed = self.log.place.as_ref().filter(|place| place.written == written).map(|place| &place.url);
        let url = match (found, fixed) {
            (Some(url), Some(fixed)) if without_logins(&url) == *fixed => url,
            (_, Some(fixed)) => {
                self.warnings.push(format!(
                    "the remote {written} has changed since the start; the run keeps to {fixed}"
                ));
                fixed.clone()
            }
            (Some(url), None) => url,
            (None, None) => return Err(BranchError::NoRemote(written)),
        };
        Ok(Remote { written, url, token: None })
    }

    /// Whether [`Self::check_remote`] has nothing left to find out.
    pub fn is_checked(&self, remote: &Remote, start: &Head) -> bool {
        self.log.place.as_ref().is_some_and(|place| {
            place.written == remote.written
                && (place.progress.arrived.is_some() || start.commit.as_ref() == Some(&place.start))
        })
    }

    /// Checks that the remote would take the branch and gain nothing else with it, and fixes it as the place to push to.
    /// `base` is a branch that it must have.
    pub async fn check_remote(&mut self, remote: &Remote, start: &Head, base: Option<&str>) -> Result<()> {
        let commit = start.commit.as_ref().ok_or(BranchError::NoCommit)?;
        let url = remote.url();
        let mut place = self.log.place.clone().filter(|place| place.url == url).unwrap_or_default();
        if place.progress.arrived.is_none() {
            self.check_all_is_committed()?;
        }

        let branches = self.branches_of(remote, "refs/heads/*").await?;
        let is_ours = place.progress.arrived.is_some() || place.progress.sent.is_some();
        if let Some(name) =
            name_in_the_way(&self.name, branches.keys().map(String::as_str)).filter(|_| !is_ours)
        {
            return Err(BranchError::Taken { place: url, name: name.into() });
        }
        if let Some(base) = base.filter(|base| !branches.contains_key(*base)) {
            return Err(BranchError::NoBase { url, base: base.into() });
        }
        if !self.is_published(remote, commit, &branches).await? {
            return Err(BranchError::Unpublished { url, commit: commit.clone() });
        }
        // A remote that anyone may read shows only now whether it takes these credentials.
        let tip = branches.get(&self.name).map(String::as_str);
        self.send(remote, commit, tip, &["--dry-run"]).await?;

        let start_branch = start.branch.as_deref().and_then(|name| name.strip_prefix("refs/heads/"));
        place.start_branch = start_branch.filter(|name| branches.contains_key(*name)).map(String::from);
        self.log.place = Some(Place { written: remote.written.clone(), url, start: commit.clone(), ..place });
        self.save()
    }

    /// Brings the branch on the remote up to date, and then the local one. What others have pushed to it stays, and what
    /// the user has added to the local one is not sent.
    pub async fn push(&mut self, remote: &Remote, trees: &Trees, message: &str) -> Result<()> {
        let mut place =
            self.log.place.clone().ok_or_else(|| BranchError::NoRemote(remote.written.clone()))?;
        if place.progress.sent.is_none() && *trees.before(place.progress.arrived.as_ref()) == trees.result {
            return Ok(());
        }
        let tip = self.fetch_tip(remote).await?;
        let next = self.next_commit(&mut place.progress, &place.url, tip.as_deref(), trees, message).await?;
        if let Some(commit) = next {
            place.progress.sent = Some(commit.clone());
            self.log.place = Some(place.clone());
            self.save()?;
            self.send_lfs_objects(remote, &place.start, trees, &commit).await?;
            self.send(remote, &commit.id, tip.as_deref(), &[]).await?;
            if tip.is_none() && place.progress.arrived.is_some() {
                self.warn_of_deletion();
            }
            place.progress.arrive(commit);
        }
        self.log.place = Some(place);
        self.save()?;

        if let Some(pushed) = self.log.pushed().cloned()
            && self.follow(&pushed).await.is_err()
        {
            self.warnings.push(format!(
                "your own branch {} is checked out or has other commits, so only the remote's has moved",
                self.name
            ));
        }
        Ok(())
    }

    /// Sends the run's last commit again if the branch has been deleted, since a pull request needs it.
    pub async fn restore(&mut self, remote: &Remote) -> Result<()> {
        if let Some(pushed) = self.log.pushed().cloned()
            && self.fetch_tip(remote).await?.is_none()
        {
            self.send(remote, &pushed.id, None, &[]).await?;
            self.warn_of_deletion();
        }
        Ok(())
    }

    fn warn_of_deletion(&mut self) {
        self.warnings.push(format!("the branch {} was gone from the remote, and is made again", self.name));
    }

    /// Whether something has been pushed that no pull request tells of.
    pub fn awaits_proposal(&self) -> bool {
        let proposed = self.log.place.as_ref().and_then(|place| place.proposal.as_ref());
        self.log.pushed().is_some_and(|pushed| proposed.is_none_or(|proposal| proposal.commit != pushed.id))
    }

    /// The branch that the run started on, if the remote has one of that name.
    pub fn start_branch(&self) -> Option<&str> {
        self.log.place.as_ref()?.start_branch.as_deref()
    }

    /// Notes that the pull request at `url` tells of all that has been pushed.
    pub fn note_proposal(&mut self, url: &str) -> Result<()> {
        if let Some(place) = &mut self.log.place
            && let Some(pushed) = &place.progress.arrived
        {
            place.proposal = Some(Proposal { url: url.into(), commit: pushed.id.clone() });
        }
        self.save()
    }

    async fn is_published(
        &self,
        remote: &Remote,
        commit: &str,
        branches: &BTreeMap<String, String>,
    ) -> Result<bool> {
        let known: String = branches.values().map(|tip| format!("^{tip}\n")).collect();
        let git = self.git().with("GIT_NO_LAZY_FETCH", "1");
        let args = ["rev-list", "-1", "--ignore-missing", "--stdin", commit];
        if git.output(&args, known.into()).await.is_ok_and(|beyond| beyond.is_empty()) {
            return Ok(true);
        }
        // The remote's branches may have moved on, or the clone be shallow. This asks it, and fetches nothing.
        let tip = format!("--negotiation-tip={commit}");
        let shared = self.call(remote, &["fetch", "--negotiate-only", &tip, "--", &remote.url]).await?;
        Ok(shared.lines().any(|line| line == commit))
    }

    /// The remote's branches that match `pattern`, with their commits.
    async fn branches_of(&self, remote: &Remote, pattern: &str) -> Result<BTreeMap<String, String>> {
        let listed = self.call(remote, &["ls-remote", "--heads", "--", &remote.url, pattern]).await?;
        let mut branches = BTreeMap::new();
        for (id, name) in listed.lines().filter_map(|line| line.split_once("\trefs/heads/")) {
            branches.extend(object_id(id.as_bytes()).map(|id| (name.to_owned(), id)));
        }
        Ok(branches)
    }

    /// Where the remote has the branch. If that is on top of a commit of the run's, the repository gets what it lacks.
    async fn fetch_tip(&self, remote: &Remote) -> Result<Option<String>> {
        let reference = self.reference();
        let Some(tip) = self.branches_of(remote, &reference).await?.remove(&self.name) else {
            return Ok(None);
        };
        let git = self.git().with("GIT_NO_LAZY_FETCH", "1");
        if git.text(&["cat-file", "-e", &tip]).await.is_err() {
            let options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
            self.call(remote, &[&["fetch"], &options[..], &["--", &remote.url, &reference]].concat()).await?;
            self.hand_over();
        }
        Ok(Some(tip))
    }

    /// Moves the remote's branch to `commit`, only if it is still at `tip`, or with none, still does not exist.
    async fn send(&self, remote: &Remote, commit: &str, tip: Option<&str>, options: &[&str]) -> Result<()> {
        let reference = self.reference();
        let lease = format!("--force-with-lease={reference}:{}", tip.unwrap_or_default());
        let args = ["push", "--quiet", "--no-verify", "--no-follow-tags", "--no-recurse-submodules", &lease];
        let refspec = format!("{commit}:{reference}");
        self.call(remote, &[&args, options, &["--", &remote.url, &refspec]].concat()).await.map(drop)
    }

    /// The hook that would do this for the user is not run.
    async fn send_lfs_objects(
        &self,
        remote: &Remote,
        start: &str,
        trees: &Trees,
        commit: &Commit,
    ) -> Result<()> {
        if trees.lfs_paths.is_empty() {
            return Ok(());
        }
        let mut names = Vec::new();
        for path in &trees.lfs_paths {
            names.extend(
                [commit.result.as_bytes(), b":", path.as_os_str().as_encoded_bytes(), b"\0"].concat(),
            );
        }
        let pointers = self.git().output(&["cat-file", "--batch", "-z"], names).await?;
        let pointers = String::from_utf8_lossy(&pointers);
        let ids = pointers.lines().filter_map(|line| object_id(line.strip_prefix("oid sha256:")?.as_bytes()));
        let ids: Vec<_> = ids.collect();
        // Git LFS takes a folder only as a URL.
        let url = match self.repository.top.join(&remote.url).canonicalize() {
            Ok(folder) => format!("file://{}", folder.display()),
            Err(_) => remote.url.clone(),
        };
        let tree = self.tree_with_lfs_settings(start).await?;
        for batch in ids.chunks(LFS_BATCH) {
            let mut args = vec!["lfs", "push", "--object-id", &url];
            args.extend(batch.iter().map(String::as_str));
            self.call_in(&tree, remote, &args).await?;
        }
        Ok(())
    }

    /// A work tree with only the `.lfsconfig` of the commit `start`. That file can name any server, and an earlier
    /// apply may have brought the agent's into the user's work tree.
    async fn tree_with_lfs_settings(&self, start: &str) -> Result<PathBuf> {
        let git = self.git();
        let settings =
            match git.ask(&["rev-parse", "--quiet", "--verify", &format!("{start}:.lfsconfig")]).await? {
                Some(blob) => git.output(&["cat-file", "blob", &blob], Vec::new()).await?,
                None => Vec::new(),
            };
        let tree = self.scratch();
        create_private_dir(&tree)?;
        write_atomically(&tree.join(".lfsconfig"), &settings)?;
        Ok(tree)
    }

    /// Runs a command that reaches the remote.
    async fn call(&self, remote: &Remote, args: &[&str]) -> Result<String> {
        self.call_in(&self.repository.top, remote, args).await
    }

    async fn call_in(&self, work_tree: &Path, remote: &Remote, args: &[&str]) -> Result<String> {
        let runner = WithToken::new(self.runner, &remote.url, remote.token.as_deref());
        let stall = STALL.into_iter().filter(|(key, _)| self.settings.get(key).is_none());
        // Without negotiation, a shallow clone whose remote has moved on would send every file.
        let git = self.git_through(&runner).with_settings(stall).with_settings([("push.negotiate", "true")]);
        let git = if work_tree == self.repository.top {
            git
        } else {
            git.in_folder(work_tree).with("GIT_DIR", &self.repository.own).with("GIT_WORK_TREE", work_tree)
        };
        git.text(args).await.map_err(|cause| BranchError::Remote { url: remote.url(), cause })
    }
}
