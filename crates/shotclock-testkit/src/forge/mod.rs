//! A forge on loopback with one project: a real git server that wants a password, and a mock of GitHub's or GitLab's API.

mod api;
mod git;

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::any;
use tempfile::TempDir;

/// The API's token, and the git server's password for any user.
pub const TOKEN: &str = "made-up-forge-token-7f3a";
const PROJECT: &str = "team/shop";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavor {
    GitHub,
    GitLab,
}

/// What goes wrong with one request to the API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// A 503 that asks for no wait.
    Down,
    RateLimit {
        seconds: u64,
    },
    /// The token may not write. Requests that only read pass this by.
    Forbidden,
    /// The write is made, and answered with a 502. Requests that only read pass this by.
    LostAnswer,
    Hang,
}

/// A pull request. Its number is its place in the list, from 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PullRequest {
    pub branch: String,
    pub base: String,
    pub title: String,
    pub text: String,
    pub is_draft: bool,
    pub labels: Vec<String>,
    pub is_closed: bool,
    pub is_from_a_fork: bool,
}

/// What a test may read and change.
#[derive(Debug, Default)]
pub struct State {
    pub pull_requests: Vec<PullRequest>,
    /// Each is used up by one request to the API, the first first.
    pub faults: Vec<Fault>,
    /// The git server answers a push with a 503.
    pub refuses_pushes: bool,
}

/// The forge, whose server lasts as long as the test process. Its repository starts empty, with `main` as its default branch.
#[derive(Clone)]
pub struct Forge {
    flavor: Flavor,
    port: u16,
    dir: Arc<PathBuf>,
    state: Arc<Mutex<State>>,
    /// The server's own clone has none, so that the folder goes with the test.
    _cleanup: Option<Arc<TempDir>>,
}

impl Forge {
    pub fn start(flavor: Flavor) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let dir = tempfile::tempdir().unwrap();
        let port = listener.local_addr().unwrap().port();
        let forge =
            Self { flavor, port, dir: Arc::new(dir.path().into()), state: Arc::default(), _cleanup: None };
        forge.sh(&format!(
            "git init -q --bare -b main {PROJECT}.git && git clone -q {PROJECT}.git clone 2>&1"
        ));

        let app = Router::new()
            .route("/api/{*path}", any(api::answer))
            .fallback(git::answer)
            .layer(DefaultBodyLimit::disable())
            .with_state(forge.clone());
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), app).await
            })
        });
        Self { _cleanup: Some(Arc::new(dir)), ..forge }
    }

    /// With no login in it.
    pub fn remote_url(&self) -> String {
        format!("http://127.0.0.1:{}/{PROJECT}.git", self.port)
    }

    pub fn api_url(&self) -> String {
        let version = if self.flavor == Flavor::GitHub { 3 } else { 4 };
        format!("http://127.0.0.1:{}/api/v{version}", self.port)
    }

    /// The bare repository.
    pub fn repository(&self) -> PathBuf {
        self.dir.join(format!("{PROJECT}.git"))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Runs `git` and the rest of a shell command in another person's clone, and returns its output.
    pub fn git(&self, command: &str) -> String {
        self.sh(&format!("cd clone && git fetch -q && git {command}"))
    }

    fn sh(&self, text: &str) -> String {
        let mut shell = self.command("sh");
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "t").env(format!("GIT_{role}_EMAIL"), "t@example.com");
        }
        let output = shell.args(["-c", text]).output().unwrap();
        assert!(output.status.success(), "{text}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn has_branch(&self, name: &str) -> bool {
        let mut git = self.command("git");
        git.current_dir(self.repository()).args([
            "show-ref",
            "--quiet",
            "--verify",
            &format!("refs/heads/{name}"),
        ]);
        git.status().unwrap().success()
    }

    /// A command that has none of the caller's settings.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&*self.dir);
        command
    }
}
