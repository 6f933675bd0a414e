//! The agent's process and its adapter. What the agent prints becomes the state machine's input here.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use shotclock_agents::wiretap::{ApiEvent, Reconciler};
use shotclock_agents::{Adapter, Launch, MAX_LINE_BYTES, Output, Setup, Vendor, profile};
use shotclock_core::agent::{AgentEvent, Reply};
use shotclock_core::journal::Event;
use shotclock_core::machine::Input;
use shotclock_core::outcome::{Ending, Exit, Reason};
use shotclock_core::text::one_line;
use shotclock_gateway::ResponseObserver;
use shotclock_sandbox::procs;
use shotclock_store::text_file;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::driver::Driver;
use super::services;
use super::wiretap::Wiretap;
use crate::environment::{Announcement, Sandbox, ServicesFor, sign_in_for_agent};
use crate::plan::find_on_path;
use crate::process::{Captured, NotStarted, Process, ProcessEvent, Stream};
use crate::recorder::{Recorder, storage_fault};

/// One process of the agent's, with all its descendants.
pub(super) struct Agent<'a> {
    process: Process,
    adapter: Box<dyn Adapter>,
    model_answers: mpsc::UnboundedReceiver<Vec<ApiEvent>>,
    model_requests: mpsc::UnboundedReceiver<oneshot::Sender<bool>>,
    wiretap: Arc<Wiretap>,
    router: Router<'a>,
    program: String,
    is_resumed: bool,
    /// The iteration in which it was started.
    iteration: u32,
    pid: Option<u32>,
    stderr: Captured,
    backstop: Option<Instant>,
}

/// The session that a new process is to go on with.
pub(super) struct Resume<'a> {
    pub session: &'a str,
    /// What the session has cost so far.
    pub cost: f64,
}

pub(super) enum AgentInput {
    Process(ProcessEvent),
    /// What the gateway has seen of the model.
    Model(Vec<ApiEvent>),
    /// A request to the model waits to hear whether the run's batch has anything left.
    Request(oneshot::Sender<bool>),
}

impl<'a> Agent<'a> {
    pub fn launch(
        sandbox: &'a Sandbox<'a>,
        recorder: &'a Recorder,
        announced: Announcement,
        resume: Option<Resume<'_>>,
    ) -> Result<Self, Ending> {
        let environment = sandbox.environment();
        let plan = &environment.plan;
        let profile = profile(plan.job.agent.kind);

        let (sender, model_answers) = mpsc::unbounded_channel();
        let (requests, model_requests) = mpsc::unbounded_channel();
        let requests = environment.budget.is_some().then_some(requests);
        let wiretap = Arc::new(Wiretap::new(sender, requests, &plan.job.limits));
        let mut listener: Option<Arc<dyn ResponseObserver>> = None;
        let mut reconciler = None;
        if profile.vendor.is_some() {
            listener = Some(wiretap.clone());
            reconciler = Some(Reconciler::for_agent(&plan.job.agent, plan.shared_login().is_some()));
        }
        let gateway = sandbox.open_gateway_for_agent(listener).map_err(|error| {
            let message =
                format!("the gateway could not start: {error}; it needs a loopback interface that is up");
            Ending::runner_error(Reason::Sandbox, message)
        })?;

        let Launch { argv, env, files, adapter } = (profile.launch)(&Setup {
            job: &plan.job,
            workspace: &sandbox.workspace(),
            home: &environment.folder.private.agent_home(),
            task_logs: &environment.folder.private.task_logs(),
            shell_hook: &environment.agent_files.shell_hook(),
            own_program: &environment.own_program,
            sign_in: sign_in_for_agent(plan, gateway.as_ref()).as_ref(),
            managed_settings: environment.managed_settings.get(),
            instructions: plan.instructions.as_deref(),
            resume: resume.as_ref().map(|resume| resume.session),
            cost_before: resume.as_ref().map_or(0.0, |resume| resume.cost),
        });
        environment.agent_files.fill_home(&files).map_err(|error| storage_fault(&error))?;
        let program = argv.first().cloned().unwrap_or_default();
        let spawned =
            sandbox.spawn_agent(argv, env, gateway, announced, services::user_of_services(recorder));

        let mut router = Router { sandbox, recorder, reconciler, knows_version: false };
        if let Some(version) = profile.vendor.and_then(|vendor| installed_version(vendor, &program)) {
            router.on_version(&version);
        }
        let mut agent = Self {
            process: spawned.map_err(|error| not_started(sandbox, &program, &error.into()))?,
            adapter,
            model_answers,
            model_requests,
            wiretap,
            router,
            program,
            is_resumed: resume.is_some(),
            iteration: announced.iteration,
            pid: None,
            stderr: Captured::default(),
            backstop: None,
        };
        // The adapter may have a greeting, and an agent that resumes a deferred call gets no message to carry it.
        agent.flush_input();
        Ok(agent)
    }

    pub fn send(&mut self, text: &str) {
        self.adapter.send(&uuid::Uuid::new_v4().to_string(), text);
        self.flush_input();
    }

