//! Which of the agent's refs land, and what that does to the index.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use shotclock_core::text::{count, one_line};

use super::GitEdits;
use super::index::{IndexEdit, Staged};
use super::objects::{Import, import};
use super::refs::{RefEdit, Refs};
use super::user_git::{UserGit, describe_ref};
use crate::change::{Head, Tip};
use crate::delivery::error::{Result, list};
use crate::delivery::{Applied, Delivery};
use crate::git::GitRunner;

/// An agent can make any number of refs.
const MAX_WARNINGS: usize = 10;

/// Works out what becomes of the agent's commits. `earlier` are the refs that the run has moved before.
///
/// It adds their objects to the repository, and changes nothing else.
pub(in crate::delivery) async fn land(
    git: &UserGit<'_, impl GitRunner>,
    delivery: &Delivery<'_>,
    start: &Head,
    earlier: &[&RefEdit],
) -> Result<(GitEdits, Applied)> {
    let commits = &delivery.change.commits;
    if commits.tips.is_empty() && commits.stashes.is_empty() {
        return Ok(Default::default());
    }
    if let Import::Refused(reason) = import(git, delivery.change, &delivery.run.private.undo()).await? {
        let warning =
            format!("only files were applied: git refuses the agent's commits ({})", one_line(&reason, 300));
        return Ok((GitEdits::default(), Applied { warnings: vec![warning], ..Applied::default() }));
    }

    let mut landing = Landing {
        git,
        refs: Refs::read(git).await?,
        present: present_objects(git, commits.tips.iter().map(|tip| &tip.object).chain(&commits.stashes))
            .await?,
        namespace: namespace_of(&delivery.run.id),
        earlier,
        edits: GitEdits::default(),
        applied: Applied::default(),
    };
    let starting_ref = start.branch.as_deref().unwrap_or("HEAD");
    let agents_branch = commits.head.as_ref().and_then(|head| head.branch.as_deref());
    let mut tips: Vec<_> = commits.tips.iter().collect();
    // The record names the first that lands.
    tips.sort_by_key(|tip| (tip.name != starting_ref, agents_branch != Some(&tip.name)));
    for tip in tips {
        let kept = landing.keep(tip.name.strip_prefix("refs/").unwrap_or(&tip.name), &tip.object);
        let obstacle = if kept.is_none() {
            Some("git cannot store it".into())
        } else if tip.name == starting_ref {
            landing.advance(tip).await?
        } else {
            landing.create(tip)
        };
        if let Some(obstacle) = obstacle {
            let place = kept.map(|kept| format!("; see {kept}")).unwrap_or_default();
            landing.warn(format!(
                "the agent's work on {} did not land, since {obstacle}{place}",
                describe_ref(&tip.name)
            ));
        } else if landing.applied.commit.is_none() && !tip.name.starts_with("refs/tags/") {
            landing.applied.branch = tip.name.strip_prefix("refs/heads/").map(str::to_owned);
            landing.applied.commit = Some(tip.object.clone());
        }
    }
    for (number, stash) in commits.stashes.iter().enumerate() {
        if let Some(kept) = landing.keep(&format!("stash/{number}"), stash) {
            landing.warn(format!("the agent left a stash, which is not applied; see {kept}"));
        }
    }
    Ok(landing.finish())
}

struct Landing<'a, R> {
    git: &'a UserGit<'a, R>,
    /// With the new refs that are planned so far.
    refs: Refs,
    present: BTreeSet<String>,
    namespace: String,
    earlier: &'a [&'a RefEdit],
    edits: GitEdits,
    applied: Applied,
}

