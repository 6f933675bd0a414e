//! A folder that stands in for a user's machine.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

use crate::{Ran, eventually};

/// Holds `job.toml`, the workspace `work`, the user's `home`, and shotclock's own `state`.
pub struct Scratch {
    binary: PathBuf,
    dir: Arc<TempDir>,
    env: Vec<(String, OsString)>,
    /// Numbers the files that take the commands' output.
    commands_started: AtomicU32,
}

impl Scratch {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let dir = tempfile::Builder::new().prefix("sc").tempdir().unwrap().into();
        let scratch =
            Self { binary: binary.into(), dir, env: Vec::new(), commands_started: AtomicU32::new(0) };
        for folder in ["work", "home"] {
            fs::create_dir(scratch.path(folder)).unwrap();
        }
        let home = scratch.path("home");
        let state = scratch.path("state");
        scratch.env("HOME", home).env("SHOTCLOCK_HOME", state).env("PATH", std::env::var_os("PATH").unwrap())
    }

    /// Sets a variable of the host's, whose environment is otherwise all but empty.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Writes `job.toml`. Sections in `settings` come after any dotted keys.
    pub fn job(self, settings: &str) -> Self {
        let workspace = if settings.contains("checkout.") { "" } else { "workspace = 'work'" };
        self.file("job.toml", format!("prompt = 'the task'\n{workspace}\n{settings}\n"))
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(path, content);
        self
    }

    pub fn folder(self, path: &str) -> Self {
        fs::create_dir_all(self.path(path)).unwrap();
        self
    }

    /// Writes an executable shell script.
    pub fn program(self, path: &str, body: &str) -> Self {
        // Another process writes the file. If this one did, a fork by a parallel test could inherit it while
        // it was open, and executing it would fail with ETXTBSY.
        self.write(&format!("{path}.text"), format!("#!/bin/sh\n{body}\n"));
        self.sh(&format!("cp {path}.text {path} && rm {path}.text"));
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.dir.path().join(path)
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
    }

    #[track_caller]
    pub fn await_file(&self, path: &str) {
        eventually(&format!("{path} exists"), || self.has(path));
    }

    /// The path of the agent's own `name`: in the private copy while there is one, and otherwise in `work`.
    #[track_caller]
    pub fn agent_file(&self, name: &str) -> String {
        let mut copies = Vec::new();
        for run in fs::read_dir(self.path("state/private")).into_iter().flatten().flatten() {
            let copy = format!("state/private/{}/copy/work", run.file_name().display());
            if self.has(&copy) {
                copies.push(copy);
            }
        }
        assert!(copies.len() <= 1, "several runs have a copy: {copies:?}");
        format!("{}/{name}", copies.first().map_or("work", String::as_str))
    }

    /// Waits until the agent has made `name` in its workspace.
    #[track_caller]
    pub fn await_agent_file(&self, name: &str) {
        eventually(&format!("the agent has made {name}"), || self.has(&self.agent_file(name)));
    }

    /// Lists every name, kind, mode, target and byte below `folder`.
    #[track_caller]
    pub fn fingerprint(&self, folder: &str) -> String {
        self.sh(&format!(
            "cd {folder} && find . -mindepth 1 -printf '%p %y %m %l\\n' | sort && find . -type f -print0 | sort -z | xargs -0r cksum"
        ))
    }

    /// Runs shell text as the user would, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, text: &str) -> String {
        let output = self.shell(text).output().unwrap();
        assert!(output.status.success(), "`{text}` failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Shell text, in which `$0` is the binary.
    pub fn shell(&self, text: &str) -> Command {
        let mut command = self.isolated_command(Path::new("sh"));
        command.args(["-c", text]).arg(&self.binary);
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.isolated_command(&self.binary);
        command.args(args);
        command
    }

    fn isolated_command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.iter().cloned()).current_dir(self.dir.path()).stdin(Stdio::null());
        command
    }

    /// Starts `command` in a process group of its own, with its output going to files.
    pub fn spawn(&self, mut command: Command) -> Running<'_> {
        let log = self.path(&format!("command-{}", self.commands_started.fetch_add(1, Ordering::Relaxed)));
        command.stdout(File::create(log.with_extension("stdout")).unwrap());
        command.stderr(File::create(log.with_extension("stderr")).unwrap());
        let child = command.process_group(0).spawn().unwrap();
        Running { scratch: self, child, log }
    }

    /// Runs any command of the binary to its end.
    pub fn shotclock(&self, args: &[&str]) -> Ran {
        self.spawn(self.command(args)).output()
    }

    /// Starts the job.
    pub fn start(&self) -> Running<'_> {
        self.spawn(self.command(&["run", "job.toml", "--json"]))
    }

    /// Runs the job to its end, and checks that nothing of it survives.
    #[track_caller]
    pub fn run(&self) -> Ran {
        self.start().finish()
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn must(&self, args: &[&str]) {
        let ran = self.shotclock(args);
        assert_eq!(ran.code, Some(0), "{args:?}: {ran:?}");
    }

    /// Waits until the last run has this request pending, and returns its record.
    #[track_caller]
    pub fn await_request(&self, id: &str) -> Ran {
        let show = || self.shotclock(&["show", "last", "--json"]);
        eventually(&format!("{id} is pending"), || {
            let ran = show();
            assert_ne!(ran.record["state"], "ended", "{ran:?}");
            ran.record["approvals"]
                .as_array()
                .is_some_and(|pending| pending.iter().any(|one| one["id"] == id))
        });
        show()
    }

    /// Waits until the last run has ended or parked.
    #[track_caller]
    pub fn wait(&self) -> Ran {
        let ran = self.shotclock(&["wait", "last", "--json"]);
        eventually("its runner has exited", || self.processes().is_empty());
        self.must(&["verify", "last"]);
        ran
    }

    /// Resumes the last run, to its end.
    #[track_caller]
    pub fn resume(&self, flags: &[&str]) -> Ran {
        self.spawn(self.command(&[&["resume", "last", "--json"], flags].concat())).finish()
    }

    /// The processes that were started from this folder, known by their directory or their environment.
    pub fn processes(&self) -> Vec<(Pid, String)> {
        let root = self.dir.path();
        let mut processes = Vec::new();
        for entry in fs::read_dir("/proc").unwrap().flatten() {
            let Some(pid) = parse_pid(&entry.file_name()) else { continue };
            let proc = entry.path();
            let works_here = fs::read_link(proc.join("cwd")).is_ok_and(|cwd| cwd.starts_with(root));
            if works_here || read_words(&proc.join("environ")).contains(root.to_str().unwrap()) {
                processes.push((pid, read_words(&proc.join("cmdline"))));
            }
        }
        processes
    }
}

