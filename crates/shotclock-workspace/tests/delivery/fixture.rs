//! A user's folder, and an agent that is a shell script in a copy of it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::{Command, Stdio};
use std::task::{Context, Poll, Waker};

use shotclock_core::outcome::Exit;
use shotclock_store::{Home, RunFolder, remove_tree};
use shotclock_workspace::change::{Change, FileChange, FileKind, Head, Tip};
use shotclock_workspace::delivery::{Applied, Conflict, Delivery, DeliveryError, Undone, recover};
use shotclock_workspace::{Env, GitCommand, GitFailure, GitRunner};
use tempfile::TempDir;

/// All that a folder holds outside `.git`.
pub type Listing = BTreeMap<PathBuf, Entry>;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// With the file's type.
    pub mode: u32,
    pub owner: (u32, u32),
    pub content: Vec<u8>,
}

impl Entry {
    /// `None` for a folder.
    pub fn kind(&self) -> Option<FileKind> {
        match self.mode & 0o170000 {
            0o120000 => Some(FileKind::Link),
            0o100000 if self.mode & 0o100 != 0 => Some(FileKind::Executable),
            0o100000 => Some(FileKind::Plain),
            _ => None,
        }
    }
}

pub fn list(root: &Path) -> Listing {
    let mut listing = Listing::new();
    let walk = walkdir::WalkDir::new(root).min_depth(1).into_iter();
    for entry in walk.filter_entry(|entry| entry.file_name() != ".git") {
        let entry = entry.unwrap();
        let found = entry.metadata().unwrap();
        let mut content = Vec::new();
        if found.is_symlink() {
            content = entry.path().read_link().unwrap().into_os_string().into_encoded_bytes();
        } else if found.is_file() {
            content = fs::read(entry.path()).unwrap();
        }
        let path = entry.path().strip_prefix(root).unwrap().into();
        listing.insert(path, Entry { mode: found.mode(), owner: (found.uid(), found.gid()), content });
    }
    listing
}

/// What git would keep of a listing.
pub fn files_of(listing: &Listing) -> BTreeMap<&Path, (FileKind, &[u8])> {
    let mut files = BTreeMap::new();
    for (path, entry) in listing {
        if let Some(kind) = entry.kind() {
            files.insert(path.as_path(), (kind, &entry.content[..]));
        }
    }
    files
}

/// Holds the user's folder `root`, the copies `start` and `agent`, and the state folder.
pub struct Fixture {
    dir: TempDir,
    pub home: Home,
    pub run: RunFolder,
    pub change: Change,
    /// The subcommands that deliveries have run.
    pub git_calls: RefCell<Vec<String>>,
    /// A subcommand, and shell text to run in the user's folder just before it.
    pub meanwhile: Option<(&'static str, &'static str)>,
}

/// The user's first commit has these two files.
pub const REPOSITORY: &str = "git init -qb main; seq 9 > a; echo b > b; git add .; git commit -qm first";

impl Fixture {
    /// `user` makes the start, and `agent` changes a copy of it.
    pub fn new(user: &str, agent: &str) -> Self {
        let mut fixture = Self::empty();
        fixture.user(user);
        fixture.start();
        fixture.agent(agent);
        fixture
    }

    pub fn empty() -> Self {
        let dir = tempfile::tempdir().unwrap();
        for folder in ["root", "state/runs/r1", "state/private/r1"] {
            fs::create_dir_all(dir.path().join(folder)).unwrap();
        }
        let home = Home::at(&dir.path().join("state")).unwrap();
        let run = home.get("r1").unwrap();
        Self { dir, home, run, change: Change::default(), git_calls: RefCell::default(), meanwhile: None }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join(name)
    }

    pub fn start(&self) {
        self.sh("", "cp -a root start; cp -a root agent");
    }

