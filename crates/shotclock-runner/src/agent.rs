//! The agent's process and its adapter: what it prints becomes the state machine's input here.

use std::sync::Arc;

use shotclock_agents::wiretap::{Heard, Witness};
use shotclock_agents::{Adapter, LINE_BYTES, Launch, Output, Setup, Vendor, profile};
use shotclock_core::agent::AgentEvent;
use shotclock_core::job::Ability;
use shotclock_core::journal::Event;
use shotclock_core::machine::Input;
use shotclock_core::outcome::{Ending, Exit, Reason};
use shotclock_core::text::one_line;
use shotclock_sandbox::procs;
use tokio::sync::mpsc;
use walkdir::WalkDir;

use crate::context::Context;
use crate::plan::find_on_path;
use crate::process::{News, NotStarted, Printed, Process, Stream};
use crate::sandbox::{self, Guest, as_the_agent_sees, no_gateway};
use crate::scribe::storage_fault;
use crate::supervisor::Rules;
use crate::wiretap::Wiretap;
use shotclock_store::text_file;

/// With less than this free, the disk counts as full.
const LEAST_FREE_BYTES: u64 = 64 << 10;
const MOST_TASK_LOGS: usize = 2000;

pub(crate) struct Agent {
    pub process: Process,
    adapter: Box<dyn Adapter>,
    heard: mpsc::UnboundedReceiver<Heard>,
    reading: Reading,
    program: String,
    resumed: bool,
    pid: u32,
    stderr: Printed,
}

/// What stands between the adapter and the state machine.
struct Reading {
    /// For an agent whose model is listened to.
    witness: Option<Witness>,
    knows_version: bool,
}

pub(crate) enum Tidings {
    OfTheProcess(News),
    OfTheModel(Heard),
}

impl Agent {
    /// `resume` is a session, and what it has cost.
    pub fn launch(context: &Context, resume: Option<(&str, f64)>) -> Result<Self, Ending> {
        let Context { plan, desk, workspace, own_program, .. } = context;
        let (profile, (sender, heard)) = (profile(plan.job.agent.kind), mpsc::unbounded_channel());
        let listener = profile.vendor.map(|_| Arc::new(Wiretap(sender)) as _);
        let passage =
            context.network.open(plan, Guest::Agent, listener).map_err(|error| no_gateway(&error))?;
        let sign_in = plan.sign_in.as_ref().map(|sign_in| as_the_agent_sees(sign_in, plan, passage.as_ref()));
        let Launch { argv, env, files, adapter } = (profile.launch)(&Setup {
            job: &plan.job,
            workspace,
            home: &desk.home(),
            task_logs: &desk.task_logs(),
            shell_hook: &desk.shell_hook(),
            own_program,
            sign_in: sign_in.as_ref(),
            instructions: plan.instructions.as_deref(),
            resume: resume.map(|(session, _)| session),
            cost_before: resume.map_or(0.0, |(_, cost)| cost),
        });
        desk.furnish_home(&files).map_err(|error| storage_fault(&error))?;
        let program = argv.first().cloned().unwrap_or_default();
        let process = context.spawn_guest(Guest::Agent, argv, env, passage);
        let mut reading = Reading {
            witness: profile
                .vendor
                .map(|_| Witness::new(plan.job.agent.kind.can(Ability::Cost), plan.login_file().is_some())),
            knows_version: false,
        };
        if let Some(version) = profile.vendor.and_then(|vendor| installed_version(vendor, &program)) {
            reading.on_version(&version, context);
        }
        let mut agent = Self {
            process: process.map_err(|error| not_started(context, &program, &error.into()))?,
            adapter,
            heard,
            reading,
            program,
            resumed: resume.is_some(),
            pid: 0,
            stderr: Printed::default(),
        };
        // The adapter's greeting. An agent that resumes a deferred call gets no message to carry it.
        agent.speak(|_| {});
        Ok(agent)
    }

    /// Safe to cancel. The model's answer comes before what the agent makes of it.
    pub async fn next(&mut self) -> Tidings {
        tokio::select! {
            biased;
            Some(heard) = self.heard.recv() => Tidings::OfTheModel(heard),
            news = self.process.next() => Tidings::OfTheProcess(news),
        }
    }

    /// Lets the adapter queue something, and hands that to the process.
    pub fn speak(&mut self, queue: impl FnOnce(&mut dyn Adapter)) {
        queue(&mut *self.adapter);
        let input = self.adapter.take_input();
        if !input.is_empty() {
            self.process.send(input, self.adapter.closes_input());
        }
    }

