//! `shotclock serve`, and the processes that it starts.

use std::io::Write;

use anyhow::{Result, anyhow, ensure};
use shotclock_runner::offline::announce;
use shotclock_runner::queue;
use shotclock_sandbox::platform;
use shotclock_server::{Kubernetes, Settings};
use shotclock_store::Home;

use crate::args::{Executor, ServeArgs};

pub fn serve(args: ServeArgs) -> Result<()> {
    let ServeArgs { listen, max_runs, max_tails, heartbeat, public_url, executor, kubernetes: flags } = args;
    ensure!(!heartbeat.0.is_zero(), "--heartbeat must be above zero");
    ensure!(
        flags.pod_template.is_some() == (executor == Executor::Kubernetes),
        "--pod-template goes with --executor kubernetes"
    );
    let kubernetes = flags.pod_template.map(|pod_template| Kubernetes {
        pod_template,
        namespace: flags.namespace,
        api: flags.kube_api,
        link_url: flags.link_url,
        start_timeout: flags.pod_start_timeout.0,
    });
    let settings = Settings { listen, max_runs, max_tails, heartbeat: heartbeat.0, public_url, kubernetes };
    let served = shotclock_server::serve(Home::locate()?, settings, |address, token_file| {
        let token =
            token_file.map(|file| format!("the token is in {}\n", file.display())).unwrap_or_default();
        _ = std::io::stderr().write_all(format!("listening on http://{address}\n{token}").as_bytes());
    });
    served.map_err(|error| anyhow!(error))
}

pub fn start_queued(id: &str) -> Result<()> {
    // So that nothing which is done to the server's terminal or group reaches the run.
    platform::start_session()?;
    let home = Home::locate()?;
    let Some(run) = queue::start(&home, &home.find(id)?)? else { return Ok(()) };
    platform::redirect_stderr(std::io::stdout())?;
    Ok(run.execute(Box::new(|_, _| {})).map(drop)?)
}

pub fn announce(id: &str) -> Result<()> {
    // So that it outlasts the terminal of the command that has found the ending.
    platform::start_session()?;
    let home = Home::locate()?;
    Ok(announce::carry_out(&home, &home.find(id)?)?)
}
