//! The link that lets whoever has it decide one request. It is spent when that request is decided.

use serde::{Deserialize, Serialize};
use shotclock_core::views::record::Record;
use shotclock_store::{Home, RunFolder, json_file};

use crate::secrets;

/// What links are made from: for every run of a server, or for one alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalSigner {
    pub public_url: String,
    pub key: String,
}

impl ApprovalSigner {
    /// The signer that a linked run got from its server, or else that of a server on this home.
    pub fn find(home: &Home, folder: &RunFolder, record: &Record) -> shotclock_store::Result<Option<Self>> {
        if let Some(signer) = json_file::read(&folder.private.approval_signer())? {
            return Ok(Some(signer));
        }
        let servers_own = json_file::read::<Self>(&home.server_folder().approval_signer())?;
        Ok(servers_own.map(|signer| signer.for_run(record)))
    }

    /// The signer for one run. Its start is signed too, since an id can be used again once its run is pruned.
    pub fn for_run(&self, record: &Record) -> Self {
        let key = secrets::sign(&self.key, &[&record.run, &record.started.to_string()]);
        Self { public_url: self.public_url.clone(), key }
    }

    /// The secret part of the link for the request `approval`.
    pub fn signature(&self, approval: &str) -> String {
        secrets::sign(&self.key, &[approval])
    }

    pub fn url(&self, run: &str, approval: &str) -> String {
        format!("{}/decide/{run}/{approval}/{}", self.public_url, self.signature(approval))
    }
}
