//! The process that starts the services, tries their `ready` commands, keeps their output and ends them.

use std::collections::BTreeMap;
use std::fs::File;
use std::future::pending;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use shotclock_core::outcome::Exit;
use shotclock_core::time::exact;
use shotclock_sandbox::Program;
use shotclock_sandbox::platform::{self, Side};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::log::Log;
use super::turn::Turn;
use crate::process::startup::{
    ServiceCommands, ServiceFailure, ServiceProblem, ServiceReport, ServiceRequest, read_frame,
};
use crate::process::{Captured, HelperExit, Process, ProcessEvent, Stderr, run_to_end};

/// The pause between two tries of `ready` doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A try that hangs, as on a server that has half started, is given up for another.
const TRY_TIMEOUT: Duration = Duration::from_secs(30);
/// For the try before the service has started, which a `ready` that waits for its server never finishes.
const EARLY_TRY_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a service with no `ready` must stay up to count as ready.
const SETTLING_TIME: Duration = Duration::from_millis(500);

/// What has become of a service, by its name. One that was ready may yet fail.
type News = (String, Result<(), ServiceProblem>);

/// `shotclock host-services`. It forks first, so that the program never finds it among its own children.
pub fn host_services() -> io::Result<()> {
    let request = Rc::new(read_frame(io::stdin())?);
    let starter = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let program = std::os::unix::process::parent_id();
    if platform::detach()? == Side::Caller {
        return Ok(());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let tasks = LocalSet::new();
    tasks.block_on(&runtime, start_all(request, program, starter))?;
    runtime.block_on(tasks);
    Ok(())
}

/// Starts a task for each service, and reports to the starter once their fate is settled.
///
/// `program` is the starter's process id, which the agent or the check will have.
async fn start_all(request: Rc<ServiceRequest>, program: u32, mut starter: File) -> io::Result<()> {
    let deadline = Instant::now() + request.timeout;
    let shared = request.services.iter().filter(|_| request.shares_network);
    let turn = timeout_at(deadline, Turn::take(shared.filter_map(|service| service.ready.as_deref()))).await;
    let mut states = BTreeMap::new();
    let mut services = Vec::new();
    for (index, commands) in request.services.iter().enumerate() {
        let prepared = match turn {
            Ok(_) => Service::prepare(&request, index, program, deadline).await,
            Err(_) => {
                Err(ServiceProblem::Failed("was not started, since another run is still starting it".into()))
            }
        };
        match prepared {
            Ok(service) => services.push(service),
            Err(problem) => _ = states.insert(commands.name.clone(), Err(problem)),
        }
    }

    let (sender, mut news) = mpsc::unbounded_channel();
    for service in services {
        spawn_local(service.run(sender.clone()));
    }
    drop(sender);
    while states.len() < request.services.len() {
        if request.is_required && states.values().any(Result::is_err) {
            break;
        }
        // Every task has had SIGTERM, and so has the starter.
        let Some((name, state)) = news.recv().await else { return Ok(()) };
        states.insert(name, state);
    }

    drop(turn);
    let failures =
        states.into_iter().filter_map(|(name, state)| Some(ServiceFailure { name, problem: state.err()? }));
    // If the starter has gone, the services must still get their grace.
    _ = starter.write_all(&serde_json::to_vec(&ServiceReport::Settled(failures.collect()))?);
    Ok(())
}

struct Service {
    request: Rc<ServiceRequest>,
    index: usize,
    program: u32,
    /// When it must be ready.
    deadline: Instant,
    log: Log,
}

impl Service {
    async fn prepare(
        request: &Rc<ServiceRequest>,
        index: usize,
        program: u32,
        deadline: Instant,
    ) -> Result<Self, ServiceProblem> {
        let commands = &request.services[index];
        let log = Log::create(&request.logs, &commands.name).map_err(not_started)?;
        if request.shares_network
            && let Some(ready) = &commands.ready
            && timeout(EARLY_TRY_TIMEOUT.min(request.timeout / 2), try_ready(ready)).await == Ok(Ok(()))
        {
            return Err(ServiceProblem::Taken);
        }
        Ok(Self { request: request.clone(), index, program, deadline, log })
    }

    fn commands(&self) -> &ServiceCommands {
        &self.request.services[self.index]
    }

    async fn run(self, news: mpsc::UnboundedSender<News>) {
        let tell = |state| _ = news.send((self.commands().name.clone(), state));
        if let Err(problem) = self.supervise(tell).await {
            tell(Err(problem));
        }
    }

    /// Runs the service until it ends or this process gets SIGTERM.
    async fn supervise(&self, tell: impl Fn(Result<(), ServiceProblem>)) -> Result<(), ServiceProblem> {
        let mut sigterm = signal(SignalKind::terminate()).map_err(not_started)?;
        let mut process = spawn_shell(&self.commands().command).map_err(not_started)?;
        let getting_ready = async {
            tell(self.await_ready().await);
            pending().await
        };
        tokio::select! {
            biased;
            _ = sigterm.recv() => {}
            (how, exit) = self.await_end(&mut process) => {
                // Once the program is gone the tree is being ended, and a signal may be the program's own doing.
                if matches!(exit, Some(Exit::Code(1..128))) && platform::is_running(self.program) {
                    self.log.note_failure(&how);
                }
                self.log.note(&format!("the service {how}"));
                return Err(ServiceProblem::Failed(how));
            }
            () = getting_ready => {}
        }
        // The keeper above has sent SIGTERM to the whole tree. Dropping `process` kills what is left of this part.
        _ = timeout(self.request.grace, async {
            while !matches!(self.next_change(&mut process).await, ProcessEvent::Gone) {}
        })
        .await;
        Ok(())
    }

    /// Says how the service has ended. A command that succeeds may have left it running as a daemon.
    async fn await_end(&self, process: &mut Process) -> (String, Option<Exit>) {
        match self.next_change(process).await {
            ProcessEvent::Failed(error) => (format!("could not be started: {error}"), None),
            ProcessEvent::Exited(exit) if exit != Exit::SUCCESS => (exit.to_string(), Some(exit)),
            _ => {
                self.next_change(process).await;
                (format!("{}, and left nothing running", Exit::SUCCESS), None)
            }
        }
    }

    async fn next_change(&self, process: &mut Process) -> ProcessEvent {
        crate::process::next_change(process, &mut |_, bytes| self.log.write(bytes)).await
    }

    async fn await_ready(&self) -> Result<(), ServiceProblem> {
        let Some(ready) = &self.commands().ready else {
            sleep(SETTLING_TIME).await;
            return Ok(());
        };
        let mut last_try = "never finished".to_owned();
        let polling = async {
            let mut pause = FIRST_PAUSE;
            while let Err(how) = try_ready(ready).await {
                last_try = how;
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        };
        if timeout_at(self.deadline, polling).await.is_ok() {
            return Ok(());
        }
        self.log.note(&format!("`ready` {last_try}"));
        Err(ServiceProblem::Failed(format!("was not ready within {}", exact(self.request.timeout))))
    }
}

/// The error says how the command has ended.
async fn try_ready(text: &str) -> Result<(), String> {
    let mut printed = Captured::default();
    let sink = |_, bytes: &[u8]| printed.push(bytes);
    let how = match run_to_end(spawn_shell(text), Vec::new(), TRY_TIMEOUT, pending::<()>(), sink).await {
        HelperExit::Exited(Exit::SUCCESS) => return Ok(()),
        HelperExit::Exited(exit) => exit.to_string(),
        HelperExit::TimedOut | HelperExit::Interrupted => "never finished".into(),
        HelperExit::NotStarted(error) => format!("could not be started: {error}"),
    };
    Err(format!("{how}\n{}", printed.text()))
}

/// The shell inherits this process's sandbox. Its stdin stays open, since some dev servers exit at the end of it.
fn spawn_shell(text: &str) -> io::Result<Process> {
    let program = Program {
        argv: vec!["sh".into(), "-c".into(), text.into()],
        env: std::env::vars_os().collect(),
        dir: std::env::current_dir()?,
        confinement: None,
    };
    Process::spawn(&program, Stderr::Merged, None, None)
}

fn not_started(error: io::Error) -> ServiceProblem {
    ServiceProblem::Failed(format!("could not be started: {error}"))
}