fn parse_pid(name: &OsStr) -> Option<Pid> {
    Pid::from_raw(name.to_str()?.parse().ok()?)
}

/// A file of `/proc` with spaces for its NULs. It is empty if the process has gone.
fn read_words(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).replace('\0', " ")
}

impl Drop for Scratch {
    /// Kills this folder's processes, so that a failing test leaves none behind.
    fn drop(&mut self) {
        for (pid, _) in self.processes() {
            _ = kill_process(pid, Signal::KILL);
        }
    }
}

/// A command that has been started in a [`Scratch`].
pub struct Running<'a> {
    scratch: &'a Scratch,
    child: Child,
    log: PathBuf,
}

impl Running<'_> {
    pub fn stderr_so_far(&self) -> String {
        fs::read_to_string(self.log.with_extension("stderr")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Gives a slow command up to `time` more to exit in.
    pub fn allow(mut self, time: Duration) -> Self {
        let started = Instant::now();
        while self.child.try_wait().unwrap().is_none() && started.elapsed() < time {
            std::thread::sleep(Duration::from_millis(20));
        }
        self
    }

    /// Waits for the command to exit.
    #[track_caller]
    pub fn output(mut self) -> Ran {
        eventually("the command has exited", || self.child.try_wait().unwrap().is_some());
        let stdout = fs::read_to_string(self.log.with_extension("stdout")).unwrap();
        let stderr = self.stderr_so_far();
        Ran::new(self.child.wait().unwrap().code(), stdout, stderr, self.scratch.dir.clone())
    }

    /// As [`Self::output`], for a run: by the time that it exits nothing of it may be left, and its
    /// folder must pass `verify`.
    #[track_caller]
    pub fn finish(self) -> Ran {
        let scratch = self.scratch;
        let ran = self.output();
        assert_eq!(scratch.processes(), [], "survivors of {ran:?}");
        if let Some(run) = ran.record["run"].as_str()
            && !matches!(ran.record["reason"].as_str(), Some("audit" | "storage"))
        {
            let verified = scratch.shotclock(&["verify", run]);
            assert_eq!(verified.code, Some(0), "{verified:?}");
        }
        ran
    }
}
