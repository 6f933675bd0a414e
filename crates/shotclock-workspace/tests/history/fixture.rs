//! A user's folder, a home and a run's folders, in which scripts and the crate run real git.

use std::cell::Cell;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use futures_util::FutureExt;
use shotclock_core::outcome::Exit;
use shotclock_store::redact::Redactor;
use shotclock_workspace::change::{Change, Commits};
use shotclock_workspace::history::{Capture, Collect, Collected, History, HistoryError, Purpose};
use shotclock_workspace::{Env, GitCommand, GitFailure, GitRunner, GitSettings, Repository};
use tempfile::TempDir;

pub const SECRET: &str = "made-up-secret-4711";

/// Makes a repository with one commit in the current folder.
pub const FIRST_COMMIT: &str =
    "mkdir -p tests; echo a > a; echo t > tests/t; git add a tests; git commit -qm first";

/// Makes the repository `../library`, and adds it to the current one as the submodule `lib`.
pub const ADD_SUBMODULE: &str = "
    git init -q ../library; (cd ../library; echo l > l; git add l; git commit -qm library)
    git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm submodule";

/// Runs git to its end at once, and counts the calls.
pub struct PlainGit {
    env: Env,
    pub calls: Cell<usize>,
}

impl GitRunner for PlainGit {
    fn host_env(&self) -> Env {
        self.env.clone()
    }

    async fn run(&self, command: GitCommand<'_>, mut stdout: impl FnMut(&[u8])) -> Result<(), GitFailure> {
        self.calls.set(self.calls.get() + 1);
        let mut git = Command::new("git");
        git.args(command.args).env_clear().envs(command.env.clone()).current_dir(command.dir);
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = git.spawn().map_err(|error| GitFailure::NotStarted(error.to_string()))?;
        let mut stdin = child.stdin.take().unwrap();
        let writer = std::thread::spawn(move || _ = stdin.write_all(&command.stdin));
        let output = child.wait_with_output().unwrap();
        writer.join().unwrap();
        // Small pieces show whether a parser minds where its input is cut.
        for piece in output.stdout.chunks(7) {
            stdout(piece);
        }
        if output.status.success() {
            return Ok(());
        }
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        Err(GitFailure::Exited { exit: Exit::Code(output.status.code().unwrap_or(-1)), stderr })
    }
}

pub fn finish<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("PlainGit never waits")
}

pub struct Fixture {
    _dir: TempDir,
    base: PathBuf,
    pub git: PlainGit,
    pub history: History,
}

impl Fixture {
    /// The folder `user` is empty, and the home has an identity.
    pub fn empty() -> Self {
        let dir = TempDir::new().unwrap();
        let base = dir.path().canonicalize().unwrap();
        let env = vec![
            ("PATH".into(), std::env::var_os("PATH").unwrap()),
            ("HOME".into(), base.join("home").into()),
            ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
        ];
        let fixture =
            Self { _dir: dir, base, git: PlainGit { env, calls: Cell::new(0) }, history: History::default() };
        fixture.sh(
            "",
            "mkdir home user change
             printf '[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n' > home/.gitconfig",
        );
        fixture
    }

    /// Runs `script` in a repository with one commit.
    pub fn with(script: &str) -> Self {
        let fixture = Self::empty();
        fixture.sh("user", &format!("git init -q; {FIRST_COMMIT}\n{script}"));
        fixture
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.base.join(path)
    }

    /// Runs `script` as the user, and returns all that it prints. Every command must succeed.
    pub fn sh(&self, dir: &str, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("exec 2>&1\n{script}")]).env_clear().envs(self.git.host_env());
        let output = shell.current_dir(self.path(dir)).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout).trim_end().to_owned();
        assert!(output.status.success(), "{script}\n{printed}");
        printed
    }

    /// Runs `script` in the copy `work`, without the user's home.
    pub fn agent(&self, script: &str) -> String {
        self.sh("work", &format!("export HOME=/nonexistent\n{script}"))
    }

    pub fn start(self) -> Self {
        self.start_in("user")
    }

    /// Captures `root`, and makes the copy `work`.
    pub fn start_in(mut self, root: &str) -> Self {
        let found = self.sh(root, "find . -mindepth 2 -name .git -prune -printf '%h\\n' | cut -c3-");
        let nested: Vec<PathBuf> = found.lines().map(PathBuf::from).collect();
        let repository = self.repository(root);
        let request = Capture {
            root: &self.path(root),
            repository: repository.as_ref(),
            settings: &finish(GitSettings::read(&self.git, &self.path(root))),
            nested: &nested,
            template: &self.path("template"),
            borrowed: &self.path("borrowed"),
        };
        let captured = finish(History::capture(&self.git, request)).unwrap();
        self.history = serde_json::from_slice(&serde_json::to_vec(&captured).unwrap()).unwrap();
        self.history.warnings = captured.warnings;

        self.sh("", &format!("cp -R --preserve=mode,timestamps {root} start; find start -name .git -prune -exec rm -rf {{}} +"));
        // The copy is moved afterwards, as a sandbox shows it at another path.
        self.copy("unmoved", Purpose::Sandbox);
        self.sh("", "mv unmoved work");
        self
    }

    pub fn repository(&self, root: &str) -> Option<Repository> {
        Repository::around(&self.path(root), &Default::default()).unwrap()
    }

    pub fn copy(&self, name: &str, purpose: Purpose) {
        self.sh("", &format!("cp -a start {name}"));
        self.history.install(&self.path("template"), &self.path(name), purpose).unwrap();
    }

    /// Paths in `tests` are forbidden.
    pub fn collect_at_most(&self, max_bytes: u64) -> Result<Collected, HistoryError> {
        let request = Collect {
            is_as_committed: &|_| false,
            template: &self.path("template"),
            work: &self.path("work"),
            pack: &self.change(Commits::default()).pack(),
            max_bytes,
            is_forbidden: &|path| path.starts_with("tests"),
            redactor: &Redactor::new(&[SECRET.into()]),
        };
        finish(self.history.collect(&self.git, &self.git, request))
    }

    pub fn collect(&self) -> Collected {
        self.collect_at_most(1 << 30).unwrap()
    }

    pub fn change(&self, commits: Commits) -> Change {
        Change { dir: self.path("change"), root: self.path("user"), commits, ..Change::default() }
    }

    /// Makes the copy `name`, with the files of the start and the agent's commits.
    pub fn copy_with_commits(&self, name: &str, purpose: Purpose) {
        let collected = self.collect();
        assert_eq!(collected.warnings, [""; 0]);
        self.copy(name, purpose);
        finish(self.history.add_commits(&self.git, &self.path(name), &self.change(collected.commits)))
            .unwrap();
    }

    /// The result of `task`, which must start no git.
    pub fn without_git<T>(&self, task: impl FnOnce() -> T) -> T {
        let calls = self.git.calls.get();
        let result = task();
        assert_eq!(self.git.calls.get(), calls, "git was started");
        result
    }

    /// The names, sizes and contents of all that is in `dir`.
    pub fn fingerprint(&self, dir: &str) -> String {
        self.sh(dir, "find . -printf '%p %y %m %n\\n' -type f -exec cksum {} + | sort")
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }
}

pub fn names(paths: &[PathBuf]) -> Vec<&str> {
    paths.iter().map(PathBuf::as_path).map(Path::to_str).map(Option::unwrap).collect()
}
