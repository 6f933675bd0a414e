//! The link that lets whoever has it decide one request. It is spent when that request is decided.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_core::record::Record;
use shotclock_store::{Home, RunFolder};

use crate::{json_file, keys};

/// What links are made from: for every run of a server, or for one alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Linker {
    pub public_url: String,
    pub key: String,
}

impl Linker {
    /// `folder` is the server's own, or a run's private one.
    pub fn file_in(folder: &Path) -> PathBuf {
        folder.join("approval-link.json")
    }

    /// The one that the server of a linked run has handed it, or else that of a server on this home.
    pub(crate) fn find(home: &Home, folder: &RunFolder, record: &Record) -> Option<Self> {
        let of_the_server = || json_file::read::<Self>(&Self::file_in(&home.server_folder()));
        json_file::read(&Self::file_in(&folder.private)).or_else(|| Some(of_the_server()?.for_run(record)))
    }

    /// An id can be used again once its run is pruned, so the start is signed too.
    pub fn for_run(&self, record: &Record) -> Self {
        Self { key: keys::sign(&self.key, &[&record.run, &record.started.to_string()]), ..self.clone() }
    }

    pub fn signature(&self, approval: &str) -> String {
        keys::sign(&self.key, &[approval])
    }

    pub(crate) fn url(&self, run: &str, approval: &str) -> String {
        format!("{}/decide/{run}/{approval}/{}", self.public_url, self.signature(approval))
    }
}
