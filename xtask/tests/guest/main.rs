//! The limits under cgroup v2, with the real systemd. `cargo xtask test-guest` runs these in an emulated machine.

mod delegation;
mod offenders;

use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use shotclock_testkit::{Ran, Running, Scratch, eventually, kernel_has_files_mode};

const MIB: u64 = 1 << 20;
/// An emulated run on busy cores can outlast the usual wait.
const SLOW_RUN: Duration = Duration::from_secs(300);
const RUN: &str = "exec $0 run job.toml --json";
/// Shell text that prints the name of its cgroup.
const OWN_CGROUP: &str = "cut -d: -f3 /proc/self/cgroup";

fn scratch() -> Scratch {
    assert!(
        Path::new("/guest/suites.sh").exists(),
        "these tests change cgroups, so they run only in the guest"
    );
    let scratch = Scratch::new(std::env::var_os("SHOTCLOCK_BIN").unwrap());
    scratch.env("XDG_RUNTIME_DIR", std::env::var_os("XDG_RUNTIME_DIR").unwrap_or_default())
}

/// A job whose agent is shell text. It can write to `../signals`.
fn job(settings: &str, text: &str) -> Scratch {
    let agent = format!("agent.kind = 'command'\nagent.command = ['sh', '-c', {text:?}]");
    scratch().folder("signals").job(&format!("{agent}\nsandbox.write = ['signals']\n{settings}"))
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn confined_modes() -> Vec<&'static str> {
    if kernel_has_files_mode() { vec!["full", "files"] } else { vec!["full"] }
}

/// A scope of systemd's that outlasts the commands in it, so that what they leave behind can be seen.
struct Scope {
    /// Its one process, which ends when its input does.
    holder: Child,
    name: String,
}

impl Scope {
    fn delegated() -> Self {
        Self::with("-p Delegate=yes")
    }

    fn with(properties: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let unit = format!("test-{}-{}.scope", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let manager = if is_root() { "--system" } else { "--user" };
        let mut holder =
            scratch().shell(&format!("exec systemd-run {manager} --scope -q -u {unit} {properties} cat"));
        let holder = holder.current_dir("/").env_remove("HOME").env_remove("SHOTCLOCK_HOME");
        let holder = holder.stdin(Stdio::piped()).spawn().unwrap();
        let of_holder = |file| std::fs::read_to_string(format!("/proc/{}/{file}", holder.id())).unwrap();
        eventually("the scope has started", || of_holder("comm") == "cat\n");
        let name = of_holder("cgroup").trim().trim_start_matches("0::").to_owned();
        Self { holder, name }
    }

    fn folder(&self) -> PathBuf {
        format!("/sys/fs/cgroup{}", self.name).into()
    }

    /// Starts shell text beside the scope's first process, wherever a runner has moved that.
    fn spawn<'a>(&self, scratch: &'a Scratch, text: &str) -> Running<'a> {
        let cgroup = format!("/sys/fs/cgroup$(cut -d: -f3 /proc/{}/cgroup)", self.holder.id());
        scratch.spawn(scratch.shell(&format!("echo 0 > {cgroup}/cgroup.procs && {text}")))
    }

    #[track_caller]
    fn run(&self, scratch: &Scratch) -> Ran {
        self.spawn(scratch, RUN).allow(SLOW_RUN).finish()
    }

    /// The names of the cgroups in it.
    fn children(&self) -> Vec<String> {
        let folders = self.folder().read_dir().unwrap().flatten().filter(|entry| entry.path().is_dir());
        let mut names: Vec<_> = folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A file of the cgroup of the one run in it.
    #[track_caller]
    fn of_the_run(&self, file: &str) -> String {
        let [leaf, _runners] = &self.children()[..] else { panic!("not one run: {:?}", self.children()) };
        std::fs::read_to_string(self.folder().join(leaf).join(file)).unwrap().trim().into()
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        _ = self.holder.wait();
    }
}

#[track_caller]
fn assert_stopped(ran: Ran, limit: &str, words: &[&str]) -> Ran {
    let ran = ran.ended(&format!("over_budget/{limit}"));
    assert!(words.iter().all(|word| ran.text("message").contains(word)), "{}", ran.text("message"));
    ran
}
