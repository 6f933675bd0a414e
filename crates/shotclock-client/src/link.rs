//! What a run and its server say to each other, under `/v1/links`.

use serde::{Deserialize, Serialize};
use shotclock_core::command::Command;

use crate::approval_link::ApprovalSigner;
use crate::control::Answer;

/// Asks the server to keep a copy of a run.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registration {
    /// The token of every later request, good for this run alone.
    pub key: String,
    /// The redacted `job.toml`.
    pub job: String,
    /// The journal's first line, which names the run.
    pub first_line: String,
    /// How long the run can last, and so how long the server waits for a silent one.
    pub longest_seconds: u64,
}

/// How much of the journal is on the server's disk.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub seq: u64,
    pub head: String,
    /// What the run signs its approval links with, if the server has a public address.
    #[serde(rename = "linker")]
    pub signer: Option<ApprovalSigner>,
}

/// The answers to earlier commands. The server replies once it has something new, or after a while.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Poll {
    /// `None` for a command that found the run between runners.
    pub answers: Vec<(String, Option<Answer>)>,
    /// How many cancels the run knows of.
    pub cancels: usize,
}

/// The server's reply to a [`Poll`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Orders {
    /// Each comes again, under the same id, until it is answered.
    pub commands: Vec<(String, Command)>,
    /// How often the run has been cancelled since it last came to rest.
    pub cancels: usize,
}

/// What has gone wrong after the journal's end.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LateWarning {
    pub warning: String,
}

/// All that a pod's run has cost. The server answers with its batch's balance.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spent {
    pub cost_usd: f64,
}
