//! `shotclock run`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use shotclock_core::job::{Draft, Override, PROMPT_BYTES};
use shotclock_core::outcome::Outcome;
use shotclock_core::record::{Record, State};
use shotclock_core::time::exact;
use shotclock_runner::{Plan, Run, text_file};
use shotclock_sandbox::Side;
use shotclock_store::Home;

use super::print_json;
use crate::args::RunArgs;
use crate::view::live::Live;
use crate::view::{self, summary};

/// `EX_TEMPFAIL`.
const PARKED: u8 = 75;

pub fn run(args: RunArgs) -> Result<ExitCode> {
    let plan = Plan::new(&draft(&args)?)?;
    if args.dry_run {
        return dry_run(&plan, args.json).map(|()| ExitCode::SUCCESS);
    }
    execute(Run::create(&Home::locate()?, plan, args.name.as_deref())?, args.detach, args.json)
}

pub fn execute(run: Run, detach: bool, json: bool) -> Result<ExitCode> {
    if detach {
        match shotclock_sandbox::detach()? {
            Side::Caller if json => print_json(&run.record())?,
            Side::Caller => writeln!(io::stdout(), "{}", run.folder().id)?,
            Side::Detached => _ = run.execute(Box::new(|_, _| {}))?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    run.cancel_if_stdout_closes();
    let live = Live::start(&run.record(), run.folder());
    let record = run.execute(live.observer());
    live.finish();
    hand_over(&record?, json)
}

/// Prints the result of a run that has ended or is parked, and returns its outcome's code.
pub fn hand_over(record: &Record, json: bool) -> Result<ExitCode> {
    let printed = match &record.summary {
        _ if json => print_json(record),
        Some(text) => writeln!(io::stdout(), "{}", view::as_text(text.trim_end())).map_err(Into::into),
        None => Ok(()),
    };
    _ = write!(anstream::stderr(), "\n{}", summary::in_brief(record, view::width_of(io::stderr())));
    match printed.map_err(anyhow::Error::downcast::<io::Error>) {
        Err(Ok(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context(format!(
            "could not print the result, which `shotclock wait {}` prints again",
            record.run
        )),
        _ if record.state == State::Parked => Ok(PARKED.into()),
        _ => Ok(record.outcome.unwrap_or(Outcome::RunnerError).exit_code().into()),
    }
}

fn draft(args: &RunArgs) -> Result<Draft> {
    let mut draft = match &args.job {
        Some(path) => {
            let source = text_file::read(path, text_file::JOB_BYTES)
                .map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
            Draft::from_file(path, source)?
        }
        None => Draft::default(),
    };
    let (prompt_file, piped) = match args.prompt_file.as_deref() {
        Some("-") => {
            let prompt = text_file::read_from(io::stdin(), PROMPT_BYTES);
            (None, Some(prompt.map_err(|error| anyhow!("--prompt-file: cannot read stdin: {error}"))?))
        }
        path => (path, None),
    };
    let flags = [
        ("--agent", "agent.kind", args.agent.as_deref()),
        ("-p", "prompt", args.prompt.as_deref()),
        ("--prompt-file", "prompt", piped.as_deref()),
        ("--prompt-file", "prompt_file", prompt_file),
        ("-C", "workspace", args.workspace.as_deref()),
        ("--timeout", "limits.total", args.timeout.as_deref()),
        ("--check", "validate.command", args.check.as_deref()),
    ];
    for (flag, key, text) in flags {
        text.into_iter().for_each(|text| draft.set(Override::text(flag, key, text)));
    }
    for (key, value) in &args.set {
        draft.set(Override::assignment("--set", key, value));
    }
    draft.append("--allow-host", "sandbox.allow_hosts", &args.allow_host);
    draft.default_limits_from(
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())),
    );
    Ok(draft)
}

fn dry_run(plan: &Plan, json: bool) -> Result<()> {
    let parts = plan.job.worst_case();
    let longest: Duration = parts.iter().map(|(_, duration)| *duration).sum();
    if json {
        return print_json(
            &serde_json::json!({ "job": plan.job, "longest_seconds": longest.as_secs_f64(), "warnings": plan.warnings }),
        );
    }
    let sum = parts
        .iter()
        .map(|(part, duration)| format!("{part} {}", exact(*duration)))
        .collect::<Vec<_>>()
        .join(" + ");
    let mut stdout = io::stdout();
    writeln!(stdout, "# The longest that this job can take is {}: {sum}.", exact(longest))?;
    for warning in &plan.warnings {
        writeln!(stdout, "# Warning: {warning}")?;
    }
    Ok(write!(stdout, "{}", plan.job.to_toml()?)?)
}
