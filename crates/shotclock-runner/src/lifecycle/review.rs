//! A review: a run of its own, inside a judgement of the author's run.
//!
//! It has its own job, folders, sandbox, gateway, machine and journal. It borrows a clean copy from the author's run,
//! counts toward that run's limits on memory, processes and disk, and leaves its record in that run's folder.

use std::convert::Infallible;
use std::fs;
use std::path::Path;
use std::pin::Pin;

use shotclock_core::conclusion::Halt;
use shotclock_core::journal::Event;
use shotclock_core::machine::Verdict;
use shotclock_core::outcome::{Ending, Outcome};
use shotclock_core::review::{self, Assignment, ReviewReport, no_verdict};
use shotclock_store::{
    At, Home, PrivateDir, RunFolder, copy_tree, create_private_dir, remove_tree, text_file,
};
use shotclock_workspace::change::Change;
use shotclock_workspace::copy::CleanCopy;
use shotclock_workspace::{GitSettings, Repository};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::prepared::save_transcripts;
use super::{managed_settings, start_event, stored_job};
use crate::blocking::off_thread;
use crate::budget::SharedBudget;
use crate::cancel::Cancels;
use crate::environment::{CopyAccess, Environment, NewSandbox, Sandbox, TimedGit};
use crate::judge::{Guards, Judge};
use crate::plan::ReviewPlan;
use crate::recorder::{Observer, Recorder, storage_fault};
use crate::supervise::{ApprovalHook, Commands, ReviewRequest, Supervisor};
use crate::work::PrivateWork;

const MAX_REPORT_BYTES: usize = 16 << 20;

pub(super) fn review(request: ReviewRequest<'_>) -> Pin<Box<dyn Future<Output = Verdict> + '_>> {
    Box::pin(async move {
        let ReviewRequest { mut judge, budget, deadline, message, events } = request;
        let author = judge.programs.sandbox.environment();
        let (Some(plan), Some(work)) = (&author.plan.review, judge.work.private()) else {
            return Verdict::Broken(no_verdict("the run has no private copy to review"));
        };
        let (change, clean) = match judge.copy_for_review(work).await {
            Ok(prepared) => prepared,
            Err(verdict) => return verdict,
        };
        let review = Review { judge: &judge, author, plan, work, deadline, message, events };
        let report = match plan.plan(budget) {
            Ok(own_plan) => review.run(own_plan, &change, clean).await,
            Err(problem) => Err(no_verdict(problem)),
        };
        author.meter.forget_home();
        let folders = author.folder.private.review();
        _ = off_thread(move || remove_tree(&folders)).await;

        // Without a sandbox, the author could have changed the reviewer's files meanwhile.
        if let Some(what) = judge.guards.tampering().await {
            return Verdict::Tampered(what);
        }
        match report.map(|report| report.to_verdict()) {
            Ok(Verdict::Failed { check, message }) => {
                Verdict::Failed { check, message: judge.programs.redacted(&message) }
            }
            Ok(verdict) => verdict,
            Err(ending) => Verdict::Broken(ending),
        }
    })
}

struct Review<'a> {
    judge: &'a Judge<'a>,
    author: &'a Environment,
    plan: &'a ReviewPlan,
    work: &'a PrivateWork,
    deadline: Instant,
    message: Option<String>,
    events: mpsc::UnboundedSender<Event>,
}

