//! What every part of a live run shares.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shotclock_core::journal::Event;
use shotclock_core::outcome::Ending;
use shotclock_core::views::record::Record;
use shotclock_sandbox::Program;
use shotclock_store::{Home, RunFolder};

use crate::desk::Desk;
use crate::env::{self, Announcement, Facts};
use crate::git;
use crate::listening::{Cancels, Commands};
use crate::plan::Plan;
use crate::process::{Passage, Process};
use crate::sandbox::{Guest, Network, Sandbox};
use crate::scribe::Scribe;

pub(crate) struct Resumption {
    /// The run as it was left.
    pub record: Record,
    /// What the person who resumes it tells the agent.
    pub words: Option<String>,
}

pub(crate) struct Context {
    pub plan: Plan,
    /// Where all runs are kept.
    pub home: Home,
    pub folder: RunFolder,
    pub desk: Desk,
    pub workspace: PathBuf,
    /// Each keeper holds this too, so that no run starts in the workspace while an old tree is dying.
    pub workspace_lock: Option<File>,
    pub own_program: PathBuf,
    pub network: Network,
    /// Set once the workspace is ready, unless the mode is `none`.
    pub sandbox: OnceCell<Sandbox>,
    pub git_guard: OnceCell<Arc<git::Guard>>,
    /// What the guard last found and could not put right.
    pub git_unmended: RefCell<Option<String>>,
    pub cancels: Cancels,
    /// Set where SIGTERM does not mean that someone has cancelled the run.
    pub on_sigterm: OnceCell<Ending>,
    /// The journal is closed and the hooks have run. All that is left is to report it.
    pub is_over: Cell<bool>,
    pub commands: Commands,
    /// Set for a run that is taken up again.
    pub resumption: Option<Resumption>,
    pub announced: Cell<Announcement>,
    /// Never borrowed across an `await`.
    pub scribe: RefCell<Scribe>,
}

impl Context {
    pub fn note(&self, event: Event) {
        self.scribe.borrow_mut().note(event);
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.note(Event::warning(message));
    }

    /// The runner's variables, for a program to which `output` is the output folder.
    pub fn facts(&self, output: &Path) -> Facts {
        Facts::new(
            &self.folder.id,
            self.announced.get(),
            &self.workspace,
            output,
            &self.plan.job.report_file(),
        )
    }

    /// Starts the agent, or something that runs the agent's code.
    pub fn spawn_guest(
        &self,
        guest: Guest<'_>,
        argv: Vec<String>,
        defaults: Vec<(&'static str, String)>,
        passage: Option<Passage>,
    ) -> io::Result<Process> {
        let sandbox = self.sandbox.get();
        let mut variables = sandbox.map(Sandbox::variables).unwrap_or_default();
        variables.extend(passage.iter().flat_map(Passage::variables).chain(defaults));
        let output = if let Guest::Check { copy } = guest { copy.into() } else { self.desk.output() };
        let env = env::confined(&self.plan.job, &self.facts(&output), &variables, &self.desk.tools());
        let confinement = sandbox.map(|sandbox| sandbox.around(guest, self));
        let program = Program { argv, env, dir: self.workspace.clone(), confinement };
        Process::spawn(&program, guest != Guest::Agent, self.lock(), passage)
    }

    /// A hook or the validator script, which sees the copy of the output.
    pub fn host_script(&self, program: &Path, dir: PathBuf) -> Program {
        let copy = self.folder.output(self.announced.get().iteration.max(1));
        let mut env = env::trusted(self, &self.facts(&copy));
        // Bytecode caches are not protected, so Python must not load one that the agent has planted.
        env.push(("PYTHONPYCACHEPREFIX".into(), self.folder.private.python_cache().into()));
        // Nor the agent's modules from beside a script whose folder cannot be protected.
        if program.parent() == Some(&self.workspace) {
            env.push(("PYTHONSAFEPATH".into(), "1".into()));
        }
        Program { argv: vec![program.display().to_string()], env, dir, confinement: None }
    }

    pub fn spawn(&self, program: &Program, merge_streams: bool) -> io::Result<Process> {
        Process::spawn(program, merge_streams, self.lock(), None)
    }

    fn lock(&self) -> Option<BorrowedFd<'_>> {
        self.workspace_lock.as_ref().map(AsFd::as_fd)
    }
}

/// Runs file work off the thread that keeps the clocks.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
