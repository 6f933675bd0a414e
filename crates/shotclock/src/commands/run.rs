//! `shotclock run`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use shotclock_client::TOKEN_VARIABLE;
use shotclock_core::job::{Draft, Job, MAX_PROMPT_BYTES, Override, Resolved};
use shotclock_core::outcome::Outcome;
use shotclock_core::time::exact;
use shotclock_core::views::record::{Record, State};
use shotclock_runner::offline::{announce, pod};
use shotclock_runner::{Plan, Run, redactor};
use shotclock_sandbox::platform::{self, Side};
use shotclock_store::Home;
use shotclock_store::redact::Redactor;
use shotclock_store::text_file;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{logs, print_json};
use crate::args::RunArgs;
use crate::site::{self, Reach, Remote, Site};
use crate::view::live::Live;
use crate::view::transcript::Detail;
use crate::view::{self, summary};

/// `EX_TEMPFAIL`.
const PARKED: u8 = 75;

pub fn run(args: RunArgs) -> Result<ExitCode> {
    if let (Some(id), Some(url)) = (&args.queued, &args.report_to) {
        return in_a_pod(id, url);
    }
    let draft = draft(&args)?;
    if let Some(server) = Remote::from_env()?.filter(|_| args.report_to.is_none()) {
        if args.dry_run {
            let Resolved { job, warnings } = draft.resolve()?;
            return dry_run(&job, &warnings, &redactor(&job, None), args.json);
        }
        let record = server.submit(&draft, args.name.as_deref())?;
        if !args.detach {
            _ = writeln!(io::stderr(), "run {} is at {}", record.run, server.page_of(&record.run));
        }
        return attend(&server, &record, Timestamp::MIN, args.detach, args.json);
    }
    let plan = Plan::new(&draft)?;
    if args.dry_run {
        return dry_run(&plan.job, &plan.warnings, &plan.redactor(), args.json);
    }
    let home = Home::locate()?;
    if plan.job.notify.is_some() {
        announce::start_all(&home);
    }
    let mut run = Run::create(&home, plan, args.name.as_deref())?;
    if let Some(url) = &args.report_to {
        run = run.report_to(url).context("--report-to")?;
    }
    execute(run, args.detach, args.json)
}

pub fn execute(run: Run, detach: bool, json: bool) -> Result<ExitCode> {
    if detach {
        return match platform::detach()? {
            Side::Caller => leave(&run.record(), json),
            Side::Detached => Ok(run.execute(Box::new(|_, _| {})).map(|_| ExitCode::SUCCESS)?),
        };
    }
    run.cancel_if_stdout_closes();
    let live = Live::start(&run.record(), run.folder());
    let record = run.execute(live.observer());
    live.finish();
    hand_over(&record?, json)
}