    pub fn reply(&mut self, request: &str, reply: &Reply) {
        self.adapter.reply(request, reply);
        self.flush_input();
    }

    pub fn interrupt(&mut self) {
        self.adapter.interrupt();
        self.flush_input();
    }

    pub fn terminate(&mut self) {
        self.process.terminate();
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Has the keeper end the tree at `backstop`, should the runner not get to it.
    pub fn set_backstop(&mut self, backstop: Option<Instant>) {
        if backstop == self.backstop {
            return;
        }
        self.backstop = backstop;
        match backstop {
            Some(at) => {
                let grace = self.router.sandbox.environment().plan.job.limits.grace.0;
                self.process.set_backstop(at.saturating_duration_since(Instant::now()), grace);
            }
            None => self.process.clear_backstop(),
        }
    }

    /// Whether `pid` is in the tree, the services included.
    pub fn has_process(&self, pid: i32) -> bool {
        let tree = self.process.reaper().map(|reaper| procs::list(reaper, None, usize::MAX));
        tree.is_some_and(|tree| tree.iter().any(|(own, _)| own.cast_signed() == pid))
    }

    /// The id and the command line of up to `max` processes of the tree, less the services.
    pub fn processes(&self, max: usize) -> Vec<(u32, String)> {
        match self.process.reaper() {
            Some(reaper) => procs::list(reaper, self.process.services_host(), max).into_iter().collect(),
            None => Vec::new(),
        }
    }

    /// The processor time that the agent's tools and tasks have used.
    pub fn cpu_of_tasks(&self) -> Duration {
        match (self.process.reaper(), self.pid) {
            (Some(reaper), Some(pid)) => procs::cpu_of_tasks(reaper, pid, self.process.services_host()),
            _ => Duration::ZERO,
        }
    }

    /// Safe to cancel. The model's answer comes before what the agent makes of it.
    pub async fn next(&mut self) -> AgentInput {
        tokio::select! {
            biased;
            Some(api_events) = self.model_answers.recv() => AgentInput::Model(api_events),
            Some(answer) = self.model_requests.recv() => AgentInput::Request(answer),
            event = self.process.next() => AgentInput::Process(event),
        }
    }

    /// Once this has had [`ProcessEvent::Gone`], the agent is to be dropped.
    pub fn handle(&mut self, input: AgentInput, driver: &mut Driver<'_>) {
        let (mut event, mut request) = (None, None);
        match input {
            AgentInput::Process(from_process) => event = Some(from_process),
            AgentInput::Model(api_events) => self.router.on_model(api_events, driver),
            AgentInput::Request(answer) => request = Some(answer),
        }
        while let Ok(api_events) = self.model_answers.try_recv() {
            self.router.on_model(api_events, driver);
        }
        if let Some(event) = event {
            self.on_process_event(event, driver);
        }
        // The agent's tools have their grace after a cap, and must not spend in it.
        if !driver.is_within_caps() {
            self.wiretap.close_the_route();
        }
        if let Some(answer) = request {
            driver.ask_batch(answer);
        }
    }

    fn on_process_event(&mut self, event: ProcessEvent, driver: &mut Driver<'_>) {
        let Router { sandbox, recorder, .. } = self.router;
        // The agent may have renewed its login since the last read.
        recorder.redact_with(sandbox.environment().plan.redactor());
        match event {
            ProcessEvent::Started { pid } => {
                tracing::info!(pid, "{} has started", self.program);
                self.pid = Some(pid);
                recorder.push(Event::AgentStarted { pid, resumed: self.is_resumed });
                services::warn_of_failures(sandbox, recorder, &self.process);
                driver.input(Input::ServicesReady);
            }
            ProcessEvent::Failed(error) => {
                driver.input(Input::Abort(not_started(sandbox, &self.program, &error)))
            }
            ProcessEvent::Output(Stream::Stdout, count) => {
                let bytes = self.process.output(count);
                self.adapter.read(bytes, &mut |output| self.router.on_output(output, driver));
                self.flush_input();
            }
            ProcessEvent::Output(Stream::Stderr, count) => {
                let bytes = self.process.output(count);
                self.stderr.push(bytes);
                self.router.log(Stream::Stderr, bytes, driver);
                if self.adapter.stderr_is_progress() {
                    driver.input(Input::Agent(AgentEvent::Progress { parent: None }));
                }
            }
            ProcessEvent::Exited(exit) => self.on_exit(exit, driver),
            ProcessEvent::Gone => {
                tracing::info!("the agent's processes are gone");
                self.router.finish(driver);
                // The machine may start another process now, so it must know all that this one has written.
                recorder.write_all();
                services::keep_output(sandbox, recorder, self.iteration);
                driver.account();
                driver.input(Input::TreeGone);
            }
        }
    }

    fn on_exit(&mut self, exit: Exit, driver: &mut Driver<'_>) {
        tracing::info!("the agent {exit}");
        let Router { sandbox, recorder, .. } = self.router;
        self.adapter.read_end(&mut |output| self.router.on_output(output, driver));
        recorder.note_refusals(sandbox.refusals_in(&self.stderr.text()));
        if sandbox.environment().plan.job.agent.url.is_some() && exit != Exit::SUCCESS {
            recorder.warn("the remote agent was not confirmed stopped, and may still be running");
        }
        driver.input(Input::AgentExited { exit, last_words: self.stderr.last_words() });
    }

    /// Hands what the adapter has queued to the process.
    fn flush_input(&mut self) {
        let input = self.adapter.take_input();
        if input.is_empty() {
            return;
        }
        self.process.send(input);
        if self.adapter.closes_input() {
            self.process.close_stdin_when_sent();
        }
    }
}

/// Sends the adapter's output where it belongs: to the machine, the journal or `agent.log`.
struct Router<'a> {
    sandbox: &'a Sandbox<'a>,
    recorder: &'a Recorder,
    /// Joins what the gateway sees with what the agent says, for an agent whose model is listened to.
    reconciler: Option<Reconciler>,
    knows_version: bool,
}

