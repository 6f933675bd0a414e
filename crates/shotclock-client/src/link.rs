//! What a run and its server say to each other, under `/v1/links`.

use serde::{Deserialize, Serialize};
use shotclock_core::command::Command;

use crate::approval_link::ApprovalSigner;
use crate::control::Answer;

/// Asks the server to keep a copy of a run.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hello {
    /// The token of every later request, good for this run alone.
    pub key: String,
    pub job: String,
    pub first_line: String,
    pub longest_seconds: u64,
}

/// How much of the journal is on the server's disk.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub seq: u64,
    pub head: String,
    pub linker: Option<ApprovalSigner>,
}

/// The answers to earlier commands. The server replies once it has something new, or after a while.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Poll {
    /// `None` for a command that found the run between runners.
    pub answers: Vec<(String, Option<Answer>)>,
    pub cancels: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Orders {
    /// Each comes again, under the same id, until it is answered.
    pub commands: Vec<(String, Command)>,
    pub cancels: usize,
}

/// What has gone wrong after the journal's end.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Afterword {
    pub warning: String,
}
