//! Taking the agent's commits out of its git folder.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bytesize::ByteSize;
use shotclock_core::text::{list_some, one_line};
use shotclock_store::redact::Redactor;
use shotclock_store::{At, remove_tree};

use super::error::{HistoryError, Result};
use super::files::{create_parent, open_folder, write};
use super::lfs::{LfsKeeper, kept_beside};
use super::objections::Objections;
use super::objects::{Kind, inspect};
use super::refs::{Refs, Target, has_reftable};
use super::start::{Captured, History};
use crate::change::{Commits, Tip};
use crate::git::{Git, GitFailure, GitRunner};

/// How much more the agent's refs may take up than those of the start.
const MAX_NEW_REF_BYTES: u64 = 16 << 20;
/// The most branches and tags that are kept, and the most stashes.
const MAX_TIPS: usize = 1000;
/// The most that is read of the list of new objects: about a million of them.
const MAX_OBJECT_LIST_BYTES: u64 = 96 << 20;
/// The header and the checksum of a pack are no longer than this, and any object makes it longer.
const EMPTY_PACK_BYTES: u64 = 12 + 32;
/// A small pack can claim to hold a huge object. Git refuses to allocate more than this at once.
const MAX_ALLOCATION: &str = "1g";

/// What [`History::collect`] reads, and where it writes.
pub struct Collect<'a> {
    pub template: &'a Path,
    /// The agent's copy.
    pub work: &'a Path,
    /// The file for the objects of the commits. Their LFS objects go in a folder beside it.
    pub pack: &'a Path,
    /// The most that the pack and the LFS objects may take up together.
    pub max_bytes: u64,
    /// Whether a path from the root is protected, guarded or ignored, or lies outside `validate.only`.
    pub is_forbidden: &'a dyn Fn(&Path) -> bool,
    /// Whether the files that are checked have a path from the root as the starting commit has it.
    pub is_as_committed: &'a dyn Fn(&Path) -> bool,
    pub redactor: &'a Redactor,
}

#[derive(Debug, Default)]
pub struct Collected {
    pub commits: Commits,
    pub warnings: Vec<String>,
}

impl History {
    /// The agent's commits. It starts no process unless a branch, a tag, `HEAD` or the stash has a new value.
    ///
    /// `confined` must run git in a sandbox that can read `work` and what is borrowed, and has no network.
    pub async fn collect(
        &self,
        confined: &impl GitRunner,
        host: &impl GitRunner,
        request: Collect<'_>,
    ) -> Result<Collected> {
        request.clear()?;
        let mut collected = Collected::default();
        collected.warnings.extend(self.warn_of_nested_commits(&request)?);
        let Some(top) = self.top() else { return Ok(collected) };

        let start = Refs::of_trusted(&top.folder_in(request.template))?;
        let agents_git = Git::in_agents_tree(confined, request.work);
        let taken = async {
            let now = read_agents_refs(&agents_git, top, request.work, &start).await?;
            let mut commits = compare(&start, &now, top.id_length, &mut collected.warnings);
            if !commits.tips.is_empty() || !commits.stashes.is_empty() {
                let range = range(&start, &commits);
                let size = request.write_pack(&agents_git, range.clone()).await?;
                self.check(host, top, &request, &mut commits, range, size).await?;
            }
            Ok(commits)
        };
        let problem = match taken.await {
            Ok(commits) => return Ok(Collected { commits, ..collected }),
            Err(Failure::Damaged(problem)) => problem,
            Err(Failure::Other(error)) => {
                _ = request.clear();
                return Err(error);
            }
        };
        request.clear()?;
        let problem = one_line(&request.redactor.text(&problem), 300);
        collected.warnings.push(format!(
            "the git folder of the agent's copy is gone or damaged, so its files are kept but no commits: {problem}"
        ));
        Ok(collected)
    }