impl<R: GitRunner> Landing<'_, R> {
    fn warn(&mut self, warning: String) {
        self.applied.warnings.push(one_line(&warning, 1000));
    }

    fn finish(mut self) -> (GitEdits, Applied) {
        let warnings = &mut self.applied.warnings;
        if warnings.len() > MAX_WARNINGS {
            let more = count(warnings.drain(MAX_WARNINGS..).count(), "more ref");
            warnings.push(format!("{more} did not land; see {}/", self.namespace));
        }
        (self.edits, self.applied)
    }

    fn set(&mut self, name: &str, object: &str) {
        let old = self.refs.get(name).cloned();
        if old.as_deref() != Some(object) {
            self.edits.refs.push(RefEdit { name: name.into(), old, new: Some(object.into()) });
            self.refs.insert(name, object);
        }
    }

    /// Keeps `object` among the run's own refs, and returns the ref's whole name.
    fn keep(&mut self, name: &str, object: &str) -> Option<String> {
        let name = format!("{}/{name}", self.namespace);
        let has_room = self.refs.get(&name).is_some() || self.refs.has_room_for(&name);
        if !(has_room && is_valid(&name) && self.present.contains(object)) {
            return None;
        }
        self.set(&name, object);
        Some(name)
    }

    /// Whether an earlier apply of this run has put the ref where it is.
    fn is_ours(&self, name: &str) -> bool {
        let last = self.earlier.iter().rfind(|edit| edit.name == name);
        last.is_some_and(|edit| edit.new.as_ref() == self.refs.get(name))
    }

    /// Moves the starting branch forward, with the index. Returns what stands in the way, if anything does.
    async fn advance(&mut self, tip: &Tip) -> Result<Option<String>> {
        let current = self.refs.get(&tip.name).cloned();
        if current.as_ref() == Some(&tip.object) {
            return Ok(None);
        }
        if tip.objection.is_some() {
            return Ok(tip.objection.clone());
        }
        if current != tip.start && !self.is_ours(&tip.name) {
            return Ok(Some("it has moved here too".into()));
        }
        let base = match current {
            Some(commit) => {
                if self.git.ask(&["merge-base", "--is-ancestor", &commit, &tip.object]).await?.is_none() {
                    return Ok(Some("it would drop commits that are here".into()));
                }
                commit
            }
            None => self.git.text(&["hash-object", "-t", "tree", "/dev/null"]).await?,
        };

        let committed = differences(self.git, &base, &tip.object).await?;
        let staged = Staged::read(self.git, &committed).await?;
        if !staged.unmerged.is_empty() {
            return Ok(Some(format!(
                "the index has a conflict in {}",
                list(&Vec::from_iter(staged.unmerged))
            )));
        }
        let mut restaged = Vec::new();
        for edit in committed {
            let old = staged.entries.get(&edit.path).cloned();
            if old == edit.new {
                continue;
            }
            // If the entry stayed, the user's next commit would take back the agent's.
            if old != edit.old {
                restaged.push(edit.path.clone());
            }
            let was_skipped = staged.skipped.contains(&edit.path);
            self.edits.index.push(IndexEdit { old, was_skipped, ..edit });
        }
        if !restaged.is_empty() {
            self.warn(format!(
                "what was staged for {} gave way to the agent's commits; an undo stages it again",
                list(&restaged)
            ));
        }
        self.set(&tip.name, &tip.object);
        Ok(None)
    }

    /// Makes a new branch or tag. Returns what stands in the way, if anything does.
    fn create(&mut self, tip: &Tip) -> Option<String> {
        let name = &tip.name;
        if self.refs.get(name) == Some(&tip.object) {
            return None;
        }
        if tip.objection.is_some() {
            return tip.objection.clone();
        }
        let short = name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/tags/"));
        let (Some(short), None) = (short, &tip.start) else {
            return Some("only the starting branch moves".into());
        };
        // A tag `main` or a branch `origin/main` would change what that name means in the user's commands.
        let shadows_a_ref = short == "HEAD"
            || ["refs", "refs/heads", "refs/tags", "refs/remotes"].iter().any(|kind| {
                let other = format!("{kind}/{short}");
                self.refs.get(&other).is_some()
                    && !self.edits.refs.iter().any(|edit| edit.name == other && edit.old.is_none())
            });
        let is_free = self.refs.has_room_for(name) && !shadows_a_ref;
        if !is_free && (!self.is_ours(name) || self.refs.is_checked_out(name)) {
            return Some("that name is in use".into());
        }
        self.set(name, &tip.object);
        None
    }
}

fn is_valid(name: &str) -> bool {
    gix_validate::reference::name(name.into()).is_ok()
}

/// A run's id may have dots where a ref may not.
fn namespace_of(run: &str) -> String {
    let namespace = format!("refs/shotclock/{run}");
    if is_valid(&namespace) { namespace } else { namespace.replace('.', "%2E") }
}

/// Those of `objects` that the repository has.
async fn present_objects(
    git: &UserGit<'_, impl GitRunner>,
    objects: impl Iterator<Item = &String>,
) -> Result<BTreeSet<String>> {
    let mut names = String::new();
    for object in objects.filter(|object| object.bytes().all(|byte| byte.is_ascii_hexdigit())) {
        names += &format!("{object}\n");
    }
    // The line for a missing object has a second word, so it equals no name.
    let listing = git.output(&["cat-file", "--batch-check=%(objectname)"], names.into()).await?;
    Ok(String::from_utf8_lossy(&listing).lines().map(str::to_owned).collect())
}

/// The entries that differ between two commits or trees.
async fn differences(git: &UserGit<'_, impl GitRunner>, from: &str, to: &str) -> Result<Vec<IndexEdit>> {
    let args =
        ["diff-tree", "-r", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none", from, to, "--"];
    let listing = git.output(&args, Vec::new()).await?;
    let entry = |mode: &str, object: &str| (mode != "000000").then(|| format!("{mode} {object}"));
    let mut edits = Vec::new();
    let mut fields = listing.split(|byte| *byte == 0);
    while let (Some(summary), Some(path)) = (fields.next(), fields.next()) {
        let summary = String::from_utf8_lossy(summary);
        let words: Vec<_> = summary.trim_start_matches(':').split(' ').collect();
        if let [old_mode, new_mode, old_object, new_object, _status] = words[..] {
            let path = Path::new(OsStr::from_bytes(path)).into();
            edits.push(IndexEdit {
                path,
                old: entry(old_mode, old_object),
                new: entry(new_mode, new_object),
                was_skipped: false,
            });
        }
    }
    Ok(edits)
}
