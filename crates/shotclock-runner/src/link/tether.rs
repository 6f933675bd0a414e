//! What a server knows about a run that is not on its machine.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use shotclock_store::RunFolder;

use crate::json_file;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tether {
    /// The server starts its pods. Otherwise it only keeps a copy of what is reported.
    pub is_ours: bool,
    /// Of the token that its link has.
    pub fingerprint: Option<String>,
    /// How often it has been cancelled since it last came to rest.
    pub cancels: usize,
    pub launch: Option<Launch>,
}

/// The latest pod.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// Of the Kubernetes Job.
    pub name: String,
    pub at: Timestamp,
    /// The cluster has accepted the Job.
    pub is_made: bool,
}

impl Tether {
    fn file(folder: &RunFolder) -> PathBuf {
        folder.private.join("tether.json")
    }

    pub fn of(folder: &RunFolder) -> Option<Self> {
        json_file::read(&Self::file(folder))
    }

    pub fn save(&self, folder: &RunFolder) -> shotclock_store::Result<()> {
        json_file::write(&Self::file(folder), self)
    }
}
