//! What a run has done with each of its branches. It is part of the stored format, so its fields keep their names.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shotclock_store::{At, PrivateDir, Result, create_private_dir, json_file, sync_dir, write_durably};

/// One branch of the run's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Log {
    pub local: Progress,
    pub place: Option<Place>,
}

/// Where the branch is pushed to. It is fixed before the agent starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Place {
    /// `deliver.push`, without a login.
    pub written: String,
    /// Without a login.
    pub url: String,
    /// The starting commit, which the remote has.
    pub start: String,
    /// The branch that the run started on, if the remote has one of that name.
    pub start_branch: Option<String>,
    pub progress: Progress,
    pub proposal: Option<Proposal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Proposal {
    pub url: String,
    /// The commit that the pull request's text is about.
    pub commit: String,
}

/// How far the branch has got in one repository.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The run's last commit that is known to have arrived.
    pub arrived: Option<Commit>,
    /// One that was on its way.
    pub sent: Option<Commit>,
}

/// A commit of the run's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Commit {
    pub id: String,
    pub parent: Option<String>,
    /// The tree of the start.
    pub start: String,
    /// The part of the run that took that start. A later one may have the same tree, and lack the earlier change.
    #[serde(default)]
    pub start_part: usize,
    /// The tree of the start plus the change. The commit's own also has what others have added to the branch.
    pub result: String,
}

/// Where a branch of the run's stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub name: String,
    pub commit: String,
    pub is_pushed: bool,
    pub is_local: bool,
    pub pull_request: Option<String>,
}

/// The latest branch that was pushed, or else the latest. `None` if the run has none.
pub fn standing(private: &PrivateDir) -> Result<Option<Standing>> {
    Ok(standings(private)?.max_by_key(|standing| standing.is_pushed))
}

/// Every branch of the run's, the latest last.
pub fn standings(private: &PrivateDir) -> Result<impl Iterator<Item = Standing>> {
    Ok(read(private)?.into_iter().filter_map(|(name, log)| log.standing(name)))
}

impl Log {
    pub fn load(private: &PrivateDir, name: &str) -> Result<Self> {
        Ok(read(private)?.into_iter().find(|(other, _)| other == name).unwrap_or_default().1)
    }

    pub fn save(&self, private: &PrivateDir, name: &str) -> Result<()> {
        let mut all = read(private)?;
        all.retain(|(other, _)| other != name);
        all.push((name.into(), self.clone()));
        create_private_dir(&private.branch())?;
        sync_dir(private.path())?;
        let file = file(private);
        write_durably(&file, &serde_json::to_vec(&all).at("write", &file)?)
    }

    pub fn pushed(&self) -> Option<&Commit> {
        self.place.as_ref()?.progress.arrived.as_ref()
    }

    fn standing(&self, name: String) -> Option<Standing> {
        Some(Standing {
            name,
            commit: self.pushed().or(self.local.arrived.as_ref())?.id.clone(),
            is_pushed: self.pushed().is_some(),
            is_local: self.local.arrived.is_some(),
            pull_request: self.place.as_ref().and_then(|place| Some(place.proposal.as_ref()?.url.clone())),
        })
    }
}

impl Progress {
    pub fn arrive(&mut self, commit: Commit) {
        self.arrived = Some(commit);
        self.sent = None;
    }
}

fn file(private: &PrivateDir) -> PathBuf {
    private.branch().join("log.json")
}

/// Each branch by its name, the latest last.
fn read(private: &PrivateDir) -> Result<Vec<(String, Log)>> {
    Ok(json_file::read(&file(private))?.unwrap_or_default())
}
