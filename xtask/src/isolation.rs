//! Real agents and peers contact their vendors by default. They run only where that cannot work, and where
//! there is no credential to find.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::{getegid, geteuid};

use crate::shell::CommandExt;

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";
const MADE_UP_KEY: &str = "sk-ant-made-up-key-for-tests";

/// Runs `program` with loopback as its only network, `home` as its home, and an environment that holds
/// nothing of the caller's. The folders of `tools` lead its `PATH`, in order.
pub fn command(program: &Path, home: &Path, tools: &[PathBuf]) -> Result<Command> {
    let folders = tools.iter().filter_map(|tool| tool.parent().map(Path::to_owned));
    let path = env::join_paths(folders.chain(env::split_paths(SYSTEM_PATH)))?;
    let isolated = |program: &Path| {
        let mut command = in_namespace(program);
        command.env_clear().env("PATH", &path).env("HOME", home).env("ANTHROPIC_API_KEY", MADE_UP_KEY);
        command
    };
    isolated(Path::new("true")).run().context(
        "cannot make a network namespace: install util-linux 2.38 or newer and iproute2, \
         and either allow unprivileged user namespaces or run as root",
    )?;
    Ok(isolated(program))
}

fn in_namespace(program: &Path) -> Command {
    const LOOPBACK_UP: [&str; 5] = ["--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"];
    let mut command = Command::new("unshare");
    if geteuid().is_root() {
        command.args(LOOPBACK_UP);
    } else {
        // Only root can bring loopback up. A second user namespace then gives the caller's own ids back,
        // because agents and file permissions treat root differently.
        command.arg("--map-root-user").args(LOOPBACK_UP).arg("unshare");
        command.arg(format!("--map-user={}", geteuid().as_raw()));
        command.arg(format!("--map-group={}", getegid().as_raw()));
    }
    command.arg(program);
    command
}

/// Fails unless this process was started by [`command`].
pub fn ensure_inside() -> Result<()> {
    let has_our_key = env::var("ANTHROPIC_API_KEY").is_ok_and(|key| key == MADE_UP_KEY);
    ensure!(has_our_key && procfs::net::route()?.is_empty(), "refusing to run agents outside the namespace");
    Ok(())
}
