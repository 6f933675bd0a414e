//! Keepers with real processes, and with a runner that gives no orders.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use shotclock_sandbox::{Access, Confinement, Keeper, Layout, Program, Report, SandboxKind, Streams};
use shotclock_testkit::kernel_has_files_mode;
use tempfile::TempDir;

const MODES: [Option<SandboxKind>; 3] = [Some(SandboxKind::Full), Some(SandboxKind::Files), None];
/// Only a hang takes this long, even on a loaded machine.
const TIMEOUT: Duration = Duration::from_secs(60);
const SOON: Duration = Duration::from_millis(50);
const NEVER: Duration = Duration::MAX;

const SLEEPS: &str = "touch ready; exec sleep 600";
const IGNORES_SIGTERM: &str = "trap '' TERM; setsid sleep 600 & touch ready; exec sleep 600";

macro_rules! named {
    ($($test:ident,)*) => { [$((stringify!($test), $test as fn(Option<SandboxKind>))),*] };
}

fn main() {
    shotclock_sandbox::become_keeper_if_asked();
    let tests = named![
        the_deadline_sends_sigterm,
        sigkill_follows_the_grace,
        a_deadline_can_be_moved_and_cleared,
        an_expired_deadline_cannot_be_withdrawn,
        a_stopped_keeper_holds_the_deadline,
        a_removed_folder_is_named,
        a_removed_grant_is_not_blamed_on_the_machine,
    ];
    let mut modes = Vec::from(MODES);
    if !kernel_has_files_mode() {
        println!("test files_is_refused_on_an_old_kernel");
        files_is_refused_on_an_old_kernel();
        modes.retain(|mode| *mode != Some(SandboxKind::Files));
    }
    let filters: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, test) in tests {
        if !filters.is_empty() && !filters.iter().any(|filter| name.contains(filter)) {
            continue;
        }
        for &mode in &modes {
            println!("test {name} in {mode:?}");
            test(mode);
        }
    }
}

/// Shell text to run in `dir`, which is all that it can write to.
fn shell(mode: Option<SandboxKind>, dir: &Path, text: &str) -> Program {
    let mut layout = Layout::default();
    for folder in ["/bin", "/etc", "/lib", "/lib64", "/usr"] {
        layout.grant(Path::new(folder), Access::System);
    }
    layout.grant(dir, Access::Write);
    layout.settle();
    Program {
        argv: vec!["sh".into(), "-c".into(), text.into()],
        env: vec![("PATH".into(), "/usr/bin:/bin".into())],
        dir: dir.into(),
        confinement: mode.map(|kind| Confinement { kind, layout, ports: Vec::new() }),
    }
}

/// A keeper and its reports.
struct Kept {
    keeper: Keeper,
    reports: BufReader<UnixStream>,
}

impl Kept {
    fn spawn(program: &Program) -> Self {
        let null = || OwnedFd::from(File::options().read(true).write(true).open("/dev/null").unwrap());
        let streams = Streams { stdin: null(), stdout: null(), stderr: null(), listener_channel: None };
        let keeper = Keeper::spawn(program, streams, None).unwrap();
        let reports = keeper.reports().unwrap();
        reports.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self { keeper, reports: BufReader::new(reports) }
    }

    fn next_report(&mut self) -> Report {
        let mut line = String::new();
        self.reports.read_line(&mut line).expect("the keeper should report");
        serde_json::from_str(&line).unwrap()
    }

    /// Asserts the last report before `Gone`.
    #[track_caller]
    fn ends_with(&mut self, expected: Report) {
        assert_eq!(self.next_report(), expected);
        assert_eq!(self.next_report(), Report::Gone);
        self.keeper.reap();
    }
}

/// A program that has started and has made the file `ready`.
struct Running {
    kept: Kept,
    reaper: Pid,
    dir: TempDir,
}

fn start(mode: Option<SandboxKind>, text: &str) -> Running {
    let dir = TempDir::new().unwrap();
    let mut kept = Kept::spawn(&shell(mode, dir.path(), text));
    let report = kept.next_report();
    let Report::Started { reaper, .. } = report else { panic!("not started: {report:?}") };
    wait_until(|| dir.path().join("ready").exists());
    Running { kept, reaper: Pid::from_raw(reaper.cast_signed()).unwrap(), dir }
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < TIMEOUT, "gave up waiting");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn killed_by(signal: Signal) -> Report {
    Report::Exited { status: signal.as_raw() }
}