    fn warn_of_nested_commits(&self, request: &Collect<'_>) -> Result<Option<String>> {
        let mut moved = Vec::new();
        for repository in self.repositories.iter().filter(|repository| !repository.is_top()) {
            let start = Refs::of_trusted(&repository.folder_in(request.template))?;
            let Ok(folder) = open_folder(request.work, &repository.git_dir) else { continue };
            let Ok(now) = Refs::from_files(&folder, &folder, start.size() + MAX_NEW_REF_BYTES) else {
                continue;
            };
            if now.checked_out().commit != repository.head.commit {
                moved.push(format!("{:?}", repository.tree));
            }
        }
        if moved.is_empty() {
            return Ok(None);
        }
        let names = list_some(moved);
        Ok(Some(format!("the agent moved HEAD in {names}; the files there are kept, but no commits")))
    }

    /// Checks that the pack is sound and, with the user's objects, complete. Then judges the tips.
    async fn check(
        &self,
        host: &impl GitRunner,
        top: &Captured,
        request: &Collect<'_>,
        commits: &mut Commits,
        range: Vec<u8>,
        pack_size: u64,
    ) -> std::result::Result<(), Failure> {
        let template = request.template;
        let quarantine = tempfile::tempdir_in(template).at("create a folder in", template)?;
        let objects = quarantine.path();
        let alternates = top.folder_in(template).join("objects/info/alternates");
        write(&objects.join("info/alternates"), fs::read(&alternates).at("read", &alternates)?)?;
        let git = Git::isolated(host, &top.folder_in(template), objects)
            .with("GIT_OBJECT_DIRECTORY", objects)
            .with("GIT_ALLOC_LIMIT", MAX_ALLOCATION);

        if pack_size <= EMPTY_PACK_BYTES {
            remove_tree(request.pack)?;
        } else {
            let link = objects.join("pack/agent.pack");
            create_parent(&link)?;
            std::os::unix::fs::symlink(request.pack, &link).at("create", &link)?;
            // A new tree may name a blob that a partial clone never fetched. The next step finds any other gap.
            let checks = if top.is_partial { "--fsck-objects" } else { "--strict" };
            git.text(&["index-pack", checks, "pack/agent.pack"]).await?;
        }
        git.output(&["rev-list", "--objects", "--quiet", "--ignore-missing", "--stdin"], range.clone())
            .await?;

        let redactor = &request.redactor.without_shapes();
        let starts = commits.tips.iter().filter_map(|tip| tip.start.as_ref());
        let named = inspect(&git, new_objects(commits).chain(starts), redactor).await?;
        if let Some(tip) = commits.tips.iter().find(|tip| !named.contains_key(&tip.object)) {
            return Err(Failure::Damaged(format!("{} names an object that does not exist", tip.name)));
        }
        let is_commit = |id: &String| named.get(id).is_some_and(|object| matches!(object.kind, Kind::Commit));
        if let Some(tip) = commits.tips.iter().find(|tip| !is_tag(&tip.name) && !is_commit(&tip.object)) {
            return Err(Failure::Damaged(format!("{} does not name a commit", tip.name)));
        }
        commits.stashes.retain(is_commit);

        let Collect { work, pack, is_forbidden, is_as_committed, .. } = *request;
        let lfs =
            LfsKeeper { repository: top, work, pack, redactor, bytes_left: request.max_bytes - pack_size };
        let mut judge = Objections {
            history: self,
            host,
            template,
            git: &git,
            is_forbidden,
            is_as_committed,
            redactor,
            lfs,
        };
        Ok(judge.judge(&mut commits.tips, &named, range).await?)
    }
}

impl Collect<'_> {
    fn clear(&self) -> Result<()> {
        remove_tree(self.pack)?;
        Ok(remove_tree(&kept_beside(self.pack))?)
    }

    /// Returns the size of the pack.
    async fn write_pack(&self, git: &Git<'_, impl GitRunner>, range: Vec<u8>) -> Result<u64> {
        // `pack-objects --revs` would fail on a ref of the start whose commit the user has since pruned.
        let list = ["rev-list", "--objects", "--ignore-missing", "--stdin"];
        let objects = git.output_at_most(&list, range, MAX_OBJECT_LIST_BYTES).await?;

        create_parent(self.pack)?;
        let mut file = File::create(self.pack).at("create", self.pack)?;
        let mut written: io::Result<u64> = Ok(0);
        let write = |bytes: &[u8]| {
            if let Ok(size) = written {
                written = file.write_all(bytes).map(|()| size + bytes.len() as u64);
            }
        };
        let pack = ["pack-objects", "--quiet", "--stdout", "--delta-base-offset"];
        git.stream_at_most(&pack, objects, self.max_bytes, write).await.map_err(|error| {
            match error.failure() {
                GitFailure::PrintedTooMuch(_) => HistoryError::TooLarge(ByteSize(self.max_bytes)),
                _ => error.into(),
            }
        })?;
        Ok(written.at("write", self.pack)?)
    }
}

