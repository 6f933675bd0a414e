//! The agent's process and its adapter: what it prints becomes the state machine's input here.

use shotclock_agents::{Adapter, LINE_BYTES, Launch, Output, Setup, profile};
use shotclock_core::agent::AgentEvent;
use shotclock_core::event::Event;
use shotclock_core::machine::Input;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_sandbox::procs;
use walkdir::WalkDir;

use crate::context::Context;
use crate::process::{News, NotStarted, Printed, Process, Stream};
use crate::sandbox::{self, Guest, as_the_agent_sees, no_gateway};
use crate::supervisor::Rules;

/// With less than this free, the disk counts as full.
const LEAST_FREE_BYTES: u64 = 64 << 10;
const MOST_TASK_LOGS: usize = 2000;

pub(crate) struct Agent {
    pub process: Process,
    adapter: Box<dyn Adapter>,
    program: String,
    resumed: bool,
    pid: u32,
    stderr: Printed,
}

impl Agent {
    pub fn launch(context: &Context, resume: Option<&str>) -> Result<Self, Ending> {
        let Context { plan, desk, workspace, own_program, .. } = context;
        let (home, task_logs, shell_hook) = (&desk.home(), &desk.task_logs(), &desk.shell_hook());
        let passage = context.network.open(plan, Guest::Agent).map_err(|error| no_gateway(&error))?;
        let sign_in = plan.sign_in.as_ref().map(|sign_in| as_the_agent_sees(sign_in, plan, passage.as_ref()));
        let setup = Setup {
            job: &plan.job,
            workspace,
            home,
            task_logs,
            shell_hook,
            own_program,
            sign_in: sign_in.as_ref(),
            resume,
        };
        let Launch { argv, env, adapter } = (profile(plan.job.agent.kind).launch)(&setup);
        let program = argv.first().cloned().unwrap_or_default();
        match context.spawn_guest(Guest::Agent, argv, env, passage) {
            Ok(process) => Ok(Self {
                process,
                adapter,
                program,
                resumed: resume.is_some(),
                pid: 0,
                stderr: Printed::default(),
            }),
            Err(error) => Err(not_started(context, &program, &error.into())),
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
    pub fn on_news(mut self, news: News, context: &Context, rules: &mut Rules<'_>) -> Option<Self> {
        match news {
            News::Started { pid } => {
                self.pid = pid;
                context.scribe.borrow_mut().push(Event::AgentStarted { pid, resumed: self.resumed });
            }
            News::Failed(error) => rules.input(Input::Abort(not_started(context, &self.program, &error))),
            News::Output(Stream::Stdout, count) => {
                self.adapter
                    .read(&mut self.process.buffer[..count], &mut |output| pass_on(output, context, rules));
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
                self.adapter.read_end(&mut |output| pass_on(output, context, rules));
                sandbox::note_refusals_in(&self.stderr.text(), context);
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

fn pass_on(output: Output<'_>, context: &Context, rules: &mut Rules<'_>) {
    match output {
        Output::Event(AgentEvent::TurnEnded(turn)) => {
            rules.input(Input::TurnEnded { turn, concluded: context.desk.is_concluded() })
        }
        Output::Event(event) => {
            if let AgentEvent::ToolEnded(result) = &event
                && result.failed
            {
                sandbox::note_refusals_in(&result.output, context);
            }
            rules.input(Input::Agent(event));
            rules.account();
        }
        Output::Stray(line) => {
            [line.as_bytes(), b"\n"].into_iter().for_each(|bytes| log(Stream::Stdout, bytes, context, rules))
        }
        Output::Overlong => context
            .warn(format!("skipped a line of the agent's that was longer than {} MiB", LINE_BYTES >> 20)),
    }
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
            format!("install it with `{}`, or set agent.command", vendor.install)
        }
        _ => "check agent.command".into(),
    };
    Ending::runner_error(Reason::Spawn, format!("could not start {program}: {error}; {remedy}"))
}
