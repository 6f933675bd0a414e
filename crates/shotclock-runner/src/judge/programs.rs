//! Running the programs that check the work, and keeping what they print.

use std::io;
use std::path::Path;

use shotclock_core::journal::Check;
use shotclock_core::machine::Verdict;
use shotclock_core::outcome::{Ending, Exit, Reason};
use shotclock_core::text::{one_line, printable};
use shotclock_gateway::Routes;
use shotclock_store::{At, write_atomically};
use shotclock_workspace::copy::CleanCopy;
use tokio::sync::watch;

use crate::environment::{Announcement, CheckCommand, Sandbox, ScriptView, ServicesFor};
use crate::process::startup::{ServiceFailure, ServiceProblem};
use crate::process::{Captured, HelperExit, NotStarted, Process, run_to_end};
use crate::recorder::{Recorder, storage_fault};
use crate::work::{WorkError, with_progress};

/// `check.log` has this much of the start of each program's output, and as much of its end.
const LOGGED_HALF_BYTES: usize = 1 << 20;
/// `check.log` has this much of the end of each service's output, and a failed check's feedback the second.
const LOGGED_SERVICE_BYTES: usize = 64 << 10;
const FED_BACK_SERVICE_BYTES: usize = 2 << 10;

/// A check's result. The error is the verdict that ends the judgement there.
pub(super) type Checked<T = ()> = Result<T, Verdict>;

/// Runs the programs of one judgement.
pub(crate) struct Programs<'a> {
    pub sandbox: &'a Sandbox<'a>,
    pub recorder: &'a Recorder,
    /// The iteration that is judged, and its deadline.
    pub announced: Announcement,
    /// Becomes true when the check that is running is to be stopped.
    interrupted: watch::Receiver<bool>,
    log: String,
    /// How the latest program has exited.
    pub(super) last_exit: Option<Exit>,
}

impl<'a> Programs<'a> {
    pub fn new(
        sandbox: &'a Sandbox<'a>,
        recorder: &'a Recorder,
        announced: Announcement,
        interrupted: watch::Receiver<bool>,
    ) -> Self {
        Self { sandbox, recorder, announced, interrupted, log: String::new(), last_exit: None }
    }

    /// Does the runner's own part of a check, such as making a clean copy, until the judgement is interrupted.
    pub(super) async fn prepare<T>(
        &mut self,
        what: &str,
        work: impl Future<Output = Result<T, WorkError>>,
    ) -> Checked<T> {
        tokio::select! {
            biased;
            result = with_progress(self.recorder, what, work) => result.map_err(|error| Verdict::Broken(error.ending(what))),
            _ = self.interrupted.wait_for(|interrupted| *interrupted) => {
                let message = format!("could not {what} in time (validate.timeout)");
                Err(Verdict::Broken(Ending::runner_error(Reason::Validator, message)))
            }
        }
    }

    /// Resolves once the judgement is to stop.
    pub async fn interruption(&self) {
        _ = self.interrupted.clone().wait_for(|interrupted| *interrupted).await;
    }

    /// What a check has printed, fit to be shown.
    pub fn redacted(&self, text: &str) -> String {
        // In this order, since taking out invisible characters can put a secret together.
        self.sandbox.environment().plan.redactor().text(&printable(text)).into_owned()
    }

    /// Runs shell text that prepares a check, in the sandbox: in `clean`, or else in the workspace itself. `dir` starts from the workspace.
    pub(super) async fn run_command(
        &mut self,
        check: Check,
        text: &str,
        clean: Option<&CleanCopy>,
        dir: &Path,
    ) -> Checked {
        let command =
            CheckCommand { text, clean, dir, routes: None, has_services: false, announced: self.announced };
        self.run_in_sandbox(check, &command).await
    }

    /// Runs `setup.command` in `clean`, with `routes`.
    pub(super) async fn run_setup(
        &mut self,
        check: Check,
        text: &str,
        clean: &CleanCopy,
        routes: &Routes,
    ) -> Checked {
        let Self { sandbox, announced, .. } = *self;
        let command = CheckCommand {
            text,
            clean: Some(clean),
            dir: Path::new(""),
            announced,
            routes: Some(routes),
            has_services: false,
        };
        self.run(check, &format!("setup.command `{}`", one_line(text, 200)), || sandbox.spawn_check(&command))
            .await
    }

    /// Runs a check's own command, with the job's services started afresh.
    pub(super) async fn run_check(&mut self, check: Check, text: &str, clean: Option<&CleanCopy>) -> Checked {
        let command = CheckCommand {
            text,
            clean,
            dir: Path::new(""),
            routes: None,
            has_services: true,
            announced: self.announced,
        };
        self.run_in_sandbox(check, &command).await
    }

