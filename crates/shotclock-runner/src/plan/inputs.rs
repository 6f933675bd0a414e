//! The first half of a plan: the files and variables that a job names, and nothing of how its agents sign in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use shotclock_agents::script::Script;
use shotclock_core::job::{Draft, Job, JobError, MAX_PROMPT_BYTES, Resolved};
use shotclock_store::text_file;

use super::report::{ReportRules, SCHEMA_BYTES};
use super::{delivery, isolation, paths, variables};

pub(crate) struct Inputs {
    /// Its paths are absolute, and its prompt is inline.
    pub job: Job,
    pub warnings: Vec<String>,
    pub sources: Vec<PathBuf>,
    pub instructions: Option<String>,
    pub report: Option<Arc<ReportRules>>,
}

impl Inputs {
    pub fn read(draft: &Draft) -> Result<Self, JobError> {
        let Resolved { mut job, mut warnings } = draft.resolve()?;
        draft.check_flags(&job.agent)?;
        paths::resolve(draft, &mut job)?;
        warnings.extend(isolation::settle(draft, &mut job)?);
        let mut sources = Vec::from_iter(job.prompt_file.clone());
        sources.extend(draft.sources.iter().filter_map(|path| paths::locate(path).ok()));
        read_prompt(draft, &mut job)?;
        if let Some(path) = &job.agent.script {
            Script::parse(path, &read(draft, "agent.script", path, text_file::MAX_JOB_BYTES)?)?;
        }
        let instructions = match &job.agent.instructions {
            Some(path) => Some(read(draft, "agent.instructions", path, text_file::MAX_JOB_BYTES)?),
            None => None,
        };
        let report = read_report_rules(draft, &job)?;
        variables::check(draft, &job)?;
        delivery::check(draft, &job)?;
        Ok(Self { job, warnings, sources, instructions, report })
    }
}

/// Reads the file that `key` names.
pub(super) fn read(draft: &Draft, key: &str, path: &Path, max_bytes: usize) -> Result<String, JobError> {
    text_file::read(path, max_bytes)
        .map_err(|error| draft.mistake(key, format!("cannot read {}: {error}", path.display())))
}

fn read_prompt(draft: &Draft, job: &mut Job) -> Result<(), JobError> {
    let mut key = "prompt";
    if let Some(path) = job.prompt_file.take() {
        key = "prompt_file";
        job.prompt = read(draft, key, &path, MAX_PROMPT_BYTES)?;
    }
    if job.prompt.trim().is_empty() {
        return Err(draft.mistake(key, "the prompt is empty; say what the agent is to do"));
    }
    if job.prompt.len() > MAX_PROMPT_BYTES {
        let problem = "the prompt is larger than 16 MiB; put the bulk in a file in the workspace";
        return Err(draft.mistake(key, problem));
    }
    Ok(())
}

fn read_report_rules(draft: &Draft, job: &Job) -> Result<Option<Arc<ReportRules>>, JobError> {
    let Some(report) = &job.report else { return Ok(None) };
    let schema = match &report.schema {
        Some(path) => Some(read(draft, "report.schema", path, SCHEMA_BYTES)?),
        None => None,
    };
    let rules = ReportRules::new(schema).map_err(|error| draft.mistake("report.schema", error))?;
    Ok(Some(Arc::new(rules)))
}
