//! When another agent takes a run over, and what that begins.

use serde::{Deserialize, Serialize};

use crate::job::{Ability, Agent, Job, Kind, Login, Trigger};
use crate::ledger::Ledger;
use crate::outcome::{Ending, Outcome, Reason, word};
use crate::resumption::check_budget;
use crate::views::record::Record;

/// The start of any attempt but a run's first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptStart {
    /// The index of the job's `[[fallback]]` entry. It is absent when a person has changed `[agent]`.
    pub entry: Option<usize>,
    pub agent: Kind,
    pub model: Option<String>,
    pub effort: Option<String>,
    #[serde(default, deserialize_with = "word::known")]
    pub login: Option<Login>,
    /// Whether the agent goes on in the session of the attempt before.
    pub keeps_session: bool,
    /// How the run would have ended. It is absent when a person has changed `[agent]`.
    pub after: Option<Ending>,
}

impl AttemptStart {
    /// `entry` has made `next` the agent, where the run would have had `ending` under `last`.
    pub fn by_fallback(
        entry: usize,
        last: &Agent,
        next: &Agent,
        login: Option<Login>,
        ending: Ending,
    ) -> Self {
        let start = Self::by_hand(Some(last.kind), next, login);
        let keeps_session = start.keeps_session && is_the_same_program(last, next);
        Self { entry: Some(entry), keeps_session, after: Some(ending), ..start }
    }

    /// A person has made `next` the agent of a run whose last was of the kind `last`.
    pub fn by_hand(last: Option<Kind>, next: &Agent, login: Option<Login>) -> Self {
        Self {
            entry: None,
            agent: next.kind,
            model: next.model.clone(),
            effort: next.effort.clone(),
            login,
            keeps_session: last == Some(next.kind) && next.kind.can(Ability::Session),
            after: None,
        }
    }

    pub fn describe_agent(&self) -> String {
        describe_agent(self.agent, self.model.as_deref(), self.effort.as_deref())
    }
}

/// Some kinds stand for many programs, whose sessions mean nothing to each other.
pub fn is_the_same_program(one: &Agent, other: &Agent) -> bool {
    one.kind == other.kind
        && match one.kind {
            Kind::Script => one.script == other.script,
            Kind::Acp => one.command == other.command && one.url == other.url,
            _ => true,
        }
}

/// Such as `claude (opus, high effort)`.
pub fn describe_agent(kind: Kind, model: Option<&str>, effort: Option<&str>) -> String {
    let effort = effort.map(|effort| format!("{effort} effort"));
    let details: Vec<String> = model.map(Into::into).into_iter().chain(effort).collect();
    if details.is_empty() { kind.to_string() } else { format!("{kind} ({})", details.join(", ")) }
}

/// The entry that takes over from a run that would have `ending`, if one does.
pub fn next_entry(
    job: &Job,
    ledger: &Ledger,
    record: &Record,
    bytes_written: u64,
    ending: &Ending,
) -> Option<usize> {
    let entry = entry_for(job, ledger, ending)?;
    check_budget(&job.limits, record, bytes_written).ok()?;
    let time_left = job.limits.total.0.saturating_sub(record.spent());
    job.validate.min_remaining.0.is_none_or(|minimum| time_left >= minimum).then_some(entry)
}

/// The first unused entry that lists the cause of `ending`, whatever is left of the budgets.
pub(crate) fn entry_for(job: &Job, ledger: &Ledger, ending: &Ending) -> Option<usize> {
    let trigger = trigger_of(ending)?;
    let mut entries = job.fallback.iter().enumerate();
    entries.position(|(index, entry)| entry.on.contains(&trigger) && !ledger.attempts.has_used(index))
}

fn trigger_of(ending: &Ending) -> Option<Trigger> {
    // An agent that was told to wrap up has failed for want of time, whatever the ending is called.
    if matches!(ending.stopped_by, Some(Reason::Total | Reason::Iteration)) {
        return None;
    }
    Some(match (ending.outcome, ending.reason?) {
        (Outcome::Invalid, Reason::Attempts) => Trigger::Invalid,
        (_, Reason::Quota) => Trigger::Quota,
        (_, Reason::Provider) => Trigger::Provider,
        (_, Reason::Auth) => Trigger::Auth,
        (_, Reason::Crashed) => Trigger::Crashed,
        (_, Reason::Failed) => Trigger::Failed,
        (_, Reason::GaveUp) => Trigger::GaveUp,
        (_, Reason::FirstByte) => Trigger::FirstByte,
        (_, Reason::Idle) => Trigger::Idle,
        (_, Reason::Repeats) => Trigger::Repeats,
        _ => return None,
    })
}
