//! Giving a run its folder and its runner.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::unix::net::UnixListener;

use shotclock_client::control;
use shotclock_core::batch::Membership;
use shotclock_core::job::SCHEMA_STACK_BYTES;
use shotclock_core::journal::Event;
use shotclock_core::outcome::Ending;
use shotclock_core::resumption::Changes;
use shotclock_core::views::record::{Record, State};
use shotclock_sandbox::platform;
use shotclock_store::{At, Claim, Home, RunFolder, write_atomically};

use super::budget::way_to_budget;
use super::created::Created;
use super::listen::Listener;
use super::start::{
    StartError, check_at_rest, check_follow_up, check_unchanged, keep_identity, lock_workspace, start_event,
};
use super::stored_job::{self, StagedJob};
use super::trial::{Trial, TrialFindings};
use crate::announce::Duty;
use crate::budget::SharedBudget;
use crate::cancel::Cancels;
use crate::environment::Environment;
use crate::export::{Exports, Link};
use crate::plan::Plan;
use crate::plan::variables::host_variable;
use crate::recorder::{Observer, Recorder};

/// A run that has its folder and can be addressed, and has started nothing yet.
pub struct Run {
    environment: Environment,
    recorder: Recorder,
    socket: UnixListener,
    cancels: Cancels,
    /// What the person who resumes the run tells the agent.
    message: Option<String>,
    /// Set where SIGTERM does not mean that someone has cancelled the run.
    on_sigterm: Option<Ending>,
}

impl Run {
    /// Makes a new run. If this fails, there is none.
    pub fn create(home: &Home, plan: Plan, name: Option<&str>) -> Result<Self, StartError> {
        check_at_rest(&plan.job)?;
        Self::create_in(home.claim(name)?, home, plan)
    }

    pub(crate) fn create_in_batch(
        home: &Home,
        plan: Plan,
        membership: &Membership,
    ) -> Result<Self, StartError> {
        check_at_rest(&plan.job)?;
        let claim = home.claim(Some(&membership.key.id_in(&membership.batch)))?;
        let path = claim.folder.private.membership();
        write_atomically(&path, &serde_json::to_vec(membership).at("write", &path)?)?;
        Self::create_in(claim, home, plan)
    }

    fn create_in(claim: Claim, home: &Home, plan: Plan) -> Result<Self, StartError> {
        let folder = claim.folder.clone();
        let lock = lock_workspace(home, &plan.job)?;
        let environment = Environment::new(plan, home, &folder, lock)?;
        let plan = &environment.plan;

        // The private job is synced only if the run comes to rest where a later runner can use it.
        let private_job = stored_job::to_toml(&plan.job_to_resume_from(), &plan.derived_keys, &folder)?;
        write_atomically(&folder.private.job(), private_job.as_bytes())?;
        keep_identity(plan, &folder)?;
        Duty::accept(&folder, &plan.job, None)?;
        let socket = bind(&folder)?;

        let job = stored_job::to_toml(&plan.job, &[], &folder)?;
        let traceparent = host_variable("TRACEPARENT");
        let membership = environment.membership.as_ref();
        let start = start_event(&plan.job, &folder, plan.login(), traceparent.as_deref(), membership);
        let recorder = Recorder::create(claim, &job, plan.redactor(), vec![start])?;
        Ok(Self::new(environment, recorder, socket, None))
    }

    /// Makes a run that is only for [`Self::execute_trial`].
    pub fn create_trial(home: &Home, plan: Plan) -> Result<Self, StartError> {
        let plan = plan.for_a_trial();
        check_at_rest(&plan.job)?;
        Self::create_in(home.claim_for_a_trial()?, home, plan)
    }

    /// Becomes the runner of a run whose journal `recorder` holds. If this fails, the run is as it was.
    pub(crate) fn resume(
        home: &Home,
        plan: Plan,
        folder: &RunFolder,
        recorder: Recorder,
        changes: &Changes,
    ) -> Result<Self, StartError> {
        let lock = lock_workspace(home, &plan.job)?;
        check_unchanged(folder, &recorder)?;
        check_follow_up(&plan.job, folder, &recorder)?;
        keep_identity(&plan, folder)?;
        let environment = Environment::new(plan, home, folder, lock)?;
        let plan = &environment.plan;
        let socket = bind(folder)?;
        let job = StagedJob::write(&plan.job_to_resume_from(), &plan.derived_keys, folder, &recorder)?;

        let mut message = changes.message.clone();
        let event = if recorder.so_far().state == State::Queued {
            message = message.or_else(|| recorder.ledger().queued_prompt.clone());
            let fallback = recorder.ledger().attempts.entry.and_then(|entry| plan.fallbacks.get(&entry));
            Event::RunDequeued {
                workspace: environment.workspace.clone(),
                login: fallback.unwrap_or(plan).login(),
            }
        } else {
            Event::RunResumed {
                changes: changes.listed(&plan.job),
                has_message: message.is_some(),
                is_fresh: changes.is_fresh,
            }
        };
        Duty::accept(folder, &plan.job, recorder.so_far().ended)?;
        recorder.reopen_with(event)?;
        job.commit();
        Ok(Self::new(environment, recorder, socket, message))
    }

