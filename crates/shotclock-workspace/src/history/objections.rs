//! Why a ref that the agent made or moved must not land in the user's repository.
//!
//! Each new commit is compared with its first parent, merges too. Whatever its tree holds then came either
//! from a commit that was judged or from one of the user's. A branch that moved is also compared with where it
//! started, since a reset or a merge can bring it anything that the user's other commits hold.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use shotclock_core::text::one_line;
use shotclock_store::redact::Redactor;

use super::error::Result;
use super::lfs::{Content, LfsKeeper};
use super::objects::{Kind, Object, holds_secret, inspect};
use super::start::History;
use crate::change::Tip;
use crate::git::{GITLINK_MODE, Git, GitRunner, path_of, records};

/// The most that is read of the list of new commits, and of the list of what they change.
const MAX_LISTING_BYTES: u64 = 64 << 20;
const HOLDS_SECRET: &str = "a commit holds a secret";

/// Judges the agent's tips on the host.
pub(super) struct Objections<'a, R> {
    pub history: &'a History,
    pub host: &'a R,
    pub template: &'a Path,
    /// Git with the user's objects and those of the pack.
    pub git: &'a Git<'a, R>,
    pub is_forbidden: &'a dyn Fn(&Path) -> bool,
    pub is_as_committed: &'a dyn Fn(&Path) -> bool,
    pub redactor: &'a Redactor,
    pub lfs: LfsKeeper<'a>,
}

/// A commit that the start did not have.
struct NewCommit {
    id: String,
    parents: Vec<String>,
}

/// One path that differs between two commits.
struct Difference {
    path: PathBuf,
    after: After,
}

enum After {
    Deleted,
    Blob(String),
    Gitlink(String),
}