    #[track_caller]
    pub fn sh(&self, folder: &str, text: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", text]).env_clear().envs(self.host_env()).current_dir(self.path(folder));
        let output = command.output().unwrap();
        assert!(output.status.success(), "`{text}`: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    }

    #[track_caller]
    pub fn user(&self, text: &str) -> String {
        self.sh("root", text)
    }

    /// Lets the agent work, and fixes its change.
    #[track_caller]
    pub fn agent(&mut self, text: &str) {
        self.sh("agent", text);
        let dir = self.run.private.change();
        remove_tree(&dir).unwrap();
        fs::create_dir(&dir).unwrap();
        self.change = Change { dir, root: self.path("root"), ..Change::default() };
        self.fix_files();
        if self.path("start/.git").exists() {
            self.fix_commits();
        }
    }

    fn fix_files(&mut self) {
        let (start, end) = (list(&self.path("start")), list(&self.path("agent")));
        let (start, end) = (files_of(&start), files_of(&end));
        let paths: BTreeSet<_> = start.keys().chain(end.keys()).collect();
        for (number, path) in paths.into_iter().enumerate() {
            let (before, after) = (start.get(path), end.get(path));
            if before == after {
                continue;
            }
            let file = FileChange {
                path: path.into(),
                number,
                before: before.map(|side| side.0),
                after: after.map(|side| side.0),
                is_included: false,
                discards_work: false,
            };
            for (side, path) in [(before, self.change.before(&file)), (after, self.change.after(&file))] {
                if let Some((_, content)) = side {
                    fs::write(path, content).unwrap();
                }
            }
            self.change.files.push(file);
        }
    }

    fn head_of(&self, folder: &str) -> Head {
        let answer = |text| Some(self.sh(folder, text)).filter(|answer| !answer.is_empty());
        Head {
            branch: answer("git symbolic-ref -q HEAD || :"),
            commit: answer("git rev-parse -q --verify HEAD || :"),
        }
    }

    fn refs_of(&self, folder: &str) -> BTreeMap<String, String> {
        let text = "git for-each-ref --format='%(refname) %(objectname)' refs/heads refs/tags
            git symbolic-ref -q HEAD >/dev/null || echo HEAD $(git rev-parse HEAD)";
        let listing = self.sh(folder, text);
        let refs = listing.lines().filter_map(|line| line.split_once(' '));
        refs.map(|(name, object)| (name.into(), object.into())).collect()
    }

    fn fix_commits(&mut self) {
        let (head, agents_head) = (self.head_of("start"), self.head_of("agent"));
        let start = self.refs_of("start");
        let mut commits = std::mem::take(&mut self.change.commits);
        commits.head = (agents_head != head).then_some(agents_head);
        commits.stashes = self.sh("agent", "git stash list --format=%H").lines().map(Into::into).collect();
        for (name, object) in self.refs_of("agent") {
            if start.get(&name) != Some(&object) {
                commits.tips.push(Tip { start: start.get(&name).cloned(), name, object, objection: None });
            }
        }
        let mut revisions: Vec<_> = commits.tips.iter().map(|tip| tip.object.clone()).collect();
        revisions.extend(commits.stashes.iter().cloned());
        if !revisions.is_empty() {
            revisions.extend(start.values().map(|object| format!("^{object}")));
            let (revisions, pack) = (revisions.join(" "), self.change.pack());
            self.sh(
                "agent",
                &format!("printf '%s\\n' {revisions} | git pack-objects -q --revs --stdout > {pack:?}"),
            );
        }
        self.change.head = Some(head);
        self.change.commits = commits;
    }

    fn delivery(&self) -> Delivery<'_> {
        Delivery { change: &self.change, root: &self.change.root, home: &self.home, run: &self.run }
    }

    pub fn apply(&self) -> Result<Applied, DeliveryError> {
        block_on(self.delivery().apply(self))
    }

    pub fn undo(&self) -> Result<Undone, DeliveryError> {
        block_on(self.delivery().undo(self))
    }

    /// The warnings of every run that needed it.
    pub fn recover(&self) -> Vec<Vec<String>> {
        block_on(recover(&self.home, self)).into_iter().map(|recovered| recovered.result.unwrap()).collect()
    }

    pub fn listing(&self) -> Listing {
        list(&self.change.root)
    }

    /// The refs, the index, and any lock or draft in the git folder.
    pub fn git_state(&self) -> String {
        self.user(
            "git for-each-ref; git rev-parse -q --verify HEAD || :; git ls-files --stage -t
            find \"$(git rev-parse --git-common-dir)\" -name '*.lock' -o -name 'shotclock-*' -o -name 'tmp_*'",
        )
    }

    /// Asserts that `act` is refused and changes no file.
    #[track_caller]
    pub fn conflict_of<T: std::fmt::Debug>(&self, act: fn(&Self) -> Result<T, DeliveryError>) -> Conflict {
        let before = self.listing();
        let result = act(self);
        assert_eq!(self.listing(), before);
        match result {
            Err(DeliveryError::Conflict { conflict, .. }) => conflict,
            other => panic!("no conflict: {other:?}"),
        }
    }
}

/// [`Fixture`] runs git to its end in the call, so nothing ever waits.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!(),
    }
}

impl GitRunner for Fixture {
    fn host_env(&self) -> Env {
        let mut env: Env =
            vec![("PATH".into(), std::env::var_os("PATH").unwrap()), ("HOME".into(), self.path("").into())];
        for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
            env.push((name.into(), "someone".into()));
        }
        env.push(("GIT_CONFIG_NOSYSTEM".into(), "1".into()));
        env
    }

    async fn run(&self, call: GitCommand<'_>, mut stdout: impl FnMut(&[u8])) -> Result<(), GitFailure> {
        self.git_calls.borrow_mut().push(call.args[0].into());
        if let Some((subcommand, text)) = self.meanwhile
            && subcommand == call.args[0]
        {
            self.user(text);
        }
        let mut command = Command::new("git");
        command.args(call.args).env_clear().envs(call.env.clone()).current_dir(call.dir);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        _ = child.stdin.take().unwrap().write_all(&call.stdin);
        let output = child.wait_with_output().unwrap();
        stdout(&output.stdout);
        match output.status.code().unwrap() {
            0 => Ok(()),
            code => Err(GitFailure::Exited {
                exit: Exit::Code(code),
                stderr: String::from_utf8_lossy(&output.stderr).into(),
            }),
        }
    }
}