    /// Returns the agent unless its tree is gone.
    pub fn on_tidings(mut self, tidings: Tidings, context: &Context, rules: &mut Rules<'_>) -> Option<Self> {
        let earlier = std::iter::from_fn(|| self.heard.try_recv().ok());
        let (first, news) = match tidings {
            Tidings::OfTheModel(heard) => (Some(heard), None),
            Tidings::OfTheProcess(news) => (None, Some(news)),
        };
        for heard in first.into_iter().chain(earlier) {
            self.reading
                .witness
                .as_mut()
                .and_then(|witness| witness.on_heard(heard))
                .into_iter()
                .for_each(|event| rules.input(Input::Agent(event)));
        }
        let Some(news) = news else { return Some(self) };
        context.scribe.borrow_mut().redact_with(context.plan.redactor());
        match news {
            News::Started { pid } => {
                self.pid = pid;
                context.scribe.borrow_mut().push(Event::AgentStarted { pid, resumed: self.resumed });
            }
            News::Failed(error) => rules.input(Input::Abort(not_started(context, &self.program, &error))),
            News::Output(Stream::Stdout, count) => {
                self.adapter.read(&mut self.process.buffer[..count], &mut |output| {
                    self.reading.pass_on(output, context, rules)
                });
                self.speak(|_| {});
            }
            News::Output(Stream::Stderr, count) => {
                self.stderr.push(&self.process.buffer[..count]);
                log(Stream::Stderr, &self.process.buffer[..count], context, rules);
                if self.adapter.stderr_is_progress() {
                    rules.input(Input::Agent(AgentEvent::Progress { parent: None }));
                }
            }
            News::Exited(exit) => {
                self.adapter.read_end(&mut |output| self.reading.pass_on(output, context, rules));
                sandbox::note_refusals_in(&self.stderr.text(), context);
                if context.plan.job.agent.url.is_some() && exit != Exit::SUCCESS {
                    context.warn("the remote agent was not confirmed stopped, and may still be running");
                }
                rules.input(Input::AgentExited { exit, last_words: self.stderr.last_words() });
            }
            News::Gone => {
                rules.input(Input::TreeGone);
                return None;
            }
        }
        Some(self)
    }

    /// Measures what the agent's tools and tasks do without a word on the stream.
    pub fn sample(&self, context: &Context, rules: &mut Rules<'_>) {
        let cpu = self.process.reaper().map(|reaper| procs::cpu_of_tasks(reaper, self.pid));
        rules.input(Input::Sampled { cpu: cpu.unwrap_or_default() });

        let entries =
            WalkDir::new(context.desk.task_logs()).max_depth(6).into_iter().take(MOST_TASK_LOGS).flatten();
        let logs =
            entries.filter(|entry| entry.path().extension().is_some_and(|extension| extension == "output"));
        rules.task_log_bytes =
            logs.filter_map(|log| Some(log.metadata().ok()?.len())).fold(0, u64::saturating_add);

        let dir = &context.folder.dir;
        // Some file systems give no sizes at all.
        if rustix::fs::statvfs(dir).is_ok_and(|disk| {
            disk.f_blocks > 0 && disk.f_bfree.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES
        }) {
            rules.input(Input::Abort(Ending::runner_error(
                Reason::Storage,
                format!("the disk that holds {} is full", dir.display()),
            )));
        }
    }
}

impl Reading {
    fn pass_on(&mut self, output: Output<'_>, context: &Context, rules: &mut Rules<'_>) {
        let event = match (output, &mut self.witness) {
            (Output::Event(event), None) => Some(event),
            (Output::Event(event), Some(witness)) => witness.on_said(event),
            (Output::Version(version), _) => return self.on_version(version, context),
            (Output::Stray(line), _) => {
                return [line.as_bytes(), b"\n"]
                    .into_iter()
                    .for_each(|bytes| log(Stream::Stdout, bytes, context, rules));
            }
            (Output::Overlong, _) => {
                return context.warn(format!(
                    "skipped a line of the agent's that was longer than {} MiB",
                    LINE_BYTES >> 20
                ));
            }
        };
        match event {
            Some(AgentEvent::TurnEnded(turn)) => {
                rules.input(Input::TurnEnded { turn, concluded: context.desk.is_concluded() })
            }
            Some(event) => {
                if let AgentEvent::ToolEnded(result) = &event
                    && result.failed
                {
                    sandbox::note_refusals_in(&result.output, context);
                }
                rules.input(Input::Agent(event));
                rules.account();
            }
            None => {}
        }
    }

    fn on_version(&mut self, version: &str, context: &Context) {
        if let Some(Vendor { program, tested_version, .. }) = profile(context.plan.job.agent.kind).vendor
            && !std::mem::replace(&mut self.knows_version, true)
            && version != *tested_version
        {
            context.warn(format!(
                "{program} is version {}; shotclock was tested with {tested_version}",
                one_line(version, 40)
            ));
        }
    }
}

/// The version of the npm package that `program` is from. Not every protocol tells it.
fn installed_version(vendor: &Vendor, program: &str) -> Option<String> {
    let real = find_on_path(program)?.canonicalize().ok()?;
    let manifest = real.ancestors().find(|folder| folder.ends_with(vendor.package))?.join("package.json");
    let manifest: serde_json::Value =
        serde_json::from_str(&text_file::read(&manifest, text_file::JOB_BYTES).ok()?).ok()?;
    Some(manifest["version"].as_str()?.into())
}

fn log(stream: Stream, bytes: &[u8], context: &Context, rules: &mut Rules<'_>) {
    let room = usize::try_from(rules.account()).unwrap_or(usize::MAX);
    context.scribe.borrow_mut().log(stream, &bytes[..bytes.len().min(room)]);
}

fn not_started(context: &Context, program: &str, error: &NotStarted) -> Ending {
    if let NotStarted::Sandbox(error) = error {
        return sandbox::unavailable(context.plan.job.sandbox.mode, error);
    }
    let remedy = match profile(context.plan.job.agent.kind).vendor {
        Some(vendor) if vendor.program == program => {
            format!("install it with `{}`, or set agent.command", vendor.install())
        }
        _ => "check agent.command".into(),
    };
    Ending::runner_error(Reason::Spawn, format!("could not start {program}: {error}; {remedy}"))
}