impl<R: GitRunner> Objections<'_, R> {
    /// Sets the objection of each tip. `range` is the input with which `git rev-list` lists the new commits,
    /// and `named` has what the tips name, now and at the start.
    pub async fn judge(
        &mut self,
        tips: &mut [Tip],
        named: &HashMap<String, Object>,
        range: Vec<u8>,
    ) -> Result<()> {
        let commits = self.new_commits(range).await?;
        let mut pairs = Vec::new();
        for commit in &commits {
            pairs.push(format!("{} {}", commit.id, commit.parents.first().map_or("", String::as_str)));
        }
        let is_commit = |id: &str| matches!(named.get(id), Some(Object { kind: Kind::Commit, .. }));
        let mut moves = HashMap::new();
        for tip in tips.iter().filter(|tip| is_commit(&tip.object)) {
            if let Some(start) = tip.start.as_ref().filter(|start| is_commit(start)) {
                moves.insert(tip.name.clone(), pairs.len());
                pairs.push(format!("{} {start}", tip.object));
            }
        }
        let differences = self.compare(&pairs).await?;

        let mut ids: BTreeSet<_> = commits.iter().map(|commit| &commit.id).collect();
        for difference in differences.iter().take(commits.len()).flatten() {
            if let After::Blob(id) = &difference.after {
                ids.insert(id);
            }
        }
        let objects = inspect(self.git, ids, self.redactor).await?;

        let mut objections: HashMap<&str, String> = HashMap::new();
        for (commit, differences) in commits.iter().zip(&differences) {
            let mut objection = self.judge_differences(differences, &objects).await?;
            if objects.get(&commit.id).is_some_and(|object| object.holds_secret) {
                objection = Some(HOLDS_SECRET.into());
            }
            let inherited = commit.parents.iter().find_map(|parent| objections.get(&**parent));
            if let Some(objection) = inherited.cloned().or(objection) {
                objections.insert(&commit.id, objection);
            }
        }

        for tip in tips {
            tip.objection = match named.get(&tip.object) {
                Some(Object { kind: Kind::Commit, .. }) => objections.get(&*tip.object).cloned(),
                Some(Object { kind: Kind::TagOfCommit(_), holds_secret: true }) => {
                    Some("the tag holds a secret".into())
                }
                Some(Object { kind: Kind::TagOfCommit(commit), .. }) => objections.get(&**commit).cloned(),
                _ => Some("it does not name a commit".into()),
            };
            if holds_secret(self.redactor, tip.name.as_bytes()) {
                tip.objection = Some("its name holds a secret".into());
            }
            if tip.objection.is_none()
                && let Some(moved) = moves.get(&tip.name).and_then(|position| differences.get(*position))
            {
                tip.objection = self.forbidden_path(moved).or_else(|| self.unchecked_path(tip, moved));
            }
        }
        Ok(())
    }

    /// Each commit comes after its parents.
    async fn new_commits(&self, range: Vec<u8>) -> Result<Vec<NewCommit>> {
        let args = ["rev-list", "--parents", "--topo-order", "--reverse", "--ignore-missing", "--stdin"];
        let listed = self.git.output_at_most(&args, range, MAX_LISTING_BYTES).await?;
        let mut commits = Vec::new();
        for line in String::from_utf8_lossy(&listed).lines() {
            let mut ids = line.split(' ').map(String::from);
            if let Some(id) = ids.next() {
                commits.push(NewCommit { id, parents: ids.collect() });
            }
        }
        Ok(commits)
    }

    /// The differences for each of `pairs`, which name a commit and then the one to compare it with, if any.
    async fn compare(&self, pairs: &[String]) -> Result<Vec<Vec<Difference>>> {
        if pairs.is_empty() {
            return Ok(Vec::new());
        }
        let input: String = pairs.iter().map(|pair| format!("{}\n", pair.trim_end())).collect();
        let args = ["diff-tree", "--stdin", "--always", "--root", "-r", "-z", "--ignore-submodules=none"];
        let listed = self.git.output_at_most(&args, input.into(), MAX_LISTING_BYTES).await?;

        let mut all: Vec<Vec<Difference>> = Vec::new();
        let mut records = records(&listed);
        while let Some(record) = records.next() {
            // The id of a commit opens each comparison. Then come `:MODE MODE ID ID STATUS` and a path, in turn.
            let Some(fields) = record.strip_prefix(b":") else {
                all.push(Vec::new());
                continue;
            };
            let fields = String::from_utf8_lossy(fields);
            let after = match fields.split(' ').collect::<Vec<_>>()[..] {
                [_, GITLINK_MODE, _, id, _] => After::Gitlink(id.into()),
                [_, _, _, id, status] if status != "D" => After::Blob(id.into()),
                _ => After::Deleted,
            };
            if let (Some(path), Some(differences)) = (records.next(), all.last_mut()) {
                differences.push(Difference { path: path_of(path).into(), after });
            }
        }
        Ok(all)
    }

    /// Goes on past the first objection, so that the LFS objects of all commits are kept.
    async fn judge_differences(
        &mut self,
        differences: &[Difference],
        objects: &HashMap<String, Object>,
    ) -> Result<Option<String>> {
        let mut objection = self.forbidden_path(differences);
        for Difference { path, after } in differences {
            let found = match after {
                After::Deleted => None,
                _ if holds_secret(self.redactor, path.as_os_str().as_encoded_bytes()) => {
                    Some(HOLDS_SECRET.into())
                }
                After::Blob(id) => self.judge_blob(path, objects.get(id))?,
                After::Gitlink(commit) => self.judge_gitlink(path, commit).await?,
            };
            objection = objection.or(found);
        }
        Ok(objection)
    }

    fn forbidden_path(&self, differences: &[Difference]) -> Option<String> {
        let forbidden = differences.iter().find(|difference| (self.is_forbidden)(&difference.path))?;
        Some(format!("a commit touches {}", self.shown(&forbidden.path)))
    }

    /// The starting branch must not gain an edit that the agent has since taken out of its files, as no check saw it.
    fn unchecked_path(&self, tip: &Tip, differences: &[Difference]) -> Option<String> {
        if tip.name != self.history.head.branch.as_deref().unwrap_or("HEAD") {
            return None;
        }
        let mut written = differences.iter().filter(|difference| matches!(difference.after, After::Blob(_)));
        let unchecked = written.find(|difference| (self.is_as_committed)(&difference.path))?;
        Some(format!("a commit has an edit to {} that is not in the change", self.shown(&unchecked.path)))
    }

    fn judge_blob(&mut self, path: &Path, blob: Option<&Object>) -> Result<Option<String>> {
        let content = match blob {
            Some(Object { holds_secret: true, .. }) => Content::HoldsSecret,
            Some(Object { kind: Kind::LfsPointer(pointer), .. }) => self.lfs.keep(pointer)?,
            _ => Content::Available,
        };
        Ok(match content {
            Content::Available => None,
            Content::HoldsSecret => Some(format!("{HOLDS_SECRET} in {}", self.shown(path))),
            Content::Damaged => Some(format!("the LFS object of {} is damaged", self.shown(path))),
            Content::TooLarge => Some(format!("the LFS object of {} is too large to keep", self.shown(path))),
        })
    }

    async fn judge_gitlink(&self, path: &Path, commit: &str) -> Result<Option<String>> {
        let name = self.shown(path);
        // No git folder is delivered, so the user would have no repository at a new path.
        let Some(submodule) = self.history.repositories.iter().find(|repository| repository.tree == path)
        else {
            return Ok(Some(format!("a commit has a submodule at {name}, where you have none checked out")));
        };
        match submodule.bare_git(self.host, self.template).text(&["cat-file", "-e", commit]).await {
            Ok(_) => Ok(None),
            Err(error) if error.is_refusal() => {
                Ok(Some(format!("a commit points the submodule {name} at a commit that you lack")))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn shown(&self, path: &Path) -> String {
        one_line(&self.redactor.text(&path.to_string_lossy()), 200)
    }
}