impl Router<'_> {
    fn on_model(&mut self, api_events: Vec<ApiEvent>, driver: &mut Driver<'_>) {
        if let Some(reconciler) = &mut self.reconciler {
            for api_event in api_events {
                reconciler.on_api_event(api_event, &mut |event| driver.input(Input::Agent(event)));
            }
        }
    }

    fn finish(&mut self, driver: &mut Driver<'_>) {
        if let Some(reconciler) = &mut self.reconciler {
            reconciler.finish(&mut |event| driver.input(Input::Agent(event)));
        }
    }

    fn on_output(&mut self, output: Output<'_>, driver: &mut Driver<'_>) {
        match output {
            Output::Event(event) => {
                let (sandbox, recorder) = (self.sandbox, self.recorder);
                let mut pass_on = |event| on_event(event, sandbox, recorder, driver);
                match &mut self.reconciler {
                    Some(reconciler) => reconciler.on_agent_event(event, &mut pass_on),
                    None => pass_on(event),
                }
            }
            Output::Version(version) => self.on_version(version),
            Output::Stray(line) => {
                self.log(Stream::Stdout, line.as_bytes(), driver);
                self.log(Stream::Stdout, b"\n", driver);
            }
            Output::Overlong => {
                let mib = MAX_LINE_BYTES >> 20;
                self.recorder.warn(format!("skipped a line of the agent's that was longer than {mib} MiB"));
            }
        }
    }

    fn on_version(&mut self, version: &str) {
        let Some(vendor) = profile(self.sandbox.environment().plan.job.agent.kind).vendor else { return };
        if !self.knows_version && version != vendor.tested_version {
            self.recorder.warn(format!(
                "{} is version {}; shotclock was tested with {}",
                vendor.program,
                one_line(version, 40),
                vendor.tested_version
            ));
        }
        self.knows_version = true;
    }

    /// Logs as much of `bytes` as `limits.output` has room for.
    fn log(&self, stream: Stream, bytes: &[u8], driver: &mut Driver<'_>) {
        let room = usize::try_from(driver.account()).unwrap_or(usize::MAX);
        self.recorder.log(stream, &bytes[..bytes.len().min(room)]);
    }
}

fn on_event(event: AgentEvent, sandbox: &Sandbox<'_>, recorder: &Recorder, driver: &mut Driver<'_>) {
    if let AgentEvent::TurnEnded(turn) = event {
        let concluded = sandbox.environment().agent_files.is_concluded();
        driver.input(Input::TurnEnded { turn, concluded });
        return;
    }
    if let AgentEvent::ToolEnded(result) = &event
        && result.failed
    {
        recorder.note_refusals(sandbox.refusals_in(&result.output));
    }
    driver.input(Input::Agent(event));
    driver.account();
}

/// The version of the npm package that `program` is from. Not every protocol tells it.
fn installed_version(vendor: &Vendor, program: &str) -> Option<String> {
    let real = find_on_path(program)?.canonicalize().ok()?;
    let package: &Path = real.ancestors().find(|folder| folder.ends_with(vendor.package))?;
    let manifest = text_file::read(&package.join("package.json"), text_file::MAX_JOB_BYTES).ok()?;
    let manifest: serde_json::Value = serde_json::from_str(&manifest).ok()?;
    Some(manifest["version"].as_str()?.into())
}

fn not_started(sandbox: &Sandbox<'_>, program: &str, error: &NotStarted) -> Ending {
    if let Some(ending) = sandbox.failure_to_confine(error) {
        return ending;
    }
    if let NotStarted::Service(failure) = error {
        return sandbox.services().ending_without(ServicesFor::FirstAgent, failure);
    }
    let remedy = match profile(sandbox.environment().plan.job.agent.kind).vendor {
        Some(vendor) if vendor.program == program => {
            format!("install it with `{}`, or set agent.command", vendor.install())
        }
        _ => "check agent.command".into(),
    };
    Ending::runner_error(Reason::Spawn, format!("could not start {program}: {error}; {remedy}"))
}
