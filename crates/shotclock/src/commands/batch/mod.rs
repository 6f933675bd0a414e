//! `shotclock batch`, and waiting for or cancelling one.

mod dry_run;
mod items;

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use shotclock_core::batch::{Phase, Progress};
use shotclock_runner::batch::{self, Intake, Options};
use shotclock_runner::offline::announce;
use shotclock_sandbox::platform::{self, Side};
use shotclock_store::{BatchSite, Home};

use self::items::Items;
use super::run::cancel_on_signals;
use super::{print_json, write_page};
use crate::args::BatchArgs;
use crate::site::{self, Local, Remote, Site};
use crate::view::{self, batch_summary, batch_table::LiveTable};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub fn batch(args: BatchArgs) -> Result<ExitCode> {
    let options = Options {
        id: args.name.clone(),
        jobs: args.jobs,
        budget_usd: args.budget,
        site: BatchSite::Here,
        request: None,
        files: Vec::new(),
    };
    options.check()?;
    let items = Items::read(&args)?;
    items.template.warnings.iter().for_each(view::warn);
    match Remote::from_env()? {
        server if args.dry_run => {
            dry_run::dry_run(&items, server.is_some(), args.json).map(|()| ExitCode::SUCCESS)
        }
        Some(server) => run_on_a_server(&server, items, options, &args),
        None => run_here(items, options, &args),
    }
}

fn run_here(items: Items, options: Options, args: &BatchArgs) -> Result<ExitCode> {
    let home = Home::locate()?;
    let mut intake = Intake::begin(&home, options)?;
    let mut notifies = false;
    items.each(|item, draft| {
        notifies |= draft.has("notify");
        Ok(intake.add(item, draft, Vec::new())?)
    })?;
    drop(items);
    intake.checker.warnings.iter().for_each(view::warn);
    let driver = intake.finish()?;
    if notifies {
        announce::start_all(&home);
    }

    let folder = driver.batch().clone();
    if args.detach && platform::detach()? == Side::Caller {
        return leave(&folder.id, args.json);
    }
    cancel_on_signals(move || Ok(batch::ask_to_cancel(&folder)?))?;
    let mut table = LiveTable::start(&driver.progress()?);
    let progress = driver.run(&mut |progress| table.show(progress));
    table.finish(progress.as_ref().ok());
    hand_over(&Local(home), &progress?, args.json)
}

fn run_on_a_server(server: &Remote, items: Items, options: Options, args: &BatchArgs) -> Result<ExitCode> {
    let mut packed = server.begin_batch()?;
    items.each(|item, draft| packed.add(item, &draft))?;
    let accepted = server.submit_batch(packed, &options)?;
    accepted.warnings.iter().for_each(view::warn);
    let id = accepted.progress.batch.clone();
    if args.detach {
        return leave(&id, args.json);
    }
    cancel_on_signals(move || site::current()?.cancel_batch(&id))?;
    let progress = watch(server, accepted.progress)?;
    hand_over(server, &progress, args.json)
}

pub fn wait(site: &dyn Site, id: &str, json: bool) -> Result<ExitCode> {
    hand_over(site, &watch(site, site.batch(id)?)?, json)
}

pub fn show(id: &str, json: bool, html: Option<&Path>) -> Result<()> {
    let site = site::current()?;
    if let Some(file) = html {
        write_page(file, &site.batch_page(id)?)?;
    }
    let progress = site.batch(id)?;
    if json {
        return print_json(&progress);
    }
    Ok(write!(anstream::stdout(), "{}", batch_summary::render(&progress, view::width_of(io::stdout())))?)
}

pub fn cancel(id: &str) -> Result<()> {
    let site = site::current()?;
    site.cancel_batch(id)?;
    let progress = watch(&*site, site.batch(id)?)?;
    Ok(write!(anstream::stderr(), "{}", batch_summary::render(&progress, view::width_of(io::stderr())))?)
}

/// Becomes the runner of one item, for the batch that has started this process.
pub fn start_item() -> Result<()> {
    // So that an interrupt at the terminal reaches the batch alone, which cancels each run once.
    platform::start_session()?;
    let run = batch::create_run(&Home::locate()?, io::stdin())?;
    run.cancel_if_stdout_closes();
    Ok(run.execute(Box::new(|_, _| {})).map(drop)?)
}

/// Shows a batch that another process runs, until it is over.
fn watch(site: &dyn Site, mut progress: Progress) -> Result<Progress> {
    let mut table = LiveTable::start(&progress);
    while progress.state == Phase::Running {
        table.show(&progress);
        std::thread::sleep(POLL_INTERVAL);
        progress = site.batch(&progress.batch)?;
    }
    table.finish(Some(&progress));
    Ok(progress)
}

fn leave(id: &str, json: bool) -> Result<ExitCode> {
    if json {
        print_json(&json!({ "batch": id }))?;
    } else {
        writeln!(io::stdout(), "{id}")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn hand_over(site: &dyn Site, progress: &Progress, json: bool) -> Result<ExitCode> {
    _ = write!(anstream::stderr(), "\n{}", batch_summary::render(progress, view::width_of(io::stderr())));
    if json
        && let Err(error) = print_result(site, progress)
        // A reader that has left must not make a failure into a success.
        && error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
    {
        return Err(error);
    }
    Ok(progress.exit_code().into())
}

/// The records are written one by one, so that a large batch takes no more memory than a small one.
fn print_result(site: &dyn Site, progress: &Progress) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    write!(stdout, r#"{{"batch":{},"runs":["#, json!(progress.batch))?;
    let mut separator = "";
    site.batch_records(&progress.batch, &mut |record| {
        write!(stdout, "{}", std::mem::replace(&mut separator, ","))?;
        Ok(serde_json::to_writer(&mut stdout, &record).map_err(io::Error::from)?)
    })?;
    writeln!(stdout, r#"],"not_started":{},"usage":{}}}"#, progress.not_started, json!(progress.usage))?;
    Ok(stdout.flush()?)
}
