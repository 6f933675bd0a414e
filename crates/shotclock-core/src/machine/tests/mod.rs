//! The rules, in virtual time.

mod background;
mod caps;
mod clocks;
mod follow_ups;
mod judging;
mod model;
mod people;
mod properties;
mod resources;
mod resuming;
mod retries;
mod services;
mod sim;

use std::time::Duration;

use self::sim::{Sim, call, failed, job, result};
use super::{Action, Briefing, Handover, Input, JudgeScope, Machine, Verdict, feedback_text};
use crate::agent::{AgentEvent, Call, CallResult, Failure, Json, Reply, Request, Subject, Task, Turn};
use crate::approval::Decision;
use crate::command::{Command, CommandError};
use crate::journal::{Check, Event, Purpose};
use crate::ledger::Ledger;
use crate::outcome::{Ending, Exit, Reason};
use crate::usage::Usage;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
