//! llama.cpp's server on loopback, and what its own log says that it has computed.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use shotclock_testkit::eventually;
use tempfile::TempDir;

use crate::{KEY, provided};

/// A running server, which is killed when this is dropped.
pub struct Server {
    process: Child,
    dir: TempDir,
}

/// Tokens, as `limits.tokens` and the record tell them apart.
#[derive(Debug, PartialEq)]
pub struct Tokens {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Server {
    /// `context` is how many tokens a prompt and its answer may have together.
    pub fn start(context: u32, options: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let log = File::create(dir.path().join("log")).unwrap();
        let process = Command::new(provided("LLAMA_SERVER"))
            .arg("--model")
            .arg(provided("MODEL_FILE"))
            .args(["--host", "127.0.0.1", "--port", "0", "--api-key", KEY, "--offline", "--no-webui"])
            // Its threads spin while they wait for each other, which is ruinous on a busy machine.
            .args(["--threads", "1", "--parallel", "1", "--temp", "0", "--ctx-size", &context.to_string()])
            .args(options)
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut server = Self { process, dir };
        eventually("the model is loaded", || {
            assert_eq!(server.process.try_wait().unwrap(), None, "{}", server.log());
            server.log().contains("all slots are idle")
        });
        server
    }

    /// The base URL, without `/v1`.
    pub fn url(&self) -> String {
        let log = self.log();
        let (_, rest) = log.split_once("server is listening on ").expect(&log);
        rest.lines().next().unwrap().to_owned()
    }

    pub fn log(&self) -> String {
        let path = self.dir.path().join("log");
        String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
    }

    /// The log, once the server has let go of every request.
    pub fn log_when_idle(&self) -> String {
        eventually("the server is idle", || {
            let log = self.log();
            log.matches("| processing task").count() == log.matches("| stop processing").count()
        });
        self.log()
    }

    /// The sums over all requests, each of which must have run to its end.
    pub fn tokens(&self) -> Tokens {
        let log = self.log_when_idle();
        let input: u64 = timed_tokens(&log, "prompt eval time").sum();
        let output: u64 = timed_tokens(&log, "eval time").sum();
        let all: u64 = self.lengths().iter().sum();
        Tokens { input, cached: all - input - output, output }
    }

    /// For each request, the tokens of its prompt and of as much of its answer as was computed.
    pub fn lengths(&self) -> Vec<u64> {
        let log = self.log_when_idle();
        let stated = log.split("stop processing: n_tokens = ").skip(1);
        // The last token of an answer is never read back into the context.
        stated.map(|rest| rest.split(',').next().unwrap().parse::<u64>().unwrap() + 1).collect()
    }
}

/// The tokens on each line such as `eval time = 363.01 ms / 30 tokens (...)`.
fn timed_tokens<'a>(log: &'a str, label: &'a str) -> impl Iterator<Item = u64> + 'a {
    log.lines().filter(move |line| line.trim_start().starts_with(label)).map(|line| {
        let (_, after_time) = line.split_once('/').expect(line);
        after_time.split_whitespace().next().unwrap().parse().expect(line)
    })
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
