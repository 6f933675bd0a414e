//! `shotclock doctor JOB.toml`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use shotclock_agents::{Credential, profile};
use shotclock_core::job::{BaselineCheck, Job, Login, Override};
use shotclock_core::outcome::{Exit, Outcome, Reason};
use shotclock_core::project::line_about_a_missing_tool;
use shotclock_core::text::{inert, one_line};
use shotclock_core::views::record::Record;
use shotclock_runner::{CheckResult, Plan, Run, Trial, TrialFindings, TriedCheck};
use shotclock_store::Home;

use super::doctor::{Check, Finding, print_checks};
use super::run::read_draft;
use crate::view::live::Live;

/// How many of a program's last lines are shown.
const SHOWN_LINES: usize = 12;

pub fn doctor(path: &Path, settings: &[(String, String)]) -> Result<ExitCode> {
    let mut draft = read_draft(path)?;
    for (key, value) in settings {
        draft.set(Override::assignment("--set", key, value));
    }
    // A job may leave its prompt to the command line.
    if !draft.has("prompt") && !draft.has("prompt_file") {
        draft.set(Override::text("doctor", "prompt", "none"));
    }
    draft.default_limits_from(std::env::vars_os());
    let plan = Plan::new(&draft)?;
    let job = plan.job.clone();
    let mut checks = Vec::from_iter(login(&plan));

    let run = Run::create_trial(&Home::locate()?, plan)?;
    let live = Live::start(&run.record(), run.folder());
    let trial = run.execute_trial(live.observer());
    live.finish();
    let Trial { record, findings } = trial?;
    if record.outcome == Some(Outcome::Cancelled) {
        return Ok(Outcome::Cancelled.exit_code().into());
    }

    checks.extend(missing_agent(&job, &findings));
    checks.extend(surroundings(&job, &record, &findings));
    for tried in &findings.checks {
        checks.push(check(&job, tried, findings.checks_were_refused));
    }
    if findings.is_complete && findings.checks.is_empty() {
        checks.push(without_a_command(&job));
    }
    checks.extend(remarks(&record));
    writeln!(anstream::stderr())?;
    print_checks(&path.display().to_string(), &checks)
}

fn login(plan: &Plan) -> Option<Check> {
    let agent = &plan.job.agent;
    let sign_in = plan.sign_in.as_ref().filter(|_| agent.url.is_none())?;
    if let Some(folder) = sign_in.login_file.as_deref().and_then(Path::parent) {
        return Some(Check::new("login", Finding::Fine(format!("your own, from {}", folder.display()))));
    }
    let finding = match &sign_in.credential {
        Credential::Cloud(_) => {
            Finding::Fine("the cloud's credentials, which were not tried on the model".into())
        }
        Credential::None if agent.login == Some(Login::None) => Finding::Fine("none, as the job says".into()),
        Credential::None => Finding::Broken(format!(
            "none; export {}, or set agent.login = \"none\" if the agent needs no key",
            sign_in.provider.key_variables[0]
        )),
        _ => Finding::Fine("a key, which was not tried".into()),
    };
    Some(Check::new("login", finding))
}

fn missing_agent(job: &Job, findings: &TrialFindings) -> Option<Check> {
    let program = findings.missing_agent.as_ref()?;
    let remedy = match profile(job.agent.kind).vendor {
        Some(vendor) if vendor.program == program => format!("install it with `{}`", vendor.install()),
        _ => "check agent.command".into(),
    };
    Some(Check::new("agent", Finding::Broken(format!("the sandbox has no `{program}`; {remedy}"))))
}

/// The sandbox, the setup and the services, or what has stopped the trial among them.
fn surroundings(job: &Job, record: &Record, findings: &TrialFindings) -> Vec<Check> {
    if !findings.is_complete {
        let message = shorten(record.message.as_deref().unwrap_or_default());
        if record.outcome == Some(Outcome::Skipped) {
            return vec![Check::new("before", Finding::Limited(format!("{message}, so nothing was tried")))];
        }
        let subject = match record.reason {
            Some(Reason::Validator) => "check".into(),
            Some(reason) => reason.to_string(),
            None => record.status(),
        };
        return vec![Check::new(subject, Finding::Broken(message))];
    }
    let mut checks = vec![Check::new("sandbox", Finding::Fine(format!("`{}` works", job.sandbox.mode)))];
    if job.deliver.push.is_some() {
        checks.push(Check::new("push", Finding::Fine("the remote would take a push".into())));
    }
    if job.setup.is_some() {
        checks.push(Check::new("setup", Finding::Fine("setup.command passes".into())));
    }
    for name in job.services.keys() {
        checks.push(Check::new("service", Finding::Fine(format!("`{name}` gets ready"))));
    }
    checks
}

fn check(job: &Job, tried: &TriedCheck, was_refused: bool) -> Check {
    let key = tried.key;
    let finding = match &tried.result {
        CheckResult::Passed
            if key == "validate.command" && job.validate.baseline == BaselineCheck::MustFail =>
        {
            Finding::Limited(format!("{key} passes already, so a run would end `skipped`"))
        }
        CheckResult::Passed => Finding::Fine(format!("{key} passes")),
        CheckResult::TimedOut { output } => {
            Finding::Limited(shorten(&format!("{key} does not finish within validate.timeout\n{output}")))
        }
        // A shell exits so when it cannot find or execute a program.
        CheckResult::Failed { exit: Some(Exit::Code(126 | 127)), message } => {
            Finding::Broken(shorten(&format!("{key} lacks a program: {message}")))
        }
        CheckResult::Failed { message, .. } if was_refused => {
            Finding::Broken(shorten(&format!("{key} fails, and the sandbox refused it something: {message}")))
        }
        CheckResult::Failed { message, .. } => match line_about_a_missing_tool(message) {
            Some(line) => Finding::Broken(shorten(&format!(
                "{key} lacks a program or a dependency, which setup.command could install: {}\n{message}",
                line.trim()
            ))),
            None => Finding::Limited(shorten(&format!("{key} runs, and fails for now: {message}"))),
        },
    };
    Check::new("check", finding)
}

fn without_a_command(job: &Job) -> Check {
    let text = match job.validate.script {
        Some(_) => "validate.script was not tried, since it runs on the host",
        None => "none, so any change would pass; set validate.command",
    };
    Check::new("check", Finding::Limited(text.into()))
}

fn remarks(record: &Record) -> Vec<Check> {
    let mut checks = Vec::new();
    for refusal in &record.refused {
        let text =
            format!("{}\nallow it with {}", one_line(&refusal.what, 300), one_line(&refusal.allow, 400));
        checks.push(Check::new("refused", Finding::Limited(text)));
    }
    for warning in &record.warnings {
        checks.push(Check::new("warning", Finding::Limited(one_line(warning, 1000))));
    }
    checks
}

/// The first line of `text` and its last few, fit for a terminal.
fn shorten(text: &str) -> String {
    let text = inert(text);
    let mut lines: Vec<_> = text.trim_end().lines().map(|line| one_line(line, 500)).collect();
    if lines.len() > SHOWN_LINES + 1 {
        lines.splice(1..lines.len() - SHOWN_LINES, ["…".to_owned()]);
    }
    lines.join("\n")
}
