//! The machine in virtual time, and the rows as people save them.

mod holds;
mod properties;
mod rows;
mod template;

use jiff::Timestamp;

use super::*;
use crate::outcome::{Outcome, Reason};

fn lane(provider: &str) -> Lane {
    Lane { provider: provider.into(), folder: None }
}

fn minute(minutes: i64) -> Timestamp {
    Timestamp::from_second(60 * minutes).unwrap()
}

fn rest(outcome: Outcome, reason: Option<Reason>, started: Timestamp, ended: Timestamp) -> Rest {
    let has_passed = outcome.is_fine();
    Rest { outcome: Some(outcome), reason, has_passed, started, ended: Some(ended), resets: None }
}