/// Why no commits came out.
enum Failure {
    /// The agent's git folder has none to give.
    Damaged(String),
    Other(HistoryError),
}

impl<E: Into<HistoryError>> From<E> for Failure {
    fn from(error: E) -> Self {
        match error.into() {
            HistoryError::Git(error) if error.is_refusal() => Self::Damaged(error.to_string()),
            error => Self::Other(error),
        }
    }
}

async fn read_agents_refs(
    git: &Git<'_, impl GitRunner>,
    top: &Captured,
    work: &Path,
    start: &Refs,
) -> std::result::Result<Refs, Failure> {
    let wrecked = |error: io::Error| Failure::Damaged(error.to_string());
    let max_bytes = start.size() + MAX_NEW_REF_BYTES;
    let folder = open_folder(work, &top.git_dir).map_err(wrecked)?;
    let refs = if has_reftable(&folder) {
        Refs::from_git(git, max_bytes).await?
    } else {
        Refs::from_files(&folder, &folder, max_bytes).map_err(wrecked)?
    };
    if refs.checked_out().commit.is_some_and(|commit| commit.len() != top.id_length) {
        return Err(Failure::Damaged("it uses another kind of hash".into()));
    }
    Ok(refs)
}

/// What has a new value in `now`. No objection is set yet.
fn compare(start: &Refs, now: &Refs, id_length: usize, warnings: &mut Vec<String>) -> Commits {
    let mut tips = Vec::new();
    let mut left_out = Vec::new();
    let head = now.checked_out();
    let start_head = start.checked_out();
    if let (None, Some(commit)) = (&head.branch, &head.commit)
        && head.commit != start_head.commit
    {
        let start = start_head.commit.clone();
        tips.push(Tip { name: "HEAD".into(), start, object: commit.clone(), objection: None });
    }
    for (name, target) in &now.named {
        let Target::Object(object) = target else { continue };
        let before = start.named.get(name).and_then(|target| start.resolve(target));
        let is_branch_or_tag =
            [&b"refs/heads/"[..], b"refs/tags/"].iter().any(|kind| name.as_bytes().starts_with(kind));
        if !is_branch_or_tag || before == Some(object) {
            continue;
        }
        let has_room = tips.len() < MAX_TIPS || head.branch.as_deref() == name.to_str();
        match name.to_str() {
            Some(name) if has_room && object.len() == id_length => tips.push(Tip {
                name: name.into(),
                start: before.map(String::from),
                object: object.clone(),
                objection: None,
            }),
            _ => left_out.push(one_line(&name.to_string_lossy(), 100)),
        }
    }
    if !left_out.is_empty() {
        let names = list_some(left_out);
        warnings
            .push(format!("these refs of the agent's are malformed or too many, and are not kept: {names}"));
    }

    let mut seen: HashSet<_> = start.stashes().collect();
    let is_new = |stash: &String| stash.len() == id_length && seen.insert(stash.clone());
    let stashes = now.stashes().filter(is_new).take(MAX_TIPS).collect();
    Commits { head: (head != start_head).then_some(head), tips, stashes }
}

/// The input with which `git rev-list --stdin` lists what `commits` add to the start.
fn range(start: &Refs, commits: &Commits) -> Vec<u8> {
    let wanted = new_objects(commits).map(|object| format!("{object}\n"));
    let known = start.objects().map(|object| format!("^{object}\n"));
    wanted.chain(known).collect::<String>().into()
}

fn new_objects(commits: &Commits) -> impl Iterator<Item = &String> {
    commits.tips.iter().map(|tip| &tip.object).chain(&commits.stashes)
}

fn is_tag(name: &str) -> bool {
    name.starts_with("refs/tags/")
}
