//! sandbox-agent, an HTTP server in front of ACP agents. Its consumer reads server-sent events.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use xtask::wait_for;

use super::{Contestant, Delivery, acp, receive};
use crate::bench::trial::Trial;
use crate::tools;

/// The installed sandbox-agent.
pub struct SandboxAgent {
    server: PathBuf,
}

impl SandboxAgent {
    pub fn new(peers: &Path) -> Result<Self> {
        Ok(Self { server: tools::native_program(peers, "@sandbox-agent/cli", "bin/sandbox-agent")? })
    }

    /// The server runs until the trial ends it.
    fn start(&self, trial: &Trial) -> Result<SocketAddr> {
        // It knows a fixed list of agents, so the fake one stands in for pi.
        let agents = trial.scratch.home().join(".local/share/sandbox-agent/bin/agent_processes");
        fs::create_dir_all(&agents)?;
        symlink(&trial.agent, agents.join("pi-acp"))?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = Command::new(&self.server);
        command.args(["server", "--no-telemetry", "--no-token", "--port", &address.port().to_string()]);
        command.env("SANDBOX_AGENT_REQUIRE_PREINSTALL", "1");
        if let Some(limit) = trial.limit {
            command.env("SANDBOX_AGENT_ACP_REQUEST_TIMEOUT_MS", limit.as_millis().to_string());
        }
        let mut log = trial.scratch.launch(&mut command)?.stdout.context("no stdout")?;
        thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        wait_for("sandbox-agent to listen", || TcpStream::connect(address).ok())?;
        Ok(address)
    }
}

impl Contestant for SandboxAgent {
    fn name(&self) -> &'static str {
        "sandbox-agent"
    }

    fn run(&self, trial: &Trial) -> Result<Delivery> {
        let url = format!("http://{}/v1/acp/bench", self.start(trial)?);
        let http = ureq::agent();
        let call = |id: u32, method: &str, params: Value| -> Result<Value> {
            let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
            let post = http.post(&url).query("agent", "pi").content_type("application/json");
            let mut response: Value =
                serde_json::from_reader(post.send(request.to_string())?.body_mut().as_reader())?;
            ensure!(response.get("result").is_some(), "{method} failed: {response}");
            Ok(response["result"].take())
        };
        call(1, "initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}))?;
        let session = call(2, "session/new", json!({"cwd": trial.scratch.workspace(), "mcpServers": []}))?;
        let events = http.get(&url).header("accept", "text/event-stream").call()?.into_body().into_reader();
        let consumer = thread::spawn(move || receive(events, acp::ends_turn));
        let prompt = json!([{"type": "text", "text": trial.script.to_prompt()?}]);
        call(3, "session/prompt", json!({"sessionId": session["sessionId"], "prompt": prompt}))?;
        let (lines, at) = consumer.join().map_err(|_| anyhow!("the consumer panicked"))??;
        Ok(Delivery { at, tally: acp::tally(lines.lines().filter_map(|line| line.strip_prefix("data:")))? })
    }

    fn is_lossy(&self) -> bool {
        true
    }
}
