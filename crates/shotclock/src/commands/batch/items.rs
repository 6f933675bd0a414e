//! The job of each of a batch's runs, from the files that the command names.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use shotclock_core::batch::{Item, MAX_ROWS_BYTES, Template, TemplateError};
use shotclock_core::job::{Draft, JobError, MAX_PROMPT_BYTES, Override};
use shotclock_runner::batch::BatchError;
use shotclock_runner::with_home;
use shotclock_store::text_file;

use crate::args::BatchArgs;
use crate::commands::run::read_draft;
use crate::remedy;

pub struct Items {
    pub template: Template,
    rows_file: PathBuf,
    budget: Option<f64>,
}

impl Items {
    pub fn read(args: &BatchArgs) -> Result<Self> {
        let mut job = read_draft(&args.job)?;
        for (key, value) in &args.set {
            job.set(Override::assignment("--set", key, value));
        }
        job.default_limits_from(std::env::vars_os());
        // The template has to see which columns the prompt uses.
        inline_prompt_file(&mut job, |text| text.contains("{{").then(|| text.into()));

        let rows = args.each.as_deref().map(read_rows).transpose()?;
        job.sources.extend(args.each.clone().filter(|path| path.is_file()));
        let rows_file = args.each.clone().unwrap_or_default();
        let template = Template::new(job, args.vary.clone(), args.repeat.get(), rows.as_deref());
        let template = template.map_err(|error| match error {
            TemplateError::TooManyRuns | TemplateError::SetTwice(_) => anyhow!(error),
            TemplateError::NoRows(_) => anyhow!("{error}; give their file with --each"),
            _ => anyhow!("{}: {error}", rows_file.display()),
        })?;
        Ok(Self { template, rows_file, budget: args.budget })
    }

    /// Calls `visit` with each item and its job. A mistake in a job is reported with the row that it came from.
    pub fn each(&self, mut visit: impl FnMut(Item, Draft) -> Result<()>) -> Result<()> {
        for index in 0..self.template.len() {
            let job = self.job_of(&self.template.item(index)).map_err(Into::into);
            let visited = job.and_then(|job| visit(self.template.item(index), job));
            visited.map_err(|error| self.with_place(&self.template.item(index), error))?;
        }
        Ok(())
    }

    fn job_of(&self, item: &Item) -> Result<Draft, JobError> {
        let mut job = self.template.job_of(item, "--vary", "--each")?;
        inline_prompt_file(&mut job, |text| Template::fill_prompt(item, text));
        job.join_batch(self.budget.map(|budget| ("--budget", budget)));
        Ok(job)
    }

    fn with_place(&self, item: &Item, error: anyhow::Error) -> anyhow::Error {
        let error = match error.downcast() {
            Ok(BatchError::Job(error)) => error.into(),
            Ok(error) => return error.into(),
            Err(error) => error,
        };
        let row =
            self.template.line_of(item).map(|line| format!("{}, line {line}", self.rows_file.display()));
        let varied = item.vary.iter().map(|(key, value)| format!("{key}={value}"));
        let place = row.into_iter().chain(varied).collect::<Vec<_>>().join(", ");
        if place.is_empty() || !error.is::<JobError>() {
            return error;
        }
        anyhow!("with {place}: {}", remedy::message(&error))
    }
}

fn read_rows(path: &Path) -> Result<String> {
    let text = if path == Path::new("-") {
        text_file::read_from(io::stdin(), MAX_ROWS_BYTES)
    } else {
        text_file::read(path, MAX_ROWS_BYTES)
    };
    text.map_err(|error| anyhow!("cannot read {}: {error}", path.display()))
}

/// Puts what `edit` makes of the prompt's file in the job. A file that cannot be read is left to the job's check.
fn inline_prompt_file(job: &mut Draft, edit: impl FnOnce(&str) -> Option<String>) {
    let Some(name) = job.text("prompt_file").filter(|_| !job.has("prompt")) else { return };
    let path = job.base("prompt_file").join(with_home(Path::new(name)));
    if path.is_file()
        && let Ok(text) = text_file::read(&path, MAX_PROMPT_BYTES)
        && let Some(prompt) = edit(&text)
    {
        job.inline_prompt(&prompt);
        job.sources.push(path);
    }
}