fn removed(path: &Path) -> Report {
    Report::Failed { error: format!("{} no longer exists", path.display()) }
}

fn files_is_refused_on_an_old_kernel() {
    let dir = TempDir::new().unwrap();
    let error = "this kernel offers no Landlock, or one older than that of Linux 6.2".into();
    Kept::spawn(&shell(Some(SandboxKind::Files), dir.path(), "touch ran"))
        .ends_with(Report::Unconfined { error });
    assert!(!dir.path().join("ran").exists());
}

fn the_deadline_sends_sigterm(mode: Option<SandboxKind>) {
    let mut running = start(mode, SLEEPS);
    assert!(!running.kept.keeper.deadline_expired());
    running.kept.keeper.set_deadline(Duration::ZERO, NEVER);
    running.kept.ends_with(killed_by(Signal::TERM));
    assert!(running.kept.keeper.deadline_expired());
}

fn sigkill_follows_the_grace(mode: Option<SandboxKind>) {
    let mut running = start(mode, IGNORES_SIGTERM);
    let set_at = Instant::now();
    running.kept.keeper.set_deadline(SOON, 4 * SOON);
    running.kept.ends_with(killed_by(Signal::KILL));
    assert!(set_at.elapsed() >= 5 * SOON);
}

fn a_deadline_can_be_moved_and_cleared(mode: Option<SandboxKind>) {
    let withdrawals: [fn(&mut Keeper); 2] =
        [|keeper| keeper.set_deadline(NEVER, NEVER), Keeper::clear_deadline];
    for withdraw in withdrawals {
        let mut running = start(mode, "touch ready; until [ -e go ]; do sleep 0.01; done");
        let first_deadline = Duration::from_millis(500);
        running.kept.keeper.set_deadline(first_deadline, Duration::ZERO);
        withdraw(&mut running.kept.keeper);
        std::thread::sleep(first_deadline + 2 * SOON);

        fs::write(running.dir.path().join("go"), "").unwrap();
        running.kept.ends_with(Report::Exited { status: 0 });
        assert!(!running.kept.keeper.deadline_expired());
    }
}

fn an_expired_deadline_cannot_be_withdrawn(mode: Option<SandboxKind>) {
    let mut running = start(mode, IGNORES_SIGTERM);
    let keeper = &mut running.kept.keeper;
    keeper.set_deadline(Duration::ZERO, 4 * SOON);
    wait_until(|| keeper.deadline_expired());
    keeper.clear_deadline();
    keeper.set_deadline(NEVER, NEVER);
    assert!(keeper.deadline_expired());
    running.kept.ends_with(killed_by(Signal::KILL));
}

fn a_stopped_keeper_holds_the_deadline(mode: Option<SandboxKind>) {
    let mut running = start(mode, SLEEPS);
    kill_process(running.reaper, Signal::STOP).unwrap();
    running.kept.keeper.set_deadline(SOON, NEVER);
    running.kept.ends_with(killed_by(Signal::TERM));
}

fn a_removed_folder_is_named(mode: Option<SandboxKind>) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().canonicalize().unwrap();
    let program = shell(mode, &path, "true");
    dir.close().unwrap();
    Kept::spawn(&program).ends_with(removed(&path));
}

/// Only a sandbox that has to mount the file misses it.
fn a_removed_grant_is_not_blamed_on_the_machine(mode: Option<SandboxKind>) {
    let dir = TempDir::new().unwrap();
    let elsewhere = TempDir::new().unwrap();
    let file = elsewhere.path().canonicalize().unwrap().join("tool");
    fs::write(&file, "").unwrap();
    let mut program = shell(mode, dir.path(), "true");
    if let Some(confinement) = &mut program.confinement {
        confinement.layout.grant(&file, Access::Read);
    }
    fs::remove_file(&file).unwrap();

    let mut kept = Kept::spawn(&program);
    if mode.is_some_and(SandboxKind::has_own_mounts) {
        kept.ends_with(removed(&file));
    } else {
        assert!(matches!(kept.next_report(), Report::Started { .. }));
        kept.ends_with(Report::Exited { status: 0 });
    }
}
