//! From a draft to a job: every check and default that needs no file system, in their order.

use toml::Table;

use super::draft::Draft;
use super::error::{JobError, KeyError};
use super::keys::{Setting, table};
use super::kind::Kind;
use super::sections::fallback::Fallback;
use super::sections::job::Job;
use super::sections::other_agent::OtherAgent;
use super::sections::review::Review;
use super::{abilities, checks, defaults, isolation};

/// A job that has passed its checks. Its paths are still as they were written.
#[derive(Debug, PartialEq)]
pub struct Resolved {
    pub job: Job,
    /// What had to be adjusted, or has no effect.
    pub warnings: Vec<String>,
}

impl Draft {
    /// Checks the job and fills in its defaults.
    pub fn resolve(&self) -> Result<Resolved, JobError> {
        let mut job = read(self).map_err(|error| self.locate(error))?;
        let mut warnings = defaults::fill(self, &mut job);
        Review::check(self, &job)?;
        warnings.extend(Fallback::check(self, &job)?);
        Ok(Resolved { job, warnings })
    }
}

fn read(draft: &Draft) -> Result<Job, KeyError> {
    let mut written = table::normalize(draft.table(), Job::SHAPE)?;
    checks::required_keys(draft)?;
    OtherAgent::prepare_all(&mut written)?;
    let mut job: Job = table::deserialize(written.clone())?;
    if let Some(preset) = needed_preset(&job, &written) {
        job.agent.kind = preset;
        table::insert(&mut written, Job::SHAPE, "agent.kind", preset.to_string().into());
    }

    table::check_support(&written, Job::SHAPE, job.agent.kind)?;
    abilities::check_agent(&job)?;
    abilities::check_approvals(&job)?;
    table::check_above_zero(&written, Job::SHAPE)?;
    checks::limits(draft, &job.limits)?;
    checks::judging(&job)?;
    checks::path_lists(&job)?;
    checks::setup(&job)?;
    checks::services(&job)?;
    checks::env(&job.env)?;
    checks::delivery(&job.deliver)?;
    checks::sandbox(&job.sandbox)?;
    isolation::settle(&mut job)?;
    Ok(job)
}

/// The preset for an `acp` agent's program, if the job asks for more than plain `acp` can honour.
fn needed_preset(job: &Job, written: &Table) -> Option<Kind> {
    if job.agent.kind != Kind::Acp {
        return None;
    }
    let preset = Kind::preset_for(job.agent.command.first()?)?;
    let asks_for_more =
        job.agent.api_key_env.is_some() || table::check_support(written, Job::SHAPE, Kind::Acp).is_err();
    asks_for_more.then_some(preset)
}