    fn new(
        environment: Environment,
        recorder: Recorder,
        socket: UnixListener,
        message: Option<String>,
    ) -> Self {
        Self { environment, recorder, socket, cancels: Cancels::default(), message, on_sigterm: None }
    }

    /// Has the run report to the server at `url`. If that refuses, the run is removed.
    pub fn report_to(self, url: &str) -> Result<Self, StartError> {
        if let Err(error) = Link::establish(self.folder(), url, self.environment.plan.job.longest()) {
            self.folder().remove()?;
            return Err(StartError::NotReported(error));
        }
        Ok(self)
    }

    pub fn folder(&self) -> &RunFolder {
        &self.environment.folder
    }

    pub fn record(&self) -> Record {
        self.recorder.record()
    }

    /// Cancels the run when whoever was to read its result has gone.
    pub fn cancel_if_stdout_closes(&self) {
        let cancels = self.cancels.clone();
        std::thread::spawn(move || {
            // The hang-up may come with a signal, and must not count as a second cancel.
            if platform::wait_for_stdout_to_close().is_ok() && cancels.count() == 0 {
                cancels.add(Ending::cancelled("because stdout was closed"));
            }
        });
    }

    pub(crate) fn end_on_sigterm_as(&mut self, ending: Ending) {
        self.on_sigterm = Some(ending);
    }

    /// Takes the run to its ending. It fails only if this process cannot get a thread or a descriptor.
    pub fn execute(self, observer: Observer) -> io::Result<Record> {
        self.pass_through_stages(observer, None)
    }

    /// Does all that comes before the agent, tries the services and the checks, and then removes the run.
    pub fn execute_trial(self, observer: Observer) -> io::Result<Trial> {
        let folder = self.folder().clone();
        let mut findings = TrialFindings::default();
        let mut record = self.pass_through_stages(observer, Some(&mut findings))?;
        record.warnings.extend(folder.remove().err().map(|error| error.to_string()));
        Ok(Trial { record, findings })
    }

    /// With `trial`, no agent is started.
    fn pass_through_stages(
        self,
        observer: Observer,
        mut trial: Option<&mut TrialFindings>,
    ) -> io::Result<Record> {
        let Self { mut environment, recorder, socket, cancels, message, on_sigterm } = self;
        let (exports, warnings) = Exports::start(&environment.folder, &environment.plan.job, recorder.seq());
        recorder.go_live(exports.waking(observer));
        tracing::info!(
            pid = std::process::id(),
            "shotclock {} runs {}",
            env!("CARGO_PKG_VERSION"),
            environment.folder.id
        );
        recorder.warn_of(warnings);
        let cost_usd = recorder.so_far().usage.cost_usd.unwrap_or_default();
        environment.budget = way_to_budget(&environment).map(|report| SharedBudget::start(report, cost_usd));

        let is_in_a_pod = on_sigterm.is_some();
        let listener = Listener {
            recorder: &recorder,
            cancels: &cancels,
            callers: RefCell::default(),
            on_sigterm,
            is_over: Cell::new(false),
        };
        let stages = async {
            let mut record = loop {
                if let Some(entry) = recorder.ledger().attempts.entry {
                    environment.switch_to(entry);
                }
                let created = Created {
                    environment: &environment,
                    recorder: &recorder,
                    cancels: &cancels,
                    message: message.clone(),
                };
                let halted = match (created.prepare(listener.commands()).await, trial.take()) {
                    (Ok(prepared), None) => prepared.run_agent(message.clone()).await,
                    (Ok(prepared), Some(findings)) => prepared.try_job(findings).await,
                    (Err(halted), _) => halted,
                };
                if !halted.fall_back() {
                    break halted.close().await.announce_end().await;
                }
            };
            listener.is_over.set(true);

            // A pod has the only copy of its run, so it uses all of its grace period to send that.
            let cancels_seen = if is_in_a_pod { usize::MAX } else { cancels.count() };
            record.warnings.extend(exports.finish(&cancels, cancels_seen).await);
            record
        };

        let runtime = tokio::runtime::Builder::new_current_thread()
            .thread_stack_size(SCHEMA_STACK_BYTES)
            .enable_all()
            .build()?;
        let record = runtime.block_on(async {
            let listening = listener.listen(socket)?;
            tokio::select! {
                biased;
                never = listening => match never {},
                record = stages => Ok(record),
            }
        });
        // File work that outlasted its limit must not hold up the exit.
        runtime.shutdown_background();
        record
    }
}

fn bind(folder: &RunFolder) -> shotclock_store::Result<UnixListener> {
    control::bind(&folder.private).at("listen in", folder.private.path())
}
