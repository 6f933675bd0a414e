//! What a judgement is asked for, and what it can find.

use crate::journal::{Check, ValidReport};
use crate::outcome::Ending;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JudgeScope {
    /// Copy the output and run every check.
    Everything,
    /// Copy the output and look for tampering, for an iteration that cannot win.
    KeepOnly,
    /// Compare the protected paths once more, after a pass and the teardown.
    Protected,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Passed(Option<ValidReport>),
    /// A defect in the output: the only verdict that can earn a retry.
    Failed {
        check: Check,
        message: String,
    },
    /// The check was stopped before it finished. `output` is what it had printed.
    Interrupted {
        check: Check,
        output: String,
    },
    GaveUp(String),
    /// Names what changed.
    Tampered(String),
    /// The runner could not judge.
    Broken(Ending),
}
