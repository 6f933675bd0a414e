//! What a command left behind.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

/// The exit code and the output of a command that has ended.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Stdout as JSON, or null.
    pub record: Value,
    /// Keeps the run's folder for as long as this is looked at.
    _scratch: Arc<TempDir>,
}

impl Ran {
    pub(crate) fn new(code: Option<i32>, stdout: String, stderr: String, scratch: Arc<TempDir>) -> Self {
        Self {
            code,
            record: serde_json::from_str(&stdout).unwrap_or_default(),
            stdout,
            stderr,
            _scratch: scratch,
        }
    }

    /// Asserts `outcome` or `outcome/reason`, and the exit code that goes with it.
    #[track_caller]
    pub fn ended(self, expected: &str) -> Self {
        let (outcome, reason) = match expected.split_once('/') {
            Some((outcome, reason)) => (outcome, Some(reason)),
            None => (expected, None),
        };
        let code = match outcome {
            "succeeded" | "skipped" => 0,
            "invalid" => 1,
            "agent_error" => 3,
            "over_budget" => 4,
            "blocked" => 5,
            "undelivered" => 6,
            "timed_out" => 124,
            "runner_error" => 125,
            "cancelled" => 130,
            other => panic!("{other} is not an outcome"),
        };
        assert_eq!(self.record["outcome"].as_str(), Some(outcome), "{self:?}");
        assert_eq!(self.record["reason"].as_str(), reason, "{self:?}");
        assert_eq!(self.code, Some(code), "{self:?}");
        self
    }

    /// Asserts that the run has parked, with the exit code that goes with that.
    #[track_caller]
    pub fn parked(self) -> Self {
        assert_eq!(self.record["state"], "parked", "{self:?}");
        assert_eq!(self.code, Some(75), "{self:?}");
        self
    }

    /// Asserts exit code 2, with each of `hints` on stderr.
    #[track_caller]
    pub fn refused(self, hints: &[&str]) {
        assert_eq!(self.code, Some(2), "{self:?}");
        assert!(self.stdout.is_empty(), "{self:?}");
        for hint in hints {
            assert!(self.stderr.contains(hint), "no {hint:?} in {self:?}");
        }
    }

    /// A text field of the record.
    #[track_caller]
    pub fn text(&self, field: &str) -> &str {
        self.record[field].as_str().unwrap_or_else(|| panic!("no {field} in {self:?}"))
    }

    /// Whether one of the record's warnings contains `text`.
    pub fn warned(&self, text: &str) -> bool {
        self.record["warnings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|warning| warning.as_str().unwrap().contains(text))
    }

    /// The run's folder.
    pub fn dir(&self) -> &Path {
        Path::new(self.text("dir"))
    }

    /// A file of the run's folder.
    #[track_caller]
    pub fn file(&self, path: &str) -> String {
        let bytes = std::fs::read(self.dir().join(path))
            .unwrap_or_else(|error| panic!("cannot read {path}: {error}\n{self:?}"));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// What the checks of the last iteration printed, without the headings that repeat their commands.
    #[track_caller]
    pub fn check_output(&self) -> String {
        let log = self.file(&format!("iterations/{}/check.log", self.record["iterations"]));
        log.split_inclusive('\n').filter(|line| !line.starts_with("== ")).collect()
    }

    /// Whether the run's change has been applied to the workspace.
    pub fn is_applied(&self) -> bool {
        self.record["delivery"]["applied"] == true
    }

    /// Every line of the journal, which must all be JSON and be numbered without a gap.
    #[track_caller]
    pub fn journal(&self) -> Vec<Value> {
        let entries: Vec<Value> =
            self.file("events.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for (entry, seq) in entries.iter().zip(1..) {
            assert_eq!(entry["seq"], seq, "the journal's lines are not numbered in order");
        }
        entries
    }

    /// The journal's events of one type.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.journal().into_iter().filter(|entry| entry["type"] == kind).collect()
    }

    /// Why each message was sent.
    pub fn messages(&self) -> Vec<String> {
        self.events("message_sent")
            .iter()
            .map(|message| message["purpose"].as_str().unwrap().to_owned())
            .collect()
    }

    /// What each tool call gave back.
    pub fn tool_outputs(&self) -> Vec<String> {
        self.events("tool_ended")
            .iter()
            .map(|result| result["output"].as_str().unwrap().trim_end().to_owned())
            .collect()
    }
}

impl fmt::Debug for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "exit {:?}\n--- stdout\n{:.4000}\n--- stderr\n{:.6000}",
            self.code, self.stdout, self.stderr
        )
    }
}