impl Review<'_> {
    async fn run(
        &self,
        mut plan: crate::Plan,
        change: &Change,
        clean: CleanCopy,
    ) -> Result<ReviewReport, Ending> {
        let fault = |error| storage_fault(&error);
        let folders = self.author.folder.private.review();
        let home = Home::at(&folders).map_err(fault)?;
        // A runner that was killed has left its reviewer's folders.
        off_thread(move || remove_tree(&folders)).await.map_err(fault)?;
        let name = (self.judge.programs.recorder.so_far().reviews.len() + 1).to_string();
        let claim = home.claim(Some(&name)).map_err(fault)?;
        let folder = claim.folder.clone();

        plan.job.prompt = self.write_assignment(change, &folder.private).await.map_err(fault)?;
        self.share_setup(&folder.private).map_err(fault)?;
        let repository = Repository::around(&self.author.workspace, &plan.job.sandbox).ok().flatten();
        let top = repository.as_ref().map_or(&self.author.workspace, |repository| &repository.top);
        let settings = GitSettings::read(&TimedGit::on_host(self.author, self.judge.cancels), top).await;

        plan.shorten_to(self.deadline.saturating_duration_since(Instant::now()));
        plan.credential_files.clone_from(&self.author.plan.credential_files);
        plan.job.workspace = Some(self.author.workspace.clone());
        // With the author's home, the sandbox hides every run's folders.
        let mut environment = Environment::new(plan, &self.author.home, &folder, None).map_err(fault)?;
        environment.meter.trees = self.author.meter.trees.clone();
        environment.membership.clone_from(&self.author.membership);
        environment.budget = self.author.budget.as_ref().map(SharedBudget::for_a_review);
        environment
            .agent_files
            .set_up(&environment.own_program, environment.plan.report.as_deref())
            .map_err(fault)?;
        let copy = CopyAccess { agent_tree: Some(clean), ..self.work.access() };
        let new =
            Sandbox::lay_out(&environment, Some(copy), repository.as_ref(), &settings).map_err(fault)?;
        new.sandbox.take_home_of_setup().await.map_err(fault)?;
        self.author.meter.count_home(folder.private.path(), "the reviewer's own folders");

        let plan = &environment.plan;
        let job = stored_job::to_toml(&plan.job, &[], &folder).map_err(fault)?;
        let start = start_event(&plan.job, &folder, plan.login(), None, None);
        let recorder = Recorder::create(claim, &job, plan.redactor(), vec![start]).map_err(fault)?;
        recorder.observe(self.relay());
        recorder.warn_of(plan.warnings.clone());

        let agent = &plan.job.agent;
        _ = self.events.send(Event::ReviewStarted { agent: agent.kind, model: agent.model.clone() });
        let cancels = Cancels::default();
        let ending = tokio::select! {
            biased;
            never = self.pass_on_interrupts(&cancels) => match never {},
            ending = self.supervise(new, &recorder, &cancels) => ending,
        };
        let report = self.close(&environment, &recorder, ending).await;
        _ = self
            .events
            .send(Event::ReviewEnded { verdict: report.as_ref().ok().map(|report| report.verdict) });
        report
    }

    /// Writes the patch where the reviewer can read it, and returns the prompt.
    async fn write_assignment(
        &self,
        change: &Change,
        private: &PrivateDir,
    ) -> shotclock_store::Result<String> {
        create_private_dir(&private.notices())?;
        let patch_file = private.notices().join(RunFolder::PATCH);
        let written = self.work.write_patch(change, &patch_file, self.author, self.judge.cancels).await;
        let patch = if change.files.is_empty() {
            Some(String::new())
        } else {
            patch_file.metadata().at("read", &patch_file)?;
            text_file::read(&patch_file, review::MAX_QUOTED_PATCH_BYTES)
                .ok()
                .filter(|patch| !patch.is_empty())
        };
        let mut account = self.judge.programs.recorder.ledger().account.clone();
        account.add_request(self.message.as_deref());
        let assignment = Assignment {
            task: &self.author.plan.job.prompt,
            later_requests: &account.requests,
            rubric: self.plan.rubric.as_deref(),
            patch_file: &patch_file,
            patch: patch.as_deref(),
            caveats: &written.warnings,
        };
        Ok(assignment.prompt())
    }

    /// Lets the reviewer start from what `setup` has left, as a check does.
    fn share_setup(&self, private: &PrivateDir) -> shotclock_store::Result<()> {
        let setup = self.author.folder.private.setup();
        if !setup.exists() {
            return Ok(());
        }
        std::os::unix::fs::symlink(setup, private.setup()).at("create", &private.setup())
    }

    /// Tells the author's run what its user must know of the reviewer's.
    fn relay(&self) -> Observer {
        let events = self.events.clone();
        let known = self.author.plan.warnings.clone();
        Box::new(move |entries, _| {
            for entry in entries {
                _ = events.send(match &entry.event {
                    Event::Usage(usage) => Event::ReviewUsage(*usage),
                    Event::Warning { message } if !known.contains(message) => {
                        Event::warning(format!("in the review: {message}"))
                    }
                    Event::Refused(refusal) => {
                        Event::warning(format!("in the review: the sandbox refused {}", refusal.what))
                    }
                    _ => continue,
                });
            }
        })
    }

    /// Cancels the reviewer when the judgement is interrupted, and hurries it when the author's run is hurried.
    async fn pass_on_interrupts(&self, cancels: &Cancels) -> Infallible {
        let ending = Ending::cancelled("with the judgement that it was part of");
        self.judge.programs.interruption().await;
        cancels.add(ending.clone());
        self.judge.cancels.beyond(1).await;
        cancels.add(ending);
        std::future::pending().await
    }

    async fn supervise(&self, new: NewSandbox<'_>, recorder: &Recorder, cancels: &Cancels) -> Ending {
        let NewSandbox { sandbox, mut notices, .. } = new;
        managed_settings::fetch(sandbox.environment(), recorder, cancels).await;
        if let Some(ending) = cancels.ending() {
            return ending;
        }
        // Nobody can command a reviewer, and none of its calls waits for a person.
        let (_, commands) = Commands::channel();
        let no_hook =
            ApprovalHook { notices: mpsc::unbounded_channel().0, done: mpsc::unbounded_channel().1 };
        let guards = Guards::default();
        let supervisor =
            Supervisor::new(&sandbox, recorder, self.judge.work, &guards, cancels, no_hook, None);
        match notices.record_during(recorder, supervisor.run(commands, review)).await.halt {
            Halt::Ended(ending) => ending,
            Halt::Parked { .. } => Ending::cancelled("since no person attends a review"),
        }
    }

    /// Ends the reviewer's journal, keeps its record with the author's, and reads its report.
    async fn close(
        &self,
        environment: &Environment,
        recorder: &Recorder,
        ending: Ending,
    ) -> Result<ReviewReport, Ending> {
        if let Some(login) = environment.plan.reach.login.clone() {
            off_thread(move || login.settle()).await;
        }
        recorder.finish_log();
        if let Err(error) = save_transcripts(environment, recorder).await {
            recorder.warn(format!("the transcript was not saved: {error}"));
        }
        recorder.seal();
        recorder.note(Event::RunEnded(ending.clone()));
        let record = recorder.record_at_rest();

        let (folder, kept) = (environment.folder.clone(), self.author.folder.review(&environment.folder.id));
        let stored = record.clone();
        let keeping = off_thread(move || {
            folder.write_result(&stored)?;
            remove_tree(&kept)?;
            let reviews = kept.parent().unwrap_or(&kept);
            fs::create_dir_all(reviews).at("create", reviews)?;
            copy_tree(&folder.dir, &kept)
        });
        keeping.await.map_err(|error| storage_fault(&error))?;
        if let Some(fault) = recorder.fault() {
            return Err(fault);
        }
        match record.report {
            Some(file) if ending.outcome == Outcome::Succeeded => read_report(&file),
            _ => Err(review::ending_after(&ending)),
        }
    }
}

fn read_report(file: &Path) -> Result<ReviewReport, Ending> {
    let text = text_file::read(file, MAX_REPORT_BYTES).map_err(no_verdict)?;
    serde_json::from_str(&text).map_err(no_verdict)
}
