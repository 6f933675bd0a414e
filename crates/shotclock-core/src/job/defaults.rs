//! The defaults that depend on other keys.

use std::time::Duration;

use super::draft::Draft;
use super::kind::{Ability, Kind};
use super::sections::job::Job;
use super::sections::limits::Limits;
use super::sections::sandbox::Mode;
use super::sections::validate::Report;
use crate::time::Allowance;

/// The most that a default of a tenth of the budget comes to.
const MAX_MARGIN: Duration = Duration::from_mins(5);

/// Returns warnings about what had to be adjusted, or has no effect.
pub(super) fn fill(draft: &Draft, job: &mut Job) -> Vec<String> {
    if !draft.has("validate.min_remaining") {
        job.validate.min_remaining = margin_of(job.limits.total.0);
    }
    // A machine's default that leaves this job no time gives way. The job's own has been refused.
    if !draft.has("limits.wrap_up") || job.limits.wraps_up_at_once() {
        job.limits.wrap_up = margin_of(job.limits.budget());
    }
    if job.agent.kind == Kind::Command {
        turn_off_for_command(draft, job);
    }
    if let Some(report) = &mut job.report
        && report.file.file_name().is_none()
    {
        report.file = if report.schema.is_some() { Report::JSON_FILE } else { Report::TEXT_FILE }.into();
    }

    let mut warnings = Vec::new();
    if job.sandbox.mode != Mode::Full && !job.sandbox.allow_hosts.is_empty() {
        let mode = job.sandbox.mode;
        warnings.push(format!("sandbox.allow_hosts limits nothing: in mode `{mode}` the network is open"));
    }
    if job.approvals.gates() && !job.agent.kind.can(Ability::SubmitsAll) {
        let kind = job.agent.kind;
        warnings.push(format!(
            "the approval rules see only the calls that this `{kind}` agent chooses to ask about"
        ));
    }
    warnings.extend(keep_idle_below_total(draft, &mut job.limits));
    warnings
}

/// A tenth of `budget`, in whole milliseconds so that the stored job reads back the same.
fn margin_of(budget: Duration) -> Allowance {
    let millis = (budget / 10).min(MAX_MARGIN).as_millis();
    Allowance(Some(Duration::from_millis(millis as u64)))
}

/// A plain program may be silent for as long as it likes, reports no calls and takes no messages.
fn turn_off_for_command(draft: &Draft, job: &mut Job) {
    let limits = &mut job.limits;
    if !draft.has("limits.first_byte") {
        limits.first_byte = Allowance::OFF;
    }
    if !draft.has("limits.idle") {
        limits.idle = Allowance::OFF;
    }
    limits.tool = Allowance::OFF;
    limits.background = Allowance::OFF;
    limits.provider = Allowance::OFF;
    limits.wrap_up = Allowance::OFF;
    limits.repeats = 0;
    job.steer.max = 0;
}

/// Lowers an idle limit that could never be reached. Returns a warning if the job had set it.
fn keep_idle_below_total(draft: &Draft, limits: &mut Limits) -> Option<String> {
    let Limits { idle, total, .. } = *limits;
    if idle.0? < total.0 {
        return None;
    }
    limits.idle = Allowance(Some(total.0 / 2));
    if !draft.has("limits.idle") {
        return None;
    }
    Some(format!("limits.idle ({idle}) is not below limits.total ({total}); using {}", limits.idle))
}