/// Prints what the caller of a detached run needs to find it again.
fn leave(record: &Record, json: bool) -> Result<ExitCode> {
    if json {
        print_json(record)?;
    } else {
        writeln!(io::stdout(), "{}", record.run)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Does for a run that a server executes what [`execute`] does for one of our own.
pub fn attend(
    site: &dyn Site,
    record: &Record,
    since: Timestamp,
    detach: bool,
    json: bool,
) -> Result<ExitCode> {
    if detach {
        return leave(record, json);
    }
    let run = record.run.clone();
    cancel_on_signals(move || site::current()?.cancel(&run))?;
    let detail = Detail::Brief { width: view::width_of(io::stderr()) };
    // The result does not depend on anyone's being able to watch.
    _ = logs::write_transcript(site, &record.run, Reach::ToRest, detail, since, anstream::stderr());
    hand_over(&site.wait(&record.run)?, json)
}

/// A second signal gives up on the ending.
pub fn cancel_on_signals(cancel: impl FnOnce() -> Result<()> + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    if !platform::hangups_are_ignored() {
        signals.add_signal(SIGHUP)?;
    }
    std::thread::spawn(move || {
        signals.forever().next();
        std::thread::spawn(cancel);
        signals.forever().next();
        std::process::exit(Outcome::Cancelled.exit_code().into());
    });
    Ok(())
}

fn in_a_pod(id: &str, url: &str) -> Result<ExitCode> {
    let token = std::env::var(TOKEN_VARIABLE).context(TOKEN_VARIABLE)?;
    let mut live = None;
    let record = pod::run(&Home::locate()?, id, url, &token, |run| {
        live.insert(Live::start(&run.record(), run.folder())).observer()
    });
    if let Some(live) = live {
        live.finish();
    }
    hand_over(&record?, false)
}

/// Prints the result of a run that has ended or is parked, and returns its outcome's code.
pub fn hand_over(record: &Record, json: bool) -> Result<ExitCode> {
    let printed = match &record.summary {
        _ if json => print_json(record),
        Some(text) => writeln!(io::stdout(), "{}", view::as_text(text.trim_end())).map_err(Into::into),
        None => Ok(()),
    };
    _ = write!(anstream::stderr(), "\n{}", summary::in_brief(record, view::width_of(io::stderr())));
    if view::github::is_actions() {
        view::github::report_run(record);
    }
    match printed.map_err(anyhow::Error::downcast::<io::Error>) {
        Err(Ok(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context(format!(
            "could not print the result, which `shotclock wait {}` prints again",
            record.run
        )),
        _ if record.state == State::Parked => Ok(PARKED.into()),
        _ => Ok(record.outcome.unwrap_or(Outcome::RunnerError).exit_code().into()),
    }
}

pub fn read_draft(path: &Path) -> Result<Draft> {
    let source = text_file::read(path, text_file::MAX_JOB_BYTES)
        .map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
    Ok(Draft::from_file(path, source)?)
}

fn draft(args: &RunArgs) -> Result<Draft> {
    let mut draft = match &args.job {
        Some(path) => read_draft(path)?,
        None => Draft::default(),
    };
    let (prompt_file, piped) = match args.prompt_file.as_deref() {
        Some("-") => {
            let prompt = text_file::read_from(io::stdin(), MAX_PROMPT_BYTES);
            (None, Some(prompt.map_err(|error| anyhow!("--prompt-file: cannot read stdin: {error}"))?))
        }
        path => (path, None),
    };
    let flags = [
        ("--agent", "agent.kind", args.agent.as_deref()),
        ("--model", "agent.model", args.model.as_deref()),
        ("--effort", "agent.effort", args.effort.as_deref()),
        ("-p", "prompt", args.prompt.as_deref()),
        ("--prompt-file", "prompt", piped.as_deref()),
        ("--prompt-file", "prompt_file", prompt_file),
        ("-C", "workspace", args.workspace.as_deref()),
        ("--timeout", "limits.total", args.timeout.as_deref()),
        ("--check", "validate.command", args.check.as_deref()),
        ("--branch", "deliver.branch", args.branch.as_deref()),
    ];
    for (flag, key, text) in flags {
        if let Some(text) = text {
            draft.set(Override::text(flag, key, text));
        }
    }
    for (key, value) in &args.set {
        draft.set(Override::assignment("--set", key, value));
    }
    draft.append("--allow-host", "sandbox.allow_hosts", &args.allow_host);
    draft.default_limits_from(std::env::vars_os());
    Ok(draft)
}

fn dry_run(job: &Job, warnings: &[String], redactor: &Redactor, json: bool) -> Result<ExitCode> {
    let longest = job.longest();
    if json {
        let mut shown =
            serde_json::json!({ "job": job, "longest_seconds": longest.as_secs_f64(), "warnings": warnings });
        redactor.value(&mut shown);
        print_json(&shown)?;
        return Ok(ExitCode::SUCCESS);
    }
    let sum = job
        .worst_case()
        .iter()
        .map(|(part, duration)| format!("{part} {}", exact(*duration)))
        .collect::<Vec<_>>()
        .join(" + ");
    let mut stdout = io::stdout();
    writeln!(stdout, "# The longest that this job can take is {}: {sum}.", exact(longest))?;
    for warning in warnings {
        writeln!(stdout, "# Warning: {warning}")?;
    }
    write!(stdout, "{}", redactor.text(&job.to_toml(&[])?))?;
    Ok(ExitCode::SUCCESS)
}