    async fn run_in_sandbox(&mut self, check: Check, command: &CheckCommand<'_>) -> Checked {
        let sandbox = self.sandbox;
        let name = format!("`{}`", one_line(command.text, 200));
        let mut has_services = false;
        let spawn = || {
            has_services = command.has_services;
            sandbox.spawn_check(command)
        };
        let mut checked = self.run(check, &name, spawn).await;
        if has_services {
            self.append_to_log(&sandbox.services().output(ServicesFor::Check, LOGGED_SERVICE_BYTES))?;
            if checked.is_ok()
                && let Some(failure) = sandbox.services().failure_during_check()
            {
                let message =
                    format!("{name} passed, but {failure} meanwhile, so another server may have answered it");
                checked = Err(Verdict::Failed { check, message });
            }
            // The cause of a failed request is often in the server's output alone.
            if let Err(Verdict::Failed { message: text, .. } | Verdict::Interrupted { output: text, .. }) =
                &mut checked
            {
                add_lines(text, &sandbox.services().output(ServicesFor::Check, FED_BACK_SERVICE_BYTES));
            }
        }
        checked
    }

    /// A service that fails once the agent has worked may have been broken by its change.
    fn verdict_without(&mut self, check: Check, name: &str, failure: &ServiceFailure) -> Checked<Verdict> {
        let message = format!("{name} was not run, since {failure}");
        self.append_to_log(&format!("== {message}"))?;
        let ending = self.sandbox.services().ending_without(ServicesFor::Check, failure);
        self.recorder.note_refusals(self.sandbox.refusals_in(&ending.message));
        if self.announced.iteration == 0 || failure.problem == ServiceProblem::Taken {
            return Ok(Verdict::Broken(ending));
        }
        Ok(Verdict::Failed { check, message })
    }

    /// Runs the check of a direct run.
    pub(super) async fn run_in_workspace(&mut self, text: &str) -> Checked {
        let sandbox = self.sandbox;
        self.prepare("make the check's home", async { Ok(sandbox.reset_check_home().await?) }).await?;
        self.run_check(Check::Command, text, None).await
    }

    pub(super) async fn run_script(&mut self, script: &Path, view: &ScriptView) -> Checked {
        let environment = self.sandbox.environment();
        let announced = self.announced;
        let dir = environment.folder.iteration(announced.iteration);
        let spawn = || environment.spawn_validator(script, dir, announced, view);
        self.run(Check::Script, "validate.script", spawn).await
    }

    async fn run(
        &mut self,
        check: Check,
        name: &str,
        spawn: impl FnOnce() -> io::Result<Process>,
    ) -> Checked {
        if *self.interrupted.borrow() {
            return Err(Verdict::Interrupted { check, output: String::new() });
        }
        let timeout = self.sandbox.environment().plan.job.validate.timeout.0;
        let mut printed = Captured::default();
        let mut logged = Captured::keeping(LOGGED_HALF_BYTES);
        let interrupt = self.interrupted.wait_for(|interrupted| *interrupted);
        let sink = |_, bytes: &[u8]| {
            printed.push(bytes);
            logged.push(bytes);
        };
        match run_to_end(spawn(), Vec::new(), timeout, interrupt, sink).await {
            HelperExit::Exited(exit) => {
                self.last_exit = Some(exit);
                self.log(&format!("{name} {exit}"), &logged)?;
                if exit == Exit::SUCCESS {
                    return Ok(());
                }
                let output = printed.text();
                if check != Check::Script {
                    self.recorder.note_refusals(self.sandbox.refusals_in(&output));
                }
                Err(Verdict::Failed { check, message: format!("{name} {exit}\n{output}") })
            }
            HelperExit::TimedOut | HelperExit::Interrupted => {
                self.log(&format!("{name} was stopped"), &logged)?;
                Err(Verdict::Interrupted { check, output: printed.text() })
            }
            HelperExit::NotStarted(NotStarted::Service(failure)) => {
                Err(self.verdict_without(check, name, &failure)?)
            }
            HelperExit::NotStarted(error) => {
                let ending = self.sandbox.failure_to_confine(&error).unwrap_or_else(|| {
                    Ending::runner_error(Reason::Validator, format!("could not start {name}: {error}"))
                });
                Err(Verdict::Broken(ending))
            }
        }
    }

    /// Keeps what an earlier step of the judgement has put in `check.log`.
    pub(super) fn continue_log(&mut self) {
        let log = self.sandbox.environment().folder.check_log(self.announced.iteration);
        self.log = std::fs::read_to_string(log).unwrap_or_default();
    }

    /// Adds one program's output to the iteration's `check.log`.
    fn log(&mut self, heading: &str, output: &Captured) -> Checked {
        self.append_to_log(&format!("== {heading}\n{}", output.text()))
    }

    fn append_to_log(&mut self, entry: &str) -> Checked {
        if entry.is_empty() {
            return Ok(());
        }
        let environment = self.sandbox.environment();
        self.log += &environment.plan.redactor().text(&printable(entry));
        if !self.log.ends_with('\n') {
            self.log.push('\n');
        }
        let folder = environment.folder.iteration(self.announced.iteration);
        let written = std::fs::create_dir_all(&folder).at("create", &folder).and_then(|()| {
            write_atomically(&environment.folder.check_log(self.announced.iteration), self.log.as_bytes())
        });
        written.map_err(|error| Verdict::Broken(storage_fault(&error)))
    }
}

fn add_lines(text: &mut String, lines: &str) {
    if !lines.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    *text += lines;
}
