//! What every part of a live run shares.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use shotclock_core::event::Event;
use shotclock_sandbox::Program;
use shotclock_store::RunFolder;

use crate::control::Cancels;
use crate::desk::Desk;
use crate::env::{self, Announcement, Facts};
use crate::plan::Plan;
use crate::process::Process;
use crate::scribe::Scribe;

pub(crate) struct Context {
    pub plan: Plan,
    /// Where all runs are kept.
    pub home: PathBuf,
    pub folder: RunFolder,
    pub desk: Desk,
    pub workspace: PathBuf,
    /// Each keeper holds this too, so that no run starts in the workspace while an old tree is dying.
    pub workspace_lock: Option<File>,
    pub own_program: PathBuf,
    pub cancels: Cancels,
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

    /// The agent, or something that runs the agent's code.
    pub fn confined(&self, argv: Vec<String>, defaults: &[(&str, String)], output: &Path) -> Program {
        let env = env::confined(&self.plan.job, &self.facts(output), defaults, &self.desk.tools());
        Program { argv, env, dir: self.workspace.clone() }
    }

    /// A hook or the validator script, which sees the copy of the output.
    pub fn host_script(&self, program: &Path, dir: PathBuf) -> Program {
        let copy = self.folder.output(self.announced.get().iteration.max(1));
        let mut env = env::trusted(&self.plan.job, &self.facts(&copy));
        // Bytecode caches are not protected, so Python must not load one that the agent has planted.
        env.push(("PYTHONPYCACHEPREFIX".into(), self.folder.private.join("pycache").into()));
        Program { argv: vec![program.display().to_string()], env, dir }
    }

    pub fn spawn(&self, program: &Program, merge_streams: bool) -> io::Result<Process> {
        Process::spawn(program, merge_streams, self.workspace_lock.as_ref().map(AsFd::as_fd))
    }
}

/// Runs file work off the thread that keeps the clocks.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
