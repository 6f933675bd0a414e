//! What a server knows about a run that is not on its machine.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::folder::RunFolder;
use crate::error::Result;
use crate::json_file;

/// The state of a linked run or of a pod's, kept in the private folder of its copy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RemoteRun {
    /// The server starts its pods. Otherwise it only keeps a copy of what is reported.
    pub is_ours: bool,
    /// The fingerprint of the link's token.
    pub fingerprint: Option<String>,
    /// How often it has been cancelled since it last came to rest.
    pub cancels: usize,
    pub launch: Option<PodLaunch>,
}

/// The latest pod.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PodLaunch {
    /// The name of the Kubernetes Job.
    pub name: String,
    pub at: Timestamp,
    /// The cluster has accepted the Job.
    pub is_made: bool,
}

impl RemoteRun {
    pub fn read(folder: &RunFolder) -> Result<Option<Self>> {
        json_file::read(&folder.private.remote_run())
    }

    pub fn save(&self, folder: &RunFolder) -> Result<()> {
        json_file::write(&folder.private.remote_run(), self)
    }
}
