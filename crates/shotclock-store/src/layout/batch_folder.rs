//! One batch on disk. Its runs are ordinary ones, and have their own folders.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::error::{At, Result};
use crate::json_file;

/// The paths of one batch. They are among the private folders, since its jobs are not redacted.
#[derive(Clone, Debug)]
pub struct BatchFolder {
    pub id: String,
    pub dir: PathBuf,
}

/// What was asked when a batch was last started or carried on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BatchSettings {
    /// How many times that has been, from 1.
    pub round: u32,
    pub jobs: usize,
    pub budget_usd: Option<f64>,
    pub site: BatchSite,
    /// What tells a repeat of the request to a server.
    pub request: Option<BatchRequest>,
}

/// Where a batch's runs start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BatchSite {
    /// As children of the command.
    Here,
    /// From a server's queue, on its own machine.
    Queue,
    /// From a server's queue, in pods.
    Pods,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchRequest {
    pub digest: String,
    pub idempotency_key: Option<String>,
}

/// Held by the one process that starts a batch's runs. The kernel lets go of it however that dies.
#[derive(Debug)]
pub struct BatchLock {
    _dir: File,
}

impl BatchFolder {
    /// Writing this file is what puts a round in force.
    pub fn settings_file(&self) -> PathBuf {
        self.dir.join("batch.json")
    }

    /// `None` for a batch that was never accepted, or has been removed.
    pub fn settings(&self) -> Result<Option<BatchSettings>> {
        json_file::read(&self.settings_file())
    }

    /// Each item's number, by a digest of the item.
    pub fn numbers(&self) -> PathBuf {
        self.dir.join("numbers.json")
    }

    /// How each run has ended, which outlasts the run.
    pub fn endings(&self) -> PathBuf {
        self.dir.join("endings.jsonl")
    }

    pub(crate) fn spending(&self) -> PathBuf {
        self.dir.join("spending")
    }

    /// When a run last ended, or else when the batch was accepted.
    pub fn last_written(&self) -> Option<SystemTime> {
        [self.endings(), self.dir.clone()]
            .iter()
            .filter_map(|path| path.metadata().ok()?.modified().ok())
            .max()
    }

    pub fn round(&self, number: u32) -> RoundFolder {
        RoundFolder(self.dir.join(format!("round-{number}")))
    }

    /// `None` if another process holds it.
    pub fn try_lock(&self) -> Result<Option<BatchLock>> {
        let dir = File::open(&self.dir).at("lock", &self.dir)?;
        match dir.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => locked.at("lock", &self.dir).map(|()| Some(BatchLock { _dir: dir })),
        }
    }

    pub fn is_live(&self) -> bool {
        File::open(&self.dir).is_ok_and(|dir| matches!(dir.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

/// What belongs to one round of a batch.
#[derive(Clone, Debug)]
pub struct RoundFolder(PathBuf);

impl RoundFolder {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Each item's job.
    pub fn items(&self) -> PathBuf {
        self.0.join("items.jsonl")
    }

    /// The files that came over the API for every item.
    pub fn shared_files(&self) -> PathBuf {
        self.0.join("files.json")
    }

    /// Where an item's files are unpacked while it is checked.
    pub fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    pub fn progress(&self) -> PathBuf {
        self.0.join("progress.json")
    }

    /// An empty file that asks for the round to be cancelled.
    pub fn cancel(&self) -> PathBuf {
        self.0.join("cancel")
    }
}
